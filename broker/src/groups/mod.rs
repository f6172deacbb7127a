//! Consumer groups. In reading order:
//!
//! - [`stored`] and [`log`]: what a slot keeps, and the fenced log that keeps it.
//! - [`member`], [`group`] and [`coordinator`]: the protocol, with time as an argument and no I/O.
//! - [`slot`]: the task that joins the two.

mod config;
pub(crate) mod coordinator;
pub(crate) mod group;
pub(crate) mod member;
mod slot;
mod subscription;
#[cfg(test)]
mod tests;

use std::time::Instant;

use tenure_controller::clock::Clock;
use tenure_journal::ids::WallTime;

pub(crate) use self::config::Config;
pub(crate) use self::slot::Slot;
#[cfg(test)]
pub(crate) use self::{coordinator::Coordinator, member::Caller};

/// Names go into the journal and `assignment.json`.
pub(crate) const MAX_GROUP_ID_LEN: usize = 1024;

/// Sessions run on this host's monotonic clock. Retention outlasts a coordinator, so it needs the wall clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub tick: Instant,
    pub wall: WallTime,
    /// What offsets expire by: a time that has certainly come.
    pub surely: WallTime,
}

impl Now {
    fn read(clock: &dyn Clock) -> Self {
        let moment = clock.now();
        Self { tick: Instant::now(), wall: moment.wall, surely: moment.surely() }
    }
}
