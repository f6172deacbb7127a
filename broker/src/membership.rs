//! Who this broker is, and the newest state of the cluster that it has read from the journal.

use std::sync::Arc;
use std::time::Duration;

use tenure_journal::decision::Registration;
use tenure_journal::ids::{BrokerName, Incarnation, NodeId};
use tenure_journal::state::ClusterState;
use tokio::sync::watch;

pub(crate) struct Membership {
    pub name: BrokerName,
    pub id: NodeId,
    pub incarnation: Incarnation,
    pub registration: Arc<Registration>,
    state: watch::Sender<Arc<ClusterState>>,
}

impl Membership {
    pub(crate) fn new(registration: Arc<Registration>, state: Arc<ClusterState>) -> Self {
        let (name, incarnation) = (registration.name.clone(), registration.incarnation);
        Self { id: name.node_id(), name, incarnation, registration, state: watch::Sender::new(state) }
    }

    /// One immutable snapshot, for everything that must agree within an answer.
    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.state.borrow().clone()
    }

    pub(crate) fn states(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.state.subscribe()
    }

    /// Only the follower calls this.
    pub(crate) fn publish(&self, state: Arc<ClusterState>) {
        self.state.send_replace(state);
    }

    /// Whether the state came to satisfy `holds` in time.
    pub(crate) async fn wait_for(&self, timeout: Duration, mut holds: impl FnMut(&ClusterState) -> bool) -> bool {
        matches!(tokio::time::timeout(timeout, self.states().wait_for(|state| holds(state))).await, Ok(Ok(_)))
    }

    /// Whether the journal has this very process under its name.
    pub(crate) fn is_registered(&self, state: &ClusterState) -> bool {
        state.brokers().get(&self.id).is_some_and(|row| row.registration.incarnation == self.incarnation)
    }
}
