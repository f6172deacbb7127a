//! KafkaTopic and KafkaUser resources, as the controller watches them and admin requests write them.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, ListParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenure_controller::catalog::resource::{Resource, names_for};
use tenure_controller::catalog::{BROKER_MANAGER, Catalog, CatalogError, KafkaUser, NewTopic, TopicEdit, TopicListing};
use tenure_controller::topics::KafkaTopic;
use tenure_controller::users::{UserObject, UserSpec};
use tenure_journal::decision::Origin;

use crate::connection::{Connection, answered, describe};
use crate::resources::{self, Kind, written_by};
use crate::watch::Mirror;

/// For all the requests of one call.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct ResourceCatalog(Connection);

/// Fails if any cannot be read, which their schema prevents, since leaving one out would delete its topic.
pub(crate) fn topics(mirror: &Mirror<DynamicObject>) -> Result<Vec<KafkaTopic>, String> {
    let parse = |(name, object): (&String, &Arc<_>)| {
        resources::parse(object).map_err(|error| format!("KafkaTopic {name} does not fit its definition: {error}"))
    };
    mirror.objects.iter().map(parse).collect()
}

fn listing(mirror: &Mirror<DynamicObject>) -> Result<TopicListing, String> {
    let deleted = |object: &Arc<_>| KafkaTopic { metadata: resources::metadata(object), ..KafkaTopic::default() };
    Ok(TopicListing {
        objects: topics(mirror)?.iter().map(KafkaTopic::object).collect(),
        deletions: mirror.deleted.iter().map(|object| deleted(object).deletion()).collect(),
    })
}

pub(crate) fn user_object(object: &DynamicObject) -> UserObject {
    let user: Result<KafkaUser, _> = resources::parse(object);
    let created = resources::metadata(object).creation_timestamp.unwrap_or_default().into();
    UserObject {
        name: object.name_any(),
        uid: object.uid().unwrap_or_default(),
        created,
        spec: user.map(|user| user.spec),
    }
}

fn label(kind: Kind, name: &str) -> String {
    format!("{} {name}", kind.resource().kind)
}

fn failure(kind: Kind, name: &str, error: &kube::Error) -> CatalogError {
    match error {
        kube::Error::Api(status) if status.is_already_exists() => CatalogError::Exists(label(kind, name)),
        // A missing CRD is a 404 too, but one that names no object.
        kube::Error::Api(status) if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == name) => {
            CatalogError::Missing(label(kind, name))
        }
        kube::Error::Api(status) if matches!(status.code, 400 | 413 | 422) => CatalogError::Invalid(describe(error)),
        _ => CatalogError::Unavailable(describe(error)),
    }
}

impl ResourceCatalog {
    pub(crate) fn new(connection: &Connection) -> Self {
        Self(connection.clone())
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        kind.api(&self.0.client, &self.0.namespace)
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, CatalogError>>) -> Result<T, CatalogError> {
        self.0.wait(PATIENCE, call).map_err(CatalogError::Unavailable)?
    }

    async fn create<Spec: Serialize, Detail>(
        &self,
        kind: Kind,
        new: &Resource<Spec, Detail>,
    ) -> Result<(), CatalogError> {
        let mut object = DynamicObject::new(&new.metadata.name, &kind.resource()).data(json!({"spec": new.spec}));
        object.metadata.annotations = Some(new.metadata.annotations.clone());
        let created = self.api(kind).create(&written_by(BROKER_MANAGER), &object).await;
        created.map(drop).map_err(|error| failure(kind, &new.metadata.name, &error))
    }

    /// Reads, changes and writes back an object, again if someone else wrote it first. One edit changes either the
    /// status or the rest.
    async fn edit<Spec, Detail>(
        &self,
        kind: Kind,
        name: &str,
        uid: Option<&str>,
        edit: impl Fn(&mut Resource<Spec, Detail>),
    ) -> Result<(), CatalogError>
    where
        Spec: Clone + Default + PartialEq + Serialize + DeserializeOwned,
        Detail: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        let (api, params) = (self.api(kind), written_by(BROKER_MANAGER));
        loop {
            let mut object = api.get(name).await.map_err(|error| failure(kind, name, &error))?;
            let before = resources::parse(&object).map_err(CatalogError::Invalid)?;
            if uid.is_some_and(|uid| uid != before.metadata.uid) {
                return Err(CatalogError::Missing(label(kind, name)));
            }
            let mut after = before.clone();
            edit(&mut after);
            let written = if after == before {
                return Ok(());
            } else if after.status != before.status {
                object.data["status"] = json!(after.status);
                api.replace_status(name, &params, &object).await
            } else {
                if after.spec != before.spec {
                    object.data["spec"] = json!(after.spec);
                }
                object.metadata.annotations = Some(after.metadata.annotations);
                api.replace(name, &params, &object).await
            };
            match written {
                Err(error) if answered(&error, 409) => {}
                written => return written.map(drop).map_err(|error| failure(kind, name, &error)),
            }
        }
    }
}

