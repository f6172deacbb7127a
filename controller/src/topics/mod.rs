//! Topics: what people may ask for, and the events that bring the journal in line with it.

pub mod config;
mod plan;
mod spec;

use std::time::Duration;

use tenure_journal::decision::Event;
use tenure_journal::ids::{TopicId, WallTime};
use tenure_journal::state::ClusterState;

use crate::catalog::TopicListing;

pub(crate) use plan::{Verdict, adoption_hint};
pub use spec::{KafkaTopic, TopicSpec, TopicStatus, annotation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// How long a deleted topic can still be adopted.
    pub purge_delay: Duration,
    /// Of all topics together.
    pub max_partitions: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Self { purge_delay: Duration::from_secs(7 * 86_400), max_partitions: 200_000 }
    }
}

/// The events, in order, that make the journal say what the catalog says.
pub(crate) fn decide(
    state: &ClusterState,
    listing: &TopicListing,
    rules: &Rules,
    now: WallTime,
    new_id: &mut dyn FnMut() -> TopicId,
) -> Vec<Event> {
    let events = plan::plan(state, listing, rules, now, new_id).0;
    for event in &events {
        if let Event::TopicCreated { name, origin, .. } = event {
            let replaced = state.topic_named(name.as_str());
            for old in state.tombstones().filter(|old| old.name == *name).chain(replaced) {
                tracing::warn!("{}", adoption_hint(old, &origin.resource));
            }
        }
    }
    events
}

/// What [`decide`] makes of each object, in the listing's order.
pub(crate) fn verdicts(state: &ClusterState, listing: &TopicListing, rules: &Rules) -> Vec<Verdict> {
    plan::plan(state, listing, rules, state.head().time, &mut TopicId::default).1
}

#[cfg(test)]
mod tests;
