//! DescribeLogDirs: each volume, with its space and its partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use crate::api::common::lanes;
use crate::api::common::log_dirs::log_dir;
use crate::api::errors::KafkaResult;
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
    let volumes = &cx.parts.volumes;
    let space = async |pool| volumes.space(pool, cx.state()).await.ok_or(ResponseError::KafkaStorageError);
    let spaces = lanes::side_by_side(volumes.all().iter().map(|pool| Ok((pool.clone(), space(pool)))).collect()).await;
    let each: Vec<_> =
        volumes.all().iter().zip(spaces).map(|(pool, space)| describe(pool, space, partitions.clone())).collect();
    DescribeLogDirsResponse::default().with_results(futures::future::join_all(each).await)
}

async fn describe(pool: &Pool, space: KafkaResult<Space>, partitions: Vec<Arc<Partition>>) -> DescribeLogDirsResult {
    let name = pool.name().to_owned();
    let described = async {
        let space = space?;
        Ok(pool.run(move || describe_volume(&name, &space, &partitions)).await?)
    };
    let unusable = |error: ResponseError| DescribeLogDirsResult::default().with_error_code(error.code());
    described.await.unwrap_or_else(unusable).with_log_dir(text(log_dir(pool).display()))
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
