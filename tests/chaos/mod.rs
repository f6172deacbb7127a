//! Faults, two at a time, on brokers in network namespaces with a real API server, under idempotent producers and a
//! consumer group. `CHAOS_FAULTS` and `CHAOS_SEED` make it longer or different.

mod checker;
mod network;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use crate::harness::{ApiServer, Cluster, Disk, Load, Record, Seen, Signal, inside, isolation, setting, wait_until};

const BROKERS: usize = 3;

/// Twice what it takes for silence to be fatal, so that some faults are noticed and some are not.
const LONGEST_HOLD_MS: u64 = 3000;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Drain,
    Pause,
    /// From the other brokers. Clients and the API server still reach it, and so does the volume.
    CutFromPeers,
    /// It is heard, and hears no other broker.
    Deaf,
    CutFromEverything,
    ApiOutage,
    FullDisk,
}

struct World {
    disk: Disk,
    cluster: Cluster,
    api: ApiServer,
}

impl Fault {
    const ALL: [Self; 8] = [
        Self::Kill,
        Self::Drain,
        Self::Pause,
        Self::CutFromPeers,
        Self::Deaf,
        Self::CutFromEverything,
        Self::ApiOutage,
        Self::FullDisk,
    ];

    fn inject(self, world: &mut World, victim: usize) {
        let cluster = &mut world.cluster;
        let (name, host) = (cluster[victim].name.clone(), cluster[victim].host.clone());
        let peers = || cluster.brokers.iter().filter(|broker| broker.name != name);
        match self {
            Self::Kill => cluster[victim].kill(),
            Self::Drain => cluster[victim].process().signal(Signal::TERM),
            Self::Pause => cluster[victim].pause(),
            Self::Deaf => peers().for_each(|peer| network::deafen(&name, &peer.host)),
            Self::CutFromPeers | Self::CutFromEverything => {
                for peer in peers() {
                    network::deafen(&name, &peer.host);
                    network::deafen(&peer.name, &host);
                }
                if matches!(self, Self::CutFromEverything) {
                    network::deafen(&name, network::OUTSIDE);
                }
            }
            Self::ApiOutage => world.api.signal(Signal::STOP),
            Self::FullDisk => world.disk.fill(),
        }
    }

    fn heal(self, world: &mut World, victim: usize) {
        let cluster = &mut world.cluster;
        match self {
            Self::Kill => cluster[victim].spawn(),
            Self::Drain => {
                cluster[victim].wait_exit();
                cluster[victim].spawn();
            }
            Self::Pause => cluster[victim].resume(),
            Self::Deaf | Self::CutFromPeers | Self::CutFromEverything => {
                cluster.brokers.iter().for_each(|broker| network::heal(&broker.name));
            }
            Self::ApiOutage => world.api.signal(Signal::CONT),
            Self::FullDisk => world.disk.free(),
        }
    }
}

/// Pairs of different faults, in which each kind comes up as often as any other.
fn schedule(random: &mut Rng, faults: u64) -> Vec<Fault> {
    let shuffled = std::iter::repeat_with(|| {
        let mut deck = Fault::ALL;
        random.shuffle(&mut deck);
        deck
    });
    shuffled.flatten().take(faults as usize).collect()
}

fn strike(world: &mut World, random: &mut Rng, faults: &[Fault]) {
    // The controller is the first victim more often than not.
    let first = if random.bool() { world.cluster.controller() } else { random.usize(..BROKERS) };
    let victims = [first, (first + random.usize(1..BROKERS)) % BROKERS];
    for (fault, victim) in faults.iter().zip(victims) {
        let hold = Duration::from_millis(random.u64(..LONGEST_HOLD_MS));
        println!("{:.3} {fault:?}, broker-{victim}, {hold:?}", jiff::Timestamp::now());
        fault.inject(world, victim);
        std::thread::sleep(hold);
    }
    faults.iter().zip(victims).for_each(|(fault, victim)| fault.heal(world, victim));
    world.cluster.settle();
}

fn have_read(members: &[Load], records: &[Record]) -> bool {
    let mut unread: BTreeSet<_> = records.iter().map(|record| (record.partition, record.offset)).collect();
    for member in members {
        for seen in member.seen().iter() {
            if let Seen::Read(record) = seen {
                unread.remove(&(record.partition, record.offset));
            }
        }
    }
    unread.is_empty()
}

#[test]
fn clients_see_no_anomaly_through_kills_drains_pauses_partitions_api_outages_and_a_full_disk() {
    inside(isolation(), || {
        let (faults, seed) = (setting("CHAOS_FAULTS", 8), setting("CHAOS_SEED", 1));
        let mut random = Rng::with_seed(seed);
        let mut cluster = Cluster::new(BROKERS).with_quick_timeouts().with_config("drain = '3s'");
        network::build(&mut cluster);
        let api = ApiServer::start_on(network::OUTSIDE, "");
        api.attach(&mut cluster);
        let mut world = World { disk: cluster.small_disk(), cluster: cluster.started(), api };

        let orders = world.cluster.create_topic("orders", 6).with("rate", 50).with("heartbeat.interval.ms", 500);
        // One producer gives up on a silent broker and sends again elsewhere. The other waits for its answer.
        let hasty = orders.with("request.timeout.ms", 1000).with("socket.timeout.ms", 1000);
        let producers = [orders.load(), hasty.load()];
        let members = [orders.member("billing"), orders.member("billing")];
        let watch = world.cluster.watch_assignment();
        producers.iter().for_each(Load::wait_for_progress);

        for pair in schedule(&mut random, faults).chunks(2) {
            strike(&mut world, &mut random, pair);
            producers.iter().for_each(Load::wait_for_progress);
        }

        let longest = producers.iter().map(|load| load.longest_wait(0)).max().unwrap();
        let mut clients = Vec::from(producers.map(Load::stop));
        let stored = orders.read();
        wait_until("the group to read everything", || have_read(&members, &stored));
        clients.extend(members.map(Load::stop));

        // A newcomer shows where the group's commits have left it.
        let (last_words, newcomer) = (orders.load(), [orders.member("billing")]);
        last_words.wait_for_progress();
        let last_records = last_words.finish();
        wait_until("the newcomer to read", || have_read(&newcomer, &last_records));
        clients.extend(newcomer.map(Load::stop));

        let stored = orders.read();
        let anomalies = checker::check(&clients, &stored);
        let some: Vec<_> = anomalies.iter().take(10).collect();
        assert!(anomalies.is_empty(), "seed {seed}: {} anomalies, among them {some:#?}", anomalies.len());
        watch.assert_it_only_advanced();
        world.cluster.tenure(&["verify"]).success();
        let commits = clients.iter().flatten().filter(|seen| matches!(seen, Seen::Committed { .. })).count();
        assert!(commits > 0);
        println!(
            "seed {seed}: {faults} faults, {} records, {commits} commits, no anomaly; longest wait {longest:.1?}",
            stored.len()
        );
    });
}
