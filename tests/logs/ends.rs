//! Accidents to the end of a log, after a clean stop or a crash.

use std::fs;
use std::io::Write;

use serde_json::Value;
use tenure_journal::decision::Event;
use tenure_journal::ids::{LogId, SlotId};

use super::*;
use crate::groups::client::Group;
use crate::harness::{run, tool, wait_until};
use crate::protocol::client::values;

const GROUP: &str = "billing";

fn value(offset: i64) -> String {
    format!("record {offset:03} {}", "x".repeat(100))
}

/// Stores a batch, and commits past it, for each offset.
fn write(cluster: &Cluster, offsets: std::ops::Range<i64>) {
    let (mut client, mut group) = (leader(cluster, "orders"), Group::find(cluster, GROUP));
    wait_until("every takeover to be journalled", || cluster.every_log_is_open());
    for offset in offsets {
        assert_eq!(store(&mut client, "orders", batch(&[value(offset)])), Ok(offset));
        assert_eq!(group.commit("orders", 0, offset + 1), 0);
    }
}

/// One broker that has written 80 records and commits in each of two tenures, and still runs.
fn written() -> Cluster {
    let mut cluster = Cluster::start(1);
    create(&cluster, "orders", &[]);
    write(&cluster, 0..80);
    cluster[0].drain();
    cluster[0].start();
    write(&cluster, 80..160);
    cluster
}

