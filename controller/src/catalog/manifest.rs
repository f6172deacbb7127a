//! `tenure apply` and `tenure delete`: Kubernetes manifests against the embedded catalog, all or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tenure_journal::state::ClusterState;

use super::file::stamp;
use super::resource::{API_VERSION, Metadata, Resource, is_object_name};
use super::{CatalogError, FileCatalog};
use crate::topics::{self, Rules, TopicSpec, Verdict};
use crate::users::{FileSecrets, UserSpec};

const MANAGER: &str = "tenure-apply";

/// The objects of one or more files.
#[derive(Default)]
pub struct Manifest {
    objects: Vec<Object>,
    labels: BTreeSet<String>,
}

struct Object {
    name: String,
    annotations: BTreeMap<String, String>,
    body: Body,
}

enum Body {
    Topic(TopicSpec),
    User(Box<UserSpec>),
    Secret(BTreeMap<String, Vec<u8>>),
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.body {
            Body::Topic(_) => "KafkaTopic",
            Body::User(_) => "KafkaUser",
            Body::Secret(_) => "Secret",
        };
        write!(f, "{kind} {}", self.name)
    }
}

/// Reads one field, with null taken as absent.
fn field<T: DeserializeOwned + Default>(parent: &Value, name: &str) -> Result<T, String> {
    Option::deserialize(&parent[name]).map(Option::unwrap_or_default).map_err(|error| format!("{name}: {error}"))
}

fn only(object: &Value, place: &str, known: &[&str]) -> Result<(), String> {
    match object.as_object().into_iter().flat_map(Map::keys).find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("{place} has no field {key:?}: it has {}", known.join(", "))),
        None => Ok(()),
    }
}

/// No error quotes a value.
fn secret_data(document: &Value) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let mut data = BTreeMap::new();
    for section in ["data", "stringData"] {
        let entries: Map<_, _> = field(document, section).map_err(|_| format!("{section} must be a mapping"))?;
        for (key, value) in entries {
            let text = value.as_str().ok_or_else(|| format!("{section}: put the value of {key:?} in quotes"))?;
            let bytes = match section {
                "data" => BASE64_STANDARD.decode(text.trim()).map_err(|_| format!("data: {key:?} is not base64"))?,
                _ => text.into(),
            };
            if key.starts_with('.') || key.parse::<tenure_journal::ids::TopicName>().is_err() {
                return Err(format!("{section}: {key:?} is not a valid key: use letters, digits, '.', '_' or '-'"));
            }
            data.insert(key, bytes);
        }
    }
    Ok(data)
}

impl Object {
    fn read(document: &Value) -> Result<Self, String> {
        if !document.is_object() {
            return Err("it is not a mapping with apiVersion, kind and metadata".into());
        }
        let (kind, version): (String, String) = (field(document, "kind")?, field(document, "apiVersion")?);
        let (expected, fields) = match kind.as_str() {
            "KafkaTopic" | "KafkaUser" => (API_VERSION, &["spec", "status"][..]),
            "Secret" => ("v1", &["data", "stringData", "type", "immutable"][..]),
            _ => return Err(format!("its kind is {kind:?}, not KafkaTopic, KafkaUser or Secret")),
        };
        if version != expected {
            return Err(format!("its apiVersion is {version:?}: a {kind} needs {expected}"));
        }
        only(document, &format!("a {kind}"), &[&["apiVersion", "kind", "metadata"], fields].concat())?;
        let name: String = field(&document["metadata"], "name").map_err(|error| format!("metadata.{error}"))?;
        if !is_object_name(&name) {
            let hint = if kind == "KafkaTopic" { "; put any other topic name in spec.topicName" } else { "" };
            return Err(format!("metadata.name is {name:?}: use lower-case letters, digits, '-' and '.'{hint}"));
        }
        let body = match kind.as_str() {
            "KafkaTopic" => Self::topic(&document["spec"]).map(Body::Topic),
            "KafkaUser" => field(document, "spec").map(Body::User),
            _ => secret_data(document).map(Body::Secret),
        };
        let named = |error| format!("{kind} {name}: {error}");
        let annotations = field(&document["metadata"], "annotations").map_err(named)?;
        Ok(Self { body: body.map_err(named)?, annotations, name })
    }

    fn topic(spec: &Value) -> Result<TopicSpec, String> {
        if !spec.is_object() && !spec.is_null() {
            return Err("spec must be a mapping".into());
        }
        only(spec, "spec", &["topicName", "partitions", "replicas", "config"])?;
        let read = || {
            Ok(TopicSpec {
                topic_name: field(spec, "topicName")?,
                partitions: field(spec, "partitions")?,
                replicas: field(spec, "replicas")?,
                config: field(spec, "config")?,
            })
        };
        read().map_err(|error: String| format!("spec.{error}"))
    }

