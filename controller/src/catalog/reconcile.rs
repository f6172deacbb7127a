//! Turns catalog objects into files and status. No broker waits for it.
//!
//! On Kubernetes the operator runs [`Topics`]. On the embedded platform the controller runs [`embedded`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tenure_journal::decision::TopicConfig;
use tenure_journal::ids::{Sequence, TopicId};
use tenure_journal::state::{ClusterState, Topic};
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, Layout, LogError};

use super::file::Contents;
use super::resource::Resource;
use super::{CatalogError, FileCatalog, KafkaUser, TopicListing};
use crate::Chore;
use crate::topics::{self, KafkaTopic, Rules, Verdict, annotation};
use crate::users::{self, FileSecrets};

/// In each topic's folder, for people who look there. Nothing in Tenure reads it.
pub(crate) const CONFIG_FILE: &str = ".config.json";

/// Gives each KafkaTopic its folders, its status and the annotation by which a copy of it would adopt its data.
pub struct Topics {
    volume: Arc<dyn Volume>,
    layout: Layout,
    rules: Rules,
    laid_out: BTreeMap<TopicId, (u32, TopicConfig)>,
}

impl Topics {
    pub fn new(volume: Arc<dyn Volume>, layout: Layout, rules: Rules) -> Self {
        Self { volume, layout, rules, laid_out: BTreeMap::new() }
    }

    /// Takes every KafkaTopic, and returns those that are to change, as they should be. It blocks on the volume.
    pub fn reconcile(&mut self, state: &ClusterState, resources: &[&KafkaTopic]) -> Vec<KafkaTopic> {
        self.laid_out.retain(|id, _| state.topic(*id).is_some());
        let objects = resources.iter().map(|resource| resource.object()).collect();
        let verdicts = topics::verdicts(state, &TopicListing { objects, ..TopicListing::default() }, &self.rules);
        let changed = |(&resource, verdict): (&&KafkaTopic, Verdict)| {
            Some(self.conclude(state, resource.clone(), verdict)).filter(|concluded| concluded != resource)
        };
        resources.iter().zip(verdicts).filter_map(changed).collect()
    }

    fn conclude(&mut self, state: &ClusterState, mut resource: KafkaTopic, verdict: Verdict) -> KafkaTopic {
        let held = state.topic_named(resource.topic_name()).filter(|topic| topic.origin.uid == resource.metadata.uid);
        let name = resource.metadata.name.clone();
        let outcome = match (verdict, held) {
            (Verdict::Refused(refusal), _) => Err((refusal.reason(), refusal.to_string())),
            (Verdict::Ready(id), Some(topic)) => {
                resource.metadata.annotations.insert(annotation::TOPIC_ID.into(), id.to_string());
                let earlier = state.tombstones().filter(|old| old.name == topic.name).max_by_key(|old| old.purge_at);
                let hint = earlier.map(|old| topics::adoption_hint(old, &name)).unwrap_or_default();
                self.lay_out(topic).map(|()| hint).map_err(|error| ("VolumeError", error.to_string()))
            }
            _ => Err(("Pending", "the controller has not journalled this yet".into())),
        };
        if let Some(topic) = held {
            // Short of Ready, an annotation that is there may be a request to adopt.
            resource.metadata.annotations.entry(annotation::TOPIC_ID.into()).or_insert_with(|| topic.id.to_string());
            resource.status.detail.topic_id = Some(topic.id.to_string());
            resource.status.detail.topic_name = Some(topic.name.to_string());
        }
        if let Err((reason, problem)) = &outcome
            && *reason != "Pending"
            && resource.status.conditions.iter().all(|said| said.message != *problem)
        {
            tracing::warn!("KafkaTopic {name} is not ready: {problem}");
        }
        resource.report(outcome);
        resource
    }

    fn lay_out(&mut self, topic: &Topic) -> Result<(), LogError> {
        let shape = (topic.partition_count(), topic.config.clone());
        if self.laid_out.get(&topic.id) == Some(&shape) {
            return Ok(());
        }
        let folder = self.layout.topic(&topic.name, topic.id);
        let present: BTreeSet<String> = self.volume.names(&folder)?.into_iter().collect();
        for (partition, _) in topic.leaderships().filter(|(id, _)| !present.contains(&id.index.to_string())) {
            let folder = self.layout.partition(&topic.name, topic.id, partition.index);
            self.volume.create_folder(&folder).during("create", &folder)?;
        }
        let path = folder.join(CONFIG_FILE);
        let described = json!({"name": topic.name, "id": topic.id, "partitions": shape.0, "config": shape.1});
        let bytes = format!("{described:#}\n").into_bytes();
        if self.volume.read(&path).ok().as_ref() != Some(&bytes) {
            self.volume.replace(&path, Access::CreateNew, &bytes)?;
        }
        self.laid_out.insert(topic.id, shape);
        Ok(())
    }
}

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
    users: users::Reconciler,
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
            users: users::Reconciler::default(),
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
        let objects: Vec<_> = contents.users.values().map(KafkaUser::object).collect();
        let secrets = FileSecrets::new(volume.clone(), layout);
        let outcomes = self.users.reconcile(&**volume, layout, &objects, &secrets).map_err(unavailable)?;
        let changed = |(user, outcome): (&KafkaUser, Result<_, String>)| {
            let mut concluded = user.clone();
            concluded.conclude(outcome.clone());
            if let (Err(problem), true) = (outcome, concluded != *user) {
                tracing::warn!("KafkaUser {} is not ready: {problem}", user.metadata.name);
            }
            (concluded != *user).then_some(concluded)
        };
        let users: Vec<_> = contents.users.values().zip(outcomes).filter_map(changed).collect();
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
