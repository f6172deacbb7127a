//! The longest that a client waits for an acknowledgement while a broker goes away: three brokers at their default
//! timeouts, 12 partitions, and an idempotent producer of 200 records a second whose retry backoff is 20 ms.

use std::time::Duration;

use crate::harness::{ApiServer, Broker, Cluster};
use crate::report::{Report, Unit};

/// A signal's name, what sends it, and what brings the broker back.
type Fault = (&'static str, fn(&mut Broker), fn(&mut Broker));
type Victim = (&'static str, fn(&Cluster) -> usize);

const FAULTS: [Fault; 3] = [
    ("kill -9", Broker::kill, Broker::start),
    ("SIGTERM", Broker::drain, Broker::start),
    ("SIGSTOP", Broker::pause, Broker::resume),
];
const VICTIMS: [Victim; 2] = [("a follower", Cluster::follower), ("the controller", Cluster::controller)];

/// φ needs five gaps between beats on a connection, and a client's backoff needs to have worn off.
const CALM: Duration = Duration::from_secs(6);

pub(crate) fn embedded(report: &mut Report) {
    measure(report, "Tenure, embedded", Cluster::start(3));
}

pub(crate) fn kubernetes(report: &mut Report) {
    let (api, mut cluster) = (ApiServer::start(), Cluster::new(3));
    api.attach(&mut cluster);
    measure(report, "Tenure, Kubernetes", cluster.started());
}

fn measure(report: &mut Report, system: &str, mut cluster: Cluster) {
    let orders = cluster.create_topic("orders", 12);
    let load = orders.load();
    load.wait_for_progress();
    report.sample("longest wait in a second with no fault", system, Unit::Milliseconds, || {
        let since = load.seen().len();
        std::thread::sleep(Duration::from_secs(1));
        load.longest_wait(since).as_secs_f64() * 1000.0
    });
    let mut acked = load.finish();

    for (signal, inject, heal) in FAULTS {
        for (role, choose) in VICTIMS {
            // librdkafka leaves a silent broker only when a request to it times out.
            let client = if signal == "SIGSTOP" {
                orders.with("request.timeout.ms", 1000).with("socket.timeout.ms", 1000)
            } else {
                orders.clone()
            };
            report.sample(&format!("longest wait after {signal} of {role}"), system, Unit::Milliseconds, || {
                let load = client.load();
                std::thread::sleep(CALM);
                let (victim, since) = (choose(&cluster), load.seen().len());
                inject(&mut cluster[victim]);
                cluster.settle();
                load.wait_for_progress();
                let longest = load.longest_wait(since);
                heal(&mut cluster[victim]);
                acked.extend(load.finish());
                cluster.settle();
                longest.as_secs_f64() * 1000.0
            });
        }
    }
    orders.assert_holds(&acked);
}
