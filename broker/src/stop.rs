//! Waits for a reason to stop, and hands everything over first.

use std::time::Duration;

use tenure_controller::{Plane, Standing, Status};
use tenure_journal::decision::Health;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::node::Node;
use crate::start::StartError;

const LOOK: Duration = Duration::from_millis(5);
/// Clients that ask in this time are told the new leaders, which is quicker for them than finding the door shut.
const LINGER: Duration = Duration::from_millis(200);

pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }
}

/// Whether the broker was let in before it was told to stop.
pub(crate) async fn admitted(plane: &Plane, signals: &mut Signals) -> Result<bool, StartError> {
    tokio::select! {
        () = until(|| plane.status().standing != Standing::Asking) => {}
        () = signals.next() => return Ok(false),
    }
    match plane.status().standing {
        Standing::Excluded(why) => Err(StartError::Excluded(why)),
        _ => Ok(true),
    }
}

pub(crate) async fn wait(node: &Node, mut signals: Signals) -> Result<(), StartError> {
    let ousted = async {
        loop {
            match node.plane.status() {
                Status { standing: Standing::Excluded(why), .. } => return StartError::Excluded(why),
                Status { twin: Some(address), .. } => {
                    return StartError::Twin { name: node.membership.name.clone(), address };
                }
                _ => tokio::time::sleep(node.config.timeouts.heartbeat / 2).await,
            }
        }
    };
    tokio::select! {
        error = ousted => return Err(error),
        () = signals.next() => tracing::info!("draining"),
    }
    tokio::select! {
        () = signals.next() => tracing::warn!("signalled again, so stopping before the drain is over"),
        drained = tokio::time::timeout(node.config.timeouts.drain, drain(node)) => match drained {
            Ok(()) => tracing::info!("drained"),
            Err(_) => tracing::warn!(partitions = node.leaders.load().partitions, "the drain's deadline has passed"),
        },
    }
    Ok(())
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(LOOK).await;
    }
}

async fn drain(node: &Node) {
    let heartbeat = node.config.timeouts.heartbeat;
    let has_heir =
        || node.state().brokers().iter().any(|(id, row)| *id != node.membership.id && row.health == Health::Alive);
    let has_handed_over = || {
        let (state, load) = (node.state(), node.leaders.load());
        load.partitions + load.slots == 0
            && state.brokers().get(&node.membership.id).is_none_or(|row| row.health != Health::Alive)
    };
    node.plane.drain();
    until(|| {
        let status = node.plane.status();
        // A Lease that stays vacant means that every other broker is stopping too.
        !status.is_controller && (has_handed_over() || !has_heir() || status.vacant_for > heartbeat)
    })
    .await;
    // The store may be unreachable, and the Lease then expires by itself.
    let _ = tokio::time::timeout(heartbeat, until(|| !node.plane.status().has_duties)).await;
    if has_heir() {
        tokio::time::sleep(LINGER).await;
    }
}
