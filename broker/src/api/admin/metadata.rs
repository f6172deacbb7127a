//! Who leads what: Metadata, which also creates topics on first use, and its paged form, DescribeTopicPartitions.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::StrBytes;
use tenure_journal::decision::Health;
use tenure_journal::ids::{NodeId, TopicId, TopicName};
use tenure_journal::state::{ClusterState, Leadership, Topic};

use super::change::auto_create;
use super::cluster::{broker_id, cluster_operations, controller};
use super::topics::Room;
use super::{Context, Operation, Resource, require_on_topic_or_cluster, text};

/// The most partitions on one page of DescribeTopicPartitions, as in Kafka.
const PAGE: i32 = 2000;

/// The cluster as one client sees it.
struct View<'a> {
    cx: &'a Context,
    state: &'a ClusterState,
    /// The brokers that it can reach. This one is running, whatever the journal last heard.
    brokers: BTreeMap<NodeId, (StrBytes, i32)>,
}

/// A partition's leader in Kafka's terms: its only replica, which is offline while the leader is out of reach.
struct Replicas {
    error_code: i16,
    leader: BrokerId,
    epoch: i32,
    all: Vec<BrokerId>,
    in_sync: Vec<BrokerId>,
    offline: Vec<BrokerId>,
}

impl<'a> View<'a> {
    fn new(cx: &'a Context, state: &'a ClusterState) -> Self {
        let live = state.brokers().iter().filter(|(_, broker)| broker.health != Health::Dead).map(|(id, _)| *id);
        let brokers =
            live.chain([cx.node.membership.id]).filter_map(|id| Some((id, cx.endpoint(state, id)?))).collect();
        Self { cx, state, brokers }
    }

    fn may_describe(&self, topic: &str) -> bool {
        self.cx.allows(Operation::Describe, Resource::Topic(topic))
    }

    fn visible_topics(&self) -> impl Iterator<Item = &Topic> {
        self.state.topics().map(|topic| &**topic).filter(|topic| self.may_describe(topic.name.as_str()))
    }

    fn named(&self, name: &str) -> Result<&Topic, ResponseError> {
        match self.state.topic_named(name) {
            _ if !self.may_describe(name) => Err(ResponseError::TopicAuthorizationFailed),
            Some(topic) => Ok(topic),
            None if name.parse::<TopicName>().is_err() => Err(ResponseError::InvalidTopicException),
            None => Err(ResponseError::UnknownTopicOrPartition),
        }
    }

    fn identified(&self, id: TopicId) -> Result<&Topic, ResponseError> {
        let topic = self.state.topic(id).filter(|topic| !topic.is_deleted()).ok_or(ResponseError::UnknownTopicId)?;
        self.named(topic.name.as_str())
    }

    fn replicas(&self, led: &Leadership) -> Replicas {
        let all = Vec::from_iter(led.leader.map(broker_id));
        let epoch = led.epoch.0 as i32;
        match led.leader.filter(|leader| self.brokers.contains_key(leader)).map(broker_id) {
            Some(leader) => Replicas { error_code: 0, leader, epoch, in_sync: all.clone(), offline: Vec::new(), all },
            None => {
                let error_code = ResponseError::LeaderNotAvailable.code();
                Replicas { error_code, leader: BrokerId(-1), epoch, in_sync: Vec::new(), offline: all.clone(), all }
            }
        }
    }

    fn topic(&self, topic: &Topic, with_operations: bool) -> MetadataResponseTopic {
        let partitions = (0..).zip(&topic.partitions).map(|(index, led)| {
            let replicas = self.replicas(led);
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_error_code(replicas.error_code)
                .with_leader_id(replicas.leader)
                .with_leader_epoch(replicas.epoch)
                .with_replica_nodes(replicas.all)
                .with_isr_nodes(replicas.in_sync)
                .with_offline_replicas(replicas.offline)
        });
        let mut described = MetadataResponseTopic::default();
        if with_operations {
            described.topic_authorized_operations = self.cx.authorized_operations(Resource::Topic(topic.name.as_str()));
        }
        described
            .with_name(Some(text(&topic.name).into()))
            .with_topic_id(topic.id.0)
            .with_partitions(partitions.collect())
    }
}

