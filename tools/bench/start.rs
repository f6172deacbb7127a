//! What a cluster costs before any traffic.

use std::time::Duration;

use crate::report::{Measure, Report};
use crate::system::{BROKERS, System};

pub(crate) const FIRST_RECORD: Measure = Measure("start to first acknowledged record", "ms");
pub(crate) const IDLE_MEMORY: Measure = Measure("memory of three idle brokers", "MB");

pub(crate) fn measure(report: &mut Report) {
    for system in System::among(&[System::Tenure, System::Kafka]) {
        for _ in 0..report.runs {
            let mut brokers = system.prepare();
            let (orders, started) = (brokers.topics("orders", 12), jiff::Timestamp::now());
            brokers.spawn_all();
            report.add(FIRST_RECORD, system, orders.spawn("first").finished_since(started));

            orders.run("sync");
            std::thread::sleep(Duration::from_secs(2));
            report.add(IDLE_MEMORY, system, (0..BROKERS).map(|node| brokers.resident_megabytes(node)).sum());
        }
    }
}
