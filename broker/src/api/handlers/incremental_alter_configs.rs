//! IncrementalAlterConfigs.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, incremental_alter_configs_response,
};
use tenure_catalog::topics::config::{self, Values};
use tenure_journal::decision::TopicConfig;

use crate::api::Context;
use crate::api::common::configs::{alter, checked};
use crate::api::errors::{ItemError, ItemResult, status};

/// The protocol's numbers for what IncrementalAlterConfigs does to a key.
mod edit {
    pub(crate) const SET: i8 = 0;
    pub(crate) const DELETE: i8 = 1;
    pub(crate) const APPEND: i8 = 2;
    pub(crate) const SUBTRACT: i8 = 3;
}

pub(crate) async fn handle(cx: Context, request: IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse {
    let changes = alter(
        &cx,
        &request.resources,
        request.validate_only,
        |asked| (asked.resource_type, &asked.resource_name),
        |asked, config| {
            let mut keys = BTreeMap::new();
            for entry in &asked.configs {
                if keys.insert(entry.name.to_string(), patched(config, entry)?).is_some() {
                    let why = format_args!("the request names {} more than once", entry.name);
                    return Err(ItemError::new(ResponseError::InvalidRequest, why));
                }
            }
            Ok(keys)
        },
    )
    .await;
    let results = request.resources.into_iter().zip(changes.iter().map(status)).map(|(asked, (code, message))| {
        incremental_alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    IncrementalAlterConfigsResponse::default().with_responses(results.collect())
}

/// The value that a key has after one edit; `None` is its default.
fn patched(config: &TopicConfig, entry: &AlterableConfig) -> ItemResult<Option<String>> {
    let key = config::key(&entry.name)?;
    let words = |list: &str| -> BTreeSet<String> { list.split(',').map(|word| word.trim().to_owned()).collect() };
    let list = |words: BTreeSet<String>| checked(key, Some(&Vec::from_iter(words).join(","))).map(Some);
    let given = || checked(key, entry.value.as_deref()).map(|value| words(&value));
    match (entry.config_operation, key.values) {
        (edit::SET, _) => checked(key, entry.value.as_deref()).map(Some),
        (edit::DELETE, _) => Ok(None),
        (edit::APPEND, Values::ListOf(_)) => list(&words(key.value(config)) | &given()?),
        (edit::SUBTRACT, Values::ListOf(_)) => {
            let taken = entry.value.as_deref().unwrap_or_default();
            list(
                words(key.value(config))
                    .into_iter()
                    .filter(|word| taken.split(',').all(|gone| gone.trim() != word))
                    .collect(),
            )
        }
        (edit::APPEND | edit::SUBTRACT, _) => {
            Err(ItemError::new(ResponseError::InvalidConfig, format_args!("topic config {} is not a list", key.name)))
        }
        (other, _) => {
            Err(ItemError::new(ResponseError::InvalidRequest, format_args!("{other} is not a config operation")))
        }
    }
}
