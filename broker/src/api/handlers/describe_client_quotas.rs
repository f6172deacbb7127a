//! DescribeClientQuotas.

use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::api::Context;
use crate::api::common::access::require;
use crate::api::errors::status;
use crate::security::{Operation, Resource};

/// There are no quotas, but `kafka-configs` asks for them before it describes a user's credentials.
pub(crate) async fn handle(cx: Context, _: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let (code, message) = status(&require(&cx, Operation::DescribeConfigs, Resource::Cluster));
    DescribeClientQuotasResponse::default().with_error_code(code).with_error_message(message).with_entries(Some(vec![]))
}
