//! The APIs that describe the cluster, from one snapshot of its state, and those that change its topics, through the
//! catalog.

mod change;
mod cluster;
mod configs;
mod metadata;
mod topics;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;

use super::{Api, Context, Operation, Resource, ResourceType, Rule, text};

pub(super) use change::CatalogCalls;
pub(crate) use change::call_catalog;

#[rustfmt::skip]
pub(super) fn apis() -> Vec<Api> {
    use {Operation::*, ResourceType::*, Rule::Needs};
    vec![
        Api::new(ApiKey::Metadata, 0..=13, Needs(&[(Describe, Topic), (Describe, Cluster), (Create, Topic), (Create, Cluster)]), metadata::metadata),
        Api::new(ApiKey::DescribeTopicPartitions, 0..=0, Needs(&[(Describe, Topic)]), metadata::describe_partitions),
        Api::new(ApiKey::DescribeCluster, 0..=2, Needs(&[(Describe, Cluster)]), cluster::describe),
        Api::new(ApiKey::UnregisterBroker, 0..=0, Needs(&[(Alter, Cluster)]), cluster::unregister),
        Api::new(ApiKey::ListPartitionReassignments, 0..=0, Needs(&[(Describe, Cluster)]), cluster::reassignments),
        Api::new(ApiKey::CreateTopics, 2..=7, Needs(&[(Create, Topic), (Create, Cluster), (DescribeConfigs, Topic)]), topics::create),
        Api::new(ApiKey::CreatePartitions, 0..=3, Needs(&[(Alter, Topic)]), topics::expand),
        Api::new(ApiKey::DeleteTopics, 1..=6, Needs(&[(Delete, Topic), (Delete, Cluster), (Describe, Topic)]), topics::delete),
        Api::new(ApiKey::DescribeConfigs, 1..=4, Needs(&[(DescribeConfigs, Topic), (DescribeConfigs, Cluster)]), configs::describe),
        Api::new(ApiKey::AlterConfigs, 0..=2, Needs(&[(AlterConfigs, Topic), (AlterConfigs, Cluster)]), configs::replace),
        Api::new(ApiKey::IncrementalAlterConfigs, 0..=1, Needs(&[(AlterConfigs, Topic), (AlterConfigs, Cluster)]), configs::patch),
    ]
}

/// Why one item of a request failed.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) error: ResponseError,
    pub(crate) message: StrBytes,
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub(crate) fn new(error: ResponseError, message: impl ToString) -> Self {
        Self { error, message: text(message) }
    }

    fn unknown_topic() -> Self {
        Self::new(ResponseError::UnknownTopicOrPartition, "the topic does not exist")
    }
}

/// The error code and message of a response.
pub(crate) fn status<T>(outcome: &Outcome<T>) -> (i16, Option<StrBytes>) {
    outcome.as_ref().err().map_or((0, None), |failure| (failure.error.code(), Some(failure.message.clone())))
}

pub(crate) fn require(cx: &Context, operation: Operation, resource: Resource<'_>) -> Outcome<()> {
    let (error, what) = match resource {
        _ if cx.allows(operation, resource) => return Ok(()),
        Resource::Topic(_) => (ResponseError::TopicAuthorizationFailed, "this topic"),
        _ => (ResponseError::ClusterAuthorizationFailed, "the cluster"),
    };
    Err(Failure::new(error, format_args!("{} has no {operation:?} permission on {what}", cx.principal())))
}

/// A grant on the cluster stands for one on every topic, for creating and deleting.
fn require_on_topic_or_cluster(cx: &Context, operation: Operation, topic: &str) -> Outcome<()> {
    if cx.allows(operation, Resource::Cluster) { Ok(()) } else { require(cx, operation, Resource::Topic(topic)) }
}
