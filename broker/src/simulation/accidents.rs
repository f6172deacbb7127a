//! Faults that are nobody's crash: a broker on a copy, and damage at the end of a log.

use std::time::Duration;

use tenure_journal::fenced::{self, Segment};
use tenure_journal::ids::LogId;
use tenure_journal::sim::{self, pick};

use super::checks::{self, OBSERVER};
use super::clients::{self, Mode};
use super::{Run, World};

/// Long enough for a broker to elect itself, and take over every log.
const COPY_RUNS: Duration = Duration::from_secs(12);
/// Long enough for every broker to come round to its logs.
const LULL: Duration = Duration::from_secs(3);
/// The last frame and what follows it lie within this many bytes of a segment's end.
const TAIL: usize = 200;

impl Run {
    /// Nothing tells a copy from the original while no broker can answer, so this is for a cluster that is well.
    pub(super) fn start_a_broker_on_a_copy(&mut self) {
        *self.world.copy.lock() = Some((self.hosts, self.world.disk.copy()));
        self.spawn(self.hosts);
        let until = sim::now() + COPY_RUNS;
        while self.newest(self.hosts).is_some() {
            assert!(sim::now() < until, "a broker is running on a copy");
            self.pass(Duration::from_millis(500));
            self.reap();
        }
    }

    /// Ends the run, and returns the log that it then damaged.
    pub(super) fn stop_and_damage_a_log(&mut self) -> LogId {
        let (world, accident) = (self.world.clone(), pick(0..3));
        world.clients.lock().mode = [Mode::Quiet, Mode::Stopping, Mode::Busy][accident];
        self.pass(LULL);
        self.stop();

        let state = world.checks.lock().newest();
        let logs: Vec<_> = state.leaderships().map(|(log, _)| log).filter(|log| clients::is_in_use(*log)).collect();
        let log = logs[pick(0..logs.len())];
        let (volume, folder) = (world.disk.mount(OBSERVER), checks::folder(&world, &state, log));
        let segments = fenced::numbers(&*volume, &folder).unwrap().into_iter().rev();
        let segments: Vec<_> = segments.map(|number| Segment::open(&*volume, &folder, number).unwrap()).collect();
        let newest = &segments[0];
        match accident {
            0 => world.disk.spoil(newest.path(), |bytes| {
                let at = pick(bytes.len().saturating_sub(TAIL)..bytes.len());
                bytes[at] ^= 1 << pick(0..8);
            }),
            1 => world.disk.spoil(newest.path(), |bytes| bytes.truncate(pick(0..bytes.len()))),
            _ => lose_last_tenure(&world, &segments),
        }
        log
    }
}

/// As an older copy of the log's folder would be. `segments` are newest first.
fn lose_last_tenure(world: &World, segments: &[Segment]) {
    let (volume, epoch) = (world.disk.mount(OBSERVER), segments[0].header().writer.epoch);
    let last = segments.iter().take_while(|segment| segment.header().writer.epoch == epoch);
    last.for_each(|segment| volume.remove(segment.path()).unwrap());
    volume.remove(&segments[0].path().with_file_name("fence")).unwrap();
    volume.sync_folder(segments[0].path().parent().unwrap()).unwrap();
}
