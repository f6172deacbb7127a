//! What the commands say about a history that is not whole.

use std::fs;
use std::io::Write;

use serde_json::Value;
use tenure_journal::decision::{Cause, Event, Reason, Succession};
use tenure_journal::fenced::segment_path;
use tenure_journal::ids::{LeaderEpoch, LogId, NodeId, SegmentNumber, SlotId};
use tenure_journal::snapshot;
use tenure_storage::partition::Log;

use super::script::claimant;
use super::{Incident, flip_bit};

/// Each finding of `verify`, as its kind and message.
#[track_caller]
fn findings(incident: &Incident, args: &[&str]) -> Vec<String> {
    let ran = incident.tenure(&[&["verify", "--json"], args].concat());
    let verdict: Value = serde_json::from_str(&ran.stdout).unwrap();
    let findings = verdict["findings"].as_array().unwrap();
    assert_eq!(ran.code, Some(i32::from(!findings.is_empty())), "{ran:?}");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    findings.iter().map(|finding| format!("{}: {}", text(&finding["kind"]), text(&finding["message"]))).collect()
}

#[track_caller]
fn assert_finds(incident: &Incident, args: &[&str], wanted: &[&str]) {
    let found = findings(incident, args);
    let matches = found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| found.contains(wanted));
    assert!(matches, "wanted {wanted:#?}, found {found:#?}");
}

#[test]
fn every_command_answers_from_the_intact_part_names_the_damage_and_exits_1() {
    let incident = Incident::new();
    flip_bit(&incident.segment(1), |len| len / 2);
    let commands: [(&[&str], &str); 7] = [
        (&["log"], "dead: silent for 2.8 s"),
        (&["why", "orders-1", "--at", "12:04:31"], "its leader died"),
        (&["replay", "--at", "9"], "after decision #9"),
        (&["diff", "1", "9"], "orders-5"),
        (&["plan", "--add", "broker-3"], "would move"),
        (&["report"], "broker death"),
        (&["verify"], "up to the damage"),
    ];
    for (args, answer) in commands {
        let ran = incident.tenure(args);
        let named = format!("{}{}", ran.stdout, ran.stderr).contains("00000000000000000001.log is damaged at byte ");
        assert!(ran.code == Some(1) && named && ran.stdout.contains(answer), "{args:?}: {ran:#?}");
    }
    assert!(fs::read_to_string(incident.scratch.path().join("incident.html")).unwrap().contains("is damaged at byte"));
}

#[test]
fn damage_that_a_snapshot_skips_is_still_named() {
    let incident = Incident::new();
    let whole = incident.tenure(&["replay", "--json"]).success();
    flip_bit(&incident.segment(0), |len| len / 2);
    let ran = incident.tenure(&["replay", "--json"]);
    assert!(ran.code == Some(1) && ran.stderr.contains("00000000000000000000.log is damaged"), "{ran:?}");
    assert_eq!(ran.stdout, whole);
}

