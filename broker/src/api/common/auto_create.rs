//! Creates the topics that Metadata asks for and does not find.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use tenure_catalog::topics::NewTopic;
use tenure_journal::decision::Custody;
use tenure_journal::ids::TopicName;
use tokio::time::{Instant, timeout};

use crate::api::Context;
use crate::api::common::catalog::{DEFAULT_WAIT, wait_until};
use crate::api::common::topic_change::{TopicChange, write_change};
use crate::panics;

/// Metadata holds up the Produce requests behind it, so it waits only briefly for a topic that it is creating.
const AUTO_CREATE_WAIT: Duration = Duration::from_secs(1);
const MAX_AUTO_CREATING: usize = 256;

/// The topics whose creation is under way.
#[derive(Default)]
pub(crate) struct AutoCreating(Mutex<BTreeSet<TopicName>>);

/// Creates topics in the background, with the default settings, and waits a moment for them.
pub(crate) async fn auto_create(cx: &Context, names: Vec<TopicName>) {
    let partitions = cx.parts.config.default_partitions.get();
    let mut creations = Vec::new();
    for name in names {
        let mut under_way = cx.parts.auto_creating.0.lock();
        if under_way.len() >= MAX_AUTO_CREATING || !under_way.insert(name.clone()) {
            continue;
        }
        let cx = cx.clone();
        creations.push(tokio::spawn(async move {
            if let Err(panicked) = panics::contain(create(&cx, &name, partitions)).await {
                tracing::error!(topic = %name, "cannot create a topic that a client asked for: {panicked}");
            }
            cx.parts.auto_creating.0.lock().remove(&name);
        }));
    }
    let _ = timeout(AUTO_CREATE_WAIT, futures::future::join_all(creations)).await;
}

async fn create(cx: &Context, name: &TopicName, partitions: u32) {
    // A topic that nobody was seen to delete comes back with its data, so it must keep its settings too.
    let state = cx.state();
    let retracted = state.last_deleted(name).filter(|old| old.custody == Custody::Retracted);
    let change = TopicChange::Create(
        retracted.map_or_else(|| NewTopic::plain(name.clone(), partitions), |old| NewTopic::like(old)),
    );
    drop(state);
    match write_change(cx, change.clone(), Instant::now() + DEFAULT_WAIT).await {
        Err(failure) if failure.error != ResponseError::TopicAlreadyExists => {
            tracing::warn!(topic = %name, "cannot create a topic that a client asked for: {}", failure.message);
        }
        _ => wait_until(cx, DEFAULT_WAIT, |state| change.is_applied(state)).await,
    }
}
