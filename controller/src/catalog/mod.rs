//! The topics and users that people have asked for. Admin requests write here, never to the journal.

mod file;
mod manifest;
pub mod reconcile;
pub mod resource;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenure_journal::decision::{Origin, TopicConfig};
use tenure_journal::ids::{PartitionIndex, TopicId, TopicName, VolumeName, WallTime};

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
}

/// What is known of how a KafkaTopic went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub(crate) origin: Origin,
    /// Whether its data is to go at once.
    pub(crate) purge: bool,
}

impl Deletion {
    /// How many a listing keeps. One that is forgotten before it is journalled becomes an ordinary deletion.
    pub const REMEMBERED: usize = 5000;
}

/// Every KafkaTopic. A list that is incomplete is never one of these, since what it lacks is deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicListing {
    pub objects: Vec<TopicObject>,
    pub deletions: Vec<Deletion>,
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

    /// Every KafkaUser, no older than this call.
    fn users(&self) -> Result<Vec<UserObject>, CatalogError>;

    /// `name` is the resource's, here and in `edit_user`.
    fn create_user(&self, name: &str, spec: &UserSpec, principal: &str) -> Result<(), CatalogError>;

    /// `edit` runs again if someone else wrote meanwhile.
    fn edit_user(&self, name: &str, edit: &dyn Fn(&mut UserSpec), principal: &str) -> Result<(), CatalogError>;
}
