//! DescribeConfigs, IncrementalAlterConfigs, and the older AlterConfigs, which replaces a topic's whole config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use tenure_controller::catalog::TopicEdit;
use tenure_controller::topics::config::{self, ConfigError, KEYS, Key, Values};
use tenure_journal::decision::TopicConfig;
use tenure_journal::state::{ClusterState, Topic};

use super::change::{Change, commit, patience};
use super::topics::plan_each;
use super::{Context, Failure, Operation, Outcome, Resource, require, status, text};

/// The protocol's numbers for what is configured.
mod resource {
    pub(super) const TOPIC: i8 = 2;
    pub(super) const BROKER: i8 = 4;
}

/// For where a value comes from.
mod source {
    pub(super) const TOPIC: i8 = 1;
    pub(super) const BROKER_FILE: i8 = 4;
    pub(super) const DEFAULT: i8 = 5;
}

/// For a value's type.
mod kind {
    pub(super) const BOOLEAN: i8 = 1;
    pub(super) const STRING: i8 = 2;
    pub(super) const INT: i8 = 3;
    pub(super) const LONG: i8 = 5;
    pub(super) const DOUBLE: i8 = 6;
    pub(super) const LIST: i8 = 7;
}

/// For what IncrementalAlterConfigs does to a key.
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

pub(super) fn source(key: &Key, config: &TopicConfig) -> i8 {
    if config.contains_key(key.name) { source::TOPIC } else { source::DEFAULT }
}

