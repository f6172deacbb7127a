//! The embedded platform has no operator, so the controller reconciles topics and users.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tenure_journal::ids::Sequence;
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tenure_journal::{Layout, LogError};

use super::Topics;
use crate::Chore;
use crate::catalog::file::Contents;
use crate::catalog::resource::Resource;
use crate::catalog::{CatalogError, FileCatalog};
use crate::topics::Rules;
use crate::users;

/// The operator's work against the embedded catalog, for the controller to do.
pub fn embedded(volume: Arc<dyn Volume>, layout: Layout, rules: Rules) -> Chore {
    let work = Mutex::new((Embedded::new(volume, layout, rules), None));
    Arc::new(move |state| {
        let (embedded, last_failure) = &mut *work.lock();
        let failure = embedded.run(state).err().map(|error| error.to_string());
        if let Some(error) = failure.as_ref().filter(|_| failure != *last_failure) {
            tracing::warn!(error, "cannot reconcile topics and users, and will try again");
        }
        *last_failure = failure;
    })
}

struct Embedded {
    catalog: FileCatalog,
    topics: Topics,
    users: users::Memory,
    head: Vec<u8>,
    contents: Option<Contents>,
    /// The state last reconciled with, and how many calls since have found nothing new.
    settled: Option<(Sequence, u32)>,
}

impl Embedded {
    /// One in so many idle calls does the work anyway, to repair what failed or was deleted.
    const IDLE_CALLS: u32 = 10;

    fn new(volume: Arc<dyn Volume>, layout: Layout, rules: Rules) -> Self {
        Self {
            catalog: FileCatalog::new(volume.clone(), layout.clone()),
            topics: Topics::new(volume, layout, rules),
            users: users::Memory::default(),
            head: Vec::new(),
            contents: None,
            settled: None,
        }
    }

    fn run(&mut self, state: &ClusterState) -> Result<(), CatalogError> {
        if let Some(contents) = self.catalog.read_if_changed(&mut self.head)? {
            (self.contents, self.settled) = (Some(contents), None);
        }
        let sequence = state.head().sequence;
        self.settled = match self.settled.take() {
            Some((settled, idle)) if settled == sequence && idle < Self::IDLE_CALLS => Some((settled, idle + 1)),
            _ => self.reconcile(state).map(|()| Some((sequence, 0)))?,
        };
        Ok(())
    }

    fn reconcile(&mut self, state: &ClusterState) -> Result<(), CatalogError> {
        let FileCatalog { volume, layout, .. } = &self.catalog;
        let unavailable = |error: LogError| CatalogError::Unavailable(error.to_string());
        let empty = Contents::default();
        let contents = match &self.contents {
            Some(contents) => contents,
            // A catalog that has gone missing is not an empty one.
            None if volume.names(&layout.cluster()).map_err(unavailable)?.contains(&users::files::ACLS.into()) => {
                return Ok(());
            }
            None => &empty,
        };
        let users = super::users::reconcile(&self.catalog, &mut self.users, contents.users.values())?;
        let topics = self.topics.reconcile(state, &contents.topics.values().collect::<Vec<_>>());
        if users.is_empty() && topics.is_empty() {
            return Ok(());
        }
        self.catalog.edit("", |current| {
            swap(&mut current.topics, &contents.topics, topics);
            swap(&mut current.users, &contents.users, users);
            Ok(())
        })
    }
}

/// Writes each changed object unless someone has edited it since it was read.
fn swap<Spec: PartialEq, Detail: PartialEq>(
    current: &mut BTreeMap<String, Resource<Spec, Detail>>,
    read: &BTreeMap<String, Resource<Spec, Detail>>,
    changed: Vec<Resource<Spec, Detail>>,
) {
    for object in changed {
        if current.get(&object.metadata.name) == read.get(&object.metadata.name) {
            current.insert(object.metadata.name.clone(), object);
        }
    }
}
