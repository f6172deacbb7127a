//! The embedded catalog: every object in one file, so that an edit is atomic and a listing is never incomplete.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};
use tenure_journal::Layout;
use tenure_journal::decision::Origin;
use tenure_journal::volume::{Access, Volume};
use uuid::Uuid;

use super::resource::{Resource, names_for};
use super::{Catalog, CatalogError, Deletion, KafkaUser, NewTopic, TopicEdit, TopicListing};
use crate::topics::KafkaTopic;
use crate::users::{UserObject, UserSpec};

const FILE: &str = "catalog.json";
const LOCK: &str = "catalog.lock";
const POLL: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// Enough of the file to hold its revision.
const HEAD_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub struct FileCatalog {
    pub(super) volume: Arc<dyn Volume>,
    pub(super) layout: Layout,
    /// Spares this process's own edits the wait for the next poll.
    edited: (Sender<()>, Receiver<()>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Contents {
    /// New with each edit, and first in the file, so that a watcher need read no further.
    pub(super) revision: Uuid,
    pub(super) topics: BTreeMap<String, KafkaTopic>,
    #[serde(default)]
    pub(super) users: BTreeMap<String, KafkaUser>,
    deletions: Vec<Deletion>,
}

impl Contents {
    pub(super) fn listing(&self) -> TopicListing {
        TopicListing {
            objects: self.topics.values().map(KafkaTopic::object).collect(),
            deletions: self.deletions.clone(),
        }
    }

    pub(super) fn remove_topic(&mut self, resource: &str, purge: bool) -> bool {
        let Some(topic) = self.topics.remove(resource) else { return false };
        let mut deletion = topic.deletion();
        deletion.purge |= purge;
        self.deletions.push(deletion);
        self.deletions.drain(..self.deletions.len().saturating_sub(Deletion::REMEMBERED));
        true
    }

    fn holder(&mut self, topic: &Origin) -> Result<&mut KafkaTopic, CatalogError> {
        let found = self.topics.get_mut(&topic.resource).filter(|found| found.metadata.uid == topic.uid);
        found.ok_or_else(|| CatalogError::Missing(format!("KafkaTopic {}", topic.resource)))
    }
}

/// Does to an edited set of objects what an API server would.
pub(super) fn stamp<Spec: PartialEq, Status>(
    objects: &mut BTreeMap<String, Resource<Spec, Status>>,
    before: &BTreeMap<String, Resource<Spec, Status>>,
    manager: &str,
    volume: &dyn Volume,
) {
    for (name, Resource { metadata, spec, .. }) in objects {
        if metadata.uid.is_empty() {
            metadata.uid = volume.random_id().to_string();
            metadata.creation_timestamp = Some(jiff::Timestamp::now());
        }
        if before.get(name).is_none_or(|old| old.spec != *spec) {
            metadata.generation = before.get(name).map_or(0, |old| old.metadata.generation).saturating_add(1);
            metadata.manager = Some(manager.into());
        }
    }
}

impl FileCatalog {
    pub fn new(volume: Arc<dyn Volume>, layout: Layout) -> Self {
        Self { volume, layout, edited: crossbeam_channel::bounded(1) }
    }

    fn path(&self) -> PathBuf {
        self.layout.cluster().join(FILE)
    }

    fn unavailable(&self, error: impl std::fmt::Display) -> CatalogError {
        CatalogError::Unavailable(format!("{}: {error}", self.path().display()))
    }

    /// The contents, unless they still begin with `head` or there is no catalog yet.
    pub(super) fn read_if_changed(&self, head: &mut Vec<u8>) -> Result<Option<Contents>, CatalogError> {
        // Listing the folder refreshes NFS's cache of which file has the name.
        let opened =
            self.volume.list(&self.layout.cluster()).and_then(|_| self.volume.open(&self.path(), Access::Read));
        let file = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|error| self.unavailable(error))?,
        };
        let found = file.read_at(0, HEAD_BYTES).map_err(|error| self.unavailable(error))?;
        if !head.is_empty() && found == *head {
            return Ok(None);
        }
        let bytes = file.read_to_end(0).map_err(|error| self.unavailable(error))?;
        let contents = serde_json::from_slice(&bytes).map_err(|error| self.unavailable(error))?;
        *head = found;
        Ok(Some(contents))
    }

    /// A paused process keeps its lock, so the wait for it is bounded.
    fn lock(&self) -> io::Result<fs::File> {
        self.volume.create_folder(&self.layout.cluster())?;
        let lock = fs::File::options().append(true).create(true).open(self.layout.cluster().join(LOCK))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match fs2::FileExt::try_lock_exclusive(&lock) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if Instant::now() > deadline => return Err(io::Error::other("another process keeps it locked")),
                Err(_) => thread::sleep(Duration::from_millis(2)),
                Ok(()) => return Ok(lock),
            }
        }
    }

    /// Writes all that `change` does, or nothing if it fails. `manager` names the tool that asks.
    pub(super) fn edit<T>(
        &self,
        manager: &str,
        change: impl FnOnce(&mut Contents) -> Result<T, CatalogError>,
    ) -> Result<T, CatalogError> {
        let _lock = self.lock().map_err(|error| self.unavailable(error))?;
        let before = self.read_if_changed(&mut Vec::new())?.unwrap_or_default();
        let mut contents = before.clone();
        let outcome = change(&mut contents)?;
        if contents != before {
            stamp(&mut contents.topics, &before.topics, manager, &*self.volume);
            stamp(&mut contents.users, &before.users, manager, &*self.volume);
            contents.revision = self.volume.random_id();
            let bytes = serde_json::to_vec_pretty(&contents).map_err(|error| self.unavailable(error))?;
            let written = self.volume.replace(&self.path(), Access::CreatePrivate, &bytes);
            written.map_err(|error| CatalogError::Unavailable(error.to_string()))?;
            let _ = self.edited.0.try_send(());
        }
        Ok(outcome)
    }

    fn watch(&self, deliver: &dyn Fn(Arc<TopicListing>), stop: &Receiver<()>) {
        let (mut head, mut complaint) = (Vec::new(), String::new());
        loop {
            match self.read_if_changed(&mut head) {
                Ok(Some(contents)) => {
                    complaint.clear();
                    deliver(Arc::new(contents.listing()));
                }
                Err(error) if error.to_string() != complaint => {
                    complaint = error.to_string();
                    tracing::error!("topics stay as they are: {complaint}");
                }
                Ok(None) | Err(_) => {}
            }
            crossbeam_channel::select! {
                recv(stop) -> _ => return,
                recv(self.edited.1) -> _ => {}
                default(POLL) => {}
            }
        }
    }
}

