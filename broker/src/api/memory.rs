//! The memory that requests and answers may hold between them.
//!
//! A reservation is granted whole while any memory is left, so one that is larger than the limit cannot wait for ever.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

/// A frame of up to this size never waits for memory, so heartbeats and commits pass while the broker is full.
pub(crate) const SMALL_BYTES: usize = 64 << 10;

/// While memory is full, a transfer that has held some for this long loses its connection.
const SLOW: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Memory(Arc<Account>);

struct Account {
    limit: u64,
    /// Receivers are woken only when it crosses the limit.
    used: watch::Sender<u64>,
    gauge: Gauge,
}

/// Memory that is given back on drop.
pub(crate) struct Reservation {
    memory: Memory,
    bytes: u64,
}

impl Memory {
    pub(crate) fn new(limit: u64) -> Self {
        let gauge = Gauge::default();
        Self(Arc::new(Account { limit: limit.max(1), used: watch::Sender::new(0), gauge }))
    }

    pub(crate) fn gauge(&self) -> Gauge {
        self.0.gauge.clone()
    }

    pub(crate) fn reservation(&self) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }

    pub(crate) fn is_full(&self) -> bool {
        *self.0.used.borrow() >= self.0.limit
    }

    pub(crate) async fn until_full(&self) {
        // The sender lives as long as `self`, so neither wait can fail.
        let _ = self.0.used.subscribe().wait_for(|used| *used >= self.0.limit).await;
    }

    pub(crate) async fn until_room(&self) {
        let _ = self.0.used.subscribe().wait_for(|used| *used < self.0.limit).await;
    }

    /// Resolves when whoever has held memory since the call must give it up.
    pub(crate) async fn until_hoarded(&self) {
        tokio::time::sleep(SLOW).await;
        self.until_full().await;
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

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes as usize
    }

    /// Adds to the reservation, unless memory is full.
    pub(crate) fn try_grow(&mut self, bytes: usize) -> bool {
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

    /// Adds to the reservation, once there is room.
    pub(crate) async fn grow(&mut self, bytes: usize) {
        while !self.try_grow(bytes) {
            self.memory.until_room().await;
        }
    }

    /// Records what is held, whether or not there is room for it.
    pub(crate) fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes as u64);
        if before != self.bytes {
            self.memory.change(|used| used - before + bytes as u64);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn reservations_wait_while_memory_is_full_and_resume_when_it_is_given_back() {
        let memory = Memory::new(100);
        let gauge = memory.gauge();
        let (mut first, mut second) = (memory.reservation(), memory.reservation());
        assert!(first.try_grow(150), "a reservation past the limit is granted while there is room");
        assert!(memory.until_full().now_or_never().is_some());
        let mut waiting = Box::pin(second.grow(10));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(first);
        assert!(waiting.now_or_never().is_some());
        assert_eq!(gauge.get(), 10);
    }
}