pub(super) async fn metadata(cx: Context, request: MetadataRequest) -> MetadataResponse {
    crate::tripwires::settle(&cx.node).await;
    // Version 0 has no null, and asks for every topic with an empty list.
    let asked = request.topics.filter(|topics| cx.version > 0 || !topics.is_empty());
    let (mut names, mut ids) = (BTreeSet::new(), BTreeSet::new());
    for topic in asked.iter().flatten() {
        match &topic.name {
            Some(name) if topic.topic_id.is_nil() => names.insert(name.as_str()),
            _ => ids.insert(TopicId(topic.topic_id)),
        };
    }
    let mut not_created = BTreeMap::new();
    if request.allow_auto_topic_creation && cx.node.api.config.auto_create_topics {
        not_created = create_missing(&cx, &names).await;
    }

    let state = cx.node.state();
    let view = View::new(&cx, &state);
    let describe = |topic| view.topic(topic, request.include_topic_authorized_operations);
    let failed = |error: ResponseError| MetadataResponseTopic::default().with_error_code(error.code());
    let mut topics = if asked.is_none() { view.visible_topics().map(describe).collect() } else { Vec::new() };
    topics.extend(names.iter().map(|name| match view.named(name) {
        Ok(topic) => describe(topic),
        Err(error) => failed(not_created.get(name).copied().unwrap_or(error)).with_name(Some(text(name).into())),
    }));
    topics.extend(ids.into_iter().map(|id| match view.identified(id) {
        Ok(topic) => describe(topic),
        Err(error) => failed(error).with_topic_id(id.0).with_name((cx.version < 12).then(Default::default)),
    }));
    let brokers = view.brokers.iter().map(|(id, (host, port))| {
        MetadataResponseBroker::default().with_node_id(broker_id(*id)).with_host(host.clone()).with_port(*port)
    });
    let mut response = MetadataResponse::default();
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&cx);
    }
    response
        .with_cluster_id(state.cluster().map(text))
        .with_controller_id(controller(&cx, &state))
        .with_brokers(brokers.collect())
        .with_topics(topics)
}

/// Returns, for each topic that was missing, the error to give if it still is.
async fn create_missing<'a>(cx: &Context, names: &BTreeSet<&'a str>) -> BTreeMap<&'a str, ResponseError> {
    let state = cx.node.state();
    let (mut errors, mut wanted, mut room) = (BTreeMap::new(), Vec::new(), None);
    for &name in names.iter().filter(|name| state.topic_named(name).is_none()) {
        let Some(valid) = name.parse().ok().filter(|_| cx.allows(Operation::Describe, Resource::Topic(name))) else {
            continue;
        };
        let room = room.get_or_insert_with(|| Room::new(cx, &state));
        let admitted = require_on_topic_or_cluster(cx, Operation::Create, name)
            .and_then(|()| room.take(0, cx.node.api.config.default_partitions.get()));
        wanted.extend(admitted.is_ok().then_some(valid));
        errors.insert(name, admitted.map_or_else(|failure| failure.error, |()| ResponseError::LeaderNotAvailable));
    }
    if !wanted.is_empty() {
        auto_create(cx, wanted).await;
    }
    errors
}

pub(super) async fn describe_partitions(
    cx: Context,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let state = cx.node.state();
    let view = View::new(&cx, &state);
    let names: BTreeSet<&str> = if request.topics.is_empty() {
        view.visible_topics().map(|topic| topic.name.as_str()).collect()
    } else {
        request.topics.iter().map(|topic| topic.name.as_str()).collect()
    };
    let (first_name, first_index) =
        request.cursor.as_ref().map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index.max(0)));
    let mut left = request.response_partition_limit.clamp(1, PAGE) as usize;
    let mut response = DescribeTopicPartitionsResponse::default();
    for &name in names.range(first_name..) {
        let resume_at = |index| Some(Cursor::default().with_topic_name(text(name).into()).with_partition_index(index));
        if left == 0 {
            return response.with_next_cursor(resume_at(0));
        }
        let described = DescribeTopicPartitionsResponseTopic::default().with_name(Some(text(name).into()));
        let topic = match view.named(name) {
            Ok(topic) => topic,
            Err(error) => {
                response.topics.push(described.with_error_code(error.code()));
                continue;
            }
        };
        let skipped = if name == first_name { first_index as usize } else { 0 };
        let mut remaining = (0..).zip(&topic.partitions).skip(skipped);
        let partitions = Vec::from_iter(remaining.by_ref().take(left).map(|(index, led)| {
            let replicas = view.replicas(led);
            DescribeTopicPartitionsResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(replicas.leader)
                .with_leader_epoch(replicas.epoch)
                .with_replica_nodes(replicas.all)
                .with_isr_nodes(replicas.in_sync)
                .with_offline_replicas(replicas.offline)
                .with_eligible_leader_replicas(Some(Vec::new()))
                .with_last_known_elr(Some(Vec::new()))
        }));
        left -= partitions.len();
        let operations = cx.authorized_operations(Resource::Topic(name));
        response.topics.push(
            described
                .with_topic_id(topic.id.0)
                .with_topic_authorized_operations(operations)
                .with_partitions(partitions),
        );
        if let Some((index, _)) = remaining.next() {
            return response.with_next_cursor(resume_at(index));
        }
    }
    response
}
