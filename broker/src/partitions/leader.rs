//! A partition that this broker leads: what its shell writes, and what requests may ask of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tenure_catalog::topics::config::Settings;
use tenure_controller::clock::Clock;
use tenure_journal::fenced::CutOff;
use tenure_journal::ids::{Offset, PartitionId};
use tenure_journal::{Complaint, LogError};
use tenure_storage::batch::Batch;
use tenure_storage::partition::{Log, OutOfTurn, Placed, Policy, View};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::Route;
use crate::leaders::{Kind, Served, Shell, Unavailable};
use crate::volumes::{Pool, Volumes};

pub(crate) type Partition = Shell<PartitionKind>;

pub(crate) struct PartitionKind {
    route: Route,
    volumes: Arc<Volumes>,
    /// Which of `volumes` holds the log.
    volume: AtomicUsize,
    clock: Arc<dyn Clock>,
    /// `None` once it is closed.
    view: Mutex<Option<Arc<View>>>,
    changed: Notify,
    damage: Mutex<Complaint<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NotStored {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    OutOfTurn(#[from] OutOfTurn),
    #[error("the volume's free space is down to its floor")]
    NoSpace,
}

/// What the caller of an append wants kept for as long as the batch is.
pub(crate) type Held = Option<Box<dyn Send>>;

pub(crate) fn policy(settings: &Settings) -> Policy {
    Policy {
        segment_bytes: Some(settings.segment_bytes),
        segment_age: Some(settings.segment_age),
        retention_bytes: settings.retention_bytes,
        retention_age: settings.retention,
    }
}

impl PartitionKind {
    pub(super) fn new(route: Route, log: &Log, volumes: Arc<Volumes>, clock: Arc<dyn Clock>) -> Self {
        let (volume, changed, damage) = Default::default();
        let view = Mutex::new(Some(Arc::new(log.view().clone())));
        let kind = Self { route, volumes, volume, clock, view, changed, damage };
        kind.arrive(log.view().hop());
        kind
    }

    fn arrive(&self, hop: usize) {
        // A log is only ever opened on a volume that is known.
        if let Ok(index) = self.volumes.index_of(self.route.volume_name(hop)) {
            self.volume.store(index, Ordering::Relaxed);
        }
    }
}

impl Kind for PartitionKind {
    type Log = Log;
    type Entry = (Batch, Policy, Held);
    type Outcome = Result<Placed, NotStored>;

    fn bytes((batch, ..): &Self::Entry) -> usize {
        batch.header().len()
    }

    fn write(
        &self,
        log: &mut Log,
        entries: Vec<Self::Entry>,
        outcomes: &mut Vec<Self::Outcome>,
    ) -> Result<(), LogError> {
        let bytes = entries.iter().map(Self::bytes).sum::<usize>() as u64;
        if !self.volumes.floors.admit(self.pool().name(), bytes, || log.view().free_bytes())? {
            outcomes.resize(entries.len(), Err(NotStored::NoSpace));
            return Ok(());
        }
        let policy = entries.last().map(|(_, latest, _)| *latest).unwrap_or_default();
        let mut held = Vec::new();
        let take = |(batch, _, with): Self::Entry| {
            held.extend(with);
            batch
        };
        let mut batches: Vec<_> = entries.into_iter().map(take).collect();
        let stored = log.append(&mut batches, &policy, self.clock.now().wall)?;
        self.publish(log);
        outcomes.extend(stored.into_iter().map(|outcome| Ok(outcome?)));
        Ok(())
    }

    fn unmarked_end(log: &Log) -> Option<u64> {
        log.needs_mark().then(|| log.view().written_bytes())
    }

    fn mark(&self, log: &mut Log) -> Result<(), LogError> {
        log.mark(self.clock.now().wall).inspect(|()| self.publish(log))
    }

    fn close(log: Log) -> Result<(), LogError> {
        log.close()
    }
}

impl Served for PartitionKind {
    fn pool(&self) -> &Arc<Pool> {
        &self.volumes.all()[self.volume.load(Ordering::Relaxed)]
    }

    fn cut_off(log: &Log) -> &[CutOff] {
        log.cut_off()
    }

    fn first_offset(log: &Log) -> Offset {
        log.view().tenure_start()
    }

    fn reach(log: &Log) -> Offset {
        log.view().offsets().end
    }

    fn publish(&self, log: &Log) {
        let (latest, shared) = (log.view(), Arc::new(log.view().clone()));
        let replaced = self.view.lock().as_mut().map(|view| std::mem::replace(view, shared));
        if replaced.as_ref().is_none_or(|old| old.hop() != latest.hop()) {
            self.arrive(latest.hop());
        }
        if replaced.is_some_and(|old| old.offsets() != latest.offsets()) {
            self.changed.notify_waiters();
        }
    }

    fn end(&self) {
        let _last = self.view.lock().take();
        self.changed.notify_waiters();
    }
}

impl Partition {
    pub(crate) fn id(&self) -> PartitionId {
        self.kind.route.id
    }

    pub(crate) fn route(&self) -> &Route {
        &self.kind.route
    }

    pub(super) fn label(&self) -> String {
        format!("{}-{}", self.route().topic, self.id().index)
    }

    /// What has been acknowledged here. A leader that has been deposed, and has yet to notice, lacks the latest.
    ///
    /// Read from it only on [`Self::pool`].
    pub(crate) fn view(&self) -> Result<Arc<View>, Unavailable> {
        self.kind.view.lock().clone().ok_or(Unavailable::Closed)
    }

    /// All that anyone had acknowledged when this was called.
    pub(crate) async fn checked_view(self: &Arc<Self>) -> Result<Arc<View>, Unavailable> {
        self.chore(|mut log| log.check().map(|()| (log, ()))).await?;
        self.view()
    }

    /// Resolves once the view changes after this call, or the partition closes.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.kind.changed.notified()
    }

    /// Queues the batch at once. The future only waits for the outcome.
    pub(crate) fn append(
        self: &Arc<Self>,
        batch: Batch,
        policy: Policy,
        held: Held,
    ) -> impl Future<Output = Result<Placed, NotStored>> + use<> {
        let outcome = self.write((batch, policy, held));
        async { outcome.await? }
    }

    /// Returns the log's new start.
    pub(crate) async fn delete_before(
        self: &Arc<Self>,
        offset: Offset,
    ) -> Result<Result<Offset, LogError>, Unavailable> {
        let now = self.kind.clock.now().wall;
        self.with_log(move |log| log.delete_before(offset, now).map(|()| log.view().offsets().start)).await
    }

    /// Runs `work` in its turn. An error that leaves the writer sound is the caller's; any other closes the partition.
    pub(super) async fn with_log<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Log) -> Result<T, LogError> + Send + 'static,
    ) -> Result<Result<T, LogError>, Unavailable> {
        self.chore(|mut log| match work(&mut log) {
            Err(error) if log.check().is_err() => Err(error),
            outcome => Ok((log, outcome)),
        })
        .await
    }

    /// Logs a failure that leaves the partition open. Each retry meets damage again, so that is logged once.
    pub(crate) fn complain(&self, what: &str, error: &LogError) {
        if !matches!(error, LogError::Damaged(_)) || self.kind.damage.lock().is_new(()) {
            tracing::error!(log = self.label(), %error, "{what}");
        }
    }
}
