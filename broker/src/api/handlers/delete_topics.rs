//! DeleteTopics.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use tenure_journal::ids::TopicId;
use tenure_journal::state::{ClusterState, Topic};

use crate::api::common::access::require_on_topic_or_cluster;
use crate::api::common::catalog::patience;
use crate::api::common::topic_change::{TopicChange, commit, plan_each};
use crate::api::errors::{ItemError, ItemResult, status};
use crate::api::{Context, text};
use crate::security::{Operation, Resource};

pub(crate) async fn handle(cx: Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let state = cx.state();
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let asked: Vec<_> = named.chain(request.topics).collect();
    let mut changes = plan_each(
        &asked,
        |asked| (&asked.name, asked.topic_id),
        |asked| deletion(&cx, &state, asked).map(TopicChange::Delete),
    );
    commit(&cx, &mut changes, patience(request.timeout_ms)).await;
    let results = asked.into_iter().zip(changes).map(|(asked, outcome)| {
        let (code, message) = status(&outcome);
        let result = DeletableTopicResult::default().with_error_code(code).with_error_message(message);
        match outcome {
            Ok(TopicChange::Delete(topic)) => {
                result.with_name(Some(text(&topic.name).into())).with_topic_id(topic.id.0)
            }
            _ => result.with_name(asked.name).with_topic_id(asked.topic_id),
        }
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

fn deletion(cx: &Context, state: &ClusterState, asked: &DeleteTopicState) -> ItemResult<Arc<Topic>> {
    let (name, topic) = match (&asked.name, asked.topic_id.is_nil()) {
        (Some(name), true) => (name.as_str(), state.topic_named(name)),
        (None, false) => {
            let topic = state.topic(TopicId(asked.topic_id)).filter(|topic| !topic.is_deleted());
            let topic = topic.ok_or_else(|| ItemError::new(ResponseError::UnknownTopicId, "no topic has this id"))?;
            (topic.name.as_str(), Some(topic))
        }
        _ => return Err(ItemError::new(ResponseError::InvalidRequest, "give either a topic's name or its id")),
    };
    match topic {
        None if cx.allows(Operation::Describe, Resource::Topic(name)) => {}
        _ => require_on_topic_or_cluster(cx, Operation::Delete, name)?,
    }
    topic.cloned().ok_or_else(ItemError::unknown_topic)
}
