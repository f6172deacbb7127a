//! What a cluster costs before any traffic.

use std::time::{Duration, Instant};

use crate::harness::{Broker, Cluster};
use crate::report::{Report, Unit};

pub(crate) fn measure(report: &mut Report) {
    report.sample(
        "starting three brokers on an empty volume, until all are ready",
        "Tenure",
        Unit::Milliseconds,
        || {
            let (mut cluster, started) = (Cluster::new(3), Instant::now());
            cluster.start_all();
            started.elapsed().as_secs_f64() * 1000.0
        },
    );
    report.sample(
        "resident memory of the largest of three idle brokers, 12 partitions",
        "Tenure",
        Unit::Megabytes,
        || {
            let cluster = Cluster::start(3);
            cluster.create_topic("orders", 12);
            std::thread::sleep(Duration::from_secs(3));
            cluster.up().map(resident_megabytes).fold(0.0, f64::max)
        },
    );
}

fn resident_megabytes(broker: &Broker) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", broker.process().pid())).expect("a live broker");
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
    kibibytes.map(|kibibytes: f64| kibibytes * 1024.0 / 1e6).expect("a VmRSS line")
}