pub(super) async fn describe(cx: Context, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let state = cx.node.state();
    // An answer is a hundred times the size of its question, so each is given once.
    let mut seen = BTreeSet::new();
    let resources = request.resources.iter().filter(|asked| seen.insert((asked.resource_type, &asked.resource_name)));
    let results = resources.map(|asked| {
        let outcome = entries(&cx, &state, asked);
        let (code, message) = status(&outcome);
        let mut entries = outcome.unwrap_or_default();
        if let Some(keys) = asked.configuration_keys.as_ref().filter(|keys| !keys.is_empty()) {
            entries.retain(|entry| keys.contains(&entry.name));
        }
        for entry in &mut entries {
            entry.synonyms.retain(|_| request.include_synonyms);
            entry.documentation.take_if(|_| !request.include_documentation);
        }
        DescribeConfigsResult::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
            .with_configs(entries)
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn entries(cx: &Context, state: &ClusterState, asked: &DescribeConfigsResource) -> Outcome<Vec<Entry>> {
    let name = asked.resource_name.as_str();
    if asked.resource_type == resource::TOPIC {
        require(cx, Operation::DescribeConfigs, Resource::Topic(name))?;
        let topic = state.topic_named(name).ok_or_else(Failure::unknown_topic)?;
        return Ok(KEYS.iter().map(|key| topic_entry(key, &topic.config)).collect());
    }
    require(cx, Operation::DescribeConfigs, Resource::Cluster)?;
    let refuse = |why: String| Err(Failure::new(ResponseError::InvalidRequest, why));
    match asked.resource_type {
        // The cluster-wide dynamic defaults, of which there are none.
        resource::BROKER if name.is_empty() => Ok(Vec::new()),
        resource::BROKER if name == cx.node.id.to_string() => Ok(broker_entries(cx)),
        resource::BROKER => refuse(format!("this is broker {}, and it describes only itself", cx.node.id)),
        _ => refuse("only topics and brokers have configs".into()),
    }
}

fn topic_entry(key: &Key, config: &TopicConfig) -> Entry {
    let value = text(key.value(config));
    let synonym = |value, source| {
        DescribeConfigsSynonym::default().with_name(key.name.into()).with_value(Some(value)).with_source(source)
    };
    let set = config.contains_key(key.name).then(|| synonym(value.clone(), source::TOPIC));
    Entry::default()
        .with_name(key.name.into())
        .with_value(Some(value))
        .with_config_source(source(key, config))
        .with_synonyms(set.into_iter().chain([synonym(key.default.into(), source::DEFAULT)]).collect())
        .with_documentation(Some(key.doc.into()))
        .with_config_type(match key.values {
            Values::Int(_) => kind::INT,
            Values::Long(_) => kind::LONG,
            Values::Ratio => kind::DOUBLE,
            Values::Boolean => kind::BOOLEAN,
            Values::OneOf(_) => kind::STRING,
            Values::ListOf(_) => kind::LIST,
        })
}

/// The settings that tools ask a broker for, under Kafka's names.
fn broker_entries(cx: &Context) -> Vec<Entry> {
    let api = &cx.node.api.config;
    let topic_default = |name| config::key(name).map_or("", |key| key.default).into();
    let state = cx.node.state();
    let endpoints = state.brokers().get(&cx.node.id).into_iter().flat_map(|own| &own.registration.endpoints);
    let listeners: Vec<_> = endpoints.map(|at| format!("{}://{}:{}", at.listener, at.host, at.port)).collect();
    let entries: [(&'static str, StrBytes, i8); 14] = [
        ("advertised.listeners", text(listeners.join(",")), kind::LIST),
        ("auto.create.topics.enable", text(api.auto_create_topics), kind::BOOLEAN),
        ("broker.id", text(cx.node.id), kind::INT),
        ("connections.max.idle.ms", text(api.idle_timeout.as_millis()), kind::LONG),
        ("default.replication.factor", text(1), kind::INT),
        ("delete.topic.enable", text(true), kind::BOOLEAN),
        ("log.retention.bytes", topic_default("retention.bytes"), kind::LONG),
        ("log.retention.ms", topic_default("retention.ms"), kind::LONG),
        ("log.segment.bytes", topic_default("segment.bytes"), kind::INT),
        ("max.connections", text(api.max_connections), kind::INT),
        ("message.max.bytes", topic_default("max.message.bytes"), kind::INT),
        ("node.id", text(cx.node.id), kind::INT),
        ("num.partitions", text(api.default_partitions), kind::INT),
        ("socket.request.max.bytes", text(api.max_request_size.as_u64()), kind::INT),
    ];
    let entry = |(name, value, kind): (&'static str, _, _)| {
        Entry::default()
            .with_name(name.into())
            .with_value(Some(value))
            .with_config_type(kind)
            .with_config_source(source::BROKER_FILE)
            .with_read_only(true)
            .with_documentation(None)
    };
    entries.map(entry).into()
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
pub(super) fn settings<'a>(
    entries: impl Iterator<Item = (&'a StrBytes, &'a Option<StrBytes>)>,
) -> Outcome<TopicConfig> {
    entries.map(|(name, value)| Ok((name.to_string(), checked(config::key(name)?, value.as_deref())?))).collect()
}

pub(super) async fn replace(cx: Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let state = cx.node.state();
    let mut changes = plan_each(
        &request.resources,
        |asked| (asked.resource_type, &asked.resource_name),
        |asked| {
            let topic = alterable(&cx, &state, asked.resource_type, &asked.resource_name)?;
            let set = settings(asked.configs.iter().map(|entry| (&entry.name, &entry.value)))?;
            let keys = KEYS.iter().map(|key| (key.name.to_owned(), set.get(key.name).cloned()));
            Ok(Change::Edit(topic.clone(), TopicEdit::Config(keys.collect())))
        },
    );
    if !request.validate_only {
        commit(&cx, &mut changes, patience(0)).await;
    }
    let results = request.resources.into_iter().zip(changes.iter().map(status)).map(|(asked, (code, message))| {
        alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(results.collect())
}

pub(super) async fn patch(cx: Context, request: IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse {
    let state = cx.node.state();
    let mut changes = plan_each(
        &request.resources,
        |asked| (asked.resource_type, &asked.resource_name),
        |asked| {
            let topic = alterable(&cx, &state, asked.resource_type, &asked.resource_name)?;
            let mut keys = BTreeMap::new();
            for entry in &asked.configs {
                if keys.insert(entry.name.to_string(), patched(&topic.config, entry)?).is_some() {
                    let why = format_args!("the request names {} more than once", entry.name);
                    return Err(Failure::new(ResponseError::InvalidRequest, why));
                }
            }
            Ok(Change::Edit(topic.clone(), TopicEdit::Config(keys)))
        },
    );
    if !request.validate_only {
        commit(&cx, &mut changes, patience(0)).await;
    }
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
