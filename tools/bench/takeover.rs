//! How a failover's cost grows with the number of partitions, and with the size of one.

use std::time::Duration;

use tenure_journal::decision::Event;
use tenure_journal::ids::LogId;

use crate::client::Topics;
use crate::harness::{Cluster, Signal};
use crate::report::{Measure, Report};
use crate::system::{BROKERS, System};

pub(crate) const WIDE: Measure = Measure("failover of a third of 10,000 partitions", "ms");
pub(crate) const WIDE_MEMORY: Measure = Measure("memory of the larger heir, 10,000 partitions", "MB");
pub(crate) const WIDER: Measure = Measure("failover of a third of 100,000 partitions", "ms");
pub(crate) const WIDER_MEMORY: Measure = Measure("memory of the larger heir, 100,000 partitions", "MB");
pub(crate) const SMALL: Measure = Measure("takeover of a 10 MB partition", "ms");
pub(crate) const LARGE: Measure = Measure("takeover of a 10 GB partition", "ms");

pub(crate) fn wide(report: &mut Report) {
    for system in System::among(&[System::Tenure, System::Kafka]) {
        fail_over(report, system, 10_000, WIDE, WIDE_MEMORY);
    }
}

pub(crate) fn wider(report: &mut Report) {
    for system in System::among(&[System::Tenure]) {
        fail_over(report, system, 100_000, WIDER, WIDER_MEMORY);
    }
}

/// From kill -9 of a broker until each partition that it led has acknowledged a write.
fn fail_over(report: &mut Report, system: System, partitions: u32, time: Measure, memory: Measure) {
    let mut brokers = system.start();
    let topics = brokers.topics("wide", partitions).created();
    for run in 1..=report.runs {
        let mut writer = topics.spawn("sweep").ready();
        rustix::fs::sync();
        std::thread::sleep(Duration::from_secs(1));
        let (victim, killed) = (brokers.follower(), jiff::Timestamp::now());
        brokers.signal(victim, Signal::KILL);
        writer.tell(victim);
        report.add(time, system, writer.finished_since(killed));
        let heirs = (0..BROKERS).filter(|node| *node != victim);
        report.add(memory, system, heirs.map(|node| brokers.resident_megabytes(node)).fold(0.0, f64::max));
        if run < report.runs {
            brokers.restart(victim);
            topics.run("balance");
        }
    }
}

/// How long the heir takes to open a partition whose leader was killed, as the journal records it.
pub(crate) fn large(report: &mut Report) {
    const RECORDS_IN_10_MB: u64 = 10_000_000 / 1024;
    let mut clusters = [(); 2].map(|()| Cluster::start(BROKERS));
    let topic = |cluster: &Cluster| Topics::new(&cluster.bootstrap(), "log", 1).created();
    topic(&clusters[1]).with("records", 1000 * RECORDS_IN_10_MB).run("produce");
    // A few milliseconds are easily disturbed, and cheap to measure again.
    for _ in 0..3 * report.runs {
        clusters[0] = Cluster::start(BROKERS);
        // A takeover starts a new segment, so the large log first gets a large one again.
        for (cluster, (measure, tens_of_mb)) in clusters.iter_mut().zip([(SMALL, 1), (LARGE, 20)]) {
            let log = topic(cluster);
            log.with("records", tens_of_mb * RECORDS_IN_10_MB).run("produce");
            // The last write is read and synced again, so both logs end with a like one.
            log.with("records", 100).run("produce");
            let victim = cluster.leader("log-0", 0);
            cluster[victim].kill();
            cluster.settle();
            crate::harness::wait_until("the journal to hear of the takeover", || cluster.every_log_is_open());
            let took_us = cluster.events().into_iter().rev().find_map(|event| match event {
                Event::Opened { log: LogId::Partition(_), took_us, .. } => Some(took_us),
                _ => None,
            });
            report.add(measure, System::Tenure, took_us.expect("a takeover") as f64 / 1000.0);
            cluster[victim].start();
            cluster.settle();
        }
    }
}
