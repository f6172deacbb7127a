//! ListOffsets and OffsetForLeaderEpoch. An idle leader may have been deposed, so both check the fence.

use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use tenure_journal::ids::{LeaderEpoch, Offset, WallTime};
use tenure_storage::batch::NO_TIMESTAMP;
use tenure_storage::partition::View;

use super::target::{self, Answer, Named, code, wire};
use crate::api::{Context, Operation};
use crate::partitions::leader::Partition;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

pub(super) async fn list_offsets(cx: Context, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let at = |asked: &ListOffsetsPartition| (asked.partition_index, asked.current_leader_epoch);
    let asked =
        request.topics.iter().map(|topic| (Named::Name(&topic.name), topic.partitions.iter().map(at).collect()));
    let leaders = target::leaders(&cx, Operation::Describe, asked.collect()).await;
    let asked = request.topics.iter().flat_map(|topic| &topic.partitions);
    let lookups: Vec<_> = asked.zip(leaders).map(|(asked, leader)| look_up(&cx, leader, asked.timestamp)).collect();
    let mut answers = join_all(lookups).await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            let none = ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
            let Ok(Some((offset, time, epoch))) = answer else { return none.with_error_code(code(&answer)) };
            let epoch = if cx.version >= 4 { epoch.0.cast_signed() } else { -1 };
            none.with_offset(wire(offset)).with_timestamp(time.0).with_leader_epoch(epoch)
        });
        ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

async fn look_up(
    cx: &Context,
    leader: Answer<Arc<Partition>>,
    time: i64,
) -> Answer<Option<(Offset, WallTime, LeaderEpoch)>> {
    let partition = leader?;
    let view = partition.checked_view().await?;
    let found = match time {
        LATEST => Ok(Some((view.offsets().end, NO_TIMESTAMP))),
        // Nothing is tiered.
        EARLIEST | EARLIEST_LOCAL => Ok(Some((view.offsets().start, NO_TIMESTAMP))),
        LATEST_TIERED => Ok(None),
        MAX_TIMESTAMP.. => {
            let (view, _permit) = (view.clone(), cx.node.storage.decompressing.acquire().await);
            cx.node
                .io(move || if time == MAX_TIMESTAMP { view.latest() } else { view.first_since(WallTime(time)) })
                .await
        }
        _ => return Err(ResponseError::UnsupportedVersion),
    };
    match found {
        Ok(found) => Ok(found.map(|(offset, time)| (offset, time, view.epoch_at(offset)))),
        Err(error) => Err(target::read_failure(&partition, &view, error).await),
    }
}

pub(super) async fn for_leader_epoch(
    cx: Context,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let at = |asked: &OffsetForLeaderPartition| (asked.partition, asked.current_leader_epoch);
    let asked =
        request.topics.iter().map(|topic| (Named::Name(&topic.topic), topic.partitions.iter().map(at).collect()));
    let leaders = target::leaders(&cx, Operation::Describe, asked.collect()).await;
    let mut views = join_all(leaders.into_iter().map(checked_view)).await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut views).map(|(asked, view)| {
            let answer = view.map(|view| view.end_of_epoch(LeaderEpoch(asked.leader_epoch.try_into().ok()?)));
            let none = EpochEndOffset::default().with_partition(asked.partition);
            let Ok(Some((epoch, end))) = answer else { return none.with_error_code(code(&answer)) };
            none.with_leader_epoch(epoch.0.cast_signed()).with_end_offset(wire(end))
        });
        OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

async fn checked_view(leader: Answer<Arc<Partition>>) -> Answer<Arc<View>> {
    Ok(leader?.checked_view().await?)
}
