//! Consumer groups. In reading order:
//!
//! - [`stored`] and [`log`]: what a slot keeps, and the fenced log that keeps it.
//! - [`member`], [`group`] and [`coordinator`]: the protocol, with time as an argument and no I/O.
//! - [`slot`]: the task that joins the two. [`api`]: Kafka's requests.

mod api;
mod coordinator;
mod group;
mod log;
mod member;
mod slot;
mod stored;
mod subscription;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use serde::Deserialize;
use tenure_journal::ids::WallTime;

pub(crate) use self::api::apis;
pub(crate) use self::slot::Slot;
#[cfg(test)]
pub(crate) use self::{coordinator::Coordinator, log::SlotLog, member::Caller, stored::Committed};

/// Names go into the journal and `assignment.json`.
const MAX_GROUP_ID_LEN: usize = 1024;

/// The `[groups]` section. The keys are Kafka's.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    initial_rebalance_delay_ms: u32,
    min_session_timeout_ms: u32,
    max_session_timeout_ms: u32,
    offsets_retention_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            initial_rebalance_delay_ms: 1000,
            min_session_timeout_ms: 6000,
            max_session_timeout_ms: 30 * 60 * 1000,
            offsets_retention_ms: 7 * 24 * 3600 * 1000,
        }
    }
}

impl Config {
    fn retention(&self) -> Duration {
        Duration::from_millis(self.offsets_retention_ms)
    }
}

/// Sessions run on this host's monotonic clock. Retention outlasts a coordinator, so it needs the wall clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub tick: Instant,
    pub wall: WallTime,
}

impl Now {
    fn read() -> Self {
        Self { tick: Instant::now(), wall: WallTime::now() }
    }
}
