//! The embedded catalog, as brokers and commands edit and watch it.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crossbeam_channel::{Receiver, Sender};
use tenure_journal::decision::Origin;
use tenure_journal::state::Topic;
use tenure_journal::volume::Volume;
use tenure_journal::{Complaint, Layout, LogError};
use uuid::Uuid;

use super::contents::Contents;
use super::store::{Glance, Store, persistently};
use crate::topics::{KafkaTopic, NewTopic, TopicEdit, TopicListing};
use crate::users::{self, KafkaUser, UserObject, UserSpec};
use crate::{BROKER_MANAGER, Catalog, CatalogError};

const LOCK: &str = "catalog.lock";
const POLL: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// For how long an edit is made again, while others keep writing first.
const EDIT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct FileCatalog {
    pub(super) volume: Arc<dyn Volume>,
    pub(super) layout: Layout,
    pub(super) store: Store,
    /// Spares this process's own edits the wait for the next poll.
    edited: (Sender<()>, Receiver<()>),
}

/// What a reader saw last.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) glance: Glance,
    revision: Option<Uuid>,
}

impl Seen {
    pub(super) fn is_missing(&self) -> bool {
        self.revision.is_none()
    }
}

impl From<LogError> for CatalogError {
    fn from(error: LogError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl FileCatalog {
    pub fn new(volume: Arc<dyn Volume>, layout: Layout) -> Self {
        Self { store: Store::new(volume.clone(), &layout), volume, layout, edited: crossbeam_channel::bounded(1) }
    }

    /// The contents, unless they are those last `seen` or there is no catalog.
    pub(super) fn read_if_changed(&self, seen: &mut Seen) -> Result<Option<Contents>, CatalogError> {
        Ok(persistently(|| {
            let glance = self.store.glance()?;
            if glance == seen.glance {
                return Ok(None);
            }
            let contents = self.store.read(&glance)?;
            let revision = contents.as_ref().map(|contents| contents.revision);
            let before = std::mem::replace(seen, Seen { glance, revision });
            Ok(contents.filter(|_| revision != before.revision))
        })?)
    }

    /// The lock only saves writers from doing their work twice. A paused process keeps it, so the wait is short.
    fn take_turn(&self) -> io::Result<fs::File> {
        self.volume.create_folder(&self.layout.cluster())?;
        let lock = fs::File::options().append(true).create(true).open(self.layout.cluster().join(LOCK))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while fs2::FileExt::try_lock_exclusive(&lock).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(2));
        }
        Ok(lock)
    }

    /// What stands in for a catalog that is not there. If users were ever reconciled, there has been one.
    fn blank(&self) -> Result<Contents, LogError> {
        let mut contents = Contents::default();
        contents.ledger.partial = self.volume.names(&self.layout.cluster())?.contains(&users::files::ACLS.into());
        Ok(contents)
    }

