//! OffsetForLeaderEpoch. An idle leader may have been deposed, so it checks the fence.

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use tenure_journal::ids::LeaderEpoch;

use crate::api::Context;
use crate::api::common::lanes;
use crate::api::common::target::{self, Named, signed};
use crate::api::errors::code;
use crate::security::Operation;

pub(crate) async fn handle(cx: Context, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let at = |asked: &OffsetForLeaderPartition| (asked.partition, asked.current_leader_epoch);
    let asked =
        request.topics.iter().map(|topic| (Named::Name(&topic.topic), topic.partitions.iter().map(at).collect()));
    let leaders = target::leaders(&cx, Operation::Describe, asked.collect()).await;
    let questions = leaders.into_iter().map(|leader| (leader, ())).collect::<Vec<_>>();
    let views = lanes::ask_each(questions, |partition, ()| async move { Ok(partition.checked_view().await?) });
    let mut views = views.await.into_iter();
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
