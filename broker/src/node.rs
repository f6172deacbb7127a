//! What every part of one broker shares.

use std::sync::Arc;
use std::time::Duration;

use tenure_controller::clock::Clock;
use tenure_controller::{Plane, Report};
use tenure_journal::Layout;
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::leaders::Leaders;
use crate::membership::Membership;
use crate::partitions;

pub(crate) struct Node {
    pub membership: Arc<Membership>,
    pub config: Config,
    pub volume: Arc<dyn Volume>,
    pub layout: Layout,
    pub plane: Arc<Plane>,
    pub clock: Arc<dyn Clock>,
    pub leaders: Leaders,
    /// Cancelled once a drain is over.
    pub stopping: CancellationToken,
    pub storage: partitions::Shared,
}

impl Node {
    /// One immutable snapshot, for everything that must agree within an answer.
    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.membership.state()
    }

    pub(crate) fn states(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.membership.states()
    }

    /// Whether the state came to satisfy `holds` in time.
    pub(crate) async fn wait_for(&self, timeout: Duration, holds: impl FnMut(&ClusterState) -> bool) -> bool {
        self.membership.wait_for(timeout, holds).await
    }

    /// Runs blocking work off the async threads.
    pub(crate) async fn io<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    pub(crate) fn report(&self, report: Report) {
        self.plane.report(report);
    }

    /// Whether the journal has this very process under its name.
    pub(crate) fn is_registered(&self, state: &ClusterState) -> bool {
        self.membership.is_registered(state)
    }
}
