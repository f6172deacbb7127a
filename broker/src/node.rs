//! What the probes and the drain look at.

use std::sync::Arc;

use tenure_controller::Plane;
use tenure_journal::state::ClusterState;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::leaders::Leaders;
use crate::membership::Membership;

pub(crate) struct Node {
    pub membership: Arc<Membership>,
    pub config: Config,
    pub plane: Arc<Plane>,
    pub leaders: Arc<Leaders>,
    /// Cancelled once a drain is over.
    pub stopping: CancellationToken,
}

impl Node {
    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.membership.state()
    }

    pub(crate) fn is_registered(&self, state: &ClusterState) -> bool {
        self.membership.is_registered(state)
    }
}
