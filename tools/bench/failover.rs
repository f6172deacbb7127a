//! The longest that a producer of 200 records a second, over 12 partitions, waits while a broker goes away.

use std::time::Duration;

use crate::client::Topics;
use crate::harness::Signal;
use crate::report::{Measure, Report};
use crate::system::{BROKERS, Brokers, System};

const NO_FAULT: Measure = Measure("longest wait with no fault", "ms");
pub(crate) const KILLED_LEADER: Measure = Measure("longest wait after kill -9 of a leader", "ms");
pub(crate) const KILLED_CONTROLLER: Measure = Measure("longest wait after kill -9 of the controller", "ms");
pub(crate) const PAUSED_LEADER: Measure = Measure("longest wait after SIGSTOP of a leader", "ms");
pub(crate) const PAUSED_CONTROLLER: Measure = Measure("longest wait after SIGSTOP of the controller", "ms");
pub(crate) const ROLLING_RESTART: Measure = Measure("longest wait in a rolling restart", "ms");

type Victim = fn(&Brokers) -> usize;

const FAULTS: [(Measure, Signal, Victim); 4] = [
    (KILLED_LEADER, Signal::KILL, Brokers::follower),
    (KILLED_CONTROLLER, Signal::KILL, |brokers| brokers.nodes.controller()),
    (PAUSED_LEADER, Signal::STOP, Brokers::follower),
    (PAUSED_CONTROLLER, Signal::STOP, |brokers| brokers.nodes.controller()),
];

const MOMENT: Duration = Duration::from_millis(500);
/// Tenure judges silence by the gaps between a broker's heartbeats. With fewer than five, it waits its fixed 10 s.
const RHYTHM: Duration = Duration::from_secs(6);

pub(crate) fn measure(report: &mut Report) {
    use System::*;
    for system in System::among(&[Tenure, TenureOnKubernetes, Kafka, KafkaTuned]) {
        let mut brokers = system.start();
        let orders = brokers.topics("orders", 12).created();
        // Kafka's code is compiled as it runs.
        longest_wait(&orders, 10 * MOMENT, || {});
        report.sample(NO_FAULT, system, || longest_wait(&orders, MOMENT, || {}));

        let mut random = fastrand::Rng::with_seed(1);
        for (measure, signal, choose) in FAULTS {
            // A client leaves a silent broker only when its requests time out, which by default takes far longer.
            let orders = if signal == Signal::STOP { orders.with("patience", "200ms") } else { orders.clone() };
            report.sample(measure, system, || {
                let calm = if signal == Signal::STOP && !system.is_kafka() { RHYTHM } else { MOMENT };
                // A fault should come at any point between two heartbeats.
                let (calm, victim) = (calm + Duration::from_millis(random.u64(..2000)), choose(&brokers));
                let longest = longest_wait(&orders, calm, || brokers.signal(victim, signal));
                if signal == Signal::STOP {
                    brokers.signal(victim, Signal::CONT)
                } else {
                    brokers.restart(victim)
                }
                orders.run("balance");
                longest
            });
        }
        report.sample(ROLLING_RESTART, system, || {
            let longest = longest_wait(&orders, MOMENT, || roll(&mut brokers, &orders));
            orders.run("balance");
            longest
        });
    }
}

/// The client ends once all that it sent is acknowledged and read back, so the fault lasts until service resumes.
fn longest_wait(orders: &Topics, calm: Duration, fault: impl FnOnce()) -> f64 {
    let producer = orders.spawn("steady").ready();
    std::thread::sleep(calm);
    fault();
    std::thread::sleep(MOMENT);
    producer.result()["longest_ms"]
}

fn roll(brokers: &mut Brokers, orders: &Topics) {
    for node in 0..BROKERS {
        brokers.signal(node, Signal::TERM);
        brokers.restart(node);
        orders.run("sync");
    }
}
