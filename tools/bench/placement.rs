//! How long placement takes in a large cluster.

use std::time::Instant;

use tenure_controller::placement::place;
use tenure_journal::ids::NodeId;

use crate::report::{Report, Unit};

type Topics = Vec<Vec<Option<NodeId>>>;

const BROKERS: u32 = 50;

pub(crate) fn measure(report: &mut Report) {
    for partitions in [100_000, 1_000_000] {
        let brokers: Vec<_> = (0..=BROKERS).map(NodeId).collect();
        let present = &brokers[..BROKERS as usize];
        let topics = balanced(present, partitions);
        let grown = [topics.clone(), vec![vec![None; 75]]].concat();
        let cases = [
            ("a broker dies", &present[1..], &topics),
            ("a broker joins", &brokers, &topics),
            ("a new topic", present, &grown),
        ];
        for (change, brokers, topics) in cases {
            let name =
                format!("placing {partitions} partitions in {} topics on {BROKERS} brokers: {change}", partitions / 50);
            report.sample(&name, "Tenure", Unit::Milliseconds, || {
                let started = Instant::now();
                assert!(!place(brokers, topics).is_empty());
                started.elapsed().as_secs_f64() * 1000.0
            });
        }
    }
}

/// Topics of 1 to 99 partitions and 50 on average. Topics of exactly 50 would leave nothing to choose.
fn balanced(brokers: &[NodeId], partitions: usize) -> Topics {
    let mut random = fastrand::Rng::with_seed(1);
    let pairs = (0..partitions / 100).map(|_| random.usize(1..100));
    let mut topics: Topics = pairs.flat_map(|size| [vec![None; size], vec![None; 100 - size]]).collect();
    for step in place(brokers, &topics) {
        topics[step.topic][step.partition.0 as usize] = Some(step.to);
    }
    topics
}
