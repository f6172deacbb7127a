//! Producing and consuming records of 1 KiB over 12 partitions.

use crate::client::Topics;
use crate::disk;
use crate::report::{Measure, Report};
use crate::system::{Brokers, System};

pub(crate) const PRODUCE: Measure = Measure("produce, one producer", "MB/s");
const PRODUCE_CPU: Measure = Measure("brokers' CPU time for one producer", "s/GB");
/// Kafka syncs one partition at a time on each connection, so this suits it better.
pub(crate) const PRODUCE_APART: Measure = Measure("produce, 12 producers", "MB/s");
const PRODUCE_APART_CPU: Measure = Measure("brokers' CPU time for 12 producers", "s/GB");
pub(crate) const HALF_LOAD_P99: Measure = Measure("p99 at half of its own top rate", "ms");
pub(crate) const SAME_LOAD_P99: Measure = Measure("p99 at half of the synced Kafka's top rate", "ms");
pub(crate) const CONSUME: Measure = Measure("consume", "MB/s");
const CONSUME_CPU: Measure = Measure("brokers' CPU time to consume", "s/GB");
pub(crate) const DISK: Measure = Measure("the bare disk: 12 files, 1 MiB and fdatasync at a time", "MB/s");

const PARTITIONS: u32 = 12;
const RECORDS: u32 = 1 << 19;
const RECORD_BYTES: f64 = 1024.0;
const PACED_SECONDS: f64 = 3.0;

pub(crate) fn measure(report: &mut Report) {
    // The synced Kafka comes first, since its rate sets a load for the others.
    for system in System::among(&[System::KafkaSynced, System::Tenure, System::Kafka]) {
        let brokers = system.start();
        let mut names = (0..).map(|number| format!("load{number}"));
        let mut topic = || brokers.topics(&names.next().unwrap_or_default(), PARTITIONS).created();
        // The first round warms the system up, and is not counted.
        for round in 0..=report.runs {
            let orders = topic();
            for (action, producers, records, rate, cpu) in [
                ("produce", 1, RECORDS, PRODUCE, PRODUCE_CPU),
                ("produce", PARTITIONS, RECORDS, PRODUCE_APART, PRODUCE_APART_CPU),
                ("consume", 1, 2 * RECORDS, CONSUME, CONSUME_CPU),
            ] {
                let orders = orders.with("producers", producers).with("records", records);
                let gigabytes = f64::from(records) * RECORD_BYTES / 1e9;
                let (seconds, cpu_seconds) = flat_out(&brokers, &orders, action);
                if round > 0 {
                    report.add(rate, system, gigabytes * 1000.0 / seconds);
                    report.add(cpu, system, cpu_seconds / gigabytes);
                }
            }
        }
        let orders = topic();
        for (measure, pacer) in [(HALF_LOAD_P99, system), (SAME_LOAD_P99, System::KafkaSynced)] {
            let Some(top) = report.spread(PRODUCE, pacer) else { continue };
            let rate = (top.median * 1e6 / RECORD_BYTES / 2.0).round();
            let paced = orders.with("rate", rate).with("records", rate * PACED_SECONDS);
            report.sample(measure, system, || {
                rustix::fs::sync();
                paced.run("produce")["p99_ms"]
            });
        }
    }
    report.sample(DISK, System::Tenure, || disk::synced_megabytes_per_second(PARTITIONS));
}

/// The seconds that the client took, and the brokers' CPU seconds meanwhile.
fn flat_out(brokers: &Brokers, orders: &Topics, action: &str) -> (f64, f64) {
    rustix::fs::sync();
    let before = brokers.cpu_time();
    let seconds = orders.run(action)["seconds"];
    (seconds, (brokers.cpu_time() - before).as_secs_f64())
}
