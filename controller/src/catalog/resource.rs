//! The shape that Kubernetes gives an object, which the embedded catalog shares.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenure_journal::decision::Origin;

pub const GROUP: &str = "kafka.tenure.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "kafka.tenure.dev/v1alpha1";

const REQUESTED_BY: &str = "kafka.tenure.dev/requested-by";
const REQUESTED_GENERATION: &str = "kafka.tenure.dev/requested-generation";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resource<Spec, Status> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    /// Rises with each change to the spec.
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub annotations: BTreeMap<String, String>,
    /// The tool that last changed the spec.
    pub manager: Option<String>,
}

impl Metadata {
    /// Records who asks for the change that is about to be written. Naming its generation keeps a later edit by other
    /// means from being laid at their door.
    pub fn attribute_next_generation(&mut self, principal: &str) {
        self.annotations.insert(REQUESTED_BY.into(), principal.into());
        self.annotations.insert(REQUESTED_GENERATION.into(), (self.generation + 1).to_string());
    }

    pub fn origin(&self) -> Origin {
        let current = self.annotations.get(REQUESTED_GENERATION) == Some(&self.generation.to_string());
        Origin {
            resource: self.name.clone(),
            uid: self.uid.clone(),
            generation: self.generation,
            manager: self.manager.clone(),
            principal: self.annotations.get(REQUESTED_BY).filter(|_| current).cloned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_transition_time: String,
}

/// Kubernetes' rule for the names of most objects: a DNS subdomain in lower case.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}
