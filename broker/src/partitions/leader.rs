//! A partition that this broker leads. Work queues for its log, and all the appends that are waiting share one sync.
//! Once it has its mark, an idle partition has no task and no thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tenure_catalog::topics::config::Settings;
use tenure_journal::LogError;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{LeaderEpoch, LogId, Offset, PartitionId};
use tenure_journal::state::ClusterState;
use tenure_storage::batch::Batch;
use tenure_storage::partition::{Log, OutOfTurn, Policy, Stored, View};
use tokio::runtime::Handle;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::volumes::Route;
use crate::leaders::{MARK_AFTER, Unclosed};
use crate::node::Node;

/// A takeover reads and rewrites the last frame, so a frame takes no more batches once it is this large.
const GROUP_BYTES: usize = 4 << 20;

pub(crate) struct Partition {
    node: Arc<Node>,
    /// The follower closes partitions, from a thread of its own.
    runtime: Handle,
    epoch: LeaderEpoch,
    first_offset: Offset,
    pub(crate) route: Route,
    /// `None` once it is closed.
    open: Mutex<Option<Open>>,
    changed: Notify,
    has_reported_damage: AtomicBool,
}

struct Open {
    view: Arc<View>,
    /// Absent while a task is working through the queue.
    idle_writer: Option<Box<Writer>>,
    /// Each entry belongs to a request, so the limit on memory in flight bounds it.
    queue: VecDeque<Job>,
    last_write: Instant,
    /// A task is waiting for the log to fall idle.
    awaits_mark: bool,
}

struct Writer {
    log: Log,
    unclosed: Unclosed,
}

enum Job {
    Append(Batch, Policy, Receipt),
    Other(Box<Step>),
}

type Receipt = oneshot::Sender<Result<Stored, NotStored>>;
/// It takes the log, and gives it back unless it is lost.
type Step = dyn FnOnce(&Arc<Partition>, Log) -> Result<Log, LogError> + Send;

/// This broker has stopped serving the partition. What was being appended may or may not be history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this broker no longer leads the partition")]
pub(crate) struct Closed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NotStored {
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error(transparent)]
    OutOfTurn(#[from] OutOfTurn),
    #[error("the volume's free space is down to its floor")]
    NoSpace,
}

