//! Reads a Fetch's records from one volume, in one trip to its threads.
//!
//! Memory is reserved for each partition just before it is read, so a request that waits in line holds none. It stays
//! reserved for as long as the records exist. A request that gives up on the volume keeps what has been read so far.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tenure_journal::LogError;
use tenure_journal::ids::Offset;
use tenure_storage::partition::View;

use crate::api::{Memory, Parts, Reservation};
use crate::volumes::{Hung, Pool};

/// What is wanted of one partition.
pub(crate) struct Wanted {
    /// Its place in the request.
    pub(crate) at: usize,
    pub(crate) view: Arc<View>,
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
}

/// What an answer can still take.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    bytes: usize,
    /// The first batch goes whatever its size, or the consumer would never get past it.
    is_first: bool,
    pub(crate) lacked_memory: bool,
}

impl Allowance {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, is_first: true, lacked_memory: false }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.lacked_memory || self.bytes == 0 && !self.is_first
    }
}

/// What has been read so far.
pub(crate) struct Haul {
    /// By place in the request.
    pub(crate) records: Vec<(usize, Result<Bytes, LogError>)>,
    pub(crate) allowance: Allowance,
    is_abandoned: bool,
}

struct Gathered {
    bytes: Vec<u8>,
    _reserved: Reservation,
}

impl AsRef<[u8]> for Gathered {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Reads in order. Whenever the lane's patience runs out with no partition read, it asks whether to `give_up`.
pub(crate) async fn read(
    parts: &Parts,
    pool: &Pool,
    wanted: Vec<Wanted>,
    mut allowance: Allowance,
    give_up: impl Fn() -> bool,
) -> (Haul, Result<(), Hung>) {
    let haul = Arc::new(Mutex::new(Haul { records: Vec::with_capacity(wanted.len()), allowance, is_abandoned: false }));
    let lane = parts.lanes.of(pool);
    let (shared, memory, reading) = (haul.clone(), parts.memory.clone(), lane.reading.clone());
    let slowest_read_ms = lane.slowest_read_ms.clone();
    let read_each = move || {
        let mut slowest = Duration::ZERO;
        for one in wanted {
            let began = Instant::now();
            let records = read_one(&one, &mut allowance, &memory, &reading);
            slowest = slowest.max(began.elapsed());
            let mut haul = shared.lock();
            haul.records.push((one.at, records));
            haul.allowance = allowance;
            if haul.is_abandoned || allowance.is_spent() {
                break;
            }
        }
        slowest_read_ms.store(slowest.as_millis() as u64, Relaxed);
    };
    let trip = async {
        pool.unless_hung(lane.reading.until_room()).await?;
        pool.run(read_each).await
    };
    let stalled = async {
        let mut seen = 0;
        loop {
            tokio::time::sleep(lane.read_patience()).await;
            let done = haul.lock().records.len();
            if std::mem::replace(&mut seen, done) == done && give_up() {
                return;
            }
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = trip => outcome,
        () = stalled => Ok(()),
    };
    let abandoned = Haul { records: Vec::new(), allowance, is_abandoned: true };
    (std::mem::replace(&mut *haul.lock(), abandoned), outcome)
}

/// It blocks.
fn read_one(wanted: &Wanted, allowance: &mut Allowance, memory: &Memory, lane: &Memory) -> Result<Bytes, LogError> {
    let Wanted { view, offset, max_bytes, .. } = wanted;
    let limit = allowance.bytes.min(*max_bytes);
    let most = view.most_from(*offset).map_or(limit, |most| most.min(limit));
    let (mut reserved, mut under_way) = (memory.reservation(), lane.reservation());
    let Some(granted) = reserved.try_grow_up_to(most).and_then(|granted| under_way.try_grow_up_to(granted)) else {
        allowance.lacked_memory = true;
        return Ok(Bytes::new());
    };
    reserved.set(granted);
    let may_exceed = |batch_bytes| {
        if !allowance.is_first {
            return false;
        }
        // What it holds already must not be what makes the memory full.
        reserved.set(0);
        allowance.lacked_memory = !reserved.try_grow(batch_bytes);
        under_way.set(reserved.bytes());
        !allowance.lacked_memory
    };
    let bytes = view.read_asking(*offset, if granted < most { granted } else { limit }, may_exceed)?;
    if bytes.is_empty() {
        if allowance.bytes < *max_bytes {
            // The answer is as good as full, so the partitions that follow are not read in vain.
            allowance.bytes = 0;
        }
        return Ok(Bytes::new());
    }
    (allowance.bytes, allowance.is_first) = (allowance.bytes.saturating_sub(bytes.len()), false);
    reserved.set(bytes.capacity());
    Ok(Bytes::from_owner(Gathered { bytes, _reserved: reserved }))
}
