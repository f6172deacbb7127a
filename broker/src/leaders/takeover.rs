//! Opens the logs that are queued, and retries those that failed.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{FormatVersion, LeaderEpoch, LogId, Offset};
use tenure_journal::state::{ClusterState, Opening};
use tenure_journal::{During, LogError};
use tokio::runtime::Handle;

use super::Leaders;
use super::shell::{AnyShell, Served, Shell};
use super::tenures::{self, Place};
use crate::panics;
use crate::volumes::{Hung, Pool};

/// What a kind is given to open one of its logs with.
pub(crate) struct Takeover {
    pub log: LogId,
    /// The state that assigned the log.
    pub state: Arc<ClusterState>,
    pub claimant: Claimant,
    /// The last tenure that the journal saw opened.
    pub opened: Option<Opening>,
    epoch: LeaderEpoch,
    leaders: Arc<Leaders>,
    runtime: Handle,
}

pub(crate) struct Opened(Arc<dyn AnyShell>, Offset);

impl Takeover {
    /// Puts a shell around the claimed log, and has the journal record what the claim left out of history.
    pub(crate) fn lead<K: Served>(&self, kind: K, writer: K::Log) -> Opened {
        for note in K::cut_off(&writer).iter().map(|cut| cut.note("").about(self.log)) {
            tracing::warn!(log = self.state.label(self.log), "{}", note.text);
            (self.leaders.outbox.note)(note);
        }
        let first_offset = K::first_offset(&writer);
        let shell = Shell::new(kind, writer, self.log, self.epoch, self.leaders.clone(), self.runtime.clone());
        Opened(Arc::new(shell), first_offset)
    }

    fn run(self, place: Place, open: &impl Fn(&Self) -> Result<Opened, LogError>) {
        let (Self { log, epoch, state, leaders, .. }, began) = (&self, Instant::now());
        let outcome = self
            .require_known_config()
            .and_then(|()| panics::catch(|| open(&self)).unwrap_or_else(|panicked| Err(leaders.blame(*log, panicked))));
        let label = || state.label(*log);
        match &outcome {
            Ok(Opened(_, first_offset)) => tracing::debug!(log = label(), %epoch, %first_offset, "opened"),
            // The journal has moved on, as it often does while a cluster starts; or the volume has been named already.
            Err(error) if matches!(error, LogError::Superseded { .. }) || Hung::caused(error) => {
                tracing::debug!(log = label(), %epoch, %error, "not opened")
            }
            Err(error @ LogError::Damaged(_)) => {
                let way_back = "put its files back, or see what `tenure recover` would lose";
                tracing::error!(log = label(), %epoch, %error, "cannot open; {way_back}")
            }
            Err(error) => tracing::warn!(log = label(), %epoch, %error, "cannot open"),
        }
        let shell = outcome.as_ref().ok().map(|Opened(shell, _)| shell.clone());
        let outcome = outcome.map(|Opened(shell, first_offset)| (shell, first_offset));
        let (unwanted, report) = leaders.table.lock().tenures.opened(place, outcome, began.elapsed(), leaders.now());
        let kept = shell.filter(|_| unwanted.is_none());
        leaders.settle(unwanted, report);
        kept.into_iter().for_each(AnyShell::begin);
    }

    fn require_known_config(&self) -> Result<(), LogError> {
        let Some(unknown) = tenures::unknown_config(&self.state, self.log) else { return Ok(()) };
        let why = format!("{unknown}; a later release set it, so upgrade this broker or change the config");
        Err(io::Error::new(io::ErrorKind::Unsupported, why)).during("serve", self.state.label(self.log).as_ref())
    }
}

impl Leaders {
    /// Calls `open`, which may block, for each log that is assigned here. It waits up to `patience` to be registered.
    ///
    /// Every takeover runs on `own`, the pool of the cluster's own volume, since it may have to search several for its
    /// log. A second volume that hangs then fails the takeover, and does not keep it.
    pub(crate) async fn take_over(
        self: Arc<Self>,
        own: Arc<Pool>,
        patience: Duration,
        open: impl Fn(&Takeover) -> Result<Opened, LogError> + Send + Sync + 'static,
    ) {
        let (me, open) = (&self.membership, Arc::new(open));
        // A claim raises a log's format, which would shut out a format 1 broker that this one could not see.
        me.wait_for(Duration::MAX, |state| state.format() >= FormatVersion::CURRENT).await;
        // Registering brings new epochs, so opening any sooner is wasted, unless there is no controller to register with.
        me.wait_for(patience, |state| me.is_registered(state)).await;
        loop {
            while let Some((place, takeover)) = self.next_takeover() {
                let open = open.clone();
                own.spawn(move || takeover.run(place, &*open));
            }
            let retry_in = self.table.lock().tenures.next_retry().map(|at| at.saturating_sub(self.now()));
            tokio::select! {
                () = self.work.notified() => {}
                () = tokio::time::sleep(retry_in.unwrap_or_default()), if retry_in.is_some() => {}
            }
        }
    }

    fn next_takeover(self: &Arc<Self>) -> Option<(Place, Takeover)> {
        let (me, mut table) = (&self.membership, self.table.lock());
        let place = table.tenures.next(self.now())?;
        let (log, epoch, state) = (place.log, place.epoch, table.state.clone());
        let claimant = Claimant { name: me.name.clone(), incarnation: me.incarnation, epoch: epoch.into() };
        let opened = table.reaches.raise(log, state.leadership(log).and_then(|led| led.opened));
        Some((
            place,
            Takeover { log, state, claimant, opened, epoch, leaders: self.clone(), runtime: Handle::current() },
        ))
    }
}
