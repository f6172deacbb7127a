//! ListGroups, DescribeGroups and DeleteGroups.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use tenure_storage::slot::Opaque;

use super::{ask, code};
use crate::api::{Context, Operation, Resource, text};
use crate::groups::group::{Group, Phase};
use crate::groups::member::Outcome;

const CLASSIC: &str = "classic";

pub(super) async fn list_groups(cx: Context, request: ListGroupsRequest) -> ListGroupsResponse {
    // On this error clients ask again; they would take a list that lacks a slot's groups for the whole.
    let Ok(mut groups) = own_groups(&cx).await else {
        return ListGroupsResponse::default().with_error_code(CoordinatorLoadInProgress.code());
    };
    let passes = |filter: &[StrBytes], value: &str| {
        filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
    };
    let sees_all = cx.allows(Operation::Describe, Resource::Cluster);
    groups.retain(|group| {
        (sees_all || cx.allows(Operation::Describe, Resource::Group(&group.group_id)))
            && passes(&request.states_filter, &group.group_state)
            && passes(&request.types_filter, CLASSIC)
    });
    ListGroupsResponse::default().with_groups(groups)
}

async fn own_groups(cx: &Context) -> Outcome<Vec<ListedGroup>> {
    let list = |(name, group): (&String, &Group)| {
        ListedGroup::default()
            .with_group_id(text(name).into())
            .with_protocol_type(text(group.protocol_type()))
            .with_group_state(group.phase().kafka_name().into())
            .with_group_type(CLASSIC.into())
    };
    let (state, mut groups) = (cx.node.state(), Vec::new());
    for (id, _) in state.slots().filter(|(_, led)| led.leader == Some(cx.node.membership.id)) {
        let slot = cx.node.leaders.slot(id).await.map_err(super::unserved)?;
        groups.append(&mut slot.step(|coordinator, _| Ok(coordinator.groups().iter().map(list).collect()))?);
    }
    Ok(groups)
}

pub(super) async fn describe_groups(cx: Context, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for name in request.groups.into_iter().filter(|name| seen.insert(name.clone())) {
        let found = ask(&cx, Operation::Describe, &name, |coordinator, _| {
            coordinator.groups().get(name.as_str()).map(describe).ok_or(GroupIdNotFound)
        });
        let dead = DescribedGroup::default().with_group_state("Dead".into());
        let mut group = match found.await {
            Ok(group) => group,
            Err(GroupIdNotFound) if cx.version < 6 => dead,
            Err(GroupIdNotFound) => dead
                .with_error_code(GroupIdNotFound.code())
                .with_error_message(Some(text(format_args!("Group {} not found.", name.as_str())))),
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = cx.authorized_operations(Resource::Group(&name));
        }
        groups.push(group.with_group_id(name));
    }
    DescribeGroupsResponse::default().with_groups(groups)
}

/// As in Kafka, only a stable group shows its protocol, subscriptions and assignments.
fn describe(group: &Group) -> DescribedGroup {
    let is_stable = group.phase() == Phase::Stable;
    let shown =
        |bytes: Option<&Opaque>| bytes.filter(|_| is_stable).cloned().map(Bytes::from_owner).unwrap_or_default();
    let members = group.members().map(|(id, profile)| {
        DescribedGroupMember::default()
            .with_member_id(text(id))
            .with_group_instance_id(profile.instance.as_ref().map(text))
            .with_client_id(text(&profile.client_id))
            .with_client_host(text(&profile.client_host))
            .with_member_metadata(shown(profile.metadata(group.protocol())))
            .with_member_assignment(shown(Some(&profile.assignment)))
    });
    DescribedGroup::default()
        .with_group_state(group.phase().kafka_name().into())
        .with_protocol_type(text(group.protocol_type()))
        .with_protocol_data(text(if is_stable { group.protocol() } else { "" }))
        .with_members(members.collect())
}

pub(super) async fn delete_groups(cx: Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let (mut results, mut seen) = (Vec::new(), BTreeSet::new());
    for name in request.groups_names.into_iter().filter(|name| seen.insert(name.clone())) {
        let deleted = ask(&cx, Operation::Delete, &name, |coordinator, _| coordinator.delete(&name)).await;
        results.push(DeletableGroupResult::default().with_group_id(name).with_error_code(code(&deleted)));
    }
    DeleteGroupsResponse::default().with_results(results)
}
