//! Whether this broker can do its job: its request runtime ticks, no volume call is stuck, and it can read the journal.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_journal::LogError;
use tenure_journal::volume::{Access, File, Volume};

#[derive(Debug)]
pub(crate) struct Vitals {
    patience: Duration,
    ticked: Mutex<Instant>,
    /// When each volume call in progress began, oldest first, and the next call's number.
    calls: Mutex<(BTreeMap<u64, Instant>, u64)>,
    unreadable: Mutex<Option<(Instant, String)>>,
}

impl Vitals {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { patience, ticked: Mutex::new(Instant::now()), calls: Mutex::default(), unreadable: Mutex::default() }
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

    pub(crate) fn ailment(&self) -> Option<String> {
        let (patience, too_long) = (self.patience, |since: &Instant| since.elapsed() > self.patience);
        if self.calls.lock().0.values().next().is_some_and(too_long) {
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

    fn time<T>(&self, call: impl FnOnce() -> T) -> T {
        let number = {
            let (calls, next) = &mut *self.calls.lock();
            *next += 1;
            calls.insert(*next, Instant::now());
            *next
        };
        let result = call();
        self.calls.lock().0.remove(&number);
        result
    }
}

/// A volume, or one of its files, whose calls are timed.
#[derive(Debug)]
pub(crate) struct Timed<T> {
    pub inner: T,
    pub vitals: Arc<Vitals>,
}

impl<V: Volume> Volume for Timed<V> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let inner = self.vitals.time(|| self.inner.open(path, access))?;
        Ok(Box::new(Timed { inner, vitals: self.vitals.clone() }))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.link(from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.remove(path))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.remove_folder(folder))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.create_folder(folder))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.vitals.time(|| self.inner.list(folder))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.vitals.time(|| self.inner.sync_folder(folder))
    }

    fn free_bytes(&self, folder: &Path) -> io::Result<u64> {
        self.vitals.time(|| self.inner.free_bytes(folder))
    }

    fn random_id(&self) -> uuid::Uuid {
        self.inner.random_id()
    }
}

impl File for Timed<Box<dyn File>> {
    fn read_at(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        self.vitals.time(|| self.inner.read_at(position, len))
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.vitals.time(|| self.inner.write_at(position, bytes))
    }

    fn sync(&self) -> io::Result<()> {
        self.vitals.time(|| self.inner.sync())
    }

    fn len_hint(&self) -> io::Result<u64> {
        self.vitals.time(|| self.inner.len_hint())
    }
}
