//! What a slot keeps on the volume. These types are the format: variants are only ever appended, and a changed
//! variant is a new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenure_journal::ids::{PartitionId, Sequence, WallTime};

/// Bytes that clients exchange through the coordinator.
pub type Opaque = Arc<[u8]>;

/// More than the encoding of any one entry's fixed fields, so that a weight is never below the encoded size.
pub const ENTRY_WEIGHT: usize = 96;

/// A frame is a list of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotEntry {
    pub group: String,
    pub change: GroupUpdate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum GroupUpdate {
    Committed(Vec<(PartitionId, Committed)>),
    Forgot(Vec<PartitionId>),
    /// A rebalance ended, or a static member came back under a new id.
    Settled(Generation),
    /// A member is gone, so that a new coordinator does not wait for it.
    Departed(String),
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Committed {
    /// Whatever the client sent: Kafka does not compare it with the partition.
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub at: WallTime,
    /// Old versions of OffsetCommit can set their own retention.
    pub expires: Option<WallTime>,
    /// A point in the journal at which the topic existed. It tells a purged topic from one not yet heard of.
    pub topic_seen: Sequence,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: i32,
    pub since: WallTime,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub members: BTreeMap<String, Profile>,
    /// Someone has departed since the assignment was made.
    pub rebalancing: bool,
}

/// What a member said when it joined, and what the leader gave it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub instance: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: u32,
    pub rebalance_timeout_ms: u32,
    /// In the member's order of preference.
    pub protocols: Vec<(String, Opaque)>,
    pub assignment: Opaque,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredGroup {
    pub generation: Generation,
    pub offsets: BTreeMap<PartitionId, Committed>,
}

/// The fold over a slot's records. A segment's prologue is its groups.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotState {
    groups: BTreeMap<String, StoredGroup>,
    weight: usize,
}

impl Committed {
    pub fn weight(&self) -> usize {
        ENTRY_WEIGHT + self.metadata.len()
    }
}

impl Profile {
    pub fn weight(&self, id: &str) -> usize {
        let protocols: usize = self.protocols.iter().map(|(name, data)| ENTRY_WEIGHT + name.len() + data.len()).sum();
        let names = id.len() + self.instance.as_ref().map_or(0, String::len) + self.client_id.len();
        ENTRY_WEIGHT + names + self.client_host.len() + protocols + self.assignment.len()
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Opaque> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }
}

impl Generation {
    fn weight(&self) -> usize {
        let members: usize = self.members.iter().map(|(id, profile)| profile.weight(id)).sum();
        self.protocol_type.len() + self.protocol.len() + self.leader.len() + members
    }
}

impl StoredGroup {
    fn weight(&self, name: &str) -> usize {
        let offsets: usize = self.offsets.values().map(Committed::weight).sum();
        ENTRY_WEIGHT + name.len() + self.generation.weight() + offsets
    }
}

impl SlotState {
    pub fn new(groups: BTreeMap<String, StoredGroup>) -> Self {
        Self { weight: groups.iter().map(|(name, group)| group.weight(name)).sum(), groups }
    }

    pub fn groups(&self) -> &BTreeMap<String, StoredGroup> {
        &self.groups
    }

    /// At least the size of the prologue that holds all this.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn apply(&mut self, SlotEntry { group: name, change }: SlotEntry) {
        if !self.groups.contains_key(&name) {
            if !matches!(change, GroupUpdate::Committed(_) | GroupUpdate::Settled(_)) {
                return;
            }
            self.weight += StoredGroup::default().weight(&name);
        }
        let group = self.groups.entry(name.clone()).or_default();
        match change {
            GroupUpdate::Committed(offsets) => {
                for (partition, committed) in offsets {
                    self.weight += committed.weight();
                    self.weight -= group.offsets.insert(partition, committed).map_or(0, |old| old.weight());
                }
            }
            GroupUpdate::Forgot(partitions) => {
                for partition in partitions {
                    self.weight -= group.offsets.remove(&partition).map_or(0, |old| old.weight());
                }
            }
            GroupUpdate::Settled(generation) => {
                self.weight += generation.weight();
                self.weight -= std::mem::replace(&mut group.generation, generation).weight();
            }
            GroupUpdate::Departed(member) => {
                self.weight -= group.generation.members.remove(&member).map_or(0, |old| old.weight(&member));
                group.generation.rebalancing = true;
            }
            GroupUpdate::Deleted => {
                self.weight -= group.weight(&name);
                self.groups.remove(&name);
            }
        }
    }
}
