//! ListOffsets and OffsetForLeaderEpoch. An idle leader may have been deposed, so both check the fence.

use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use tenure_journal::ids::{LeaderEpoch, Offset, WallTime};
use tenure_journal::state::Topic;

use super::target::{self, Answer, Named, code, wire};
use crate::api::{Context, Operation};
use crate::partition::batch::NO_TIMESTAMP;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;

pub(super) async fn list_offsets(cx: Context, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let names: Vec<_> = request.topics.iter().map(|topic| Named::Name(&topic.name)).collect();
    let found = target::topics(&cx, &names, Operation::Describe).await;
    let topics = request.topics.iter().zip(found).map(|(asked, topic)| list_topic(&cx, asked, topic));
    ListOffsetsResponse::default().with_topics(join_all(topics).await)
}

async fn list_topic(cx: &Context, asked: &ListOffsetsTopic, topic: Answer<Arc<Topic>>) -> ListOffsetsTopicResponse {
    let answers = join_all(asked.partitions.iter().map(|asked| look_up(cx, &topic, asked))).await;
    let partitions = asked.partitions.iter().zip(answers).map(|(asked, answer)| {
        let none = ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
        let Ok(Some((offset, time, epoch))) = answer else { return none.with_error_code(code(&answer)) };
        let epoch = if cx.version >= 4 { epoch.0.cast_signed() } else { -1 };
        none.with_offset(wire(offset)).with_timestamp(time.0).with_leader_epoch(epoch)
    });
    ListOffsetsTopicResponse::default().with_name(asked.name.clone()).with_partitions(partitions.collect())
}

async fn look_up(
    cx: &Context,
    topic: &Answer<Arc<Topic>>,
    asked: &ListOffsetsPartition,
) -> Answer<Option<(Offset, WallTime, LeaderEpoch)>> {
    let partition = target::lead(cx, topic, asked.partition_index, asked.current_leader_epoch).await?;
    let view = partition.checked_view().await?;
    let found = match asked.timestamp {
        LATEST => Ok(Some((view.offsets().end, NO_TIMESTAMP))),
        EARLIEST => Ok(Some((view.offsets().start, NO_TIMESTAMP))),
        time @ MAX_TIMESTAMP.. => {
            let (view, _permit) = (view.clone(), cx.node.storage.decompressing.acquire().await);
            cx.node
                .io(move || if time == MAX_TIMESTAMP { view.latest() } else { view.first_since(WallTime(time)) })
                .await
        }
        _ => return Err(ResponseError::UnsupportedVersion),
    };
    match found {
        Ok(found) => Ok(found.map(|(offset, time)| (offset, time, view.epoch_at(offset)))),
        Err(error) => Err(target::read_failure(&partition, &error).await),
    }
}

pub(super) async fn for_leader_epoch(
    cx: Context,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let topics = join_all(request.topics.iter().map(|topic| ends_in_topic(&cx, topic))).await;
    OffsetForLeaderEpochResponse::default().with_topics(topics)
}

async fn ends_in_topic(cx: &Context, asked: &OffsetForLeaderTopic) -> OffsetForLeaderTopicResult {
    let topic = target::topic(cx, Named::Name(&asked.topic), Operation::Describe);
    let answers = join_all(asked.partitions.iter().map(|asked| end_of_epoch(cx, &topic, asked))).await;
    let partitions = asked.partitions.iter().zip(answers).map(|(asked, answer)| {
        let none = EpochEndOffset::default().with_partition(asked.partition);
        let Ok(Some((epoch, end))) = answer else { return none.with_error_code(code(&answer)) };
        none.with_leader_epoch(epoch.0.cast_signed()).with_end_offset(wire(end))
    });
    OffsetForLeaderTopicResult::default().with_topic(asked.topic.clone()).with_partitions(partitions.collect())
}

async fn end_of_epoch(
    cx: &Context,
    topic: &Answer<Arc<Topic>>,
    asked: &OffsetForLeaderPartition,
) -> Answer<Option<(LeaderEpoch, Offset)>> {
    let view = target::lead(cx, topic, asked.partition, asked.current_leader_epoch).await?.checked_view().await?;
    Ok(u32::try_from(asked.leader_epoch).ok().and_then(|epoch| view.end_of_epoch(LeaderEpoch(epoch))))
}
