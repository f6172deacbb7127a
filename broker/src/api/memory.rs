//! The memory that requests and answers may hold between them.
//!
//! A claim is granted whole while any memory is left, so one that is larger than the limit cannot wait for ever.

use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

#[derive(Clone)]
pub(super) struct Memory(Arc<Account>);

struct Account {
    limit: u64,
    /// Receivers are woken only when it crosses the limit.
    used: watch::Sender<u64>,
    gauge: Gauge,
}

/// Memory that is given back on drop.
pub(super) struct Claim {
    memory: Memory,
    bytes: u64,
}

impl Memory {
    pub(super) fn new(limit: u64, gauge: Gauge) -> Self {
        Self(Arc::new(Account { limit: limit.max(1), used: watch::Sender::new(0), gauge }))
    }

    pub(super) fn claim(&self) -> Claim {
        Claim { memory: self.clone(), bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        *self.0.used.borrow() >= self.0.limit
    }

    pub(super) async fn until_full(&self) {
        // The sender lives as long as `self`, so neither wait can fail.
        let _ = self.0.used.subscribe().wait_for(|used| *used >= self.0.limit).await;
    }

    pub(super) async fn until_room(&self) {
        let _ = self.0.used.subscribe().wait_for(|used| *used < self.0.limit).await;
    }

    fn change(&self, change: impl FnOnce(u64) -> u64) {
        self.0.used.send_if_modified(|used| {
            let was_full = *used >= self.0.limit;
            *used = change(*used);
            self.0.gauge.set(*used as i64);
            was_full != (*used >= self.0.limit)
        });
    }
}

impl Claim {
    pub(super) fn bytes(&self) -> usize {
        self.bytes as usize
    }

    /// Adds to the claim, unless memory is full.
    pub(super) fn try_grow(&mut self, bytes: usize) -> bool {
        let (limit, mut granted) = (self.memory.0.limit, false);
        self.memory.change(|used| {
            granted = used < limit;
            if granted { used + bytes as u64 } else { used }
        });
        if granted {
            self.bytes += bytes as u64;
        }
        granted
    }

    /// Adds to the claim, once there is room.
    pub(super) async fn grow(&mut self, bytes: usize) {
        while !self.try_grow(bytes) {
            self.memory.until_room().await;
        }
    }

    /// Records what is held, whether or not there is room for it.
    pub(super) fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes as u64);
        if before != self.bytes {
            self.memory.change(|used| used - before + bytes as u64);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn claims_wait_while_memory_is_full_and_resume_when_it_is_given_back() {
        let gauge = Gauge::default();
        let memory = Memory::new(100, gauge.clone());
        let (mut first, mut second) = (memory.claim(), memory.claim());
        assert!(first.try_grow(150), "a claim past the limit is granted while there is room");
        assert!(memory.until_full().now_or_never().is_some());
        let mut waiting = Box::pin(second.grow(10));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(first);
        assert!(waiting.now_or_never().is_some());
        assert_eq!(gauge.get(), 10);
    }
}
