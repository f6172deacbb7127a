//! Kafka's group requests: who may ask, which slot answers, and the words of the answer.

mod admin;
mod find;
mod membership;
mod offsets;

use std::sync::Arc;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ApiKey;
use tenure_journal::ids::SlotId;

use super::coordinator::Coordinator;
use super::member::Outcome;
use super::{MAX_GROUP_ID_LEN, Now, Slot};
use crate::api::{Api, Context, Operation, Resource, ResourceType, Rule};
use crate::leaders::NotServed;

pub(crate) fn apis() -> Vec<Api> {
    use Operation::{Delete, Describe, Read};
    use ResourceType::{Cluster, Group, Topic};
    let member = || Rule::Needs(&[(Read, Group)]);
    vec![
        Api::new(ApiKey::FindCoordinator, 0..=6, Rule::Needs(&[(Describe, Group)]), find::find_coordinator),
        Api::new(ApiKey::JoinGroup, 0..=9, member(), membership::join_group),
        Api::new(ApiKey::SyncGroup, 0..=5, member(), membership::sync_group),
        Api::new(ApiKey::Heartbeat, 0..=4, member(), membership::heartbeat),
        Api::new(ApiKey::LeaveGroup, 0..=5, member(), membership::leave_group),
        Api::new(ApiKey::OffsetCommit, 2..=9, Rule::Needs(&[(Read, Group), (Read, Topic)]), offsets::commit),
        Api::new(ApiKey::OffsetFetch, 1..=9, Rule::Needs(&[(Describe, Group), (Describe, Topic)]), offsets::fetch),
        Api::new(ApiKey::OffsetDelete, 0..=0, Rule::Needs(&[(Delete, Group), (Read, Topic)]), offsets::delete),
        Api::new(ApiKey::ListGroups, 0..=5, Rule::Needs(&[(Describe, Cluster), (Describe, Group)]), admin::list_groups),
        Api::new(ApiKey::DescribeGroups, 0..=6, Rule::Needs(&[(Describe, Group)]), admin::describe_groups),
        Api::new(ApiKey::DeleteGroups, 0..=2, Rule::Needs(&[(Delete, Group)]), admin::delete_groups),
    ]
}

fn permit(cx: &Context, operation: Operation, group: &str) -> Outcome {
    if !cx.allows(operation, Resource::Group(group)) {
        Err(GroupAuthorizationFailed)
    } else if group.len() > MAX_GROUP_ID_LEN {
        Err(InvalidGroupId)
    } else {
        Ok(())
    }
}

/// The group's slot, if the client may do this to the group and this broker leads it.
async fn slot_of(cx: &Context, operation: Operation, group: &str) -> Outcome<Arc<Slot>> {
    permit(cx, operation, group)?;
    cx.node.leaders.slot(SlotId::of_group(group)).await.map_err(unserved)
}

fn unserved(why: NotServed) -> ResponseError {
    match why {
        NotServed::Opening => CoordinatorLoadInProgress,
        _ => NotCoordinator,
    }
}

/// Puts a question to the group's coordinator, and waits until the answer may be given.
async fn ask<T>(
    cx: &Context,
    operation: Operation,
    group: &str,
    question: impl FnOnce(&mut Coordinator, Now) -> Outcome<T>,
) -> Outcome<T> {
    let slot = slot_of(cx, operation, group).await?;
    slot.confirm(slot.step(question)).await
}

fn code<T>(outcome: &Outcome<T>) -> i16 {
    outcome.as_ref().err().map_or(0, ResponseError::code)
}
