//! The volumes that partitions live on.

use std::path::PathBuf;

use tenure_journal::Layout;
use tenure_journal::ids::PartitionIndex;
use tenure_journal::state::Topic;

/// A partition's folder at stop `hop` of its route, on the volume that `layout` describes. Stop 0 is on the cluster's
/// own volume. Each has a name of its own, since a folder that a log has left is closed for good.
pub fn partition_folder(layout: &Layout, topic: &Topic, index: PartitionIndex, hop: usize) -> PathBuf {
    let first = layout.partition(&topic.name, topic.id, index);
    if hop == 0 { first } else { first.with_extension(hop.to_string()) }
}
