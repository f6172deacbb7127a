//! AlterConfigs, which replaces a topic's whole config.

use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse, alter_configs_response};
use tenure_catalog::topics::config::KEYS;

use crate::api::Context;
use crate::api::common::configs::{alter, settings};
use crate::api::errors::status;

pub(crate) async fn handle(cx: Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let changes = alter(
        &cx,
        &request.resources,
        request.validate_only,
        |asked| (asked.resource_type, &asked.resource_name),
        |asked, _| {
            let set = settings(asked.configs.iter().map(|entry| (&entry.name, &entry.value)))?;
            Ok(KEYS.iter().map(|key| (key.name.to_owned(), set.get(key.name).cloned())).collect())
        },
    )
    .await;
    let results = request.resources.into_iter().zip(changes.iter().map(status)).map(|(asked, (code, message))| {
        alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(results.collect())
}
