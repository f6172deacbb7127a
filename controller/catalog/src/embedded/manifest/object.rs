//! One document of a manifest, checked as an API server would check it.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::resource::{API_VERSION, Metadata, Resource, is_object_name};
use crate::topics::TopicSpec;
use crate::users::{UserSpec, field_name, unquoted};

/// Those that Kubernetes knows, so that an exported object can be applied as it is.
const METADATA: &[&str] = &[
    "name",
    "annotations",
    "labels",
    "namespace",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
    "selfLink",
];

pub(super) struct Object {
    pub(super) name: String,
    annotations: BTreeMap<String, String>,
    pub(super) body: Declared,
}

pub(super) enum Declared {
    Topic(TopicSpec),
    User(Box<UserSpec>),
    Secret(BTreeMap<String, Vec<u8>>),
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.body {
            Declared::Topic(_) => "KafkaTopic",
            Declared::User(_) => "KafkaUser",
            Declared::Secret(_) => "Secret",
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
        Some(key) => Err(format!("{place} has no field {:?}: it has {}", field_name(key), known.join(", "))),
        None => Ok(()),
    }
}

/// Whatever is indented too far lands in one of these, and must not pass for a spec that was left out.
fn check_metadata(metadata: &Value) -> Result<(), String> {
    if let Some(key) =
        metadata.as_object().into_iter().flat_map(Map::keys).find(|key| !METADATA.contains(&key.as_str()))
    {
        return Err(format!("metadata has no field {key:?}: check its spelling and its indentation"));
    }
    for section in ["labels", "annotations"] {
        let entries: Map<_, _> =
            field(metadata, section).map_err(|_| format!("metadata.{section} must be a mapping"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            return Err(format!(
                "metadata.{section}: {key:?} must be text: check its indentation, or put its value in quotes"
            ));
        }
    }
    Ok(())
}

/// No error quotes a value.
fn secret_data(document: &Value) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let mut data = BTreeMap::new();
    for section in ["data", "stringData"] {
        let entries: Map<_, _> = field(document, section).map_err(|_| format!("{section} must be a mapping"))?;
        for (key, value) in entries {
            // YAML takes a stray part of a value for a key that has none.
            if value.is_null() {
                return Err(format!("{section}: a key has no value: write each as key: \"value\""));
            }
            if key.starts_with('.') || key.parse::<tenure_journal::ids::TopicName>().is_err() {
                let key = field_name(&key);
                return Err(format!("{section}: {key:?} is not a valid key: use letters, digits, '.', '_' or '-'"));
            }
            let text = value.as_str().ok_or_else(|| format!("{section}: put the value of {key:?} in quotes"))?;
            let bytes = match section {
                "data" => BASE64_STANDARD.decode(text.trim()).map_err(|_| format!("data: {key:?} is not base64"))?,
                _ => text.into(),
            };
            data.insert(key, bytes);
        }
    }
    Ok(data)
}

impl Object {
    pub(super) fn read(document: &Value) -> Result<Self, String> {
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
        check_metadata(&document["metadata"])?;
        if let Some(key) =
            ["spec", "config", "partitions", "authorization"].iter().find(|key| document["status"].get(key).is_some())
        {
            return Err(format!("status has no field {key:?}: check its indentation"));
        }
        let name: String = field(&document["metadata"], "name").map_err(|error| format!("metadata.{error}"))?;
        if !is_object_name(&name) {
            let hint = if kind == "KafkaTopic" { "; put any other topic name in spec.topicName" } else { "" };
            return Err(format!("metadata.name is {name:?}: use lower-case letters, digits, '-' and '.'{hint}"));
        }
        let body = match kind.as_str() {
            "KafkaTopic" => Self::topic(&document["spec"]).map(Declared::Topic),
            "KafkaUser" => field(document, "spec").map(Declared::User).map_err(|error| unquoted(&error)),
            _ => secret_data(document).map(Declared::Secret),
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
                fault: None,
            })
        };
        read().map_err(|error: String| format!("spec.{error}"))
    }

    /// Replaces the spec and adds the annotations. Says what that came to.
    pub(super) fn put<Spec, Detail>(
        &self,
        spec: &Spec,
        objects: &mut BTreeMap<String, Resource<Spec, Detail>>,
    ) -> &'static str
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
