//! The registry of metrics, to which each part adds its own, and the journal's counters.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// What the follower has seen since this process started.
#[derive(Clone, Debug, Default)]
pub(crate) struct JournalCounts {
    pub failovers: Counter,
    pub elections: Counter,
    pub rejected: Counter,
}

pub(crate) struct Metrics {
    pub registry: Registry,
    pub counts: JournalCounts,
    pub append_seconds: Histogram,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (mut registry, counts) = (Registry::with_prefix("tenure"), JournalCounts::default());
        let append_seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        registry.register("failovers", "Brokers declared dead", counts.failovers.clone());
        registry.register("elections", "Controllers elected", counts.elections.clone());
        registry.register(
            "journal_append_seconds",
            "Time to make decisions durable and mark them committed",
            append_seconds.clone(),
        );
        Self { registry, counts, append_seconds }
    }
}
