//! The Kafka protocol. In the order that a request meets them:
//!
//! - [`listen`] accepts connections, and [`connection`] keeps each one's requests and answers in order.
//! - [`wire`] moves frames, within the [`memory`] that all connections share.
//! - [`shape`] checks a request's counts before anything is allocated for them.
//! - [`dispatch`] finds its handler, which gets a [`Context`].
//!
//! Partitions, groups and security list their own APIs. Those that concern the cluster as a whole are in [`admin`].

mod admin;
mod config;
mod connection;
mod context;
mod dispatch;
mod listen;
mod memory;
mod metrics;
mod shape;
mod versions;
mod wire;

use kafka_protocol::protocol::StrBytes;
use prometheus_client::registry::Registry;

pub(crate) use crate::security::{Operation, Resource};
pub(crate) use admin::{Failure, Outcome, call_catalog, require, status};
pub(crate) use config::Config;
pub(crate) use context::Context;
pub(crate) use dispatch::{Api, Reply, ResourceType, Rule};
pub(crate) use listen::serve;
pub(crate) use versions::api_versions;

/// What all connections share.
pub(crate) struct Shared {
    config: Config,
    memory: memory::Memory,
    metrics: metrics::Metrics,
    catalog_calls: admin::CatalogCalls,
}

impl Shared {
    pub(crate) fn new(config: &Config, registry: &mut Registry) -> Self {
        let metrics = metrics::Metrics::new(registry);
        let memory = memory::Memory::new(config.memory_in_flight.as_u64(), metrics.memory.clone());
        Self { config: config.clone(), memory, metrics, catalog_calls: admin::CatalogCalls::default() }
    }
}

/// A string as the protocol carries it.
pub(crate) fn text(value: impl ToString) -> StrBytes {
    StrBytes::from_string(value.to_string())
}