    /// Replaces the spec and adds the annotations. Says what that came to.
    fn put<Spec, Detail>(&self, spec: &Spec, objects: &mut BTreeMap<String, Resource<Spec, Detail>>) -> &'static str
    where
        Spec: Clone + Default + PartialEq,
        Detail: Clone + Default + PartialEq,
    {
        let before = objects.get(&self.name).cloned();
        let metadata = Metadata { name: self.name.clone(), ..Metadata::default() };
        let mut object = before.clone().unwrap_or(Resource { metadata, ..Resource::default() });
        object.spec.clone_from(spec);
        object.metadata.annotations.extend(self.annotations.clone());
        let outcome = before.map_or("created", |before| if before == object { "unchanged" } else { "configured" });
        objects.insert(self.name.clone(), object);
        outcome
    }
}

impl Manifest {
    /// The size past which a file is refused.
    pub const MAX_BYTES: u64 = 16 << 20;

    /// Adds the objects in a file of YAML documents, or of JSON.
    pub fn read(&mut self, text: &str) -> Result<(), String> {
        let most = Self::MAX_BYTES as usize;
        // A snippet of the text could show a password.
        let options = serde_saphyr::options! {
            with_snippet: false,
            strict_booleans: true,
            budget: serde_saphyr::budget! { max_documents: most, max_nodes: most, max_events: most },
        };
        let documents: Vec<Value> =
            serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())?;
        let items = documents.iter().filter(|document| !document.is_null()).flat_map(|document| {
            let list = document["items"].as_array().filter(|_| document["kind"] == "List");
            list.map_or(std::slice::from_ref(document), Vec::as_slice)
        });
        let before = self.objects.len();
        for (number, item) in (1..).zip(items) {
            let object = Object::read(item).map_err(|error| format!("object {number}: {error}"))?;
            if !self.labels.insert(object.to_string()) {
                return Err(format!("object {number}: {object} appears twice"));
            }
            self.objects.push(object);
        }
        if self.objects.len() == before { Err("it holds no objects".into()) } else { Ok(()) }
    }

    /// Checks each object against `state` as the controller will, then writes them all. Returns a line for each.
    pub fn apply(
        &self,
        catalog: &FileCatalog,
        state: &ClusterState,
        rules: &Rules,
    ) -> Result<Vec<String>, CatalogError> {
        catalog.edit(MANAGER, |contents| {
            let (before, mut lines, mut faults) = (contents.topics.clone(), Vec::new(), Vec::new());
            for object in &self.objects {
                let outcome = match &object.body {
                    Body::Topic(spec) => object.put(spec, &mut contents.topics),
                    Body::User(spec) => {
                        faults.extend(spec.check().err().map(|fault| format!("{object}: {fault}")));
                        object.put(&**spec, &mut contents.users)
                    }
                    Body::Secret(_) => "stored",
                };
                lines.push(format!("{object} {outcome}"));
            }
            stamp(&mut contents.topics, &before, MANAGER, &*catalog.volume);
            for (name, verdict) in contents.topics.keys().zip(topics::verdicts(state, &contents.listing(), rules)) {
                let label = format!("KafkaTopic {name}");
                if let (Verdict::Refused(refusal), true) = (verdict, self.labels.contains(&label)) {
                    faults.push(format!("{label}: {refusal}"));
                }
            }
            if !faults.is_empty() {
                return Err(CatalogError::Invalid(faults.join("\n")));
            }
            let secrets = FileSecrets::new(catalog.volume.clone(), &catalog.layout);
            for object in &self.objects {
                let Body::Secret(data) = &object.body else { continue };
                let stored = data.iter().try_for_each(|(key, value)| secrets.store(&object.name, key, value));
                stored.map_err(CatalogError::Unavailable)?;
                // The controller looks at passwords again when the catalog changes.
                contents.revision = catalog.volume.random_id();
            }
            Ok(lines)
        })
    }

    /// Removes each object, and returns a line for each. `purge` gives up the topics' data at once.
    pub fn delete(&self, catalog: &FileCatalog, purge: bool) -> Result<Vec<String>, CatalogError> {
        let secrets = FileSecrets::new(catalog.volume.clone(), &catalog.layout);
        catalog.edit(MANAGER, |contents| {
            let mut lines = Vec::new();
            for object in &self.objects {
                let found = match object.body {
                    Body::Topic(_) => contents.remove_topic(&object.name, purge),
                    Body::User(_) => contents.users.remove(&object.name).is_some(),
                    Body::Secret(_) => true,
                };
                if !found {
                    return Err(CatalogError::Missing(object.to_string()));
                }
                lines.push(format!("{object} deleted"));
            }
            for object in self.objects.iter().filter(|object| matches!(object.body, Body::Secret(_))) {
                secrets.remove(&object.name).map_err(CatalogError::Unavailable)?;
            }
            Ok(lines)
        })
    }
}
