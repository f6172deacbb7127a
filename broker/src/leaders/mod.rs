//! Takes over what the journal gives this broker, relinquishes what it takes away, and lends open logs to requests.

mod closing;
pub(crate) mod tenures;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_controller::{Plane, Report};
use tenure_journal::fenced::CutOff;
use tenure_journal::ids::{FormatVersion, LeaderEpoch, LogId, Offset, PartitionId, SlotId};
use tenure_journal::state::ClusterState;
use tenure_journal::{During, LogError};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::groups::Slot;
use crate::node::Node;
use crate::partitions::Partition;
use closing::Closings;
pub(crate) use closing::Unclosed;
use tenures::{Phase, Tenures};

/// A takeover is mostly waiting for syncs, and the volume can share one among many.
const PARALLEL_TAKEOVERS: usize = 32;
/// How long a request waits for a log that is being opened.
const OPENING_WAIT: Duration = Duration::from_millis(500);
/// A log that has not been written for this long gets its mark. One that is written more often needs none.
pub(crate) const MARK_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotServed {
    /// It is not assigned here, or it has been fenced.
    NotLeader,
    Opening,
    /// It could not be opened or written, and will be tried again.
    Failed,
}

#[derive(Clone)]
enum Open {
    Partition(Arc<Partition>),
    Slot(Arc<Slot>),
}

impl Open {
    fn close(self) {
        match self {
            Self::Partition(partition) => partition.close(),
            Self::Slot(slot) => slot.close(),
        }
    }
}

/// Counts of what is assigned to this broker.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub partitions: usize,
    pub partitions_opening: usize,
    pub slots: usize,
    pub slots_opening: usize,
}

pub(crate) struct Leaders {
    /// With the state that the tenures were last compared to.
    table: Mutex<(Tenures<Open>, Arc<ClusterState>)>,
    plane: Arc<Plane>,
    started: Instant,
    work: Notify,
    changed: Notify,
    pub(crate) closings: Closings,
}

impl Leaders {
    pub(crate) fn new(plane: Arc<Plane>) -> Self {
        let table = Mutex::new((Tenures::new(plane.name().node_id()), Arc::default()));
        let (work, changed, closings) = Default::default();
        Self { table, plane, started: Instant::now(), work, changed, closings }
    }

    pub(crate) fn follow(&self, state: Arc<ClusterState>) {
        let relinquished = {
            let mut table = self.table.lock();
            let relinquished = table.0.follow(&state);
            table.1 = state;
            relinquished
        };
        self.settle(relinquished, None);
    }

    /// Those that are still opening are waited for in turn, within one deadline. Were they all waited for at once, each
    /// that opened would wake the rest.
    pub(crate) async fn partitions(&self, ids: &[PartitionId]) -> Vec<Result<Arc<Partition>, NotServed>> {
        let deadline = Instant::now() + OPENING_WAIT;
        let seen: Vec<_> = ids.iter().map(|id| self.look(LogId::Partition(*id))).collect();
        let mut found = Vec::with_capacity(ids.len());
        for (id, mut seen) in ids.iter().zip(seen) {
            if matches!(seen, Err(NotServed::Opening)) {
                seen = self.get(LogId::Partition(*id), deadline).await;
            }
            found.push(seen.and_then(|open| match open {
                Open::Partition(partition) => Ok(partition),
                Open::Slot(_) => Err(NotServed::NotLeader),
            }));
        }
        found
    }

    pub(crate) async fn slot(&self, id: SlotId) -> Result<Arc<Slot>, NotServed> {
        match self.get(LogId::Slot(id), Instant::now() + OPENING_WAIT).await? {
            Open::Slot(slot) => Ok(slot),
            Open::Partition(_) => Err(NotServed::NotLeader),
        }
    }

    pub(crate) fn open_partitions(&self) -> Vec<Arc<Partition>> {
        let open = |(_, phase): (_, &Phase<Open>)| {
            if let Phase::Leading(Open::Partition(open)) = phase { Some(open.clone()) } else { None }
        };
        self.table.lock().0.phases().filter_map(open).collect()
    }

    /// A log that was open at `epoch` gave an error. It is claimed afresh, or waits for a new epoch.
    pub(crate) fn lost(&self, log: LogId, epoch: LeaderEpoch, error: &LogError) {
        let (closed, report) = self.table.lock().0.lost(log, epoch, error, self.started.elapsed());
        if closed.is_some() {
            let log = self.table.lock().1.label(log);
            tracing::warn!(log, %epoch, %error, "stopped serving");
        }
        self.settle(closed, report);
    }

    pub(crate) fn load(&self) -> Load {
        let mut load = Load::default();
        for (log, phase) in self.table.lock().0.phases() {
            let (all, opening) = match log {
                LogId::Partition(_) => (&mut load.partitions, &mut load.partitions_opening),
                LogId::Slot(_) => (&mut load.slots, &mut load.slots_opening),
            };
            *all += 1;
            *opening += usize::from(!matches!(phase, Phase::Leading(_)));
        }
        load
    }

