//! Which volumes a partition has been sent to.

use tenure_journal::Layout;
use tenure_journal::ids::{PartitionId, TopicName, VolumeName};
use tenure_journal::state::Topic;

/// The volumes in order. It does not hold the [`Topic`], or each open partition would keep alive its own old copy of
/// every other's leadership.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub topic: TopicName,
    pub id: PartitionId,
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
        hop.checked_sub(1).and_then(|index| self.moves.get(index)).map_or(Layout::OWN_VOLUME, VolumeName::as_str)
    }
}
