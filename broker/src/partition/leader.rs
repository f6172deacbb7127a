//! A partition that this broker leads. Work queues for its log, and all the appends that are waiting share one sync.
//! An idle partition has no task and no thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tenure_controller::topics::config::Settings;
use tenure_journal::LogError;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{LeaderEpoch, LogId, Offset, PartitionId};
use tenure_journal::state::ClusterState;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot};

use super::batch::Batch;
use super::log::{Log, OutOfTurn, Policy, Stored, View};
use super::volumes::Route;
use crate::node::Node;

/// A takeover reads and rewrites the last frame, so a frame takes no more batches once it is this large.
const GROUP_BYTES: usize = 4 << 20;

pub(crate) struct Partition {
    node: Arc<Node>,
    epoch: LeaderEpoch,
    first_offset: Offset,
    pub(super) route: Route,
    /// `None` once it is closed.
    open: Mutex<Option<Open>>,
    changed: Notify,
    has_reported_damage: AtomicBool,
}

struct Open {
    view: Arc<View>,
    /// Absent while a task is working through the queue.
    idle_log: Option<Box<Log>>,
    /// Each entry belongs to a request, so the limit on memory in flight bounds it.
    queue: VecDeque<Job>,
}

enum Job {
    Append(Batch, Policy, Receipt),
    Other(Box<Step>),
}

type Receipt = oneshot::Sender<Result<Stored, NotStored>>;
/// It takes the log, and gives it back unless it is lost.
type Step = dyn FnOnce(&Partition, Log) -> Result<Log, LogError> + Send;

/// This broker has stopped serving the partition. What was being appended may or may not be history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this broker no longer leads the partition")]
pub(super) struct Closed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NotStored {
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error(transparent)]
    OutOfTurn(#[from] OutOfTurn),
    #[error("the volume's free space is down to its floor")]
    NoSpace,
}

impl From<&Settings> for Policy {
    fn from(settings: &Settings) -> Self {
        Self {
            segment_bytes: Some(settings.segment_bytes),
            segment_age: Some(settings.segment_age),
            retention_bytes: settings.retention_bytes,
            retention_age: settings.retention,
        }
    }
}

impl Partition {
    /// Claims the log. It blocks.
    pub(crate) fn open(
        node: &Arc<Node>,
        state: &ClusterState,
        id: PartitionId,
        epoch: LeaderEpoch,
    ) -> Result<Arc<Self>, LogError> {
        let topic = state.topic(id.topic).expect("the state that assigns a partition holds its topic");
        let route = Route::of(topic, id);
        let claimant = Claimant { name: node.name.clone(), incarnation: node.incarnation, epoch: epoch.into() };
        let log = Log::open_along(route.last_hop(), |hop| route.stop(node, hop), &claimant, node.clock.now().wall)?;
        let view = Arc::new(log.view().clone());
        Ok(Arc::new(Self {
            node: node.clone(),
            epoch,
            first_offset: view.tenure_start(),
            route,
            open: Mutex::new(Some(Open { view, idle_log: Some(Box::new(log)), queue: VecDeque::new() })),
            changed: Notify::new(),
            has_reported_damage: AtomicBool::new(false),
        }))
    }

    /// Where this leader epoch began.
    pub(crate) fn first_offset(&self) -> Offset {
        self.first_offset
    }

