//! The requests that touch partitions.

mod delete_records;
mod false_starts;
mod fetch;
mod log_dirs;
mod offsets;
mod produce;
mod producer_id;
mod target;

use kafka_protocol::messages::ApiKey;

use crate::api::{Api, Operation, ResourceType, Rule};
pub(super) use false_starts::FalseStarts;

pub(crate) fn apis() -> Vec<Api> {
    use {Operation::*, ResourceType::*};
    vec![
        Api::new(ApiKey::Produce, 0..=13, Rule::Needs(&[(Write, Topic)]), produce::produce).pipelined(),
        Api::new(ApiKey::Fetch, 4..=18, Rule::Needs(&[(Read, Topic)]), fetch::fetch),
        Api::new(ApiKey::ListOffsets, 1..=10, Rule::Needs(&[(Describe, Topic)]), offsets::list_offsets),
        Api::new(ApiKey::OffsetForLeaderEpoch, 2..=4, Rule::Needs(&[(Describe, Topic)]), offsets::for_leader_epoch),
        Api::new(
            ApiKey::InitProducerId,
            0..=5,
            Rule::Needs(&[(IdempotentWrite, Cluster), (Write, Topic)]),
            producer_id::init_producer_id,
        ),
        Api::new(ApiKey::DeleteRecords, 0..=2, Rule::Needs(&[(Delete, Topic)]), delete_records::delete_records),
        Api::new(ApiKey::DescribeLogDirs, 1..=4, Rule::Needs(&[(Describe, Cluster)]), log_dirs::describe),
        Api::new(ApiKey::AlterReplicaLogDirs, 1..=2, Rule::Needs(&[(Alter, Cluster)]), log_dirs::alter),
    ]
}
