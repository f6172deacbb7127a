//! SyncGroup.

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use crate::api::common::slots::{own_slot, wait_for_members};
use crate::api::{Context, text};
use crate::groups::member::{Requester, Sync};

pub(crate) async fn handle(cx: Context, request: SyncGroupRequest) -> SyncGroupResponse {
    let sync = Sync {
        caller: Requester {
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
        wait_for_members(&cx, &slot, |coordinator, reply, now| coordinator.sync(&request.group_id, sync, reply, now))
            .await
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
