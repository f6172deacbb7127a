//! What the controller makes of each KafkaTopic, and how it says so.

use tenure_journal::decision::Custody;
use tenure_journal::ids::{TopicId, TopicName};
use tenure_journal::state::Topic;

use super::annotation;
use super::config::ConfigError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The journal says what the object says.
    Ready(TopicId),
    /// The controller has yet to journal it.
    Pending,
    /// It has asked to be ignored.
    Unmanaged,
    /// Tenure made it for an admin request, and a manifest has the topic now. It is to be removed.
    Superseded,
    Refused(TopicFault),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TopicFault {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    BadName(String),
    #[error("a topic has from 1 to {} partitions, not {}", Topic::MAX_PARTITIONS, .0)]
    BadCount(i64),
    #[error(transparent)]
    BadConfig(#[from] ConfigError),
    #[error("topic {topic} belongs to the KafkaTopic {holder}")]
    Duplicate { topic: TopicName, holder: String },
    #[error("the topic has {has} partitions, and cannot shrink to {asked}")]
    Shrunk { has: u32, asked: u32 },
    #[error("this resource holds topic {0}, and a topic cannot be renamed")]
    Renamed(TopicName),
    #[error("the annotation {} names the deleted topic {}, and a topic cannot be renamed", annotation::TOPIC_ID, .0)]
    AdoptsOtherName(TopicName),
    #[error("the cluster would have more than its limit of {0} partitions")]
    OverLimit(u32),
    #[error(
        "this spec is older than the one that the topic has, as after a restore, so it is not applied until it is \
         changed: `tenure manifests` prints the newer one"
    )]
    Outdated,
    #[error("this resource was deleted, and has come back as after a restore: delete it, or make it again")]
    Ghost,
}

impl TopicFault {
    /// For a status condition.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "InvalidSpec",
            Self::Outdated | Self::Ghost => "Outdated",
            Self::BadName(_) => "InvalidName",
            Self::BadCount(_) | Self::Shrunk { .. } => "InvalidPartitions",
            Self::BadConfig(_) => "InvalidConfig",
            Self::Duplicate { .. } => "ResourceConflict",
            Self::Renamed(_) | Self::AdoptsOtherName(_) => "NotSupported",
            Self::OverLimit(_) => "PartitionLimit",
        }
    }
}

pub(crate) fn adoption_hint(old: &Topic, resource: &str) -> String {
    format!(
        "an earlier topic named {} was deleted, and its data is still kept: to get it back, give the KafkaTopic \
         {resource} the partitions and config that it had, then annotate it with {}={}",
        old.name,
        annotation::TOPIC_ID,
        old.id
    )
}

/// The rest of a sentence that starts with the topic's name.
pub fn custody_in_words(custody: Custody, resource: &str) -> String {
    match custody {
        Custody::Managed => format!("is tied to the KafkaTopic {resource} as usual"),
        Custody::Adopting => format!("keeps its settings until the KafkaTopic {resource} has a valid spec"),
        Custody::Outdated => {
            format!("keeps its settings: the KafkaTopic {resource} has gone back to an earlier spec")
        }
        Custody::Released => format!("is no longer managed by the KafkaTopic {resource}, and stays without it"),
        Custody::Held => format!(
            "is held: its KafkaTopic {resource} is missing, and nobody was seen to delete it. Apply that again to \
             keep the topic, or delete the topic to confirm; `tenure manifests --held` prints what is missing"
        ),
        Custody::Retracted => format!(
            "nobody was seen to delete its KafkaTopic {resource}, so the next one that names the topic gets its data"
        ),
        Custody::Displaced => "made way for a namesake that was adopted".into(),
    }
}
