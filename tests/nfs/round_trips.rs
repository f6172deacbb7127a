//! How many calls to the server an append and a takeover make. On a real volume these set the cost of both.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tenure_journal::ids::WallTime;
use tenure_journal::volume::RealVolume;
use tenure_storage::partition::Log;

use super::CLIENTS;
use super::race::claimant;
use crate::audit::append;

const PARTITIONS: usize = 20;

/// The calls that a client has made since it was mounted, by operation.
fn calls(client: &str) -> BTreeMap<String, usize> {
    let statistics = std::fs::read_to_string("/proc/self/mountstats").unwrap();
    let mount = statistics.split("device ").find(|mount| mount.contains(&format!(" on /mnt/{client} "))).unwrap();
    let operation = |line: &str| {
        let (name, counts) = line.trim().split_once(": ")?;
        Some((name.to_owned(), counts.split(' ').next()?.parse().ok()?))
    };
    mount.split_once("per-op statistics").unwrap().1.lines().filter_map(operation).collect()
}

/// Runs `work`, which does one thing to each partition, and checks how many calls each took on average.
fn at_most<T>(most: usize, what: &str, client: &str, work: impl FnOnce() -> T) -> T {
    let before = calls(client);
    let (done, mut made) = (work(), calls(client));
    made.iter_mut().for_each(|(name, count)| *count = (*count - before[name] + PARTITIONS / 2) / PARTITIONS);
    made.retain(|_, count| *count > 0);
    let total: usize = made.values().sum();
    println!("{what}: {total} round trips, {made:?}");
    assert!((1..=most).contains(&total), "{what} takes {total} round trips, not {most}");
    done
}

fn take_over_all(epoch: u32) -> Vec<Log> {
    let root = PathBuf::from(format!("/mnt/{}", CLIENTS[epoch as usize % 2]));
    let volume = Arc::new(RealVolume::at(&root).unwrap());
    let folders = (0..PARTITIONS).map(|index| root.join(format!("counted/{index}")));
    let take_over = |folder: PathBuf| Log::open(volume.clone(), &folder, &claimant(epoch), WallTime::now()).unwrap();
    folders.map(take_over).collect()
}

pub(super) fn stay_within_their_budget() {
    let append_to_all = |logs: &mut Vec<Log>| logs.iter_mut().for_each(|log| assert!(append(log, 5)));
    let mut logs = take_over_all(0);
    append_to_all(&mut logs);
    at_most(2, "an append", CLIENTS[0], || append_to_all(&mut logs));
    // A broker that is cut off keeps its files open, and the heir has never seen them.
    at_most(26, "a takeover", CLIENTS[1], || take_over_all(1));
}
