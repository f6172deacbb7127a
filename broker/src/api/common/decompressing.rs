//! Bounds how many batches are held decompressed, since each may be a hundred times its size on the wire.

use std::num::NonZeroUsize;

use tokio::sync::{Semaphore, SemaphorePermit};

/// One permit for each core.
pub(crate) struct Decompressing(Semaphore);

impl Default for Decompressing {
    fn default() -> Self {
        Self(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get)))
    }
}

impl Decompressing {
    pub(crate) async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.0.acquire().await.ok()
    }
}
