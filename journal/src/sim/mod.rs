//! Virtual time and a misbehaving volume, for tests. The code under test is the product's own, and blocks as usual;
//! each task has a stack of its own, and gives way at every call to the volume. A seed decides everything.

mod disk;
mod harm;
mod scheduler;
mod volume;

use std::cell::RefCell;
use std::ops::{Range, RangeBounds};
use std::time::Duration;

pub use disk::{Disk, Faults};
pub use harm::Harm;
pub use scheduler::{Process, Sim, now, sleep, wait};

thread_local!(static RNG: RefCell<fastrand::Rng> = const { RefCell::new(fastrand::Rng::with_seed(0)) });

pub fn pick(range: impl RangeBounds<usize>) -> usize {
    RNG.with_borrow_mut(|rng| rng.usize(range))
}

pub fn chance(probability: f64) -> bool {
    probability > 0.0 && RNG.with_borrow_mut(|rng| rng.f64()) < probability
}

pub fn millis(range: Range<usize>) -> Duration {
    Duration::from_micros(pick(range.start * 1000..range.end * 1000) as u64)
}

/// The seeds that `TENURE_SEEDS` names, as `7` or `0..100000`, or else `usual`.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TENURE_SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("TENURE_SEEDS is a seed, or FIRST..END");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(first, end)| number(first)..number(end))
}