impl Catalog for FileCatalog {
    fn watch_topics(&self, deliver: Box<dyn Fn(Arc<TopicListing>) + Send + Sync>) -> Box<dyn Send> {
        let (guard, stop) = crossbeam_channel::bounded::<()>(0);
        let catalog = self.clone();
        thread::spawn(move || catalog.watch(&*deliver, &stop));
        Box::new(guard)
    }

    fn create_topic(&self, new: &NewTopic, principal: &str) -> Result<(), CatalogError> {
        let name = &new.name;
        self.edit(super::BROKER_MANAGER, |contents| {
            let claimed = contents.topics.values().any(|topic| topic.topic_name() == name.as_str());
            let free = names_for(name.as_str()).into_iter().find(|free| !contents.topics.contains_key(free));
            let resource = free.filter(|_| !claimed).ok_or_else(|| CatalogError::Exists(format!("topic {name}")))?;
            let topic = KafkaTopic::requested(resource.clone(), new, principal);
            contents.topics.insert(resource, topic);
            Ok(())
        })
    }

    fn edit_topic(&self, topic: &Origin, edit: &TopicEdit, principal: &str) -> Result<(), CatalogError> {
        self.edit(super::BROKER_MANAGER, |contents| contents.holder(topic).map(|found| found.edit(edit, principal)))
    }

