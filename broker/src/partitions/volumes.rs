//! The volumes that partitions live on: their names, their folders and their free space.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_controller::Mounter;
use tenure_journal::ids::{PartitionId, TopicName, VolumeName};
use tenure_journal::state::{ClusterState, Topic};
use tenure_journal::volume::Volume;
use tenure_journal::{Layout, LogError};
use tenure_storage::partition::{Stop, partition_folder};
use tenure_storage::second::{self, SecondVolume};

use super::Config;
use crate::node::Node;

pub(crate) const OWN_VOLUME: &str = Layout::OWN_VOLUME;

/// Each volume's name and root, the cluster's own first.
pub(crate) fn all(node: &Node) -> impl Iterator<Item = (&str, &Path)> {
    let others = node.storage.config.volumes.iter().map(|(name, root)| (name.as_str(), root.as_path()));
    [(OWN_VOLUME, node.layout.root())].into_iter().chain(others)
}

/// It blocks.
pub(crate) fn mount(node: &Node, name: &str) -> Result<(Arc<dyn Volume>, Layout), LogError> {
    if name == OWN_VOLUME {
        return Ok((node.volume.clone(), node.layout.clone()));
    }
    second(node, name, &node.state())?.mount(&[])
}

fn second<'a>(node: &'a Node, name: &str, state: &'a ClusterState) -> Result<SecondVolume<'a>, LogError> {
    let (name, root) = node.storage.config.volume(name)?;
    SecondVolume::at(root, name, &*node.volume, &node.layout, state)
}

/// Whether a partition could be sent to the volume. It blocks.
pub(crate) fn is_usable(node: &Node, name: &str) -> bool {
    mount(node, name).is_ok() || second(node, name, &node.state()).and_then(|second| second.is_new()).unwrap_or(false)
}

/// Makes sure of a volume that a partition is about to be sent to. It blocks.
///
/// Only the broker that takes the request marks a new volume, so one that is not shared is refused by all the others.
pub(crate) fn prepare(node: &Node, name: &str) -> Result<(), LogError> {
    let state = node.state();
    if name != OWN_VOLUME
        && let second = second(node, name, &state)?
        && second.is_new()?
    {
        second.adopt("it is a new file system, and a partition is being sent there")?;
    }
    mount(node, name).map(drop)
}

/// How the controller's purges find second volumes.
pub(crate) fn mounter(config: Config, own: Arc<dyn Volume>, layout: Layout) -> Mounter {
    Box::new(move |name, state, purged| {
        SecondVolume::at(config.volume(name.as_str())?.1, name, &*own, &layout, state)?.mount(purged)
    })
}

/// Once the broker has joined, closes each volume to other users, and says which cannot be used.
pub(crate) async fn look_over(node: &Arc<Node>) {
    if node.states().wait_for(|state| node.is_registered(state)).await.is_err() {
        return;
    }
    let each = all(node).map(|(name, root)| {
        let (mounts, name, root) = (node.clone(), name.to_owned(), root.to_owned());
        node.io(move || match mount(&mounts, &name) {
            Ok(_) => second::close(&root),
            Err(_) if is_usable(&mounts, &name) => {}
            Err(error) => {
                tracing::warn!(volume = name, %error, "no partition can be moved to this volume, or served from it")
            }
        })
    });
    futures::future::join_all(Vec::from_iter(each)).await;
}

/// The volumes that one partition has been sent to, in order. It does not hold the [`Topic`], or each open partition
/// would keep alive its own old copy of every other's leadership.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) topic: TopicName,
    pub(crate) id: PartitionId,
    moves: Vec<VolumeName>,
}

impl Route {
    pub(crate) fn of(topic: &Topic, id: PartitionId) -> Self {
        Self { topic: topic.name.clone(), id, moves: topic.routes.get(&id.index).cloned().unwrap_or_default() }
    }

    pub(crate) fn last_hop(&self) -> usize {
        self.moves.len()
    }

    pub(crate) fn volume_name(&self, hop: usize) -> &str {
        hop.checked_sub(1).and_then(|index| self.moves.get(index)).map_or(OWN_VOLUME, VolumeName::as_str)
    }

    /// It blocks.
    pub(crate) fn stop(&self, node: &Node, hop: usize) -> Result<Stop, LogError> {
        let (volume, layout) = mount(node, self.volume_name(hop))?;
        Ok(Stop { hop, volume, folder: partition_folder(&layout, &self.topic, self.id, hop) })
    }
}

/// Keeps producers from taking the last of a volume's space, so that the journal can always be written.
pub(crate) struct Floors {
    floor_bytes: u64,
    allowances: Mutex<BTreeMap<String, Allowance>>,
}

/// What this broker may write before it measures again.
struct Allowance {
    bytes: u64,
    until: Instant,
    was_short: bool,
}

impl Floors {
    /// Each measurement grants a small share of what is left, since other brokers are writing too.
    const SHARE: u64 = 32;
    const TRUSTED_FOR: Duration = Duration::from_secs(1);

    pub(crate) fn new(floor_bytes: u64) -> Self {
        Self { floor_bytes, allowances: Mutex::default() }
    }

    /// Whether `bytes` more fit on the volume called `name`. `free_bytes` costs a round trip, so it is seldom called.
    pub(crate) fn admit(
        &self,
        name: &str,
        bytes: u64,
        free_bytes: impl FnOnce() -> Result<u64, LogError>,
    ) -> Result<bool, LogError> {
        let now = Instant::now();
        if let Some(left) = self.allowances.lock().get_mut(name).filter(|left| now < left.until && left.bytes >= bytes)
        {
            left.bytes -= bytes;
            return Ok(true);
        }
        let free_bytes = free_bytes()?;
        let spare = free_bytes.checked_sub(self.floor_bytes.saturating_add(bytes));
        let allowance = Allowance {
            bytes: spare.unwrap_or(0) / Self::SHARE,
            until: now + Self::TRUSTED_FOR,
            was_short: spare.is_none(),
        };
        let was_short = self.allowances.lock().insert(name.to_owned(), allowance).is_some_and(|old| old.was_short);
        match (was_short, spare) {
            (false, None) => tracing::error!(volume = name, free_bytes, "free space is at its floor: refusing Produce"),
            (true, Some(_)) => tracing::info!(volume = name, free_bytes, "free space is back: accepting Produce"),
            _ => {}
        }
        Ok(spare.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_stop_at_the_floor_and_resume_when_space_returns() {
        let floors = Floors::new(1000);
        let mut free = 1_000_000;
        while floors.admit("a", 100, || Ok(free)).unwrap() {
            free -= 100;
        }
        assert_eq!(free, 1000);
        assert!(floors.admit("b", 100, || Ok(5000)).unwrap(), "each volume has its own floor");
        assert!(floors.admit("a", 100, || Ok(1100)).unwrap());
    }
}
