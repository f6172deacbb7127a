//! JoinGroup.

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use tenure_storage::slot::Profile;
use uuid::Uuid;

use crate::api::common::slots::{own_slot, wait_for_members};
use crate::api::errors::KafkaResult;
use crate::api::{Context, text};
use crate::groups::member::{Join, JoinId, Joined};

/// Choosing a protocol compares every member's with every other's. Clients offer one to four.
const MAX_PROTOCOLS: usize = 32;
/// The longest string that every version can carry back to another member.
const MAX_NAME_LEN: usize = i16::MAX as usize;

pub(crate) async fn handle(cx: Context, request: JoinGroupRequest) -> JoinGroupResponse {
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

async fn join(cx: &Context, request: &JoinGroupRequest, id: &str) -> KafkaResult<Joined> {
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
    wait_for_members(cx, &slot, |coordinator, reply, now| coordinator.join(group, join, reply, now)).await
}
