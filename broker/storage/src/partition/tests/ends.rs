//! Accidents to a partition that is idle or closed.

use std::ops::Range;

use tenure_journal::sim::{Disk, Harm};

use super::*;

const FOLDER: &str = "/0";
/// Each record's timestamp, by offset.
const TIMES: [i64; 8] = [10, 30, 20, 40, 50, 70, 90, 60];

fn claim(volume: &Arc<dyn Volume>, epoch: u32, opened: Option<Opening>) -> Result<Log, LogError> {
    Log::open_after(volume.clone(), FOLDER.as_ref(), &claimant(epoch), opened, NOW)
}

/// Two tenures of two frames each. The first was closed, and the second's writer is returned.
fn written() -> (Arc<dyn Volume>, Log) {
    let volume = Disk::default().mount(0);
    let batch = |offsets: Range<usize>| Draft::new(TIMES[offsets].iter().map(|time| (*time, Vec::new()))).batch();
    let tenure = |epoch, at: usize| {
        let mut log = claim(&volume, epoch, None).unwrap();
        log.append(&mut [batch(at..at + 2), batch(at + 2..at + 3)], &KEEP, NOW).unwrap();
        log.append(&mut [batch(at + 3..at + 4)], &KEEP, NOW).unwrap();
        log
    };
    tenure(1, 0).close().unwrap();
    let log = tenure(2, 4);
    (volume, log)
}

/// Asks all that a client can. Each answer is right, or an error.
fn assert_never_wrong(view: &View, case: &str) {
    let all = Vec::from_iter((0..).zip(TIMES));
    let plain = |found: Option<(Offset, WallTime)>| found.map(|(offset, time)| (offset.0, time.0));
    assert_eq!(view.offsets(), Offset(0)..Offset(8), "{case}");
    for &(offset, time) in &all {
        for max_bytes in [1, 10_000] {
            let Ok(read) = view.read(Offset(offset), max_bytes, true).map(|bytes| times_in(&bytes)) else { continue };
            let first = read.first().map_or(0, |(first, _)| *first as usize);
            assert!(
                read.contains(&(offset, time)) && all[first..].starts_with(&read),
                "{case}: {offset} gave {read:?}"
            );
        }
        if let Ok(found) = view.first_since(WallTime(time), || ()) {
            assert_eq!(plain(found), all.iter().find(|(_, at)| *at >= time).copied(), "{case}");
        }
    }
    if let Ok(found) = view.latest(|| ()) {
        assert_eq!(plain(found), Some((6, 90)), "{case}");
    }
}

#[test]
fn no_harm_to_a_closed_partition_gives_a_wrong_or_silently_missing_record_or_offset() {
    let (volume, log) = written();
    log.close().unwrap();
    Harm::each(&*volume, FOLDER.as_ref(), |volume, path, harm| {
        let case = format!("{} {harm:?}", path.display());
        let damage = inspect(&**volume, FOLDER.as_ref(), Depth::Whole).unwrap().damage;
        assert_eq!(damage.is_empty(), path.ends_with("fence"), "{case}: {damage:?}");
        match claim(volume, 3, opened(2, 4)) {
            Ok(log) => assert_never_wrong(log.view(), &case),
            Err(error) => assert!(matches!(error, LogError::Damaged(_)) && !damage.is_empty(), "{case}: {error}"),
        }
        // Every offset is kept or named as lost, and none is used again.
        let found = salvage(&**volume, FOLDER.as_ref(), opened(2, 4)).unwrap();
        let counted: u64 = found.kept.iter().chain(&found.lost).map(|range| range.end.0 - range.start.0).sum();
        assert_eq!((counted, found.next, found.may_have_gone_further), (8, Offset(8), false), "{case}");
    });
}

#[test]
fn a_flipped_bit_in_a_partition_that_fell_idle_and_crashed_costs_no_record_in_silence() {
    let (volume, mut log) = written();
    log.mark(NOW).unwrap();
    assert_never_wrong(log.view(), "marked");
    Harm::each(&*volume, FOLDER.as_ref(), |volume, path, harm| {
        let Harm::FlippedAt(_) = harm else { return };
        let case = format!("{} {harm:?}", path.display());
        let damage = inspect(&**volume, FOLDER.as_ref(), Depth::Whole).unwrap().damage;
        match claim(volume, 3, opened(2, 4)) {
            Ok(log) => assert_never_wrong(log.view(), &case),
            Err(error) => assert!(matches!(error, LogError::Damaged(_)) && !damage.is_empty(), "{case}: {error}"),
        }
        let found = salvage(&**volume, FOLDER.as_ref(), opened(2, 4)).unwrap();
        assert!(found.next == Offset(8) || found.may_have_gone_further, "{case}: {found:?}");
    });
}

#[test]
fn a_damaged_batch_does_not_keep_a_consumer_from_the_frames_after_it() {
    let bench = Bench::new();
    let mut log = bench.open(1);
    (0..3).for_each(|time| _ = put(&mut log, &KEEP, record(time)).unwrap());
    bench.edit(0, |bytes| bytes[300] ^= 1);
    assert!(matches!(log.view().read(Offset(0), 1000, true), Err(LogError::Damaged(_))));
    assert_eq!(times_in(&log.view().read(Offset(1), 1000, true).unwrap()), [(1, 1), (2, 2)]);
}