pub(crate) fn policy(settings: &Settings) -> Policy {
    Policy {
        segment_bytes: Some(settings.segment_bytes),
        segment_age: Some(settings.segment_age),
        retention_bytes: settings.retention_bytes,
        retention_age: settings.retention,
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
        let claimant = Claimant {
            name: node.membership.name.clone(),
            incarnation: node.membership.incarnation,
            epoch: epoch.into(),
        };
        let (opened, now) = (state.leadership(LogId::Partition(id)).and_then(|led| led.opened), node.clock.now().wall);
        let log = Log::open_along(route.last_hop(), |hop| route.stop(node, hop), &claimant, opened, now)?;
        node.leaders.note_cuts(LogId::Partition(id), log.cut_off());
        let view = Arc::new(log.view().clone());
        let idle_writer = Some(Box::new(Writer { log, unclosed: node.leaders.closings.expect() }));
        Ok(Arc::new(Self {
            node: node.clone(),
            runtime: Handle::current(),
            epoch,
            first_offset: view.tenure_start(),
            route,
            open: Mutex::new(Some(Open {
                view,
                idle_writer,
                queue: VecDeque::new(),
                last_write: Instant::now(),
                awaits_mark: false,
            })),
            changed: Notify::new(),
            has_reported_damage: AtomicBool::new(false),
        }))
    }

    /// Where this leader epoch began.
    pub(crate) fn first_offset(&self) -> Offset {
        self.first_offset
    }

    /// Refuses all that is waiting, lets a write that is under way finish, and then records the end. It never blocks.
    pub(crate) fn close(self: &Arc<Self>) {
        let Some(Open { view, idle_writer, .. }) = self.open.lock().take() else { return };
        self.changed.notify_waiters();
        self.runtime.spawn(self.clone().finish(view, idle_writer));
    }

    /// Closing a file can block on NFS, so even a view is dropped off the async threads.
    async fn finish(self: Arc<Self>, view: Arc<View>, writer: Option<Box<Writer>>) {
        let (volume, label) = (self.route.volume_name(view.hop()), self.label());
        let close = self.node.io(move || {
            if let Some(Err(error)) = writer.map(|writer| writer.log.close()) {
                tracing::warn!(log = label, %error, "cannot record where the log ends");
            }
            drop(view);
        });
        self.node.leaders.closings.in_turn(volume, close).await;
    }

    pub(crate) fn id(&self) -> PartitionId {
        self.route.id
    }

    pub(crate) fn label(&self) -> String {
        format!("{}-{}", self.route.topic, self.route.id.index)
    }

    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// What has been acknowledged here. A leader that has been deposed, and has yet to notice, lacks the latest.
    pub(crate) fn view(&self) -> Result<Arc<View>, Closed> {
        self.open.lock().as_ref().map(|open| open.view.clone()).ok_or(Closed)
    }

    /// All that anyone had acknowledged when this was called.
    pub(crate) async fn checked_view(self: &Arc<Self>) -> Result<Arc<View>, Closed> {
        self.with_log(|log| log.check()).await.map_err(|_| Closed)?.map_err(|_| Closed)?;
        self.view()
    }

    /// Resolves once the view changes after this call, or the partition closes.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Queues the batch at once. The future only waits for the outcome.
    pub(crate) fn append(
        self: &Arc<Self>,
        batch: Batch,
        policy: Policy,
    ) -> impl Future<Output = Result<Stored, NotStored>> + use<> {
        let (receipt, outcome) = oneshot::channel();
        self.submit(Job::Append(batch, policy, receipt));
        async { outcome.await.map_err(|_| Closed)? }
    }

    /// Runs `work` in its turn. An error that leaves the writer sound is the caller's; any other closes the partition.
    pub(crate) async fn with_log<T: Send + 'static>(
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
    pub(crate) async fn with_own_log<T: Send + 'static>(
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
    pub(crate) fn complain(&self, what: &str, error: &LogError) {
        if !matches!(error, LogError::Damaged(_)) || !self.has_reported_damage.swap(true, Ordering::Relaxed) {
            tracing::error!(log = self.label(), %error, "{what}");
        }
    }

    fn submit(self: &Arc<Self>, job: Job) {
        let idle_writer = self.open.lock().as_mut().and_then(|open| {
            open.queue.push_back(job);
            open.idle_writer.take()
        });
        if let Some(writer) = idle_writer {
            tokio::spawn(self.clone().work_through_queue(writer));
        }
    }

    async fn work_through_queue(self: Arc<Self>, mut writer: Box<Writer>) {
        while self.open.lock().is_some() {
            let partition = self.clone();
            match self.node.io(move || partition.take_turn(*writer)).await {
                Ok(Some(busy)) => writer = busy,
                Ok(None) => return,
                Err(error) => {
                    self.close();
                    return self.node.leaders.lost(LogId::Partition(self.route.id), self.epoch, &error);
                }
            }
        }
        self.finish(Arc::new(writer.log.view().clone()), Some(writer)).await;
    }

    /// Does the next job, or the next run of appends. Returns the writer if there is more to do, or it is to close.
    fn take_turn(self: &Arc<Self>, Writer { mut log, unclosed }: Writer) -> Result<Option<Box<Writer>>, LogError> {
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
        let writer = Box::new(Writer { log, unclosed });
        match &mut *self.open.lock() {
            Some(open) if open.queue.is_empty() => open.idle_writer = Some(writer),
            _ => return Ok(Some(writer)),
        }
        Ok(None)
    }

    fn commit(
        self: &Arc<Self>,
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

    fn publish(self: &Arc<Self>, log: &Log) {
        let view = Arc::new(log.view().clone());
        let offsets = view.offsets();
        let replaced = self.open.lock().as_mut().map(|open| {
            if open.view.written_bytes() != view.written_bytes() {
                open.last_write = Instant::now();
            }
            if log.needs_mark() && !std::mem::replace(&mut open.awaits_mark, true) {
                self.runtime.spawn(self.clone().mark_once_idle());
            }
            std::mem::replace(&mut open.view, view)
        });
        if replaced.is_some_and(|old| old.offsets() != offsets) {
            self.changed.notify_waiters();
        }
    }

    async fn mark_once_idle(self: Arc<Self>) {
        let still_to_wait = |open: &mut Open| {
            let due = open.last_write + MARK_AFTER;
            open.awaits_mark = Instant::now() < due;
            open.awaits_mark.then_some(due)
        };
        loop {
            let Some(due) = self.open.lock().as_mut().and_then(still_to_wait) else { break };
            tokio::time::sleep_until(due).await;
        }
        let now = self.node.clock.now().wall;
        // A failure closes the partition, and is reported there.
        let _ = self.with_log(move |log| log.mark(now)).await;
    }
}
