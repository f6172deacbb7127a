//! The product's log code on both clients at once, with no broker around it, so that a race takes milliseconds.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tenure_journal::LogError;
use tenure_journal::fenced::{Claimant, LogWriter, Scan, Segment, Tie, chain};
use tenure_journal::ids::{Incarnation, LogEpoch};
use tenure_journal::volume::RealVolume;

use super::CLIENTS;

/// The two clients' brokers take turns.
pub(super) fn claimant(epoch: u32) -> Claimant {
    let name = format!("broker-{}", epoch % 2).parse().unwrap();
    Claimant { name, incarnation: Incarnation::default(), epoch: LogEpoch(epoch) }
}

fn claim(epoch: u32) -> LogWriter {
    let folder = PathBuf::from(format!("/mnt/{}/race", CLIENTS[epoch as usize % 2]));
    let volume = Arc::new(RealVolume::at(folder.parent().unwrap()).unwrap());
    LogWriter::claim(volume, &folder, &claimant(epoch), Tie::SameName, |_| Ok(Vec::new())).unwrap()
}

/// Appends until it is fenced, and returns what it could have acknowledged.
fn append_until_fenced(mut zombie: LogWriter, epoch: u32, claimed: impl Fn() -> bool) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(epoch.into());
    let mut acked = Vec::new();
    loop {
        let too_late = claimed();
        let payload = format!("{epoch}:{}:{}", acked.len(), "x".repeat(random.usize(..6000))).into_bytes();
        match zombie.append(&[&payload]) {
            Ok(_) => acked.push(payload),
            Err(LogError::Fenced { .. }) => return acked,
            Err(error) => panic!("{error}"),
        }
        assert!(!too_late, "epoch {epoch} acknowledged a write that it began after the next claim");
    }
}

/// The clients take turns to claim a log from one another, while its writer is appending as fast as it can.
pub(super) fn claims_against_a_running_writer(races: u64) {
    let mut random = fastrand::Rng::with_seed(races);
    let (mut writer, mut acked) = (claim(0), Vec::new());
    for epoch in 0..races as u32 {
        let successor = std::sync::OnceLock::new();
        acked.extend(std::thread::scope(|scope| {
            let zombie = scope.spawn(|| append_until_fenced(writer, epoch, || successor.get().is_some()));
            std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
            successor.get_or_init(|| claim(epoch + 1));
            zombie.join().unwrap()
        }));
        writer = successor.into_inner().unwrap();
    }

    let (history, fenced) = read_on_the_server(Path::new("/mnt/server/race"));
    let mut stored = history.iter();
    let lost = acked.iter().position(|payload| !stored.any(|frame| frame == payload));
    assert_eq!(lost, None, "an acknowledged frame is not in history");
    // Each zombie's last append was refused, and is either inside its cut or past it.
    assert_eq!(history.len() - acked.len() + fenced, races as usize, "frames past a cut were taken for history");
    println!("{races} races: {} frames acknowledged, none lost; {fenced} zombies wrote past their cut", acked.len());
}

/// Every frame that is history, and how many segments have bytes past their cut.
fn read_on_the_server(folder: &Path) -> (Vec<Vec<u8>>, usize) {
    let volume = RealVolume::at(folder).unwrap();
    let (mut history, mut fenced) = (Vec::new(), 0);
    for pair in chain(&volume, folder).unwrap().windows(2) {
        let segment = Segment::open(&volume, folder, pair[0].number).unwrap();
        let (bytes, cut) = (segment.read_to_end(segment.start()).unwrap(), segment.cut_by(&pair[1]).unwrap());
        history.extend(Scan::new(pair[0].id, segment.start(), &bytes, Some(cut)).map(|frame| frame.payload.to_vec()));
        fenced += usize::from(segment.start() + bytes.len() as u64 > cut);
    }
    (history, fenced)
}
