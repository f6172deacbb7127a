//! The topics and users that people have asked for. Admin requests write here, never to the journal.

mod contents;
mod file;
mod manifest;
mod rebuild;
pub mod reconcile;
pub mod resource;
mod store;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenure_journal::decision::{Origin, Revision, TopicConfig};
use tenure_journal::ids::{PartitionIndex, TopicId, TopicName, VolumeName, WallTime};
use tenure_journal::state::Topic;

use crate::users::{UserObject, UserSpec};

pub use file::FileCatalog;
pub use manifest::Manifest;
pub use user::KafkaUser;

/// The field manager of what admin requests write.
pub const BROKER_MANAGER: &str = "tenure-broker";

/// One KafkaTopic, as written: nothing in it has been checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicObject {
    pub origin: Origin,
    pub created: WallTime,
    pub topic_name: String,
    pub partitions: Option<i64>,
    pub config: TopicConfig,
    pub adopts: Option<TopicId>,
    pub volumes: BTreeMap<PartitionIndex, VolumeName>,
    pub moved_by: Option<String>,
    /// Why its spec cannot be read.
    pub fault: Option<String>,
    /// It is to change nothing, and its topic is to outlive it.
    pub unmanaged: bool,
    /// Only admin requests have written its spec, so it gives way to a manifest.
    pub implicit: bool,
    /// The UID of the lost resource that it was made from the journal to replace.
    pub replaces: Option<String>,
}

/// What is known of how a KafkaTopic went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deletion {
    pub origin: Origin,
    /// Whether its data is to go at once.
    pub purge: bool,
    /// Its topic is to stay.
    pub unmanaged: bool,
    /// As in [`TopicObject`].
    pub replaces: Option<String>,
    /// The UIDs of the other resources that named its topic at the time.
    pub heirs: Vec<String>,
}

impl Deletion {
    /// How many a listing keeps, at least.
    pub const REMEMBERED: usize = 5000;
}

/// Every KafkaTopic. A list that is incomplete is never one of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicListing {
    pub objects: Vec<TopicObject>,
    /// Those that were seen, oldest first.
    pub deletions: Vec<Deletion>,
    /// This listing's, after as many earlier ones as are known.
    pub revisions: Vec<Revision>,
    /// Present for a catalog that Tenure keeps itself.
    pub ledger: Option<Ledger>,
}

/// What the embedded catalog knows of its past. It records every deletion, so what it lacks has been lost, and it is
/// rebuilt. The numbers are those of revisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    pub(crate) users_changed: u64,
    pub(crate) rebuilt: u64,
    /// It was begun in the place of one that had gone missing, and has not been rebuilt yet.
    pub(crate) partial: bool,
}

impl TopicListing {
    /// Whether it does not descend from the revision that the journal has.
    pub(crate) fn is_behind(&self, journalled: Revision) -> bool {
        let forked = |known: &Revision| known.number == journalled.number && known.id != journalled.id;
        self.revisions.last().is_some_and(|newest| newest.number < journalled.number)
            || self.revisions.iter().any(forked)
            || self.ledger.is_some_and(|ledger| ledger.partial)
    }
}

/// A topic that an admin request asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct NewTopic {
    pub name: TopicName,
    pub partitions: u32,
    pub config: TopicConfig,
}

impl NewTopic {
    /// With the default config.
    pub fn plain(name: TopicName, partitions: u32) -> Self {
        Self { name, partitions, config: TopicConfig::new() }
    }

    pub fn like(topic: &Topic) -> Self {
        Self { name: topic.name.clone(), partitions: topic.partition_count(), config: topic.config.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TopicEdit {
    Partitions(u32),
    /// Sets each key, or removes it.
    Config(BTreeMap<String, Option<String>>),
    Volume(PartitionIndex, VolumeName),
}

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("{0} already exists")]
    Exists(String),
    #[error("{0} does not exist")]
    Missing(String),
    #[error("{0}")]
    Invalid(String),
    /// Trying again later may work.
    #[error("the catalog is unavailable: {0}")]
    Unavailable(String),
}

/// Calls block for a bounded time, and come from threads that run no async tasks. `principal` is who asked.
pub trait Catalog: Send + Sync {
    /// Delivers a listing that is no older than this call, then another after each change, until the returned guard
    /// is dropped. Returns at once, and never gives up.
    fn watch_topics(&self, deliver: Box<dyn Fn(Arc<TopicListing>) + Send + Sync>) -> Box<dyn Send>;

    fn create_topic(&self, new: &NewTopic, principal: &str) -> Result<(), CatalogError>;

    /// `topic` is the journal's record of the object that holds the topic.
    fn edit_topic(&self, topic: &Origin, edit: &TopicEdit, principal: &str) -> Result<(), CatalogError>;

    fn delete_topic(&self, topic: &Origin, principal: &str) -> Result<(), CatalogError>;

    /// Gives a topic whose resource is missing or outdated one that says what the journal says, and returns it.
    fn restore_topic(&self, topic: &Topic, _principal: &str) -> Result<Origin, CatalogError> {
        Ok(topic.origin.clone())
    }

    /// Every KafkaUser, no older than this call.
    fn users(&self) -> Result<Vec<UserObject>, CatalogError>;

    /// `name` is the resource's, here and in `edit_user`.
    fn create_user(&self, name: &str, spec: &UserSpec, principal: &str) -> Result<(), CatalogError>;

    /// `edit` runs again if someone else wrote meanwhile.
    fn edit_user(&self, name: &str, edit: &dyn Fn(&mut UserSpec), principal: &str) -> Result<(), CatalogError>;
}