    /// Refuses all that is waiting, and lets a write that is under way finish. It never blocks.
    pub(crate) fn close(&self) {
        let Some(mut open) = self.open.lock().take() else { return };
        open.queue.clear();
        self.changed.notify_waiters();
        // Closing a file can block on NFS.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(open));
        }
    }

    pub(super) fn id(&self) -> PartitionId {
        self.route.id
    }

    pub(super) fn label(&self) -> String {
        format!("{}-{}", self.route.topic, self.route.id.index)
    }

    pub(super) fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// What has been acknowledged here. A leader that has been deposed, and has yet to notice, lacks the latest.
    pub(super) fn view(&self) -> Result<Arc<View>, Closed> {
        self.open.lock().as_ref().map(|open| open.view.clone()).ok_or(Closed)
    }

    /// All that anyone had acknowledged when this was called.
    pub(super) async fn checked_view(self: &Arc<Self>) -> Result<Arc<View>, Closed> {
        self.with_log(|log| log.check()).await.map_err(|_| Closed)?.map_err(|_| Closed)?;
        self.view()
    }

    /// Resolves once the view changes after this call, or the partition closes.
    pub(super) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Queues the batch at once. The future only waits for the outcome.
    pub(super) fn append(
        self: &Arc<Self>,
        batch: Batch,
        policy: Policy,
    ) -> impl Future<Output = Result<Stored, NotStored>> + use<> {
        let (receipt, outcome) = oneshot::channel();
        self.submit(Job::Append(batch, policy, receipt));
        async { outcome.await.map_err(|_| Closed)? }
    }

    /// Runs `work` in its turn. An error that leaves the writer sound is the caller's; any other closes the partition.
    pub(super) async fn with_log<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Log) -> Result<T, LogError> + Send + 'static,
    ) -> Result<Result<T, LogError>, Closed> {
        self.with_own_log(|mut log| match work(&mut log) {
            Err(error) if log.check().is_err() => Err(error),
            outcome => Ok((log, outcome)),
        })
        .await
    }

    /// As [`Self::with_log`], for work that may hand back another log.
    pub(super) async fn with_own_log<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Log) -> Result<(Log, T), LogError> + Send + 'static,
    ) -> Result<T, Closed> {
        let (sender, outcome) = oneshot::channel();
        self.submit(Job::Other(Box::new(|partition, log| {
            let (log, value) = work(log)?;
            partition.publish(&log);
            let _ = sender.send(value);
            Ok(log)
        })));
        outcome.await.map_err(|_| Closed)
    }

    /// Logs a failure that leaves the partition open. Each retry meets damage again, so that is logged once.
    pub(super) fn complain(&self, what: &str, error: &LogError) {
        if !matches!(error, LogError::Damaged(_)) || !self.has_reported_damage.swap(true, Ordering::Relaxed) {
            tracing::error!(log = self.label(), %error, "{what}");
        }
    }

    fn submit(self: &Arc<Self>, job: Job) {
        let idle_log = self.open.lock().as_mut().and_then(|open| {
            open.queue.push_back(job);
            open.idle_log.take()
        });
        if let Some(log) = idle_log {
            tokio::spawn(self.clone().work_through_queue(log));
        }
    }

    async fn work_through_queue(self: Arc<Self>, mut log: Box<Log>) {
        loop {
            let partition = self.clone();
            match self.node.io(move || partition.take_turn(*log)).await {
                Ok(Some(busy)) => log = busy,
                Ok(None) => return,
                Err(error) => {
                    self.close();
                    return self.node.leaders.lost(LogId::Partition(self.route.id), self.epoch, &error);
                }
            }
        }
    }

    /// Does the next job, or the next run of appends. Returns the log if there is more to do.
    fn take_turn(&self, mut log: Log) -> Result<Option<Box<Log>>, LogError> {
        let (mut batches, mut receipts, mut policy, mut bytes) = (Vec::new(), Vec::new(), Policy::default(), 0);
        let mut other = None;
        if let Some(Open { queue, .. }) = &mut *self.open.lock() {
            while let Some(job) =
                queue.pop_front_if(|job| bytes == 0 || bytes < GROUP_BYTES && matches!(job, Job::Append(..)))
            {
                match job {
                    Job::Append(batch, latest, receipt) => {
                        (bytes, policy) = (bytes + batch.header().len(), latest);
                        batches.push(batch);
                        receipts.push(receipt);
                    }
                    Job::Other(step) => {
                        other = Some(step);
                        break;
                    }
                }
            }
        }
        if let Some(step) = other {
            log = step(self, log)?;
        } else if !batches.is_empty() {
            let outcomes = self.commit(&mut log, &mut batches, bytes, &policy)?;
            receipts.into_iter().zip(outcomes).for_each(|(receipt, outcome)| _ = receipt.send(outcome));
        }
        let log = Box::new(log);
        let mut guard = self.open.lock();
        match &mut *guard {
            Some(open) if open.queue.is_empty() => open.idle_log = Some(log),
            Some(_) => return Ok(Some(log)),
            None => drop(guard),
        }
        Ok(None)
    }

    fn commit(
        &self,
        log: &mut Log,
        batches: &mut [Batch],
        bytes: usize,
        policy: &Policy,
    ) -> Result<Vec<Result<Stored, NotStored>>, LogError> {
        let (storage, view) = (&self.node.storage, log.view());
        if !storage.floors.admit(self.route.volume_name(view.hop()), bytes as u64, || view.free_bytes())? {
            return Ok(vec![Err(NotStored::NoSpace); batches.len()]);
        }
        let outcomes = log.append(batches, policy, self.node.clock.now().wall)?;
        self.publish(log);
        Ok(outcomes.into_iter().map(|outcome| Ok(outcome?)).collect())
    }

    fn publish(&self, log: &Log) {
        let view = Arc::new(log.view().clone());
        let offsets = view.offsets();
        let replaced = self.open.lock().as_mut().map(|open| std::mem::replace(&mut open.view, view));
        if replaced.is_some_and(|old| old.offsets() != offsets) {
            self.changed.notify_waiters();
        }
    }
}
