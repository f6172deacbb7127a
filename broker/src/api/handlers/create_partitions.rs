//! CreatePartitions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use tenure_catalog::topics::TopicEdit;
use tenure_journal::state::ClusterState;

use crate::api::Context;
use crate::api::common::access::require;
use crate::api::common::catalog::patience;
use crate::api::common::topic_change::{Room, TopicChange, commit, plan_each};
use crate::api::errors::{ItemError, ItemResult, status};
use crate::security::{Operation, Resource};

pub(crate) async fn handle(cx: Context, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let state = cx.state();
    let mut room = Room::new(&cx, &state);
    let mut changes = plan_each(&request.topics, |asked| &asked.name, |asked| expansion(&cx, &state, &mut room, asked));
    if !request.validate_only {
        commit(&cx, &mut changes, patience(request.timeout_ms)).await;
    }
    let results = request.topics.into_iter().zip(changes.iter().map(status)).map(|(asked, (code, message))| {
        CreatePartitionsTopicResult::default().with_name(asked.name).with_error_code(code).with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

fn expansion(
    cx: &Context,
    state: &ClusterState,
    room: &mut Room,
    asked: &CreatePartitionsTopic,
) -> ItemResult<TopicChange> {
    require(cx, Operation::Alter, Resource::Topic(&asked.name))?;
    let topic = state.topic_named(&asked.name).ok_or_else(ItemError::unknown_topic)?;
    let from = topic.partition_count();
    let to = u32::try_from(asked.count).ok().filter(|to| *to > from).ok_or_else(|| {
        let why = format_args!("the topic has {from} partitions, so {} would not be an increase", asked.count);
        ItemError::new(ResponseError::InvalidPartitions, why)
    })?;
    room.take(from, to)?;
    Ok(TopicChange::Edit(topic.clone(), TopicEdit::Partitions(to)))
}
