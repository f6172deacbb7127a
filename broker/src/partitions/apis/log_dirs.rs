//! DescribeLogDirs and AlterReplicaLogDirs. A log dir is a volume, and goes by the path at which it is mounted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName,
};
use tenure_catalog::topics::TopicEdit;
use tenure_journal::ids::{PartitionId, VolumeName};
use tenure_journal::state::ClusterState;
use tokio::time::Instant;

use super::target::{self, Answer, code};
use crate::api::{Context, Operation, Resource, call_catalog, text};
use crate::node::Node;
use crate::partitions::leader::Partition;
use crate::partitions::volumes::{self, OWN_VOLUME, Route};

/// How long a request waits for the controller to journal its moves.
const JOURNAL_WAIT: Duration = Duration::from_secs(15);

pub(super) async fn describe(cx: Context, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    if !cx.allows(Operation::Describe, Resource::Cluster) {
        return DescribeLogDirsResponse::default().with_error_code(ResponseError::ClusterAuthorizationFailed.code());
    }
    let mut partitions = cx.node.leaders.open_partitions();
    if let Some(topics) = &request.topics {
        let asked = topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic.as_str(), *index)));
        let asked: BTreeSet<_> = asked.collect();
        partitions.retain(|led| asked.contains(&(led.route.topic.as_str(), led.route.id.index.0.cast_signed())));
    }
    let node = cx.node.clone();
    let describe_all =
        move || volumes::all(&node).map(|(name, root)| describe_volume(&node, name, root, &partitions)).collect();
    DescribeLogDirsResponse::default().with_results(cx.node.io(describe_all).await)
}

fn describe_volume(node: &Node, name: &str, root: &Path, partitions: &[Arc<Partition>]) -> DescribeLogDirsResult {
    let result = DescribeLogDirsResult::default().with_log_dir(text(absolute(root).display()));
    let (true, Ok(space)) = (volumes::is_usable(node, name), rustix::fs::statvfs(root)) else {
        return result.with_error_code(ResponseError::KafkaStorageError.code());
    };
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        let (route, Ok(view)) = (&partition.route, partition.view()) else { continue };
        let entry = DescribeLogDirsPartition::default().with_partition_index(route.id.index.0.cast_signed());
        if route.volume_name(view.hop()) == name {
            let size = view.kept_bytes().inspect_err(|error| partition.complain("cannot measure", error)).unwrap_or(0);
            topics.entry(&route.topic).or_default().push(entry.with_partition_size(size.cast_signed()));
        } else if route.volume_name(route.last_hop()) == name {
            // None of a copy counts until the log has moved.
            let lag = view.offsets().end.0 - view.offsets().start.0;
            topics
                .entry(&route.topic)
                .or_default()
                .push(entry.with_is_future_key(true).with_offset_lag(lag.cast_signed()));
        }
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        DescribeLogDirsTopic::default().with_name(TopicName(text(name))).with_partitions(partitions)
    });
    result
        .with_topics(topics.collect())
        .with_total_bytes((space.f_blocks * space.f_frsize).cast_signed())
        .with_usable_bytes((space.f_bavail * space.f_frsize).cast_signed())
}

fn absolute(root: &Path) -> PathBuf {
    std::path::absolute(root).unwrap_or_else(|_| root.to_owned())
}

fn volume_called(node: &Node, path_or_name: &str) -> Answer<VolumeName> {
    let found =
        volumes::all(node).find(|(name, root)| *name == path_or_name || absolute(root) == Path::new(path_or_name));
    found.and_then(|(name, _)| name.parse().ok()).ok_or(ResponseError::LogDirNotFound)
}

fn is_bound_for(state: &ClusterState, id: PartitionId, volume: &VolumeName) -> bool {
    let route = state.topic(id.topic).map(|topic| Route::of(topic, id));
    route.is_some_and(|route| route.volume_name(route.last_hop()) == volume.as_str())
}

pub(super) async fn alter(cx: Context, request: AlterReplicaLogDirsRequest) -> AlterReplicaLogDirsResponse {
    let topics = Vec::from_iter(request.dirs.iter().flat_map(|dir| dir.topics.iter().map(move |topic| (dir, topic))));
    let (mut moves, deadline) = (Vec::new(), Instant::now() + JOURNAL_WAIT);
    for (dir, topic) in &topics {
        for index in &topic.partitions {
            moves.push(ask(&cx, &dir.path, &topic.name, *index, deadline).await);
        }
    }
    let is_journalled = |state: &ClusterState| moves.iter().flatten().all(|(id, to)| is_bound_for(state, *id, to));
    cx.node.wait_for(deadline.saturating_duration_since(Instant::now()), is_journalled).await;
    let (state, mut moves) = (cx.node.state(), moves.into_iter());
    let results = topics.iter().map(|(_, topic)| {
        let partitions = topic.partitions.iter().zip(&mut moves).map(|(index, asked)| {
            let answer = asked
                .and_then(|(id, to)| is_bound_for(&state, id, &to).then_some(()).ok_or(ResponseError::RequestTimedOut));
            AlterReplicaLogDirPartitionResult::default().with_partition_index(*index).with_error_code(code(&answer))
        });
        AlterReplicaLogDirTopicResult::default()
            .with_topic_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}

/// Writes one move to the catalog. Any broker takes the request, since every broker sees the same volumes.
async fn ask(
    cx: &Context,
    path: &str,
    topic: &str,
    index: i32,
    deadline: Instant,
) -> Answer<(PartitionId, VolumeName)> {
    if !cx.allows(Operation::Alter, Resource::Cluster) {
        return Err(ResponseError::ClusterAuthorizationFailed);
    }
    let (state, to) = (cx.node.state(), volume_called(&cx.node, path)?);
    let topic = state.topic_named(topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let id = target::partition_id(topic, index)?;
    if to.as_str() == OWN_VOLUME && !topic.routes.contains_key(&id.index) {
        return Ok((id, to));
    }
    if Instant::now() >= deadline {
        return Err(ResponseError::RequestTimedOut);
    }
    let (node, volume) = (cx.node.clone(), to.clone());
    cx.node.io(move || volumes::prepare(&node, volume.as_str())).await.map_err(|error| {
        // The answer has no room for a message.
        tracing::error!(%error, "refused a move");
        ResponseError::KafkaStorageError
    })?;
    let (origin, edit) = (topic.origin.clone(), TopicEdit::Volume(id.index, to.clone()));
    let written = call_catalog(cx, deadline, move |catalog, principal| catalog.edit_topic(&origin, &edit, principal));
    written.await.map(|()| (id, to)).map_err(|failure| failure.error)
}
