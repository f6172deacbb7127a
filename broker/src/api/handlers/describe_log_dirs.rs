//! DescribeLogDirs. A log dir is a volume, and goes by the path at which it is mounted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use crate::api::{Context, text};
use crate::partitions::Partition;
use crate::security::{Operation, Resource};
use crate::volumes::{Pool, Space};

pub(crate) async fn handle(cx: Context, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    if !cx.allows(Operation::Describe, Resource::Cluster) {
        return DescribeLogDirsResponse::default().with_error_code(ResponseError::ClusterAuthorizationFailed.code());
    }
    let mut partitions = cx.parts.partitions.led();
    if let Some(topics) = &request.topics {
        let asked = topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic.as_str(), *index)));
        let asked: BTreeSet<_> = asked.collect();
        partitions.retain(|led| asked.contains(&(led.route().topic.as_str(), led.id().index.0.cast_signed())));
    }
    let each: Vec<_> = cx.parts.volumes.all().iter().map(|pool| describe(&cx, pool, partitions.clone())).collect();
    DescribeLogDirsResponse::default().with_results(futures::future::join_all(each).await)
}

async fn describe(cx: &Context, pool: &Arc<Pool>, partitions: Vec<Arc<Partition>>) -> DescribeLogDirsResult {
    let name = pool.name().to_owned();
    let described = match cx.parts.volumes.space(pool, cx.state()).await {
        Some(space) => pool.run(move || describe_volume(&name, &space, &partitions)).await.ok(),
        None => None,
    };
    let unusable = || DescribeLogDirsResult::default().with_error_code(ResponseError::KafkaStorageError.code());
    described.unwrap_or_else(unusable).with_log_dir(text(absolute(pool.root()).display()))
}

fn describe_volume(name: &str, space: &Space, partitions: &[Arc<Partition>]) -> DescribeLogDirsResult {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        let (route, Ok(view)) = (partition.route(), partition.view()) else { continue };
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
    DescribeLogDirsResult::default()
        .with_topics(topics.collect())
        .with_total_bytes(space.total_bytes.cast_signed())
        .with_usable_bytes(space.usable_bytes.cast_signed())
}

pub(crate) fn absolute(root: &Path) -> PathBuf {
    std::path::absolute(root).unwrap_or_else(|_| root.to_owned())
}
