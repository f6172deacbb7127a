//! The `[api]` section of the configuration file.

use std::num::NonZeroU32;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) auto_create_topics: bool,
    /// For a topic whose creator names no count.
    pub(crate) default_partitions: NonZeroU32,
    /// Admin requests cannot take the cluster past this many.
    pub(crate) max_partitions: NonZeroU32,
    pub(crate) max_request_size: ByteSize,
    /// On each listener, so that a flood on a public one leaves the others open.
    pub(crate) max_connections: NonZeroU32,
    /// For the requests and answers of all connections together.
    pub(crate) memory_in_flight: ByteSize,
    /// How long a connection may go without a request.
    pub(crate) idle_timeout_ms: NonZeroU32,
    /// How long a client may take to send one request, or to receive one answer.
    pub(crate) transfer_timeout_ms: NonZeroU32,
}

impl Default for Config {
    fn default() -> Self {
        let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        Self {
            auto_create_topics: true,
            default_partitions: positive(1),
            max_partitions: positive(200_000),
            max_request_size: ByteSize::mib(100),
            max_connections: positive(10_000),
            memory_in_flight: ByteSize::mib(512),
            idle_timeout_ms: positive(600_000),
            transfer_timeout_ms: positive(60_000),
        }
    }
}

pub(super) fn millis(count: NonZeroU32) -> std::time::Duration {
    std::time::Duration::from_millis(count.get().into())
}
