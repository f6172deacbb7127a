//! KafkaTopics, against the journal.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::api::{DeleteParams, DynamicObject, Patch, Preconditions};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tenure_catalog::topics::reconcile::TopicReconciler;
use tenure_catalog::topics::{KafkaTopic, Rules, annotation, custody_in_words};
use tenure_journal::ids::FormatVersion;
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tenure_journal::{Layout, Tailer};

use crate::api_server::{ApiServer, answered, describe};
use crate::resources::{self, CustomKind, OPERATOR_MANAGER};
use crate::topic_watch::{self, STRIMZI_FINALIZER};
use crate::watch::Mirror;

const POLL: Duration = Duration::from_millis(250);
/// How soon it tries again after a failure, and looks again when nothing has changed.
const RETRY: Duration = Duration::from_secs(5);
const WRITES_AT_ONCE: usize = 8;
/// Kubernetes keeps an event for an hour.
const REMINDER: Duration = Duration::from_secs(1800);

/// It blocks on the volume, so it has a thread of its own.
pub(super) fn run(api_server: &ApiServer, volume: Arc<dyn Volume>, layout: Layout, rules: Rules) {
    let mut mirrored = CustomKind::Topic.mirror(&api_server.client, &api_server.namespace);
    let mut tailer = Tailer::open(volume.clone(), &layout.folders());
    let mut topics = TopicReconciler::new(volume, layout, rules);
    let (mut last, mut reminded) = (None, None);
    loop {
        let outcome = tailer.poll(|_, _| {}).map_err(|error| error.to_string()).and_then(|()| {
            let state = tailer.cursor().state();
            // The earlier release's controller would not agree with these verdicts.
            if state.format() < FormatVersion::CURRENT {
                return Ok(());
            }
            let is_current = |(sequence, at): (_, Instant)| sequence == state.head().sequence && at.elapsed() < RETRY;
            if last.is_some_and(is_current) && !mirrored.has_changed().unwrap_or(false) {
                return Ok(());
            }
            last = Some((state.head().sequence, Instant::now()));
            let held = state.held_topics().count();
            if reminded.is_none_or(|(count, at): (_, Instant)| count != held || at.elapsed() > REMINDER) {
                reminded = Some((held, Instant::now()));
                if let Err(problem) = announce_held(api_server, state) {
                    tracing::warn!("cannot make an event for the topics that are held: {problem}");
                }
            }
            let mirror = mirrored.borrow_and_update().clone().filter(|mirror| mirror.is_live);
            mirror.map_or(Ok(()), |mirror| reconcile(api_server, &mut topics, state, &mirror))
        });
        if let Err(problem) = &outcome {
            tracing::warn!("cannot reconcile KafkaTopics: {problem}");
        }
        thread::sleep(if outcome.is_ok() { POLL } else { RETRY });
    }
}

/// A resource that is missing has no status, so an event stands in for it.
fn announce_held(api_server: &ApiServer, state: &ClusterState) -> Result<(), String> {
    let Some(first) = state.held_topics().next() else { return Ok(()) };
    let (count, words) = (state.held_topics().count(), custody_in_words(first.custody, &first.origin.resource));
    let note = Some(format!("topic {} {words}. Topics held in all: {count}", first.name));
    let event =
        Event { type_: EventType::Warning, reason: "TopicsHeld".into(), note, action: "Hold".into(), secondary: None };
    let kind = CustomKind::Topic.resource();
    let missing = DynamicObject::new(&first.origin.resource, &kind).within(&api_server.namespace).object_ref(&kind);
    let recorder = Recorder::new(api_server.client.clone(), OPERATOR_MANAGER.into());
    api_server.wait(RETRY, recorder.publish(&event, &missing))?.map_err(|error| describe(&error))
}

fn reconcile(
    api_server: &ApiServer,
    topics: &mut TopicReconciler,
    state: &ClusterState,
    mirror: &Mirror<DynamicObject>,
) -> Result<(), String> {
    let api = CustomKind::Topic.api(&api_server.client, &api_server.namespace);
    let changes = topics.reconcile(state, &topic_watch::topics(mirror).iter().collect::<Vec<_>>());
    let writes =
        changes.updated.iter().filter_map(|topic| Some(write(&api, mirror.objects.get(&topic.metadata.name)?, topic)));
    // Every write is tried, whichever fail.
    let mut outcomes: Vec<_> =
        api_server.runtime.block_on(stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect());
    for object in changes.superseded.iter().filter_map(|topic| mirror.objects.get(&topic.metadata.name)) {
        outcomes.push(api_server.runtime.block_on(remove(&api, object)));
    }
    for object in mirror.objects.values().filter(|object| object.metadata.deletion_timestamp.is_some()) {
        outcomes.push(api_server.runtime.block_on(let_go(&api, object)));
    }
    outcomes.into_iter().collect()
}

/// If the object has changed or gone meanwhile, its watch will say so.
fn unless_overtaken<T>(outcome: kube::Result<T>) -> Result<(), String> {
    match outcome {
        Err(error) if !answered(&error, 409) && !answered(&error, 404) => Err(describe(&error)),
        _ => Ok(()),
    }
}

async fn remove(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<(), String> {
    let preconditions = Some(Preconditions { uid: object.uid(), resource_version: object.resource_version() });
    unless_overtaken(api.delete(&object.name_any(), &DeleteParams { preconditions, ..DeleteParams::default() }).await)
}

/// Strimzi's operator will never come for a finalizer that was copied from one of its resources.
async fn let_go(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<(), String> {
    let others: Vec<_> = object.finalizers().iter().filter(|finalizer| *finalizer != STRIMZI_FINALIZER).collect();
    if others.len() == object.finalizers().len() {
        return Ok(());
    }
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": others}});
    unless_overtaken(
        api.patch(&object.name_any(), &resources::patched_by(OPERATOR_MANAGER), &Patch::Merge(patch)).await,
    )
}

/// The annotation goes first, so that a backup of a resource that is Ready can adopt its topic.
async fn write(api: &Api<DynamicObject>, object: &DynamicObject, topic: &KafkaTopic) -> Result<(), String> {
    let id = topic.metadata.annotations.get(annotation::TOPIC_ID);
    if id == object.annotations().get(annotation::TOPIC_ID) {
        return resources::write_status(api, object, &topic.status).await;
    }
    // The version keeps this from overwriting an annotation that someone has just set in order to adopt.
    let metadata = json!({"resourceVersion": object.resource_version(), "annotations": {annotation::TOPIC_ID: id}});
    match api
        .patch(
            &topic.metadata.name,
            &resources::patched_by(OPERATOR_MANAGER),
            &Patch::Merge(json!({"metadata": metadata})),
        )
        .await
    {
        Ok(annotated) => resources::write_status(api, &annotated, &topic.status).await,
        failed => unless_overtaken(failed),
    }
}
