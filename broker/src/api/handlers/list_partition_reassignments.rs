//! ListPartitionReassignments.

use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use crate::api::Context;
use crate::api::common::access::require;
use crate::api::errors::status;
use crate::security::{Operation, Resource};

/// A partition changes hands in one decision, with nothing to copy, so no reassignment is ever under way.
pub(crate) async fn handle(cx: Context, _: ListPartitionReassignmentsRequest) -> ListPartitionReassignmentsResponse {
    let (code, message) = status(&require(&cx, Operation::Describe, Resource::Cluster));
    ListPartitionReassignmentsResponse::default().with_error_code(code).with_error_message(message)
}
