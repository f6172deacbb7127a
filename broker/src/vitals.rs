//! Whether this broker can do its job: no call to its own volume is stuck, its request runtime ticks, and it
//! can read the journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_journal::LogError;

#[derive(Debug)]
pub(crate) struct Vitals {
    patience: Duration,
    ticked: Mutex<Instant>,
    unreadable: Mutex<Option<(Instant, String)>>,
}

impl Vitals {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { patience, ticked: Mutex::new(Instant::now()), unreadable: Mutex::default() }
    }

    /// Runs on the runtime that serves requests.
    pub(crate) async fn tick(self: Arc<Self>) {
        loop {
            *self.ticked.lock() = Instant::now();
            tokio::time::sleep(self.patience / 10).await;
        }
    }

    pub(crate) fn journal_read(&self, outcome: Result<(), LogError>) {
        let mut unreadable = self.unreadable.lock();
        match outcome {
            Ok(()) => *unreadable = None,
            Err(error) if unreadable.is_none() => {
                tracing::error!(%error, "cannot follow the journal");
                *unreadable = Some((Instant::now(), error.to_string()));
            }
            Err(_) => {}
        }
    }

    pub(crate) fn ailment(&self, is_own_volume_stuck: bool) -> Option<String> {
        let (patience, too_long) = (self.patience, |since: &Instant| since.elapsed() > self.patience);
        if is_own_volume_stuck {
            Some(format!("a call to the volume has been stuck for over {patience:?}"))
        } else if too_long(&self.ticked.lock()) {
            Some(format!("the runtime that serves requests has not run for over {patience:?}"))
        } else {
            self.unreadable
                .lock()
                .as_ref()
                .filter(|(since, _)| too_long(since))
                .map(|(_, error)| format!("it cannot follow the journal: {error}"))
        }
    }
}
