//! The custom resources. They travel untyped, so that one that cannot be read does not fail a whole list.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::core::schema::{OptionalEnum, StructuralSchemaRewriter};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenure_controller::catalog::BROKER_MANAGER;
use tenure_controller::catalog::resource::{API_VERSION, GROUP, Metadata, Resource, Status, VERSION};
use tenure_controller::topics::{TopicSpec, TopicStatus};
use tenure_controller::users::{UserSpec, UserStatus};

use crate::connection::{answered, describe};
use crate::operator::{ClusterSpec, ClusterStatus};
use crate::watch::{self, Mirrored};

pub(crate) const OPERATOR_MANAGER: &str = "tenure-operator";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Topic,
    User,
    Cluster,
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, &format!("Kafka{self:?}")))
    }

    pub(crate) fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    /// Deleting a CRD deletes its objects one by one, which nobody meant. The copy then stays as it was.
    pub(crate) fn mirror(self, client: &Client, namespace: &str) -> Mirrored<DynamicObject> {
        let (api, client) = (self.api(client, namespace), client.clone());
        watch::mirror_if(api, watcher::Config::default(), move || self.is_defined(client.clone()))
    }

    /// Discovery, which needs no permission, stops offering `create` once a CRD is being deleted.
    async fn is_defined(self, client: Client) -> Result<(), String> {
        let plural = self.resource().plural;
        let served = client.list_api_group_resources(API_VERSION).await.map_err(|error| describe(&error))?;
        let found = served.resources.iter().any(|kind| kind.name == plural && kind.verbs.contains(&"create".into()));
        if found { Ok(()) } else { Err(format!("the CustomResourceDefinition of {plural} is being deleted")) }
    }

    fn definition<Spec: JsonSchema, Detail: JsonSchema>(self, columns: &[(&str, &str, &str)]) -> Value {
        let ApiResource { kind, plural, .. } = self.resource();
        let status = [
            ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
            ("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#),
            ("Age", "date", ".metadata.creationTimestamp"),
        ];
        let column = |(name, kind, path): &(&str, &str, &str)| json!({"name": name, "type": kind, "jsonPath": path});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{GROUP}")},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "categories": ["tenure"]},
                "versions": [{
                    "name": VERSION,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns.iter().chain(&status).map(column).collect::<Vec<_>>(),
                    "schema": {"openAPIV3Schema": {
                        "type": "object",
                        "properties": {"spec": schema::<Spec>(), "status": schema::<Status<Detail>>()},
                    }},
                }],
            },
        })
    }
}

/// In the subset of OpenAPI that Kubernetes calls structural.
fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(StructuralSchemaRewriter).with_transform(OptionalEnum);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// The CustomResourceDefinitions, as YAML.
pub fn crds() -> Result<String, impl std::error::Error + Send + Sync + 'static> {
    serde_saphyr::to_string_multiple(&[
        Kind::Topic.definition::<TopicSpec, TopicStatus>(&[
            ("Topic", "string", ".status.topicName"),
            ("Partitions", "integer", ".spec.partitions"),
        ]),
        Kind::User.definition::<UserSpec, UserStatus>(&[("Authentication", "string", ".spec.authentication.type")]),
        Kind::Cluster.definition::<ClusterSpec, ClusterStatus>(&[("Brokers", "integer", ".spec.brokers")]),
    ])
}

pub(crate) fn metadata(object: &DynamicObject) -> Metadata {
    let mut metadata = Metadata {
        name: object.name_any(),
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
        creation_timestamp: object.metadata.creation_timestamp.as_ref().map(|time| time.0),
        annotations: object.annotations().clone(),
        manager: None,
    };
    // These times are in whole seconds, so of two edits in one second either may be named, unless one is ours.
    let of_spec = object.managed_fields().iter().filter(|entry| {
        entry.subresource.is_none() && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
    });
    metadata.manager = match metadata.origin().principal {
        Some(_) => Some(BROKER_MANAGER.into()),
        None => of_spec
            .max_by_key(|entry| (&entry.time, entry.manager.as_deref() != Some(BROKER_MANAGER)))
            .and_then(|entry| entry.manager.clone()),
    };
    metadata
}

/// A status that cannot be read is taken as absent, since it is about to be written again.
pub(crate) fn parse<Spec, Detail>(object: &DynamicObject) -> Result<Resource<Spec, Detail>, String>
where
    Spec: DeserializeOwned + Default,
    Detail: DeserializeOwned + Default,
{
    let spec = Option::deserialize(&object.data["spec"]).map_err(|error| format!("spec: {error}"))?;
    let status = Status::deserialize(&object.data["status"]).unwrap_or_default();
    Ok(Resource { metadata: metadata(object), spec: spec.unwrap_or_default(), status })
}

pub(crate) fn written_by(manager: &str) -> PostParams {
    PostParams { field_manager: Some(manager.into()), ..PostParams::default() }
}

/// Replaces the status, if that changes it. If the object has changed or gone meanwhile, its watch will say so.
pub(crate) async fn write_status(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    status: impl Serialize,
) -> Result<(), String> {
    let mut next = object.clone();
    next.data["status"] = json!(status);
    if next.data == object.data {
        return Ok(());
    }
    match api.replace_status(&object.name_any(), &written_by(OPERATOR_MANAGER), &next).await {
        Err(error) if !answered(&error, 409) && !answered(&error, 404) => Err(describe(&error)),
        _ => Ok(()),
    }
}
