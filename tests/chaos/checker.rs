//! Judges what clients saw against what the topic holds at the end. It knows nothing of how Tenure works.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{Record, Seen};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Anomaly {
    /// Acknowledged, and not at its offset in the end.
    Lost(Record),
    /// Stored a second time.
    Duplicated(Record),
    /// Stored after a later record of the same writer.
    Reordered(Record),
    /// Acknowledged or read where another value was too.
    TwoValues(Record),
    /// Read, and not at its offset in the end.
    Vanished(Record),
    /// Polled, when the record before it was not the member's last.
    Skipped(Record),
    /// Polled, when the member had already polled it or a later one.
    Backward(Record),
    /// The first poll of an assignment, from before a commit that had been acknowledged.
    CommitWentBack(Record),
    /// Stored, and read by no member.
    NeverRead(Record),
    /// A producer gave up on a record, with this error.
    Failed(String),
}

/// `clients` are the histories of the producers and of the members of one group, which read to the end.
/// `stored` is sorted.
pub(super) fn check(clients: &[Vec<Seen>], stored: &[Record]) -> BTreeSet<Anomaly> {
    let mut found = BTreeSet::new();
    check_log(stored, &mut found);
    check_sightings(clients, stored, &mut found);
    let mut commits: BTreeMap<u32, Vec<(f64, u64)>> = BTreeMap::new();
    for seen in clients.iter().flatten() {
        if let Seen::Committed { partition, offset, at } = seen {
            commits.entry(*partition).or_default().push((*at, *offset));
        }
    }
    clients.iter().for_each(|client| check_polls(client, &commits, &mut found));
    found
}

fn check_log(stored: &[Record], found: &mut BTreeSet<Anomaly>) {
    let (mut values, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for record in stored {
        let (writer, number) = record.value.split_once(':').expect("a numbered record");
        let number: u64 = number.parse().expect("a numbered record");
        if !values.insert(&record.value) {
            found.insert(Anomaly::Duplicated(record.clone()));
        } else if latest.insert((writer, record.partition), number) > Some(number) {
            found.insert(Anomaly::Reordered(record.clone()));
        }
    }
}

fn check_sightings(clients: &[Vec<Seen>], stored: &[Record], found: &mut BTreeSet<Anomaly>) {
    let mut unread: BTreeSet<&Record> = stored.iter().collect();
    let mut first_values = BTreeMap::new();
    for seen in clients.iter().flatten() {
        let (record, missing): (_, fn(Record) -> Anomaly) = match seen {
            Seen::Acked { record, .. } => (record, Anomaly::Lost),
            Seen::Read(record) => {
                unread.remove(record);
                (record, Anomaly::Vanished)
            }
            Seen::Failed { error, .. } => {
                found.insert(Anomaly::Failed(error.clone()));
                continue;
            }
            Seen::Assigned { .. } | Seen::Committed { .. } => continue,
        };
        if !record.is_among(stored) {
            found.insert(missing(record.clone()));
        }
        let first = *first_values.entry((record.partition, record.offset)).or_insert(&record.value);
        if *first != record.value && record.offset != Record::IMPLIED {
            found.insert(Anomaly::TwoValues(record.clone()));
        }
    }
    found.extend(unread.into_iter().cloned().map(Anomaly::NeverRead));
}

fn check_polls(member: &[Seen], commits: &BTreeMap<u32, Vec<(f64, u64)>>, found: &mut BTreeSet<Anomaly>) {
    enum Expecting {
        AtLeast(u64),
        Exactly(u64),
    }
    let mut expecting = BTreeMap::new();
    for seen in member {
        match seen {
            Seen::Assigned { partitions, at } => {
                for partition in partitions {
                    let earlier = commits.get(partition).into_iter().flatten().filter(|(when, _)| when < at);
                    expecting
                        .insert(*partition, Expecting::AtLeast(earlier.map(|(_, offset)| *offset).max().unwrap_or(0)));
                }
            }
            Seen::Read(record) => {
                found.extend(match expecting.insert(record.partition, Expecting::Exactly(record.offset + 1)) {
                    Some(Expecting::AtLeast(floor)) if record.offset < floor => {
                        Some(Anomaly::CommitWentBack(record.clone()))
                    }
                    Some(Expecting::Exactly(next)) if record.offset < next => Some(Anomaly::Backward(record.clone())),
                    Some(Expecting::Exactly(next)) if record.offset > next => Some(Anomaly::Skipped(record.clone())),
                    _ => None,
                });
            }
            _ => {}
        }
    }
}

#[test]
fn the_checker_finds_each_anomaly_and_passes_a_clean_history() {
    let record = |offset, number: u64| Record { partition: 0, offset, value: format!("w:{number}") };
    let acked = |offset, number| Seen::Acked { record: record(offset, number), waited: 0.0 };
    let read = |offset| Seen::Read(record(offset, offset));
    let assigned = |at| Seen::Assigned { partitions: vec![0], at };
    let committed = |offset, at| Seen::Committed { partition: 0, offset, at };
    let stored = [record(0, 0), record(1, 1), record(2, 2)];
    let clean = vec![acked(0, 0), assigned(1.0), read(0), read(1), committed(1, 2.0), assigned(3.0), read(1), read(2)];
    assert_eq!(check(std::slice::from_ref(&clean), &stored), BTreeSet::new());

    for (client, anomaly) in [
        (vec![acked(3, 3)], Anomaly::Lost(record(3, 3))),
        (vec![acked(Record::IMPLIED, 3)], Anomaly::Lost(record(Record::IMPLIED, 3))),
        (vec![acked(1, 7)], Anomaly::TwoValues(record(1, 7))),
        (vec![read(3)], Anomaly::Vanished(record(3, 3))),
        (vec![read(0), read(2)], Anomaly::Skipped(record(2, 2))),
        (vec![read(1), read(1)], Anomaly::Backward(record(1, 1))),
        (vec![assigned(2.5), read(0)], Anomaly::CommitWentBack(record(0, 0))),
        (vec![Seen::Failed { value: "w:9".into(), error: "fatal".into() }], Anomaly::Failed("fatal".into())),
    ] {
        assert!(check(&[clean.clone(), client], &stored).contains(&anomaly), "{anomaly:?}");
    }
    for (log, anomaly) in [
        ([record(0, 0), record(1, 0)], Anomaly::Duplicated(record(1, 0))),
        ([record(0, 1), record(1, 0)], Anomaly::Reordered(record(1, 0))),
        ([record(0, 0), record(1, 1)], Anomaly::NeverRead(record(1, 1))),
    ] {
        assert!(check(&[vec![read(0)]], &log).contains(&anomaly), "{anomaly:?}");
    }
}
