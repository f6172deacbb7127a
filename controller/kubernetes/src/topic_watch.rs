//! KafkaTopics as the controller must see them: with the deletions that someone meant, and the server's revision.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher;
use kube::{Api, Client};
use tenure_catalog::resource::Resource;
use tenure_catalog::topics::{Deletion, KafkaTopic, TopicListing, TopicSpec};
use tenure_journal::decision::Revision;

use crate::api_server::{answered, describe};
use crate::resources::{self, CustomKind, Defined};
use crate::watch::{self, Mirror, Mirrored, Witness};

pub(crate) const STRIMZI_FINALIZER: &str = "strimzi.io/topic-operator";

pub(crate) fn mirror(client: &Client, namespace: &str) -> Mirrored<DynamicObject> {
    let api = CustomKind::Topic.api(client, namespace);
    let witness = Intent {
        defined: Defined(CustomKind::Topic, client.clone()),
        topics: api.clone(),
        namespaces: Api::all(client.clone()),
        namespace: namespace.into(),
    };
    watch::mirror_with(api, watcher::Config::default(), witness)
}

pub(crate) fn topic_name(object: &DynamicObject) -> &str {
    object.data["spec"]["topicName"].as_str().or(object.metadata.name.as_deref()).unwrap_or_default()
}

/// One that cannot be read is there all the same, and keeps its topic.
fn topic(object: &DynamicObject) -> KafkaTopic {
    resources::parse_whole(object).unwrap_or_else(|fault| {
        let Resource::<serde_json::Value, _> { metadata, status, .. } = resources::parse(object).unwrap_or_default();
        KafkaTopic { metadata, status, spec: TopicSpec::unreadable(Some(topic_name(object)), fault) }
    })
}

pub(crate) fn topics(mirror: &Mirror<DynamicObject>) -> Vec<KafkaTopic> {
    mirror.objects.values().map(|object| topic(object)).collect()
}

pub(crate) fn listing(mirror: &Mirror<DynamicObject>) -> TopicListing {
    TopicListing {
        objects: topics(mirror).iter().map(KafkaTopic::object).collect(),
        deletions: mirror.deleted.iter().map(|deletion| Deletion::clone(deletion)).collect(),
        revisions: Vec::from_iter(mirror.version.map(|number| Revision { number, ..Revision::default() })),
        ledger: None,
        follows_loss: false,
    }
}

/// Whoever deletes a namespace or a CRD has not asked for its topics' records to go.
struct Intent {
    defined: Defined,
    topics: Api<DynamicObject>,
    namespaces: Api<Namespace>,
    namespace: String,
}

impl Intent {
    fn require_standing(&self, found: kube::Result<Namespace>) -> Result<(), String> {
        match found.map_err(|error| describe(&error))?.metadata.deletion_timestamp {
            Some(_) => Err(format!("the namespace {} is being deleted", self.namespace)),
            None => Ok(()),
        }
    }
}

impl Witness<DynamicObject> for Intent {
    async fn listed(&self) -> Result<Option<u64>, String> {
        self.defined.listed().await?;
        match self.namespaces.get(&self.namespace).await {
            // Without this permission topics still work, though no deletion counts as seen.
            Err(error) if answered(&error, 403) => {}
            found => self.require_standing(found)?,
        }
        // The watcher does not tell its list's version. This one is no older, and goes back only if etcd does.
        let list =
            self.topics.list_metadata(&ListParams::default().limit(1)).await.map_err(|error| describe(&error))?;
        Ok(list.metadata.resource_version.and_then(|version| version.parse().ok()))
    }

    async fn deleted(
        &self,
        object: &DynamicObject,
        rest: Arc<Mirror<DynamicObject>>,
    ) -> Result<Option<Deletion>, String> {
        self.defined.listed().await?;
        self.require_standing(self.namespaces.get(&self.namespace).await)?;
        let deleted = topic(object);
        let others = rest.objects.values().filter(|other| other.metadata.uid != object.metadata.uid);
        let namesakes = others.filter(|other| topic_name(other) == topic_name(object)).map(|other| topic(other));
        let heirs = namesakes.filter(|other| other.is_heir_of(&deleted)).map(|heir| heir.metadata.uid);
        Ok(Some(deleted.deletion(heirs.collect())))
    }
}
