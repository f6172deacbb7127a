//! A copy of every object of one kind, which is either complete or not there at all.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tenure_catalog::topics::Deletion;
use tokio::sync::watch;

use crate::api_server::{WATCH_RENEWED_AFTER, describe};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Mirror<K> {
    /// By name.
    pub(crate) objects: BTreeMap<String, Arc<K>>,
    /// Those that the watch saw deleted, oldest first.
    pub(crate) deleted: VecDeque<Arc<Deletion>>,
    /// The newest resource version seen, if the [`Witness`] gives one to start from.
    pub(crate) version: Option<u64>,
    /// False from a failure until the next complete list.
    pub(crate) is_live: bool,
}

impl<K: Resource> Mirror<K> {
    fn advance_to(&mut self, object: &K) {
        let version = object.resource_version().and_then(|version| version.parse().ok());
        self.version = self.version.map(|known| known.max(version.unwrap_or_default()));
    }
}

/// `None` until the first complete list. The watch ends when every receiver is dropped.
pub(crate) type Mirrored<K> = watch::Receiver<Option<Arc<Mirror<K>>>>;

pub(crate) trait Watched: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

/// Judges what a watch is told. When it fails, the copy stays as it was, and the watch starts again.
pub(crate) trait Witness<K>: Send + Sync + 'static {
    /// Whether a list that has just been read can be believed. It may give the server's resource version.
    fn listed(&self) -> impl Future<Output = Result<Option<u64>, String>> + Send {
        async { Ok(None) }
    }

    /// Whether someone meant a deletion, and what to remember of it. `rest` still has the object.
    fn deleted(
        &self,
        _object: &K,
        _rest: Arc<Mirror<K>>,
    ) -> impl Future<Output = Result<Option<Deletion>, String>> + Send {
        async { Ok(None) }
    }
}

/// Believes everything.
impl<K> Witness<K> for () {}

pub(crate) fn mirror<K: Watched>(api: Api<K>, config: watcher::Config) -> Mirrored<K> {
    mirror_with(api, config, ())
}

pub(crate) fn mirror_with<K: Watched>(api: Api<K>, config: watcher::Config, witness: impl Witness<K>) -> Mirrored<K> {
    let (sender, mirrored) = watch::channel(None);
    let config = config.timeout(WATCH_RENEWED_AFTER.as_secs() as u32);
    tokio::spawn(async move {
        let rebuild = async {
            let mut retry = FIRST_RETRY;
            loop {
                let Err(problem) = follow(&api, &config, &witness, &sender, &mut retry).await;
                tracing::warn!("the watch of {} starts again in {retry:?}: {problem}", api.resource_url());
                change(&sender, |mirror| mirror.is_live = false);
                tokio::time::sleep(retry).await;
                retry = (retry * 2).min(LAST_RETRY);
            }
        };
        tokio::select! {
            () = rebuild => {}
            () = sender.closed() => {}
        }
    });
    mirrored
}

type Sender<K> = watch::Sender<Option<Arc<Mirror<K>>>>;

fn change<K: Clone>(sender: &Sender<K>, change: impl FnOnce(&mut Mirror<K>)) {
    sender.send_if_modified(|mirror| mirror.as_mut().map(Arc::make_mut).map(change).is_some());
}

/// Lists, then watches, until anything fails. Deletions during a gap are never sent, so each list replaces the copy.
async fn follow<K: Watched>(
    api: &Api<K>,
    config: &watcher::Config,
    witness: &impl Witness<K>,
    sender: &Sender<K>,
    retry: &mut Duration,
) -> Result<std::convert::Infallible, String> {
    let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
    let mut listed = BTreeMap::new();
    loop {
        match events.next().await.ok_or("it ended")?.map_err(|error| describe(&error))? {
            // This comes before any request is sent, so it proves nothing.
            Event::Init => {
                listed.clear();
                continue;
            }
            Event::InitApply(object) => {
                listed.insert(object.name_any(), Arc::new(object));
                continue;
            }
            Event::InitDone => {
                let version = witness.listed().await?;
                tracing::info!(objects = listed.len(), "watching {}", api.resource_url());
                let deleted = sender.borrow().as_ref().map(|old| old.deleted.clone()).unwrap_or_default();
                let objects = std::mem::take(&mut listed);
                sender.send_replace(Some(Arc::new(Mirror { objects, deleted, version, is_live: true })));
            }
            Event::Apply(object) => {
                change(sender, |mirror| {
                    mirror.advance_to(&object);
                    mirror.objects.insert(object.name_any(), Arc::new(object));
                });
            }
            Event::Delete(object) => {
                let Some(rest) = sender.borrow().clone() else { continue };
                let deletion = witness.deleted(&object, rest).await?;
                change(sender, |mirror| {
                    mirror.advance_to(&object);
                    mirror.objects.remove(&object.name_any());
                    mirror.deleted.extend(deletion.map(Arc::new));
                    mirror.deleted.drain(..mirror.deleted.len().saturating_sub(Deletion::REMEMBERED));
                });
            }
        }
        *retry = FIRST_RETRY;
    }
}
