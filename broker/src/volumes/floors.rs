//! Keeps producers from taking the last of a volume's space, so that the journal can always be written.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_journal::LogError;

pub(crate) struct Floors {
    floor_bytes: u64,
    headrooms: Mutex<BTreeMap<String, Headroom>>,
}

/// What this broker may write before it measures again.
struct Headroom {
    bytes: u64,
    until: Instant,
    was_short: bool,
}

impl Floors {
    /// Each measurement grants a small share of what is left, since other brokers are writing too.
    const SHARE: u64 = 32;
    const TRUSTED_FOR: Duration = Duration::from_secs(1);

    pub(super) fn new(floor_bytes: u64) -> Self {
        Self { floor_bytes, headrooms: Mutex::default() }
    }

    /// Whether `bytes` more fit on the volume called `name`. `free_bytes` costs a round trip, so it is seldom called.
    pub(crate) fn admit(
        &self,
        name: &str,
        bytes: u64,
        free_bytes: impl FnOnce() -> Result<u64, LogError>,
    ) -> Result<bool, LogError> {
        let now = Instant::now();
        if let Some(left) = self.headrooms.lock().get_mut(name).filter(|left| now < left.until && left.bytes >= bytes) {
            left.bytes -= bytes;
            return Ok(true);
        }
        let free_bytes = free_bytes()?;
        let spare = free_bytes.checked_sub(self.floor_bytes.saturating_add(bytes));
        let headroom = Headroom {
            bytes: spare.unwrap_or(0) / Self::SHARE,
            until: now + Self::TRUSTED_FOR,
            was_short: spare.is_none(),
        };
        let was_short = self.headrooms.lock().insert(name.to_owned(), headroom).is_some_and(|old| old.was_short);
        match (was_short, spare) {
            (false, None) => tracing::error!(volume = name, free_bytes, "free space is at its floor: refusing Produce"),
            (true, Some(_)) => tracing::info!(volume = name, free_bytes, "free space is back: accepting Produce"),
            _ => {}
        }
        Ok(spare.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_stop_at_the_floor_and_resume_when_space_returns() {
        let floors = Floors::new(1000);
        let mut free = 1_000_000;
        while floors.admit("a", 100, || Ok(free)).unwrap() {
            free -= 100;
        }
        assert_eq!(free, 1000);
        assert!(floors.admit("b", 100, || Ok(5000)).unwrap(), "each volume has its own floor");
        assert!(floors.admit("a", 100, || Ok(1100)).unwrap());
    }
}
