//! Topic configs, as requests give them and as answers show them.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tenure_catalog::topics::TopicEdit;
use tenure_catalog::topics::config::{self, ConfigError, Key};
use tenure_journal::decision::TopicConfig;
use tenure_journal::state::{ClusterState, Topic};

use crate::api::Context;
use crate::api::common::access::require;
use crate::api::common::catalog::patience;
use crate::api::common::topic_change::{TopicChange, commit, plan_each};
use crate::api::errors::{ItemError, ItemResult};
use crate::security::{Operation, Resource};

/// The protocol's numbers for what is configured.
pub(crate) const TOPIC_RESOURCE: i8 = 2;
pub(crate) const BROKER_RESOURCE: i8 = 4;

/// Where a value comes from. The discriminants are the protocol's.
pub(crate) enum ValueSource {
    Topic = 1,
    BrokerFile = 4,
    Default = 5,
}

pub(crate) fn source(key: &Key, config: &TopicConfig) -> i8 {
    if config.contains_key(key.name) { ValueSource::Topic as i8 } else { ValueSource::Default as i8 }
}

impl From<ConfigError> for ItemError {
    fn from(error: ConfigError) -> Self {
        Self::new(ResponseError::InvalidConfig, error)
    }
}

fn alterable<'a>(cx: &Context, state: &'a ClusterState, resource_type: i8, name: &str) -> ItemResult<&'a Arc<Topic>> {
    if resource_type != TOPIC_RESOURCE {
        require(cx, Operation::AlterConfigs, Resource::Cluster)?;
        let why = "only topic configs can be altered: a broker reads its settings from its configuration file";
        return Err(ItemError::new(ResponseError::InvalidRequest, why));
    }
    require(cx, Operation::AlterConfigs, Resource::Topic(name))?;
    state.topic_named(name).ok_or_else(ItemError::unknown_topic)
}

pub(crate) fn checked(key: &Key, value: Option<&str>) -> ItemResult<String> {
    let null = || ItemError::new(ResponseError::InvalidConfig, format_args!("topic config {} has no value", key.name));
    let value = value.ok_or_else(null)?;
    key.check(value)?;
    Ok(value.trim().to_owned())
}

/// A whole topic config, as a request gives it.
pub(crate) fn settings<'a>(
    entries: impl Iterator<Item = (&'a StrBytes, &'a Option<StrBytes>)>,
) -> ItemResult<TopicConfig> {
    entries.map(|(name, value)| Ok((name.to_string(), checked(config::key(name)?, value.as_deref())?))).collect()
}

/// Gives each topic that `target` names the `keys` that are asked for it.
pub(crate) async fn alter<Asked>(
    cx: &Context,
    resources: &[Asked],
    validate_only: bool,
    target: impl Fn(&Asked) -> (i8, &StrBytes),
    keys: impl Fn(&Asked, &TopicConfig) -> ItemResult<BTreeMap<String, Option<String>>>,
) -> Vec<ItemResult<TopicChange>> {
    let state = cx.state();
    let mut changes = plan_each(resources, &target, |asked| {
        let (resource_type, name) = target(asked);
        let topic = alterable(cx, &state, resource_type, name)?;
        Ok(TopicChange::Edit(topic.clone(), TopicEdit::Config(keys(asked, &topic.config)?)))
    });
    if !validate_only {
        commit(cx, &mut changes, patience(0)).await;
    }
    changes
}