#[test]
fn verify_takes_fenced_bytes_and_torn_tails_as_notes_and_checks_what_derives_from_the_journal() {
    let mut incident = Incident::new();
    let hash = incident.json(&["verify"])["headHash"].as_str().unwrap().to_owned();
    let before_the_hash = fs::metadata(incident.segment(1)).unwrap().len() / 2;
    incident.script.falls_silent(1);
    assert_finds(&incident, &["--expect-hash", &hash], &[]);

    fs::OpenOptions::new().append(true).open(incident.segment(1)).unwrap().write_all(&[0; 9]).unwrap();
    assert_finds(&incident, &[], &[]);
    let verdict = incident.json(&["verify"]);
    let mut notes: Vec<_> = verdict["notes"].as_array().unwrap().iter().map(|note| &note["kind"]).collect();
    notes.dedup();
    assert_eq!(notes, ["fenced", "rejected", "torn"]);

    let assignment = incident.script.layout.assignment();
    let json = fs::read_to_string(&assignment).unwrap();
    fs::write(&assignment, json.replacen("alive", "dead", 1)).unwrap();
    assert_finds(&incident, &[], &["assignment.json differs at byte"]);
    fs::write(&assignment, json).unwrap();

    let snapshot = snapshot::path(&incident.script.layout.folders(), SegmentNumber(1));
    flip_bit(&snapshot, |len| len / 2);
    assert_finds(&incident, &[], &["the snapshot fails its checksum"]);
    fs::remove_file(snapshot).unwrap();

    fs::OpenOptions::new().write(true).open(incident.segment(1)).unwrap().set_len(before_the_hash).unwrap();
    assert_finds(&incident, &["--data", "data/__cluster"], &["assignment.json has version"]);
    assert_finds(&incident, &["--data", "data/__cluster/journal"], &[]);
    assert_finds(
        &incident,
        &["--data", "data/__cluster/journal", "--expect-hash", &hash],
        &["no decision has the hash"],
    );
}

#[test]
fn verify_finds_each_broken_invariant() {
    let mut incident = Incident::empty(2);
    incident.script.falls_silent(1);
    let log = LogId::Slot(SlotId(0));
    let led = incident.script.state().leadership(log).unwrap();
    let assigned = |from, to, epoch| Event::Assigned { log, from, to: NodeId(to), epoch, reason: Reason::Ranking };
    let events = vec![
        assigned(led.leader, 1, LeaderEpoch(9)),
        assigned(led.leader, 0, led.epoch),
        assigned(None, 0, LeaderEpoch(9)),
    ];
    incident.script.record(Cause::Balance, events);
    assert_finds(
        &incident,
        &[],
        &["assigns to a dead broker", "does not raise the leader epoch", "was not the leader"],
    );
}

#[test]
fn verify_finds_a_partition_that_disagrees_with_the_journal() {
    let mut incident = Incident::new();
    flip_bit(&segment_path(&incident.partition(0), SegmentNumber(0)), |len| len / 3);
    fs::remove_dir_all(incident.partition(1)).unwrap();
    let claim = |incident: &Incident, index: u32, broker, epoch| {
        Log::open(
            incident.script.volume.clone(),
            &incident.partition(index),
            &claimant(broker, epoch),
            incident.script.now,
        )
        .unwrap();
    };
    claim(&incident, 2, 0, 50);
    let (id, led) = incident.script.state().topic_named("orders").unwrap().leaderships().nth(3).unwrap();
    let (log, epoch) = (LogId::Partition(id), led.epoch.next());
    incident.script.record(
        Cause::Balance,
        vec![Event::Assigned { log, from: led.leader, to: NodeId(0), epoch, reason: Reason::Fenced }],
    );
    claim(&incident, 3, 1, epoch.0);
    let wanted = [
        "/0/00000000000000000000.log is damaged at byte",
        "which was broker-0's",
        "orders-1 ends at offset 0",
        "never gave out",
    ];
    assert_finds(&incident, &[], &wanted);
}

#[test]
fn a_replay_that_decodes_ahead_still_ends_exactly_at_the_damage() {
    let mut incident = Incident::empty(2);
    for round in 0..12 {
        incident.script.elect(round % 2, Succession::Released);
        incident.script.record(Cause::Balance, vec![Event::GroupAppeared { group: format!("group-{round}") }]);
    }
    let position = fs::read(incident.segment(8)).unwrap().windows(7).position(|bytes| bytes == b"group-7").unwrap();
    flip_bit(&incident.segment(8), |_| position);
    let ran = incident.tenure(&["log"]);
    assert!(
        ran.stdout.contains("group-6 appeared") && ran.stdout.ends_with("epoch 9: the Lease was released\n"),
        "{ran:?}"
    );
    assert!(ran.stderr.contains("08.log is damaged") && ran.stderr.contains("at decision #18"), "{ran:?}");
}
