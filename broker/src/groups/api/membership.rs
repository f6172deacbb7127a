//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::*;
use tenure_storage::slot::Profile;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{code, slot_of};
use crate::api::{Context, Operation, text};
use crate::groups::member::{Caller, Join, JoinId, Joined, Outcome, Reply, Sync};
use crate::groups::{Now, Slot, coordinator::Coordinator};

/// Choosing a protocol compares every member's with every other's. Clients offer one to four.
const MAX_PROTOCOLS: usize = 32;
/// The longest string that every version can carry back to another member.
const MAX_NAME_LEN: usize = i16::MAX as usize;

async fn own_slot(cx: &Context, group: &str) -> Outcome<Arc<Slot>> {
    if group.is_empty() {
        return Err(InvalidGroupId);
    }
    slot_of(cx, Operation::Read, group).await
}

/// Asks something whose answer may wait for the other members.
async fn wait<T>(cx: &Context, slot: &Slot, ask: impl FnOnce(&mut Coordinator, Reply<T>, Now)) -> Outcome<T> {
    let (reply, replied) = oneshot::channel();
    slot.step(|coordinator, now| {
        ask(coordinator, reply, now);
        Ok(())
    })?;
    tokio::select! {
        outcome = replied => slot.confirm(outcome.unwrap_or(Err(NotCoordinator))).await,
        () = cx.cancelled() => Err(NotCoordinator),
    }
}

pub(super) async fn join_group(cx: Context, request: JoinGroupRequest) -> JoinGroupResponse {
    let id = match request.member_id.as_str() {
        "" => {
            format!("{:.200}-{}", request.group_instance_id.as_ref().unwrap_or(&cx.client_id).as_str(), Uuid::new_v4())
        }
        id => id.to_owned(),
    };
    let response = JoinGroupResponse::default();
    let joined = match join(&cx, &request, &id).await {
        Ok(joined) => joined,
        Err(error) => {
            let id = if error == MemberIdRequired { text(id) } else { request.member_id };
            let unnamed = (cx.version < 7).then(Default::default);
            return response.with_error_code(error.code()).with_member_id(id).with_protocol_name(unnamed);
        }
    };
    let members = joined.members.into_iter().map(|(id, instance, metadata)| {
        let member = JoinGroupResponseMember::default().with_member_id(text(id));
        member.with_group_instance_id(instance.map(text)).with_metadata(Bytes::from_owner(metadata))
    });
    response
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(joined.protocol_type)))
        .with_protocol_name(Some(text(joined.protocol)))
        .with_leader(text(joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(id))
        .with_members(members.collect())
}

async fn join(cx: &Context, request: &JoinGroupRequest, id: &str) -> Outcome<Joined> {
    let group = request.group_id.as_str();
    let slot = own_slot(cx, group).await?;
    let protocols = request.protocols.iter();
    let mut names = protocols.clone().map(|protocol| &protocol.name).chain(&request.group_instance_id);
    if protocols.len() > MAX_PROTOCOLS
        || request.protocol_type.len() > MAX_NAME_LEN
        || names.any(|name| name.len() > MAX_NAME_LEN)
    {
        return Err(InvalidRequest);
    }
    let session_timeout_ms = request.session_timeout_ms.try_into().map_err(|_| InvalidSessionTimeout)?;
    let profile = Profile {
        instance: request.group_instance_id.as_deref().map(str::to_owned),
        client_id: cx.client_id.to_string(),
        client_host: format!("/{}", cx.peer().ip()),
        session_timeout_ms,
        rebalance_timeout_ms: request.rebalance_timeout_ms.try_into().unwrap_or(session_timeout_ms),
        protocols: protocols.map(|protocol| (protocol.name.to_string(), protocol.metadata[..].into())).collect(),
        assignment: Default::default(),
    };
    let is_new = request.member_id.is_empty();
    let join = Join {
        id: if is_new { JoinId::Fresh(id.to_owned()) } else { JoinId::Known(id.to_owned()) },
        protocol_type: request.protocol_type.to_string(),
        profile,
        can_skip_assignment: cx.version >= 9,
    };
    if is_new && cx.version >= 4 && join.profile.instance.is_none() {
        slot.step(|coordinator, now| coordinator.invite(group, id, &join, now))?;
        return Err(MemberIdRequired);
    }
    wait(cx, &slot, |coordinator, reply, now| coordinator.join(group, join, reply, now)).await
}

pub(super) async fn sync_group(cx: Context, request: SyncGroupRequest) -> SyncGroupResponse {
    let sync = Sync {
        caller: Caller {
            member: &request.member_id,
            instance: request.group_instance_id.as_deref(),
            generation: request.generation_id,
        },
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: request
            .assignments
            .iter()
            .map(|given| (given.member_id.as_str(), &given.assignment[..]))
            .collect(),
    };
    let synced = async {
        let slot = own_slot(&cx, &request.group_id).await?;
        wait(&cx, &slot, |coordinator, reply, now| coordinator.sync(&request.group_id, sync, reply, now)).await
    };
    match synced.await {
        Ok(synced) => SyncGroupResponse::default()
            .with_protocol_type(Some(text(synced.protocol_type)))
            .with_protocol_name(Some(text(synced.protocol)))
            .with_assignment(Bytes::from_owner(synced.assignment)),
        // Clients expect no word of loading here. A rebalance does not survive a move, so they must join again anyway.
        Err(CoordinatorLoadInProgress) => SyncGroupResponse::default().with_error_code(RebalanceInProgress.code()),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    }
}

pub(super) async fn heartbeat(cx: Context, request: HeartbeatRequest) -> HeartbeatResponse {
    let caller = Caller {
        member: &request.member_id,
        instance: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let heard = async {
        let slot = match own_slot(&cx, &request.group_id).await {
            // Clients expect no word of loading here, and every member gets a full session once the slot is open.
            Err(CoordinatorLoadInProgress) => return Ok(()),
            slot => slot?,
        };
        match slot.step(|coordinator, now| coordinator.heartbeat(&request.group_id, caller, now)) {
            // "Carry on" promises nothing, so it need not wait for the volume.
            Ok(()) => Ok(()),
            refused => slot.confirm(refused).await,
        }
    };
    HeartbeatResponse::default().with_error_code(code(&heard.await))
}

pub(super) async fn leave_group(cx: Context, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let is_batch = cx.version >= 3;
    let leavers =
        if is_batch { request.members } else { vec![MemberIdentity::default().with_member_id(request.member_id)] };
    let left = async {
        let slot = own_slot(&cx, &request.group_id).await?;
        let leave = |MemberIdentity { member_id, group_instance_id: instance, .. }| {
            let left = slot
                .step(|coordinator, now| coordinator.leave(&request.group_id, &member_id, instance.as_deref(), now));
            let member = MemberResponse::default().with_error_code(code(&left));
            member.with_member_id(member_id).with_group_instance_id(instance)
        };
        let members: Vec<_> = leavers.into_iter().map(leave).collect();
        slot.confirm(Ok(members)).await
    };
    let response = LeaveGroupResponse::default();
    match left.await {
        Ok(members) if is_batch => response.with_members(members),
        Ok(members) => response.with_error_code(members.first().map_or(0, |member| member.error_code)),
        Err(error) => response.with_error_code(error.code()),
    }
}