    fn delete_topic(&self, topic: &Origin, principal: &str) -> Result<(), CatalogError> {
        self.edit(super::BROKER_MANAGER, |contents| {
            contents.holder(topic)?.sign_deletion(principal);
            contents.remove_topic(&topic.resource, false);
            Ok(())
        })
    }

    fn users(&self) -> Result<Vec<UserObject>, CatalogError> {
        let contents = self.read_if_changed(&mut Vec::new())?.unwrap_or_default();
        Ok(contents.users.values().map(KafkaUser::object).collect())
    }

    fn create_user(&self, name: &str, spec: &UserSpec, principal: &str) -> Result<(), CatalogError> {
        let user = KafkaUser::requested(name, spec, principal)?;
        self.edit(super::BROKER_MANAGER, |contents| match contents.users.insert(name.into(), user) {
            Some(_) => Err(CatalogError::Exists(format!("KafkaUser {name}"))),
            None => Ok(()),
        })
    }

    fn edit_user(&self, name: &str, edit: &dyn Fn(&mut UserSpec), principal: &str) -> Result<(), CatalogError> {
        self.edit(super::BROKER_MANAGER, |contents| {
            let user =
                contents.users.get_mut(name).ok_or_else(|| CatalogError::Missing(format!("KafkaUser {name}")))?;
            user.edit(edit, principal);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use tenure_journal::volume::RealVolume;

    use super::*;

    fn open(folder: &tempfile::TempDir) -> FileCatalog {
        FileCatalog::new(Arc::new(RealVolume::at(folder.path()).unwrap()), Layout::new(folder.path()))
    }

    #[test]
    fn concurrent_edits_all_reach_a_watcher_with_who_asked() {
        let folder = tempfile::tempdir().unwrap();
        let (send, listings) = crossbeam_channel::unbounded();
        let _watch = open(&folder).watch_topics(Box::new(move |listing| drop(send.send(listing))));
        let until = |wanted: &dyn Fn(&TopicListing) -> bool| loop {
            let listing = listings.recv_timeout(Duration::from_secs(60)).unwrap();
            if wanted(&listing) {
                break listing;
            }
        };
        let create = |name: &str| open(&folder).create_topic(&NewTopic::plain(name.parse().unwrap(), 1), "User:a");
        thread::scope(|scope| {
            for name in ["a", "b", "c", "Orders_v2"] {
                scope.spawn(move || create(name).unwrap());
            }
        });
        assert!(matches!(create("Orders_v2"), Err(CatalogError::Exists(_))));
        let origin = until(&|listing| listing.objects.len() == 4).objects[0].origin.clone();
        assert_eq!((origin.generation, origin.principal.as_deref()), (1, Some("User:a")));

        open(&folder).edit_topic(&origin, &TopicEdit::Partitions(3), "User:b").unwrap();
        let edited = until(&|listing| listing.objects[0].partitions == Some(3)).objects[0].origin.clone();
        assert_eq!((edited.generation, edited.principal.as_deref()), (2, Some("User:b")));

        open(&folder).delete_topic(&origin, "User:c").unwrap();
        assert_eq!(
            until(&|listing| listing.objects.len() == 3).deletions[0].origin.principal.as_deref(),
            Some("User:c")
        );
        create("a").unwrap();
        assert!(matches!(open(&folder).delete_topic(&origin, "User:c"), Err(CatalogError::Missing(_))));
    }

    #[test]
    fn a_broken_catalog_is_neither_an_empty_one_nor_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = open(&folder);
        fs::create_dir(catalog.layout.cluster()).unwrap();
        for broken in ["", "{}", "{\"revision\":"] {
            fs::write(catalog.path(), broken).unwrap();
            assert!(catalog.read_if_changed(&mut Vec::new()).is_err());
            assert!(catalog.create_topic(&NewTopic::plain("a".parse().unwrap(), 1), "").is_err());
            assert_eq!(fs::read_to_string(catalog.path()).unwrap(), broken);
        }
    }
}
