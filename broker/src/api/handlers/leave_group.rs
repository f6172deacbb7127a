//! LeaveGroup.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use crate::api::Context;
use crate::api::common::slots::own_slot;
use crate::api::errors::code;

pub(crate) async fn handle(cx: Context, request: LeaveGroupRequest) -> LeaveGroupResponse {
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
