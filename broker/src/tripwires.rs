//! Keeps Metadata from naming a broker that has just crashed.
//!
//! A client that loses its connection asks for Metadata at once, before any controller can have decided anything. If
//! the answer still names the dead broker, librdkafka does not ask again for up to a second. So each broker holds an
//! idle connection to every peer, and when one breaks, answers wait a moment for the journal. This decides nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tenure_journal::decision::{Health, Registration};
use tenure_journal::ids::Incarnation;
use tenure_journal::state::ClusterState;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::membership::Membership;

/// A dying process closes its sockets one by one, so a client can learn of the death this much sooner than a peer.
const HEAD_START: Duration = Duration::from_millis(10);
/// How long after a break the journal is waited for.
const LONGEST_HOLD: Duration = Duration::from_millis(500);

pub(crate) struct Tripwires {
    membership: Arc<Membership>,
    redial_after: Duration,
    /// For each peer, when its wire last broke.
    breaks: Mutex<BTreeMap<Incarnation, Option<Instant>>>,
}

fn living(state: &ClusterState) -> impl Iterator<Item = &Arc<Registration>> {
    state.brokers().values().filter(|row| row.health != Health::Dead).map(|row| &row.registration)
}

impl Tripwires {
    pub(crate) fn new(membership: Arc<Membership>, redial_after: Duration) -> Arc<Self> {
        Arc::new(Self { membership, redial_after, breaks: Mutex::default() })
    }

    /// Returns once the state is not about to be outdated by a crash that has already happened.
    pub(crate) async fn settle(&self) {
        if self.breaks.lock().is_empty() {
            return;
        }
        tokio::time::sleep(HEAD_START).await;
        let breaks = self.breaks.lock().clone();
        for (peer, broke) in breaks.into_iter().filter_map(|(peer, broke)| Some((peer, broke?))) {
            let is_replaced = |state: &ClusterState| living(state).all(|other| other.incarnation != peer);
            self.membership.wait_for(LONGEST_HOLD.saturating_sub(broke.elapsed()), is_replaced).await;
        }
    }

    /// Keeps a wire to each living peer.
    pub(crate) async fn run(self: Arc<Self>) {
        let (mut states, mut tasks) = (self.membership.states(), BTreeMap::new());
        loop {
            let state = states.borrow_and_update().clone();
            let peers = living(&state).filter(|peer| peer.incarnation != self.membership.incarnation);
            let peers: BTreeMap<_, _> = peers.map(|peer| (peer.incarnation, peer)).collect();
            tasks.retain(|peer, _| peers.contains_key(peer));
            self.breaks.lock().retain(|peer, _| peers.contains_key(peer));
            for (incarnation, peer) in peers {
                self.breaks.lock().entry(incarnation).or_default();
                // A set ends its tasks when it is dropped.
                tasks.entry(incarnation).or_insert_with(|| JoinSet::from_iter([self.clone().hold(peer.clone())]));
            }
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    async fn hold(self: Arc<Self>, peer: Arc<Registration>) {
        loop {
            if let Ok(mut wire) = TcpStream::connect(&peer.control_address).await {
                let _ = tokio::io::copy(&mut wire, &mut tokio::io::sink()).await;
                self.breaks.lock().entry(peer.incarnation).and_modify(|broke| *broke = Some(Instant::now()));
            }
            tokio::time::sleep(self.redial_after).await;
        }
    }
}
