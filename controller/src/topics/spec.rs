//! The KafkaTopic resource. Its spec has the fields of Strimzi's kind of that name.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenure_journal::decision::Origin;
use tenure_journal::ids::PartitionIndex;

use crate::catalog::resource::{Metadata, Resource};
use crate::catalog::{Deletion, NewTopic, TopicEdit, TopicObject};

pub mod annotation {
    /// The topic that the resource holds, or is to adopt.
    pub const TOPIC_ID: &str = "kafka.tenure.dev/topic-id";
    /// `true` purges the topic as soon as the resource is deleted.
    pub(super) const PURGE: &str = "kafka.tenure.dev/purge-on-delete";
    pub(super) const DELETED_BY: &str = "kafka.tenure.dev/deleted-by";
}

pub type KafkaTopic = Resource<TopicSpec, TopicStatus>;

/// A topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicSpec {
    /// The topic's name, if it is not the resource's. It cannot change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-zA-Z0-9._-]{1,249}$"))]
    pub(crate) topic_name: Option<String>,
    /// It can only grow. A new topic without it has one partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub(crate) partitions: Option<i64>,
    /// Has no effect, since the volume is the replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32_767))]
    pub(crate) replicas: Option<i32>,
    /// Kafka's topic configs, such as retention.ms.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "flat_object")]
    pub(crate) config: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) topic_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) topic_id: Option<String>,
    /// The volume that AlterReplicaLogDirs sent a partition to, by partition number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    volumes: BTreeMap<String, String>,
    /// The principal that asked for the latest move.
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_by: Option<String>,
}

/// Each value is a scalar or a list of scalars. One that nested too deeply to parse would fail every list of topics.
fn flat_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "x-kubernetes-preserve-unknown-fields": true,
            "nullable": true,
            "maxProperties": 0,
            "items": {"x-kubernetes-preserve-unknown-fields": true, "maxProperties": 0, "maxItems": 0},
        },
    })
}

/// A config value as Kafka spells it. Manifests also hold numbers, booleans and lists.
fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(spelled).collect::<Vec<_>>().join(","),
        // Helm renders 604800000 as 6.048e+08.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

impl KafkaTopic {
    /// What CreateTopics asks for.
    pub fn requested(name: String, new: &NewTopic, principal: &str) -> Self {
        let spec = TopicSpec {
            topic_name: (name != new.name.as_str()).then(|| new.name.to_string()),
            partitions: Some(new.partitions.into()),
            replicas: None,
            config: new.config.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect(),
        };
        let mut metadata = Metadata { name, ..Metadata::default() };
        metadata.attribute_next_generation(principal);
        Self { metadata, spec, ..Self::default() }
    }

    pub(crate) fn topic_name(&self) -> &str {
        self.spec.topic_name.as_deref().unwrap_or(&self.metadata.name)
    }

    pub fn edit(&mut self, edit: &TopicEdit, principal: &str) {
        let before = self.spec.clone();
        match edit {
            // Of two requests that race, the smaller must not undo the larger.
            TopicEdit::Partitions(count) => self.spec.partitions = self.spec.partitions.max(Some((*count).into())),
            TopicEdit::Config(changes) => {
                for (key, value) in changes {
                    match value {
                        Some(value) => self.spec.config.insert(key.clone(), value.as_str().into()),
                        None => self.spec.config.remove(key),
                    };
                }
            }
            TopicEdit::Volume(index, volume) => {
                self.status.detail.volumes.insert(index.to_string(), volume.to_string());
                self.status.detail.moved_by = Some(principal.into());
            }
        }
        if self.spec != before {
            self.metadata.attribute_next_generation(principal);
        }
    }

    pub fn object(&self) -> TopicObject {
        let route =
            |(index, volume): (&String, &String)| Some((PartitionIndex(index.parse().ok()?), volume.parse().ok()?));
        let set = self.spec.config.iter().filter(|(_, value)| !value.is_null());
        TopicObject {
            origin: self.metadata.origin(),
            created: self.metadata.creation_timestamp.unwrap_or_default().into(),
            topic_name: self.topic_name().into(),
            partitions: self.spec.partitions,
            config: set.map(|(key, value)| (key.clone(), spelled(value))).collect(),
            adopts: self.metadata.annotations.get(annotation::TOPIC_ID).and_then(|id| id.parse().ok()),
            volumes: self.status.detail.volumes.iter().filter_map(route).collect(),
            moved_by: self.status.detail.moved_by.clone(),
        }
    }

    /// Records who asks for the deletion that is about to follow.
    pub fn sign_deletion(&mut self, principal: &str) {
        self.metadata.annotations.insert(annotation::DELETED_BY.into(), principal.into());
    }

    /// What the object's last state says about its deletion.
    pub fn deletion(&self) -> Deletion {
        let annotations = &self.metadata.annotations;
        let principal = annotations.get(annotation::DELETED_BY).cloned();
        Deletion {
            origin: Origin { manager: None, principal, ..self.metadata.origin() },
            purge: annotations.get(annotation::PURGE).is_some_and(|purge| purge == "true"),
        }
    }
}
