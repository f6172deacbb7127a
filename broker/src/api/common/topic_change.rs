//! Writes changes of topics to the catalog, and waits until this broker has applied them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tenure_catalog::topics::{NewTopic, TopicEdit, annotation};
use tenure_catalog::{Catalog, CatalogError};
use tenure_journal::decision::{Custody, Origin};
use tenure_journal::state::{ClusterState, Topic};
use tokio::time::Instant;

use crate::api::Context;
use crate::api::common::catalog::{DEFAULT_WAIT, call_catalog, wait_until};
use crate::api::errors::{ItemError, ItemResult};

/// The most items that one request may change. Each is a write to the catalog.
const MAX_CHANGES: usize = 10_000;

#[derive(Clone)]
pub(crate) enum TopicChange {
    Create(NewTopic),
    Edit(Arc<Topic>, TopicEdit),
    Delete(Arc<Topic>),
}

impl TopicChange {
    fn write(&self, catalog: &dyn Catalog, principal: &str) -> Result<(), CatalogError> {
        match self {
            Self::Create(new) => catalog.create_topic(new, principal),
            Self::Edit(topic, edit) => {
                let resource = resource(catalog, topic, principal)?;
                if topic.custody == Custody::Released && resource.uid == topic.origin.uid {
                    let (name, managed) = (&resource.resource, annotation::MANAGED);
                    return Err(CatalogError::Invalid(format!(
                        "the KafkaTopic {name} has {managed}=false, so it changes nothing"
                    )));
                }
                catalog.edit_topic(&resource, edit, principal)
            }
            Self::Delete(topic) => catalog.delete_topic(&resource(catalog, topic, principal)?, principal),
        }
    }

    pub(crate) fn is_applied(&self, state: &ClusterState) -> bool {
        let is_led = |topic: &Topic| topic.partitions.iter().all(|led| led.leader.is_some());
        let live = |topic: &Topic| state.topic(topic.id).filter(|topic| !topic.is_deleted());
        match self {
            Self::Create(new) => state.topic_named(new.name.as_str()).is_some_and(|topic| is_led(topic)),
            Self::Delete(topic) => live(topic).is_none(),
            Self::Edit(topic, edit) => live(topic).is_none_or(|topic| match edit {
                TopicEdit::Partitions(count) => topic.partition_count() >= *count && is_led(topic),
                TopicEdit::Config(keys) => keys.iter().all(|(key, value)| topic.config.get(key) == value.as_ref()),
                TopicEdit::Volume(index, to) => topic.routes.get(index).and_then(|route| route.last()) == Some(to),
            }),
        }
    }
}

/// The resource through which a request changes a topic. It must not bring an older spec along with the change.
fn resource(catalog: &dyn Catalog, topic: &Topic, principal: &str) -> Result<Origin, CatalogError> {
    match topic.custody {
        Custody::Held | Custody::Released | Custody::Outdated => catalog.restore_topic(topic, principal),
        _ => Ok(topic.origin.clone()),
    }
}

/// Plans the change that each item asks for. Items that name the same thing are all refused, as in Kafka.
pub(crate) fn plan_each<'a, Item, Key: Ord>(
    items: &'a [Item],
    key: impl Fn(&'a Item) -> Key,
    mut plan: impl FnMut(&'a Item) -> ItemResult<TopicChange>,
) -> Vec<ItemResult<TopicChange>> {
    if items.len() > MAX_CHANGES {
        let why = format_args!("one request may change at most {MAX_CHANGES} topics");
        return vec![Err(ItemError::new(ResponseError::PolicyViolation, why)); items.len()];
    }
    let mut repeated = BTreeMap::new();
    for item in items {
        repeated.entry(key(item)).and_modify(|repeated| *repeated = true).or_insert(false);
    }
    let twice = || Err(ItemError::new(ResponseError::InvalidRequest, "the request names it more than once"));
    items.iter().map(|item| if repeated[&key(item)] { twice() } else { plan(item) }).collect()
}

pub(crate) async fn write_change(cx: &Context, change: TopicChange, deadline: Instant) -> ItemResult<()> {
    call_catalog(cx, deadline, move |catalog, principal| change.write(catalog, principal)).await
}

/// Makes each change that is still `Ok`, and replaces those that fail with the reason.
pub(crate) async fn commit(cx: &Context, changes: &mut [ItemResult<TopicChange>], wait: Duration) {
    let started = Instant::now();
    // A short timeout asks for a quick answer, not for the changes to be dropped.
    let last_write = started + wait.max(DEFAULT_WAIT);
    let mut unavailable = None;
    for outcome in changes.iter_mut() {
        let Ok(change) = outcome else { continue };
        let written = match unavailable.clone() {
            Some(failure) => Err(failure),
            None if Instant::now() > last_write => {
                Err(ItemError::new(ResponseError::RequestTimedOut, "time ran out before this change was written"))
            }
            None => write_change(cx, change.clone(), last_write).await,
        };
        if let Err(failure) = written {
            // The rest would each wait for the catalog, to learn the same.
            unavailable = Some(failure.clone()).filter(|failure| failure.error == ResponseError::RequestTimedOut);
            *outcome = Err(failure);
        }
    }
    let wait = wait.saturating_sub(started.elapsed());
    wait_until(cx, wait, |state| changes.iter().flatten().all(|change| change.is_applied(state))).await;
    let state = cx.state();
    for outcome in changes.iter_mut().filter(|outcome| outcome.as_ref().is_ok_and(|change| !change.is_applied(&state)))
    {
        let why = "the change is in the catalog, but the controller has not applied it yet";
        *outcome = Err(ItemError::new(ResponseError::RequestTimedOut, why));
    }
}

/// The partitions that may still be added to the cluster.
pub(crate) struct Room {
    limit: u32,
    left: u32,
}

impl Room {
    pub(crate) fn new(cx: &Context, state: &ClusterState) -> Self {
        let limit = cx.parts.config.max_partitions.get();
        Self { limit, left: state.topics().fold(limit, |left, topic| left.saturating_sub(topic.partition_count())) }
    }

    /// For a topic that goes from `from` partitions up to `to`.
    pub(crate) fn take(&mut self, from: u32, to: u32) -> ItemResult<()> {
        let refuse = |why: String| Err(ItemError::new(ResponseError::PolicyViolation, why));
        if to - from > self.left {
            let Self { limit, left } = self;
            refuse(format!(
                "the cluster is limited to {limit} partitions (max_partitions), and has room for {left} more"
            ))
        } else if to > Topic::MAX_PARTITIONS {
            refuse(format!("a topic is limited to {} partitions", Topic::MAX_PARTITIONS))
        } else {
            self.left -= to - from;
            Ok(())
        }
    }
}
