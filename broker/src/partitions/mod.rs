//! Partitions on the fenced log. Only what the audit commands need is public. From the bottom up:
//!
//! - `batch` checks what producers send. `log` stores it, finds it again, deletes it and moves it, synchronously.
//! - `volumes` finds a log's folder, on a volume that `second` has recognised.
//! - `leader` shares one log among requests, and gathers their writes into one sync.
//! - `apis` answers the requests that touch partitions, and `upkeep` does what no request asks for.

mod config;
pub(crate) mod leader;
mod producer_ids;
mod upkeep;
pub(crate) mod volumes;

use std::sync::Arc;

pub(crate) use config::Config;
pub(crate) use leader::Partition;
pub(crate) use volumes::mounter;

use crate::node::Node;

pub(crate) async fn run(node: Arc<Node>) {
    futures::future::join(volumes::look_over(&node), upkeep::run(node.clone())).await;
}

/// What all partitions share.
pub(crate) struct Shared {
    pub config: Config,
    floors: volumes::Floors,
    pub producer_ids: producer_ids::ProducerIds,
}

impl Shared {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            config: config.clone(),
            floors: volumes::Floors::new(config.free_space_floor.as_u64()),
            producer_ids: Default::default(),
        }
    }
}
