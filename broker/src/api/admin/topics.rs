//! CreateTopics, CreatePartitions and DeleteTopics.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse, DeleteTopicsRequest,
    DeleteTopicsResponse,
};
use tenure_catalog::topics::config::KEYS;
use tenure_catalog::topics::{NewTopic, TopicEdit};
use tenure_journal::decision::TopicConfig;
use tenure_journal::ids::{TopicId, TopicName};
use tenure_journal::state::{ClusterState, Topic};

use super::change::{Change, commit, patience, plan_each};
use super::{
    Context, Failure, Operation, Outcome, Resource, configs, require, require_on_topic_or_cluster, status, text,
};

/// The partitions that may still be added to the cluster.
pub(super) struct Room {
    limit: u32,
    left: u32,
}

impl Room {
    pub(super) fn new(cx: &Context, state: &ClusterState) -> Self {
        let limit = cx.node.api.config.max_partitions.get();
        Self { limit, left: state.topics().fold(limit, |left, topic| left.saturating_sub(topic.partition_count())) }
    }

    /// For a topic that goes from `from` partitions up to `to`.
    pub(super) fn take(&mut self, from: u32, to: u32) -> Outcome<()> {
        let refuse = |why: String| Err(Failure::new(ResponseError::PolicyViolation, why));
        if to - from > self.left {
            let Self { limit, left } = self;
            refuse(format!(
                "the cluster is limited to {limit} partitions (max_partitions), and has room for {left} more"
            ))
        } else if to > Topic::MAX_PARTITIONS {
            refuse(format!("a topic is limited to {} partitions", Topic::MAX_PARTITIONS))
        } else {
            self.left -= to - from;
            Ok(())
        }
    }
}

pub(super) async fn create(cx: Context, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let state = cx.node.state();
    let mut room = Room::new(&cx, &state);
    let mut changes = plan_each(&request.topics, |asked| &asked.name, |asked| creation(&cx, &state, &mut room, asked));
    if !request.validate_only {
        commit(&cx, &mut changes, patience(request.timeout_ms)).await;
    }
    let state = cx.node.state();
    let results = request.topics.into_iter().zip(changes).map(|(asked, outcome)| {
        let (code, message) = status(&outcome);
        let mut result =
            CreatableTopicResult::default().with_name(asked.name).with_error_code(code).with_error_message(message);
        let Ok(Change::Create(NewTopic { name, partitions, config })) = outcome else { return result };
        result.topic_id = state.topic_named(name.as_str()).map(|topic| topic.id.0).unwrap_or_default();
        if !cx.allows(Operation::DescribeConfigs, Resource::Topic(name.as_str())) {
            return result.with_topic_config_error_code(ResponseError::TopicAuthorizationFailed.code());
        }
        let configs = KEYS.iter().map(|key| {
            CreatableTopicConfigs::default()
                .with_name(key.name.into())
                .with_value(Some(text(key.value(&config))))
                .with_config_source(configs::source(key, &config))
        });
        result.with_num_partitions(partitions as i32).with_replication_factor(1).with_configs(Some(configs.collect()))
    });
    CreateTopicsResponse::default().with_topics(results.collect())
}

fn creation(cx: &Context, state: &ClusterState, room: &mut Room, asked: &CreatableTopic) -> Outcome<Change> {
    use ResponseError::*;
    require_on_topic_or_cluster(cx, Operation::Create, &asked.name)?;
    let name: TopicName = asked.name.parse().map_err(|why| Failure::new(InvalidTopicException, why))?;
    if state.topic_named(name.as_str()).is_some() {
        return Err(Failure::new(TopicAlreadyExists, format_args!("Topic '{name}' already exists.")));
    }
    if !matches!(asked.replication_factor, -1 | 1..) {
        return Err(Failure::new(InvalidReplicationFactor, "the replication factor must be at least 1, or -1"));
    }
    // Only the number of assignments counts: the controller places every partition.
    let partitions = match (asked.num_partitions, asked.assignments.len()) {
        (-1, 0) => cx.node.api.config.default_partitions.get(),
        (-1, assigned) => assigned as u32,
        (count @ 1.., 0) => count as u32,
        (_, 0) => return Err(Failure::new(InvalidPartitions, "the number of partitions must be at least 1, or -1")),
        _ => return Err(Failure::new(InvalidRequest, "give a number of partitions or assignments, not both")),
    };
    let config: TopicConfig = configs::settings(asked.configs.iter().map(|entry| (&entry.name, &entry.value)))?;
    room.take(0, partitions)?;
    Ok(Change::Create(NewTopic { name, partitions, config }))
}

pub(super) async fn expand(cx: Context, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let state = cx.node.state();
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

fn expansion(cx: &Context, state: &ClusterState, room: &mut Room, asked: &CreatePartitionsTopic) -> Outcome<Change> {
    require(cx, Operation::Alter, Resource::Topic(&asked.name))?;
    let topic = state.topic_named(&asked.name).ok_or_else(Failure::unknown_topic)?;
    let from = topic.partition_count();
    let to = u32::try_from(asked.count).ok().filter(|to| *to > from).ok_or_else(|| {
        let why = format_args!("the topic has {from} partitions, so {} would not be an increase", asked.count);
        Failure::new(ResponseError::InvalidPartitions, why)
    })?;
    room.take(from, to)?;
    Ok(Change::Edit(topic.clone(), TopicEdit::Partitions(to)))
}

pub(super) async fn delete(cx: Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let state = cx.node.state();
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let asked: Vec<_> = named.chain(request.topics).collect();
    let mut changes = plan_each(
        &asked,
        |asked| (&asked.name, asked.topic_id),
        |asked| deletion(&cx, &state, asked).map(Change::Delete),
    );
    commit(&cx, &mut changes, patience(request.timeout_ms)).await;
    let results = asked.into_iter().zip(changes).map(|(asked, outcome)| {
        let (code, message) = status(&outcome);
        let result = DeletableTopicResult::default().with_error_code(code).with_error_message(message);
        match outcome {
            Ok(Change::Delete(topic)) => result.with_name(Some(text(&topic.name).into())).with_topic_id(topic.id.0),
            _ => result.with_name(asked.name).with_topic_id(asked.topic_id),
        }
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

fn deletion(cx: &Context, state: &ClusterState, asked: &DeleteTopicState) -> Outcome<Arc<Topic>> {
    let (name, topic) = match (&asked.name, asked.topic_id.is_nil()) {
        (Some(name), true) => (name.as_str(), state.topic_named(name)),
        (None, false) => {
            let topic = state.topic(TopicId(asked.topic_id)).filter(|topic| !topic.is_deleted());
            let topic = topic.ok_or_else(|| Failure::new(ResponseError::UnknownTopicId, "no topic has this id"))?;
            (topic.name.as_str(), Some(topic))
        }
        _ => return Err(Failure::new(ResponseError::InvalidRequest, "give either a topic's name or its id")),
    };
    match topic {
        None if cx.allows(Operation::Describe, Resource::Topic(name)) => {}
        _ => require_on_topic_or_cluster(cx, Operation::Delete, name)?,
    }
    topic.cloned().ok_or_else(Failure::unknown_topic)
}
