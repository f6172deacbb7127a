//! Time, and the workers that wait on it. A simulation supplies its own clock and runs the same workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tenure_journal::ids::WallTime;
use uuid::Uuid;

/// One reading of both clocks. Only `elapsed`, which never goes back, is used to judge anyone.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub elapsed: Duration,
    pub wall: WallTime,
    /// How far `wall` may be ahead of the true time.
    pub(crate) doubt: Duration,
}

impl Moment {
    pub fn new(elapsed: Duration, wall: WallTime) -> Self {
        Self { elapsed, wall, doubt: Duration::ZERO }
    }

    /// A time that has certainly come. Whatever deletes or expires goes by this.
    pub fn surely(self) -> WallTime {
        self.wall.minus(self.doubt)
    }
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Moment;

    /// Clocks that cannot say whose they are count as one host's.
    fn host(&self) -> HostId {
        HostId::default()
    }
}

/// The same for all processes and containers that share one kernel, and so one wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(pub Uuid);

#[derive(Debug)]
pub struct SystemClock(Instant, HostId);

impl Default for SystemClock {
    fn default() -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self(Instant::now(), HostId(boot.trim().parse().unwrap_or_default()))
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Moment {
        Moment::new(self.0.elapsed(), WallTime::now())
    }

    fn host(&self) -> HostId {
        self.1
    }
}

/// Wakes one worker. Rings that come while it works count as one.
#[derive(Debug, Default)]
pub struct Bell {
    rung: Mutex<bool>,
    waiter: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rung.lock() = true;
        self.waiter.notify_one();
    }

    /// Whether it has rung since this was last asked.
    pub fn answer(&self) -> bool {
        std::mem::take(&mut *self.rung.lock())
    }

    fn wait(&self, timeout: Duration) {
        let mut rung = self.rung.lock();
        self.waiter.wait_while_for(&mut rung, |rung| !*rung, timeout);
        *rung = false;
    }
}

/// A job that may block. Each step says how long it can wait for its bell before it must run again.
pub struct Worker {
    pub name: &'static str,
    pub bell: Arc<Bell>,
    pub step: Box<dyn FnMut() -> Duration + Send>,
}

impl Worker {
    /// Runs it on a thread of its own until the process ends. A panic ends the process, since a broker that has lost
    /// one worker would go on looking healthy, and so never be replaced.
    pub fn spawn(mut self) -> std::io::Result<()> {
        let thread = std::thread::Builder::new().name(self.name.into());
        let work = move || {
            while let Ok(sleep) = catch_unwind(AssertUnwindSafe(&mut self.step)) {
                self.bell.wait(sleep);
            }
            std::process::exit(1)
        };
        thread.spawn(work).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_panics_ends_the_process() {
        const INSIDE: &str = "INSIDE_DOOMED_PROCESS";
        if std::env::var_os(INSIDE).is_some() {
            Worker { name: "doomed", bell: Arc::default(), step: Box::new(|| panic!("a bug")) }.spawn().unwrap();
            return std::thread::sleep(Duration::from_secs(60));
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.env(INSIDE, "1").args(["--exact", std::thread::current().name().unwrap()]);
        assert_eq!(again.output().unwrap().status.code(), Some(1));
    }
}
