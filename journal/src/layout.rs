//! Where things are on the volume.

use std::path::{Path, PathBuf};

use crate::ids::{PartitionIndex, SlotId, TopicId, TopicName};

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    const CLUSTER: &str = "__cluster";
    pub const JOURNAL: &str = "journal";
    pub const SNAPSHOTS: &str = "snapshots";
    pub const ASSIGNMENT: &str = "assignment.json";
    /// The name of the volume that holds the journal, where every partition starts.
    pub const OWN_VOLUME: &str = "default";

    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn cluster(&self) -> PathBuf {
        self.root.join(Self::CLUSTER)
    }

    pub fn journal(&self) -> PathBuf {
        self.cluster().join(Self::JOURNAL)
    }

    pub fn snapshots(&self) -> PathBuf {
        self.cluster().join(Self::SNAPSHOTS)
    }

    pub fn folders(&self) -> Folders {
        Folders { journal: self.journal(), snapshots: self.snapshots() }
    }

    pub fn assignment(&self) -> PathBuf {
        self.cluster().join(Self::ASSIGNMENT)
    }

    pub fn slot(&self, slot: SlotId) -> PathBuf {
        self.root.join("groups").join(slot.to_string())
    }

    pub fn topics(&self) -> PathBuf {
        self.root.join("topics")
    }

    /// The id alone identifies the folder; the name is for people, and is cut to fit a 255-byte file name.
    pub fn topic(&self, name: &TopicName, id: TopicId) -> PathBuf {
        self.topics().join(format!("{:.200}-{id}", name.as_str()))
    }

    pub fn partition(&self, name: &TopicName, id: TopicId, index: PartitionIndex) -> PathBuf {
        self.topic(name, id).join(index.to_string())
    }
}

/// What a reader of the journal needs. A copy need not keep the rest of the layout around it.
#[derive(Clone, Debug)]
pub struct Folders {
    pub journal: PathBuf,
    pub snapshots: PathBuf,
}