impl Catalog for ResourceCatalog {
    fn watch_topics(&self, deliver: Box<dyn Fn(Arc<TopicListing>) + Send + Sync>) -> Box<dyn Send> {
        let _runtime = self.0.runtime.enter();
        let mut mirrored = Kind::Topic.mirror(&self.0.client, &self.0.namespace);
        let deliver: Arc<dyn Fn(Arc<TopicListing>) + Send + Sync> = deliver.into();
        let mut guard = tokio::task::JoinSet::new();
        guard.spawn(async move {
            while mirrored.changed().await.is_ok() {
                let Some(mirror) = mirrored.borrow_and_update().clone().filter(|mirror| mirror.is_live) else {
                    continue;
                };
                // A long listing, or a receiver that is slow to take it, must not delay the Lease's requests.
                let deliver = deliver.clone();
                let delivered = tokio::task::spawn_blocking(move || listing(&mirror).map(|all| deliver(Arc::new(all))));
                if let Ok(Err(problem)) = delivered.await {
                    tracing::error!("topics stay as they are: {problem}");
                }
            }
        });
        Box::new(guard)
    }

    fn create_topic(&self, new: &NewTopic, principal: &str) -> Result<(), CatalogError> {
        let name = &new.name;
        self.wait(async {
            for resource in names_for(name.as_str()) {
                let topic = KafkaTopic::requested(resource.clone(), new, principal);
                match self.create(Kind::Topic, &topic).await {
                    Err(CatalogError::Exists(_)) => {}
                    created => return created,
                }
                // The object of that name may be for another topic.
                let taken = self.api(Kind::Topic).get(&resource).await;
                let taken = taken.map_err(|error| CatalogError::Unavailable(describe(&error)))?;
                if taken.data["spec"]["topicName"].as_str().unwrap_or(&resource) == name.as_str() {
                    break;
                }
            }
            Err(CatalogError::Exists(format!("topic {name}")))
        })
    }

    fn edit_topic(&self, topic: &Origin, edit: &TopicEdit, principal: &str) -> Result<(), CatalogError> {
        let edit = |found: &mut KafkaTopic| found.edit(edit, principal);
        self.wait(self.edit(Kind::Topic, &topic.resource, Some(&topic.uid), edit))
    }

    fn delete_topic(&self, topic: &Origin, principal: &str) -> Result<(), CatalogError> {
        self.wait(async {
            // The watch is sent an object's last state, which is how the controller learns who asked.
            let sign = |found: &mut KafkaTopic| found.sign_deletion(principal);
            self.edit(Kind::Topic, &topic.resource, Some(&topic.uid), sign).await?;
            let preconditions = Some(Preconditions { uid: Some(topic.uid.clone()), resource_version: None });
            let params = DeleteParams { preconditions, ..DeleteParams::default() };
            let deleted = self.api(Kind::Topic).delete(&topic.resource, &params).await;
            deleted.map(drop).map_err(|error| failure(Kind::Topic, &topic.resource, &error))
        })
    }

    fn users(&self) -> Result<Vec<UserObject>, CatalogError> {
        self.wait(async {
            let listed = self.api(Kind::User).list(&ListParams::default()).await;
            Ok(listed.map_err(|error| CatalogError::Unavailable(describe(&error)))?.iter().map(user_object).collect())
        })
    }

    fn create_user(&self, name: &str, spec: &UserSpec, principal: &str) -> Result<(), CatalogError> {
        self.wait(self.create(Kind::User, &KafkaUser::requested(name, spec, principal)?))
    }

    fn edit_user(&self, name: &str, edit: &dyn Fn(&mut UserSpec), principal: &str) -> Result<(), CatalogError> {
        self.wait(self.edit(Kind::User, name, None, |found: &mut KafkaUser| found.edit(edit, principal)))
    }
}
