//! OffsetForLeaderEpoch. An idle leader may have been deposed, so it checks the fence.

use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use tenure_journal::ids::LeaderEpoch;
use tenure_storage::partition::View;

use crate::api::Context;
use crate::api::common::target::{self, Named, signed};
use crate::api::errors::{KafkaResult, code};
use crate::partitions::Partition;
use crate::security::Operation;

pub(crate) async fn handle(cx: Context, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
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
            none.with_leader_epoch(epoch.0.cast_signed()).with_end_offset(signed(end))
        });
        OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

async fn checked_view(leader: KafkaResult<Arc<Partition>>) -> KafkaResult<Arc<View>> {
    Ok(leader?.checked_view().await?)
}
