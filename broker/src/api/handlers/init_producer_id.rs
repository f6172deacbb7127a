//! InitProducerId. A producer that asks again gets a new id, as in Kafka when there is no transaction.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use crate::api::Context;
use crate::api::errors::KafkaResult;
use crate::security::{Operation, Resource};

pub(crate) async fn handle(cx: Context, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match grant(&cx, &request).await {
        Ok(id) => response.with_producer_id(ProducerId(id)).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
    }
}

async fn grant(cx: &Context, request: &InitProducerIdRequest) -> KafkaResult<i64> {
    if request.transactional_id.is_some() {
        tracing::warn!(client = ?cx.client_id, "refused a transactional producer: Tenure does not support transactions");
        // The answer has no room for a message, and this is the one error that every client gives up on at once.
        return Err(ResponseError::TransactionalIdAuthorizationFailed);
    }
    if !cx.allows(Operation::IdempotentWrite, Resource::Cluster)
        && !cx.parts.security.allows_any_topic(cx.session(), Operation::Write)
    {
        return Err(ResponseError::ClusterAuthorizationFailed);
    }
    cx.parts.partitions.producer_id().await.map_err(|error| {
        tracing::error!("cannot give out a producer id: {error}");
        ResponseError::CoordinatorLoadInProgress
    })
}
