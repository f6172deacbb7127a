//! Writes changes to the catalog, and waits until this broker has applied what the controller made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use tenure_catalog::topics::{NewTopic, TopicEdit, annotation};
use tenure_catalog::{Catalog, CatalogError};
use tenure_journal::decision::{Custody, Origin};
use tenure_journal::ids::TopicName;
use tenure_journal::state::{ClusterState, Topic};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Context, Failure, Outcome};

/// The most items that one request may change. Each is a write to the catalog.
const MAX_CHANGES: usize = 10_000;

/// The wait of a request that names none, and the longest that one may name.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Metadata holds up the Produce requests behind it, so it waits only briefly for a topic that it is creating.
const AUTO_CREATE_WAIT: Duration = Duration::from_secs(1);
const MAX_AUTO_CREATING: usize = 256;

/// Bounds the threads that a slow catalog can hold.
pub(in crate::api) struct CatalogCalls {
    threads: Arc<Semaphore>,
    auto_creating: Mutex<BTreeSet<TopicName>>,
}

impl Default for CatalogCalls {
    fn default() -> Self {
        Self { threads: Arc::new(Semaphore::new(8)), auto_creating: Mutex::default() }
    }
}

#[derive(Clone)]
pub(super) enum Change {
    Create(NewTopic),
    Edit(Arc<Topic>, TopicEdit),
    Delete(Arc<Topic>),
}

impl Change {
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

    fn is_applied(&self, state: &ClusterState) -> bool {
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

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        let code = match error {
            CatalogError::Exists(_) => ResponseError::TopicAlreadyExists,
            CatalogError::Missing(_) => ResponseError::UnknownTopicOrPartition,
            CatalogError::Invalid(_) => ResponseError::InvalidRequest,
            // Every client knows this one as retriable.
            CatalogError::Unavailable(_) => ResponseError::RequestTimedOut,
        };
        Self::new(code, error)
    }
}

/// Plans the change that each item asks for. Items that name the same thing are all refused, as in Kafka.
pub(super) fn plan_each<'a, Item, Key: Ord>(
    items: &'a [Item],
    key: impl Fn(&'a Item) -> Key,
    mut plan: impl FnMut(&'a Item) -> Outcome<Change>,
) -> Vec<Outcome<Change>> {
    if items.len() > MAX_CHANGES {
        let why = format_args!("one request may change at most {MAX_CHANGES} topics");
        return vec![Err(Failure::new(ResponseError::PolicyViolation, why)); items.len()];
    }
    let mut repeated = BTreeMap::new();
    for item in items {
        repeated.entry(key(item)).and_modify(|repeated| *repeated = true).or_insert(false);
    }
    let twice = || Err(Failure::new(ResponseError::InvalidRequest, "the request names it more than once"));
    items.iter().map(|item| if repeated[&key(item)] { twice() } else { plan(item) }).collect()
}

/// How long to wait for the controller, given a request's `timeout_ms`.
pub(super) fn patience(timeout_ms: i32) -> Duration {
    let named = u64::try_from(timeout_ms).ok().filter(|ms| *ms > 0);
    named.map_or(DEFAULT_WAIT, Duration::from_millis).min(LONGEST_WAIT)
}

async fn write(cx: &Context, change: Change, deadline: Instant) -> Outcome<()> {
    call_catalog(cx, deadline, move |catalog, principal| change.write(catalog, principal)).await
}

/// Runs `call`, with the principal that asked, if a thread is free for it by `deadline`.
pub(crate) async fn call_catalog<T: Send + 'static>(
    cx: &Context,
    deadline: Instant,
    call: impl FnOnce(&dyn Catalog, &str) -> Result<T, CatalogError> + Send + 'static,
) -> Outcome<T> {
    let busy = || Failure::from(CatalogError::Unavailable("earlier changes are still being written".into()));
    let turn = timeout_at(deadline, cx.node.api.catalog_calls.threads.clone().acquire_owned()).await;
    let turn = turn.map_err(|_| busy())?.map_err(|_| busy())?;
    let (node, principal) = (cx.node.clone(), cx.principal());
    // Not on the volume's threads: a slow API server must not make this broker look unhealthy.
    let written = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        call(&*node.catalog, &principal)
    });
    Ok(written.await.map_err(|error| Failure::new(ResponseError::UnknownServerError, error))??)
}

/// Waits until `holds` is true of this broker's state, but not for a client that has gone.
pub(super) async fn wait_until(cx: &Context, wait: Duration, holds: impl Fn(&ClusterState) -> bool + Send + Sync) {
    tokio::select! {
        _ = cx.node.wait_for(wait, |state| holds(state)) => {}
        () = cx.cancelled() => {}
    }
}

/// Makes each change that is still `Ok`, and replaces those that fail with the reason.
pub(super) async fn commit(cx: &Context, changes: &mut [Outcome<Change>], wait: Duration) {
    let started = Instant::now();
    // A short timeout asks for a quick answer, not for the changes to be dropped.
    let last_write = started + wait.max(DEFAULT_WAIT);
    let mut unavailable = None;
    for outcome in changes.iter_mut() {
        let Ok(change) = outcome else { continue };
        let written = match unavailable.clone() {
            Some(failure) => Err(failure),
            None if Instant::now() > last_write => {
                Err(Failure::new(ResponseError::RequestTimedOut, "time ran out before this change was written"))
            }
            None => write(cx, change.clone(), last_write).await,
        };
        if let Err(failure) = written {
            // The rest would each wait for the catalog, to learn the same.
            unavailable = Some(failure.clone()).filter(|failure| failure.error == ResponseError::RequestTimedOut);
            *outcome = Err(failure);
        }
    }
    let wait = wait.saturating_sub(started.elapsed());
    wait_until(cx, wait, |state| changes.iter().flatten().all(|change| change.is_applied(state))).await;
    let state = cx.node.state();
    for outcome in changes.iter_mut().filter(|outcome| outcome.as_ref().is_ok_and(|change| !change.is_applied(&state)))
    {
        let why = "the change is in the catalog, but the controller has not applied it yet";
        *outcome = Err(Failure::new(ResponseError::RequestTimedOut, why));
    }
}

/// Creates topics in the background, with the default settings, and waits a moment for them.
pub(super) async fn auto_create(cx: &Context, names: Vec<TopicName>) {
    let partitions = cx.node.api.config.default_partitions.get();
    let mut creations = Vec::new();
    for name in names {
        let mut under_way = cx.node.api.catalog_calls.auto_creating.lock();
        if under_way.len() >= MAX_AUTO_CREATING || !under_way.insert(name.clone()) {
            continue;
        }
        let cx = cx.clone();
        creations.push(tokio::spawn(async move {
            // A topic that nobody was seen to delete comes back with its data, so it must keep its settings too.
            let state = cx.node.state();
            let retracted = state.last_deleted(&name).filter(|old| old.custody == Custody::Retracted);
            let change = Change::Create(
                retracted.map_or_else(|| NewTopic::plain(name.clone(), partitions), |old| NewTopic::like(old)),
            );
            drop(state);
            match write(&cx, change.clone(), Instant::now() + DEFAULT_WAIT).await {
                Err(failure) if failure.error != ResponseError::TopicAlreadyExists => {
                    tracing::warn!(topic = %name, "cannot create a topic that a client asked for: {}", failure.message);
                }
                _ => wait_until(&cx, DEFAULT_WAIT, |state| change.is_applied(state)).await,
            }
            cx.node.api.catalog_calls.auto_creating.lock().remove(&name);
        }));
    }
    let _ = timeout(AUTO_CREATE_WAIT, futures::future::join_all(creations)).await;
}
