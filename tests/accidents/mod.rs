//! What tired people and failing hosts do to a cluster, none of which may lose a record.

mod clocks;
mod copies;
mod lease;

use crate::harness::{Broker, Record, Topic};

/// Some acknowledged records in every partition.
#[track_caller]
pub(crate) fn fill(topic: &Topic) -> Vec<Record> {
    let load = topic.load();
    load.wait_for_progress();
    load.finish()
}

/// Starts a broker that must stop with an error that says each of `causes`.
#[track_caller]
pub(crate) fn assert_stops(broker: &mut Broker, causes: &[&str]) {
    broker.spawn();
    assert_stopped(broker, causes);
}

#[track_caller]
fn assert_stopped(broker: &mut Broker, causes: &[&str]) {
    let (status, said) = (broker.wait_exit(), broker.process().stderr());
    assert!(status.code() == Some(1) && causes.iter().all(|cause| said.contains(cause)), "{causes:?} in:\n{said}");
}