    /// Gives up every log, and waits until each has recorded its end.
    pub(crate) async fn close_all(&self) {
        let open = self.table.lock().0.clear();
        self.settle(open, None);
        self.closings.all_done().await;
    }

    /// Has the journal record what a claim left out of history.
    pub(crate) fn note_cuts(&self, log: LogId, cuts: &[CutOff]) {
        for note in cuts.iter().map(|cut| cut.note("").about(log)) {
            let log = self.table.lock().1.label(log);
            tracing::warn!(log, "{}", note.text);
            self.plane.note(note);
        }
    }

    fn look(&self, log: LogId) -> Result<Open, NotServed> {
        let tenures = &mut self.table.lock().0;
        tenures.hurry(log);
        match tenures.phase(log) {
            Some(Phase::Leading(open)) => Ok(open.clone()),
            Some(Phase::Queued | Phase::Opening) => Err(NotServed::Opening),
            Some(Phase::Failed) => Err(NotServed::Failed),
            Some(Phase::Fenced) | None => Err(NotServed::NotLeader),
        }
    }

    async fn get(&self, log: LogId, deadline: Instant) -> Result<Open, NotServed> {
        let settled = async {
            loop {
                let changed = self.changed.notified();
                match self.look(log) {
                    Err(NotServed::Opening) if Instant::now() < deadline => changed.await,
                    found => return found,
                }
            }
        };
        tokio::time::timeout_at(deadline.into(), settled).await.unwrap_or(Err(NotServed::Opening))
    }

    fn settle(&self, closed: impl IntoIterator<Item = Open>, report: Option<Report>) {
        closed.into_iter().for_each(Open::close);
        report.into_iter().for_each(|report| self.plane.report(report));
        self.work.notify_one();
        self.changed.notify_waiters();
    }
}

/// Opens what is queued, and retries what failed.
pub(crate) async fn run(node: Arc<Node>) {
    // A claim raises a log's format, which would shut out a format 1 broker that this one could not see.
    node.wait_for(Duration::MAX, |state| state.format() >= FormatVersion::CURRENT).await;
    // Registering brings new epochs, so opening any sooner is wasted, unless there is no controller to register with.
    node.wait_for(node.config.timeouts.heartbeat, |state| node.is_registered(state)).await;
    let (leaders, mut running) = (&node.leaders, JoinSet::new());
    loop {
        let mut retry_in = None;
        while running.len() < PARALLEL_TAKEOVERS {
            let (tenures, state) = &mut *leaders.table.lock();
            let now = leaders.started.elapsed();
            let Some((log, epoch)) = tenures.next(now) else {
                retry_in = tenures.next_retry().map(|at| at.saturating_sub(now));
                break;
            };
            let (node, state) = (node.clone(), state.clone());
            running.spawn_blocking(move || take_over(&node, &state, log, epoch));
        }
        tokio::select! {
            () = node.stopping.cancelled() => return,
            () = leaders.work.notified() => {}
            Some(_) = running.join_next() => {}
            () = tokio::time::sleep(retry_in.unwrap_or_default()), if retry_in.is_some() => {}
        }
    }
}

fn take_over(node: &Arc<Node>, state: &ClusterState, log: LogId, epoch: LeaderEpoch) {
    let (leaders, began) = (&node.leaders, Instant::now());
    let outcome: Result<(Open, Offset), LogError> = require_known_config(state, log).and_then(|()| match log {
        LogId::Partition(id) => {
            Partition::open(node, state, id, epoch).map(|open| (Open::Partition(open.clone()), open.first_offset()))
        }
        LogId::Slot(id) => {
            Slot::open(node, state, id, epoch).map(|open| (Open::Slot(open.clone()), open.first_offset()))
        }
    });
    match &outcome {
        Ok((_, first_offset)) => tracing::debug!(log = state.label(log), %epoch, %first_offset, "opened"),
        // The journal has moved on, as it often does while a cluster starts.
        Err(error @ LogError::Superseded { .. }) => {
            tracing::debug!(log = state.label(log), %epoch, %error, "not opened")
        }
        Err(error @ LogError::Damaged(_)) => {
            let way_back = "put its files back, or see what `tenure recover` would lose";
            tracing::error!(log = state.label(log), %epoch, %error, "cannot open; {way_back}")
        }
        Err(error) => tracing::warn!(log = state.label(log), %epoch, %error, "cannot open"),
    }
    let (closed, report) =
        leaders.table.lock().0.opened(log, epoch, outcome, began.elapsed(), leaders.started.elapsed());
    leaders.settle(closed, report);
}

fn require_known_config(state: &ClusterState, log: LogId) -> Result<(), LogError> {
    let Some(unknown) = tenures::unknown_config(state, log) else { return Ok(()) };
    let why = format!("{unknown}; a later release set it, so upgrade this broker or change the config");
    Err(std::io::Error::new(std::io::ErrorKind::Unsupported, why)).during("serve", state.label(log).as_ref())
}