/// Of the partition and of the slot.
fn newest_segments(cluster: &Cluster) -> [PathBuf; 2] {
    let slot = cluster.data.join("groups").join(SlotId::of_group(GROUP).to_string());
    [topic_folder(&cluster.data, "orders").unwrap().join("0"), slot].map(|folder| segments(&folder).pop().unwrap())
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn flip_from_end(path: &Path, back: usize) {
    edit(path, |bytes| *bytes.iter_mut().nth_back(back).unwrap() ^= 4);
}

/// `verify` and the broker both name the `damaged` files. Returns what `recover` then says that the partition lost.
#[track_caller]
fn refuse_and_recover(cluster: &mut Cluster, damaged: &[PathBuf]) -> String {
    let verdict = cluster.tenure(&["verify"]);
    let named = Vec::from_iter(damaged.iter().map(|path| format!("{} is damaged", path.display())));
    assert!(verdict.code == Some(1) && named.iter().all(|named| verdict.stdout.contains(named)), "{verdict:#?}");
    cluster[0].spawn();
    wait_until("the broker to refuse each log", || {
        let refusal = |event| if let Event::OpenFailed { error, .. } = event { Some(error) } else { None };
        let refusals: String = cluster.events().into_iter().filter_map(refusal).collect();
        named.iter().all(|named| refusals.contains(named))
    });
    cluster[0].drain();
    let plan: Value = serde_json::from_str(&cluster.tenure(&["recover", "--yes", "--json"]).success()).unwrap();
    assert_eq!(plan["losses"].as_array().unwrap().len(), damaged.len(), "{plan}");
    cluster.tenure(&["verify"]).success();
    cluster[0].start();
    plan["losses"][0]["lost"].as_str().unwrap().to_owned()
}

/// The records before `kept` are all there, and the next gets offset `next`.
#[track_caller]
fn assert_goes_on(cluster: &Cluster, kept: i64, next: i64) {
    let mut client = leader(cluster, "orders");
    let mut stored = Vec::new();
    while let more @ [_, ..] = &values(read(&mut client, "orders", stored.len() as i64).unwrap().records.unwrap())[..] {
        stored.extend_from_slice(more);
    }
    assert!(stored == Vec::from_iter((0..kept).map(value)), "{} records, where {kept} were kept", stored.len());
    assert_eq!(store(&mut client, "orders", batch(&["next"])), Ok(next));
    assert!(Group::find(cluster, GROUP).offsets()[0] >= 80);
}

#[test]
fn a_cleanly_stopped_log_that_has_lost_its_end_is_damage_and_no_offset_is_used_again() {
    let mut cluster = written();
    cluster[0].drain();
    let (stopped, newest) = (cluster.scratch().join("stopped"), newest_segments(&cluster));
    run(tool("cp").arg("-r").args([&cluster.data, &stopped])).success();
    let harms: [fn(&Path); 4] = [
        |path| flip_from_end(path, 60),
        |path| edit(path, |bytes| bytes.iter_mut().rev().take(4096).for_each(|byte| *byte = 0)),
        |path| edit(path, |bytes| bytes.truncate(bytes.len() / 2)),
        |path| fs::remove_file(path).unwrap(),
    ];
    for harm in harms {
        newest.iter().for_each(|path| harm(path));
        let lost = refuse_and_recover(&mut cluster, &newest);
        let (first_lost, rest) = lost.strip_prefix("offsets ").and_then(|lost| lost.split_once(' ')).expect(&lost);
        assert!(rest.starts_with("to 159;") && rest.ends_with("goes on from offset 160"), "{lost}");
        assert_goes_on(&cluster, first_lost.parse().unwrap(), 160);
        cluster[0].kill();
        fs::remove_dir_all(&cluster.data).unwrap();
        run(tool("cp").arg("-r").args([&stopped, &cluster.data])).success();
    }

    // The journal's views may be gone too, so they cannot be what shows it.
    fs::remove_file(cluster.data.join("__cluster/assignment.json")).unwrap();
    let journal = segments(&cluster.data.join("__cluster/journal")).pop().unwrap();
    edit(&journal, |bytes| bytes.truncate(bytes.len() - 20));
    let named = format!("{} is damaged", journal.display());
    assert!(run(&cluster[0].command()).failure().contains(&named));
    assert!(cluster.tenure(&["verify"]).stdout.contains(&named));
    cluster.tenure(&["recover", "--yes"]).success();
    cluster[0].start();
    assert_goes_on(&cluster, 160, 160);
}

/// Whether a segment ends in a frame of `len` bytes.
fn ends_in_a_mark(path: &Path, len: usize) -> bool {
    let bytes = fs::read(path).unwrap();
    bytes[bytes.len() - len..].starts_with(b"\xF7TN\x8E")
}

#[test]
fn a_flipped_bit_in_the_last_write_before_a_quiet_spell_and_a_crash_is_damage() {
    let mut cluster = written();
    let newest = newest_segments(&cluster);
    wait_until("both marks", || ends_in_a_mark(&newest[0], 56) && ends_in_a_mark(&newest[1], 17));
    cluster[0].kill();
    newest.iter().for_each(|path| flip_from_end(path, 60));
    assert!(refuse_and_recover(&mut cluster, &newest).starts_with("offsets 159 to 159;"));
    assert_goes_on(&cluster, 159, 160);
}

#[test]
fn a_tenure_that_the_journal_saw_opened_cannot_vanish_after_a_crash() {
    let mut cluster = written();
    cluster[0].kill();
    let newest = newest_segments(&cluster);
    newest.iter().for_each(|path| fs::remove_file(path).unwrap());
    assert!(refuse_and_recover(&mut cluster, &newest).contains("Any records from offset 80 on are lost too"));
    assert_goes_on(&cluster, 80, 80);
}

#[test]
fn what_a_claim_cuts_off_is_journalled_and_not_called_unacknowledged() {
    let mut cluster = written();
    cluster[0].kill();
    let journal = segments(&cluster.data.join("__cluster/journal")).pop().unwrap();
    for path in newest_segments(&cluster).iter().chain([&journal]) {
        fs::OpenOptions::new().append(true).open(path).unwrap().write_all(&[7; 33]).unwrap();
    }
    cluster[0].start();
    wait_until("three cuts to be journalled", || {
        cluster
            .events()
            .iter()
            .filter(|event| matches!(event, Event::Noted { note, .. } if note.kind == "tailCut"))
            .count()
            == 3
    });
    let slot = LogId::Slot(SlotId::of_group(GROUP));
    assert!(
        cluster.events().iter().any(|event| matches!(event, Event::Noted { note, .. } if note.subject == slot.into()))
    );
    let why = cluster.tenure(&["why", "orders-0"]).success();
    assert!(why.contains("was cut at byte") && why.contains("broken write (33 bytes)"), "{why}");
    assert!(!why.contains("never acknowledged"), "{why}");
    assert_goes_on(&cluster, 160, 160);
}

#[test]
fn a_flipped_count_or_timestamp_and_a_missing_segment_give_corrupt_message() {
    let mut cluster = Cluster::start(1);
    let mut client = create(&cluster, "orders", &[("retention.ms", "-1")]);
    for (value, time) in [("first", 1000), ("second", 2047), ("third", 3000)] {
        store(&mut client, "orders", dated(value, time)).unwrap();
    }
    let path = segments(&topic_folder(&cluster.data, "orders").unwrap().join("0")).pop().unwrap();
    let stored = dated("second", 2047);
    let records_at = fs::read(&path).unwrap().windows(stored.len() - 61).position(|bytes| bytes == &stored[61..]);
    let flip = |at: usize| edit(&path, |bytes| bytes[records_at.unwrap() - 61 + at] ^= 1);
    // The low bytes of the record count and of the latest timestamp.
    for at in [60, 42] {
        flip(at);
        assert_eq!(read(&mut client, "orders", 1).err(), Some(ResponseError::CorruptMessage));
        assert_eq!(offset_at(&mut client, "orders", 2047), Err(ResponseError::CorruptMessage));
        assert_eq!(values(read(&mut client, "orders", 2).unwrap().records.unwrap()), ["third"]);
        flip(at);
    }
    cluster[0].drain();
    cluster[0].start();
    let mut client = leader(&cluster, "orders");
    fs::remove_file(&path).unwrap();
    assert_eq!(read(&mut client, "orders", 0).err(), Some(ResponseError::CorruptMessage));
}

#[test]
fn an_older_copy_of_a_cleanly_stopped_log_is_damage_though_it_is_of_the_same_tenure() {
    let mut cluster = written();
    let older = cluster.scratch().join("older");
    cluster.copy_to(&older);
    write(&cluster, 160..200);
    cluster[0].drain();
    let segments = newest_segments(&cluster);
    for folder in segments.iter().map(|segment| segment.parent().unwrap()) {
        fs::remove_dir_all(folder).unwrap();
        fs::rename(older.join(folder.strip_prefix(&cluster.data).unwrap()), folder).unwrap();
    }
    let lost = refuse_and_recover(&mut cluster, &segments);
    assert!(lost.contains("160 to 199"), "{lost}");
    assert_eq!(store(&mut leader(&cluster, "orders"), "orders", batch(&["next"])), Ok(200));
}
