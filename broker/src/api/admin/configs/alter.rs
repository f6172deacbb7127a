//! IncrementalAlterConfigs, and the older AlterConfigs, which replaces a topic's whole config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use tenure_catalog::topics::TopicEdit;
use tenure_catalog::topics::config::{self, ConfigError, KEYS, Key, Values};
use tenure_journal::decision::TopicConfig;
use tenure_journal::state::{ClusterState, Topic};

use super::resource;
use crate::api::admin::change::{Change, commit, patience, plan_each};
use crate::api::{Context, Failure, Operation, Outcome, Resource, require, status};

/// The protocol's numbers for what IncrementalAlterConfigs does to a key.
mod edit {
    pub(super) const SET: i8 = 0;
    pub(super) const DELETE: i8 = 1;
    pub(super) const APPEND: i8 = 2;
    pub(super) const SUBTRACT: i8 = 3;
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new(ResponseError::InvalidConfig, error)
    }
}

fn alterable<'a>(cx: &Context, state: &'a ClusterState, resource_type: i8, name: &str) -> Outcome<&'a Arc<Topic>> {
    if resource_type != resource::TOPIC {
        require(cx, Operation::AlterConfigs, Resource::Cluster)?;
        let why = "only topic configs can be altered: a broker reads its settings from its configuration file";
        return Err(Failure::new(ResponseError::InvalidRequest, why));
    }
    require(cx, Operation::AlterConfigs, Resource::Topic(name))?;
    state.topic_named(name).ok_or_else(Failure::unknown_topic)
}

fn checked(key: &Key, value: Option<&str>) -> Outcome<String> {
    let null = || Failure::new(ResponseError::InvalidConfig, format_args!("topic config {} has no value", key.name));
    let value = value.ok_or_else(null)?;
    key.check(value)?;
    Ok(value.trim().to_owned())
}

/// A whole topic config, as a request gives it.
pub(in crate::api::admin) fn settings<'a>(
    entries: impl Iterator<Item = (&'a StrBytes, &'a Option<StrBytes>)>,
) -> Outcome<TopicConfig> {
    entries.map(|(name, value)| Ok((name.to_string(), checked(config::key(name)?, value.as_deref())?))).collect()
}

/// Gives each topic that `target` names the `keys` that are asked for it.
async fn alter<Asked>(
    cx: &Context,
    resources: &[Asked],
    validate_only: bool,
    target: impl Fn(&Asked) -> (i8, &StrBytes),
    keys: impl Fn(&Asked, &TopicConfig) -> Outcome<BTreeMap<String, Option<String>>>,
) -> Vec<Outcome<Change>> {
    let state = cx.node.state();
    let mut changes = plan_each(resources, &target, |asked| {
        let (resource_type, name) = target(asked);
        let topic = alterable(cx, &state, resource_type, name)?;
        Ok(Change::Edit(topic.clone(), TopicEdit::Config(keys(asked, &topic.config)?)))
    });
    if !validate_only {
        commit(cx, &mut changes, patience(0)).await;
    }
    changes
}

pub(in crate::api::admin) async fn replace(cx: Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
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

pub(in crate::api::admin) async fn patch(
    cx: Context,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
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
                    return Err(Failure::new(ResponseError::InvalidRequest, why));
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
fn patched(config: &TopicConfig, entry: &AlterableConfig) -> Outcome<Option<String>> {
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
            Err(Failure::new(ResponseError::InvalidConfig, format_args!("topic config {} is not a list", key.name)))
        }
        (other, _) => {
            Err(Failure::new(ResponseError::InvalidRequest, format_args!("{other} is not a config operation")))
        }
    }
}
