//! DescribeConfigs.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;
use tenure_catalog::topics::config::{self, KEYS, Key, Values};
use tenure_journal::decision::TopicConfig;
use tenure_journal::state::ClusterState;

use super::resource;
use crate::api::{Context, Failure, Operation, Outcome, Resource, require, status, text};

/// Where a value comes from. The discriminants, here and in [`Kind`], are the protocol's.
enum Source {
    Topic = 1,
    BrokerFile = 4,
    Default = 5,
}

/// A value's type.
enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
}

pub(in crate::api::admin) fn source(key: &Key, config: &TopicConfig) -> i8 {
    if config.contains_key(key.name) { Source::Topic as i8 } else { Source::Default as i8 }
}

pub(in crate::api::admin) async fn describe(cx: Context, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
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
        resource::BROKER if name == cx.node.membership.id.to_string() => Ok(broker_entries(cx)),
        resource::BROKER => refuse(format!("this is broker {}, and it describes only itself", cx.node.membership.id)),
        _ => refuse("only topics and brokers have configs".into()),
    }
}

fn topic_entry(key: &Key, config: &TopicConfig) -> Entry {
    let value = text(key.value(config));
    let synonym = |value, source: Source| {
        DescribeConfigsSynonym::default().with_name(key.name.into()).with_value(Some(value)).with_source(source as i8)
    };
    let kind = match key.values {
        Values::Int(_) => Kind::Int,
        Values::Long(_) => Kind::Long,
        Values::Ratio => Kind::Double,
        Values::Boolean => Kind::Boolean,
        Values::OneOf(_) => Kind::String,
        Values::ListOf(_) => Kind::List,
    };
    let set = config.contains_key(key.name).then(|| synonym(value.clone(), Source::Topic));
    Entry::default()
        .with_name(key.name.into())
        .with_value(Some(value))
        .with_config_source(source(key, config))
        .with_synonyms(set.into_iter().chain([synonym(key.default.into(), Source::Default)]).collect())
        .with_documentation(Some(key.doc.into()))
        .with_config_type(kind as i8)
}

/// The settings that tools ask a broker for, under Kafka's names.
fn broker_entries(cx: &Context) -> Vec<Entry> {
    let api = &cx.node.api.config;
    let topic_default = |name| config::key(name).map_or("", |key| key.default).into();
    let state = cx.node.state();
    let endpoints = state.brokers().get(&cx.node.membership.id).into_iter().flat_map(|own| &own.registration.endpoints);
    let listeners: Vec<_> = endpoints.map(|at| format!("{}://{}:{}", at.listener, at.host, at.port)).collect();
    let entries: [(&'static str, StrBytes, Kind); 14] = [
        ("advertised.listeners", text(listeners.join(",")), Kind::List),
        ("auto.create.topics.enable", text(api.auto_create_topics), Kind::Boolean),
        ("broker.id", text(cx.node.membership.id), Kind::Int),
        ("connections.max.idle.ms", text(api.idle_timeout.as_millis()), Kind::Long),
        ("default.replication.factor", text(1), Kind::Int),
        ("delete.topic.enable", text(true), Kind::Boolean),
        ("log.retention.bytes", topic_default("retention.bytes"), Kind::Long),
        ("log.retention.ms", topic_default("retention.ms"), Kind::Long),
        ("log.segment.bytes", topic_default("segment.bytes"), Kind::Int),
        ("max.connections", text(api.max_connections), Kind::Int),
        ("message.max.bytes", topic_default("max.message.bytes"), Kind::Int),
        ("node.membership.id", text(cx.node.membership.id), Kind::Int),
        ("num.partitions", text(api.default_partitions), Kind::Int),
        ("socket.request.max.bytes", text(api.max_request_size.as_u64()), Kind::Int),
    ];
    let entry = |(name, value, kind): (&'static str, _, Kind)| {
        Entry::default()
            .with_name(name.into())
            .with_value(Some(value))
            .with_config_type(kind as i8)
            .with_config_source(Source::BrokerFile as i8)
            .with_read_only(true)
            .with_documentation(None)
    };
    entries.map(entry).into()
}
