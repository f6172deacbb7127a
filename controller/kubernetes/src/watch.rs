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
use tenure_controller::catalog::Deletion;
use tokio::sync::watch;

use crate::connection::describe;

/// The server ends each watch after this long, so one that has fallen silent is noticed soon after.
pub(crate) const RENEWED_AFTER: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Mirror<K> {
    /// By name.
    pub(crate) objects: BTreeMap<String, Arc<K>>,
    /// The last state of those that the watch saw deleted, oldest first.
    pub(crate) deleted: VecDeque<Arc<K>>,
    /// False from a failure until the next complete list.
    pub(crate) is_live: bool,
}

/// `None` until the first complete list. The watch ends when every receiver is dropped.
pub(crate) type Mirrored<K> = watch::Receiver<Option<Arc<Mirror<K>>>>;

pub(crate) trait Watched: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

pub(crate) fn mirror<K: Watched>(api: Api<K>, config: watcher::Config) -> Mirrored<K> {
    mirror_if(api, config, || async { Ok(()) })
}

/// As [`mirror`], but an object's absence is believed only once `absence_is_meant` has succeeded.
pub(crate) fn mirror_if<K: Watched, Check: Future<Output = Result<(), String>> + Send>(
    api: Api<K>,
    config: watcher::Config,
    absence_is_meant: impl Fn() -> Check + Send + Sync + 'static,
) -> Mirrored<K> {
    let (sender, mirrored) = watch::channel(None);
    let config = config.timeout(RENEWED_AFTER.as_secs() as u32);
    tokio::spawn(async move {
        let rebuild = async {
            let mut retry = FIRST_RETRY;
            loop {
                let Err(problem) = follow(&api, &config, &absence_is_meant, &sender, &mut retry).await;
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
async fn follow<K: Watched, Check: Future<Output = Result<(), String>>>(
    api: &Api<K>,
    config: &watcher::Config,
    absence_is_meant: &impl Fn() -> Check,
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
                absence_is_meant().await?;
                tracing::info!(objects = listed.len(), "watching {}", api.resource_url());
                let deleted = sender.borrow().as_ref().map(|old| old.deleted.clone()).unwrap_or_default();
                let objects = std::mem::take(&mut listed);
                sender.send_replace(Some(Arc::new(Mirror { objects, deleted, is_live: true })));
            }
            Event::Apply(object) => {
                change(sender, |mirror| drop(mirror.objects.insert(object.name_any(), Arc::new(object))));
            }
            Event::Delete(mut object) => {
                absence_is_meant().await?;
                object.meta_mut().managed_fields = None;
                change(sender, |mirror| {
                    mirror.objects.remove(&object.name_any());
                    mirror.deleted.push_back(Arc::new(object));
                    mirror.deleted.drain(..mirror.deleted.len().saturating_sub(Deletion::REMEMBERED));
                });
            }
        }
        *retry = FIRST_RETRY;
    }
}
