//! The record that says who is controller, the store that swaps it, and the observer that judges its expiry.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_journal::ids::{ChainHash, ClusterId, ControllerEpoch, Incarnation, Sequence, WallTime};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseRecord {
    /// Absent once released.
    pub holder: Option<Holder>,
    pub transitions: ControllerEpoch,
    /// The holder's, which every observer honours.
    pub duration: Duration,
    /// By the holder's clock, so for people only.
    pub acquired: WallTime,
    pub renewed: WallTime,
    /// Absent if format 1 wrote the Lease.
    pub landmark: Option<Landmark>,
}

/// A decision that the cluster's journal holds. Before the first, it is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    pub cluster: Option<ClusterId>,
    pub sequence: Sequence,
    pub hash: ChainHash,
}

/// Anyone can edit a Lease, so none of this is known to be well formed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub name: String,
    pub incarnation: Option<Incarnation>,
    pub control_address: Option<String>,
}

/// Changes with every write, and is compared only for equality.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseVersion(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub record: LeaseRecord,
    pub version: LeaseVersion,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LeaseUnavailable(pub String);

/// One compare-and-swap cell. Calls block, and come from a thread that runs no async tasks.
pub trait LeaseStore: Send + Sync {
    /// `None` if there is no Lease.
    fn read(&self) -> Result<Option<Lease>, LeaseUnavailable>;

    /// Writes `record` if the Lease is still at `expected` (`None`: still missing). Returns `None` if it was not.
    fn swap(
        &self,
        expected: Option<&LeaseVersion>,
        record: &LeaseRecord,
    ) -> Result<Option<LeaseVersion>, LeaseUnavailable>;
}

/// Judges a Lease by how long it has gone unchanged on the observer's own monotonic clock.
#[derive(Clone, Debug)]
pub struct Observer<T> {
    seen: T,
    since: Duration,
}

impl<T: PartialEq> Observer<T> {
    pub fn new(seen: T, now: Duration) -> Self {
        Self { seen, since: now }
    }

    /// Returns whether the record changed.
    pub fn observe(&mut self, seen: T, now: Duration) -> bool {
        let changed = seen != self.seen;
        if changed {
            *self = Self::new(seen, now);
        }
        changed
    }

    pub fn seen(&self) -> &T {
        &self.seen
    }

    pub fn expires_at(&self, duration: Duration) -> Duration {
        self.since.saturating_add(duration)
    }
}
