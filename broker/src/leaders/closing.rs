//! Lets a broker close its logs a few at a time, and wait for the last of them before it stops.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

/// For each volume. A drain gives up thousands of logs at once, and must leave threads for those that still serve.
const PARALLEL_CLOSINGS: usize = 32;

#[derive(Default)]
pub(crate) struct Closings {
    unclosed: watch::Sender<()>,
    turns: Mutex<BTreeMap<String, Arc<Semaphore>>>,
}

/// Kept for as long as a log's writer is.
pub(crate) struct Unclosed {
    _counted: watch::Receiver<()>,
}

impl Closings {
    pub(crate) fn expect(&self) -> Unclosed {
        Unclosed { _counted: self.unclosed.subscribe() }
    }

    /// Runs `close` in its turn on the volume of that name.
    pub(crate) async fn in_turn(&self, volume: &str, close: impl Future<Output = ()>) {
        let new = || Arc::new(Semaphore::new(PARALLEL_CLOSINGS));
        let turns = self.turns.lock().entry(volume.to_owned()).or_insert_with(new).clone();
        let _turn = turns.acquire().await;
        close.await;
    }

    pub(super) async fn all_done(&self) {
        self.unclosed.closed().await;
    }
}