    /// Writes all that `change` does, or nothing if it fails. It runs again if someone else wrote meanwhile. `manager`
    /// names the tool that asks.
    pub(super) fn edit<T>(
        &self,
        manager: &str,
        change: impl Fn(&mut Contents) -> Result<T, CatalogError>,
    ) -> Result<T, CatalogError> {
        let _turn = self.take_turn();
        let mut deadline = None;
        loop {
            let mut seen = Seen::default();
            let before = self.read_if_changed(&mut seen)?.map_or_else(|| self.blank(), Ok)?;
            let mut contents = before.clone();
            let outcome = change(&mut contents)?;
            if contents == before {
                return Ok(outcome);
            }
            contents.succeed(&before, manager, &*self.volume);
            if self.store.swap(&seen.glance, &contents)? {
                let _ = self.edited.0.try_send(());
                return Ok(outcome);
            }
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + EDIT_PATIENCE) {
                return Err(CatalogError::Unavailable("other edits keep being written first".into()));
            }
        }
    }

    fn watch(&self, deliver: &dyn Fn(Arc<TopicListing>), stop: &Receiver<()>) {
        let (mut seen, mut complaint) = (Seen::default(), Complaint::default());
        loop {
            match self.read_if_changed(&mut seen) {
                Ok(Some(contents)) => {
                    complaint.withdraw();
                    deliver(Arc::new(contents.listing()));
                }
                Err(error) if complaint.is_new(error.to_string()) => {
                    tracing::error!("topics stay as they are: {error}");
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
        self.edit(BROKER_MANAGER, |contents| {
            let claimed = contents.topics.values().any(|topic| topic.topic_name() == name.as_str());
            let free = contents.free_name(name.as_str());
            let resource = free.filter(|_| !claimed).ok_or_else(|| CatalogError::Exists(format!("topic {name}")))?;
            let topic = KafkaTopic::requested(resource.clone(), new, principal);
            contents.topics.insert(resource, topic);
            Ok(())
        })
    }

    fn edit_topic(&self, topic: &Origin, edit: &TopicEdit, principal: &str) -> Result<(), CatalogError> {
        self.edit(BROKER_MANAGER, |contents| contents.holder(topic).map(|found| found.edit(edit, principal)))
    }

    fn delete_topic(&self, topic: &Origin, principal: &str) -> Result<(), CatalogError> {
        self.edit(BROKER_MANAGER, |contents| {
            contents.holder(topic)?.sign_deletion(principal);
            contents.remove_topic(&topic.resource, false);
            Ok(())
        })
    }

    fn restore_topic(&self, topic: &Topic, _: &str) -> Result<Origin, CatalogError> {
        let holds = |resource: &&KafkaTopic| {
            resource.metadata.uid == topic.origin.uid || resource.object().replaces.as_ref() == Some(&topic.origin.uid)
        };
        self.edit(BROKER_MANAGER, |contents| {
            if !contents.topics.values().any(|resource| holds(&resource)) {
                let name = contents.free_name(topic.name.as_str());
                contents.topics.extend(name.map(|name| (name.clone(), KafkaTopic::replacing(name, topic))));
            }
            Ok(())
        })?;
        let contents = self.read_if_changed(&mut Seen::default())?.unwrap_or_default();
        let origin = contents.topics.values().find(holds).map(|resource| resource.metadata.origin());
        origin.ok_or_else(|| CatalogError::Missing(format!("a KafkaTopic for {}", topic.name)))
    }

    fn users(&self) -> Result<Vec<UserObject>, CatalogError> {
        let contents = self.read_if_changed(&mut Seen::default())?.unwrap_or_default();
        Ok(contents.users.values().map(KafkaUser::object).collect())
    }

    fn create_user(&self, name: &str, spec: &UserSpec, principal: &str) -> Result<(), CatalogError> {
        let user = KafkaUser::requested(name, spec, principal)?;
        self.edit(BROKER_MANAGER, |contents| match contents.users.insert(name.into(), user.clone()) {
            Some(_) => Err(CatalogError::Exists(format!("KafkaUser {name}"))),
            None => Ok(()),
        })
    }

    fn edit_user(&self, name: &str, edit: &dyn Fn(&mut UserSpec), principal: &str) -> Result<(), CatalogError> {
        self.edit(BROKER_MANAGER, |contents| {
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
    fn a_paused_writer_neither_blocks_others_nor_undoes_their_edits() {
        for edits_meanwhile in [1, 2, 3] {
            let folder = tempfile::tempdir().unwrap();
            let new = |name: &str| NewTopic::plain(name.parse().unwrap(), 1);
            let paused = std::sync::Once::new();
            let slow = |contents: &mut Contents| {
                paused.call_once(|| {
                    (0..edits_meanwhile).for_each(|n| open(&folder).create_topic(&new(&format!("t{n}")), "").unwrap());
                });
                contents.topics.insert("slow".into(), KafkaTopic::requested("slow".into(), &new("slow"), ""));
                Ok(())
            };
            open(&folder).edit("", slow).unwrap();
            let contents = open(&folder).read_if_changed(&mut Seen::default()).unwrap().unwrap();
            assert_eq!((contents.topics.len(), contents.number()), (edits_meanwhile + 1, edits_meanwhile as u64 + 1));
        }
    }

    #[test]
    fn a_broken_catalog_is_neither_an_empty_one_nor_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = open(&folder);
        fs::create_dir(catalog.layout.cluster()).unwrap();
        let path = catalog.layout.cluster().join("catalog.json");
        for broken in ["", "{}", "{\"revision\":"] {
            fs::write(&path, broken).unwrap();
            assert!(catalog.read_if_changed(&mut Seen::default()).is_err());
            assert!(catalog.create_topic(&NewTopic::plain("a".parse().unwrap(), 1), "").is_err());
            assert_eq!(fs::read_to_string(&path).unwrap(), broken);
        }
    }
}
