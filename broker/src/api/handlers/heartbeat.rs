//! Heartbeat.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::api::Context;
use crate::api::common::slots::own_slot;
use crate::api::errors::code;
use crate::groups::member::Requester;

pub(crate) async fn handle(cx: Context, request: HeartbeatRequest) -> HeartbeatResponse {
    let caller = Requester {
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
