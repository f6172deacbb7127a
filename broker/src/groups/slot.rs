//! A slot that this broker leads: its coordinator, and the task that writes for it and keeps its time.

use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError::NotCoordinator;
use parking_lot::Mutex;
use tenure_controller::Report;
use tenure_controller::clock::Clock;
use tenure_journal::LogError;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{LeaderEpoch, LogId, Offset, SlotId};
use tenure_journal::state::ClusterState;
use tenure_storage::slot::{SlotLog, Write};
use tokio::sync::{Notify, oneshot};

use super::Now;
use super::coordinator::Coordinator;
use super::member::Outcome;
use crate::leaders::{MARK_AFTER, NotServed, Unclosed};
use crate::node::Node;

pub(crate) struct Slot {
    id: SlotId,
    epoch: LeaderEpoch,
    clock: Arc<dyn Clock>,
    /// `None` once closed. Dropping it ends every wait, and the clients go to find the new coordinator.
    leading: Mutex<Option<Leading>>,
    wake: Notify,
}

#[derive(Debug)]
struct Leading {
    coordinator: Coordinator,
    /// The requests that the next write releases: at most one for each connection.
    held: Vec<oneshot::Sender<()>>,
}

impl Slot {
    pub(crate) fn open(
        node: &Arc<Node>,
        state: &ClusterState,
        id: SlotId,
        epoch: LeaderEpoch,
    ) -> Result<Arc<Self>, LogError> {
        let claimant = Claimant {
            name: node.membership.name.clone(),
            incarnation: node.membership.incarnation,
            epoch: epoch.into(),
        };
        let opened = state.leadership(LogId::Slot(id)).and_then(|led| led.opened);
        let (log, stored) = SlotLog::claim(node.volume.clone(), &node.layout.slot(id), &claimant, opened)?;
        node.leaders.note_cuts(LogId::Slot(id), log.cut_off());
        let leading = Leading {
            coordinator: Coordinator::new(node.config.groups, stored, Now::read(&*node.clock)),
            held: Vec::new(),
        };
        let slot = Arc::new(Self {
            id,
            epoch,
            clock: node.clock.clone(),
            leading: Mutex::new(Some(leading)),
            wake: Notify::new(),
        });
        tokio::spawn(slot.clone().lead(node.clone(), log, node.leaders.closings.expect()));
        Ok(slot)
    }

    /// A slot's records have no offsets.
    pub(crate) fn first_offset(&self) -> Offset {
        Offset(0)
    }

    pub(crate) fn close(&self) {
        self.leading.lock().take();
        self.wake.notify_one();
    }

    /// Runs a step whose result may not reach a client before [`Self::confirm`].
    pub(crate) fn step<T>(&self, step: impl FnOnce(&mut Coordinator, Now) -> Outcome<T>) -> Outcome<T> {
        let mut leading = self.leading.lock();
        let coordinator = &mut leading.as_mut().ok_or(NotCoordinator)?.coordinator;
        let deadline = coordinator.deadline();
        let outcome = step(coordinator, Now::read(&*self.clock));
        if coordinator.has_unwritten() || coordinator.deadline() < deadline {
            self.wake.notify_one();
        }
        outcome
    }

    /// Waits until every step so far is durable, and the fence has been seen down since. Refusals wait too: a deposed
    /// coordinator that has just woken thinks that every session has expired.
    pub(crate) async fn confirm<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        let (release, released) = oneshot::channel();
        self.leading.lock().as_mut().ok_or(NotCoordinator)?.held.push(release);
        self.wake.notify_one();
        released.await.map_err(|_| NotCoordinator)?;
        outcome
    }

    async fn lead(self: Arc<Self>, node: Arc<Node>, log: SlotLog, _unclosed: Unclosed) {
        if let Err(error) = self.write_until_closed(&node, log).await {
            self.close();
            // The first write can fail before the takeover is on record, and only a recorded one is tried again.
            while matches!(node.leaders.slot(self.id).await, Err(NotServed::Opening)) {}
            node.leaders.lost(LogId::Slot(self.id), self.epoch, &error);
        }
    }

    /// All that gathers during one write goes into the next.
    async fn write_until_closed(&self, node: &Node, mut log: SlotLog) -> Result<(), LogError> {
        let (mut untrimmed, mut mark_at) = (true, Instant::now());
        loop {
            let Some((write, held, names, deadline)) =
                self.leading.lock().as_mut().map(|Leading { coordinator, held }| {
                    coordinator.tick(&node.state(), Now::read(&*self.clock));
                    let write = coordinator.take_write(log.is_long());
                    (write, std::mem::take(held), coordinator.take_names(), coordinator.deadline())
                })
            else {
                break;
            };
            let is_change = !matches!(write, Write::Nothing);
            if is_change || !held.is_empty() {
                untrimmed |= matches!(write, Write::Whole(_));
                log = node.io(move || log.write(write).map(|()| log)).await?;
            }
            for release in held {
                let _ = release.send(());
            }
            if let Some(groups) = names {
                node.report(Report::Groups { slot: self.id, epoch: self.epoch, groups });
            }
            if std::mem::take(&mut untrimmed) {
                log = node.io(move || trimmed(log)).await;
            }
            if is_change {
                mark_at = Instant::now() + MARK_AFTER;
            } else if log.needs_mark() && mark_at <= Instant::now() {
                log = node.io(move || log.mark().map(|()| log)).await?;
            }
            let deadline = if log.needs_mark() { deadline.min(mark_at) } else { deadline };
            let _ = tokio::time::timeout_at(deadline.into(), self.wake.notified()).await;
        }
        if let Err(error) = node.io(move || log.close()).await {
            tracing::warn!(slot = %self.id, %error, "cannot record where a group slot ends");
        }
        Ok(())
    }
}

/// Old segments cost only space, and the next roll or takeover tries again.
fn trimmed(log: SlotLog) -> SlotLog {
    if let Err(error) = log.trim() {
        tracing::warn!(%error, "cannot remove a group slot's old segments");
    }
    log
}
