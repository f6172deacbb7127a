//! The partitions and group slots on a volume, read without claiming them.

use std::path::{Path, PathBuf};

use tenure_broker::partition::{Depth, inspect, partition_folder};
use tenure_journal::fenced::{Claimant, Ending, Scan, Segment, chain};
use tenure_journal::ids::{LogId, Offset};
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tenure_journal::{Damage, Layout, LogError};

/// Every log that `state` has, deleted topics' included, and its folder on the cluster's own volume.
pub(super) fn folders(layout: &Layout, state: &ClusterState) -> Vec<(LogId, PathBuf)> {
    let partitions = state.topics().chain(state.tombstones()).flat_map(|topic| {
        topic.leaderships().map(|(id, _)| (LogId::Partition(id), partition_folder(layout, topic, id.index, 0)))
    });
    partitions.chain(state.slots().map(|(slot, _)| (LogId::Slot(slot), layout.slot(slot)))).collect()
}

pub(super) struct SegmentFacts {
    pub(super) path: PathBuf,
    pub(super) writer: Claimant,
    pub(super) fenced_bytes: u64,
    pub(super) torn_bytes: u64,
}

#[derive(Default)]
pub(super) struct LogFacts {
    pub(super) segments: Vec<SegmentFacts>,
    pub(super) damage: Vec<Damage>,
    /// The rest of it is on another volume.
    pub(super) moved: bool,
    /// The next offset, of a partition that is here and undamaged.
    pub(super) end: Option<Offset>,
}

/// Reads every frame of a log.
pub(super) fn examine(volume: &dyn Volume, log: LogId, folder: &Path) -> Result<LogFacts, LogError> {
    if let LogId::Slot(_) = log {
        // Its leader may roll and discard segments, or be in the middle of a frame, while we read.
        return match examine_slot(volume, folder).or_else(|_| examine_slot(volume, folder)) {
            Err(LogError::Damaged(damage)) => Ok(LogFacts { damage: vec![damage], ..LogFacts::default() }),
            examined => examined,
        };
    }
    let found = inspect(volume, folder, Depth::Whole)?;
    let end = found.segments.last().map_or(Offset(0), |last| last.offsets.end);
    let end = (!found.moved && found.damage.is_empty()).then_some(end);
    let segments = found.segments.into_iter().map(|segment| SegmentFacts {
        path: segment.path,
        writer: segment.writer,
        fenced_bytes: segment.fenced.bytes,
        torn_bytes: segment.torn_bytes,
    });
    Ok(LogFacts { segments: segments.collect(), damage: found.damage, moved: found.moved, end })
}

fn examine_slot(volume: &dyn Volume, folder: &Path) -> Result<LogFacts, LogError> {
    let (headers, mut facts) = (chain(volume, folder)?, LogFacts::default());
    for (index, header) in headers.iter().enumerate() {
        let segment = Segment::open(volume, folder, header.number)?;
        let cut = headers.get(index + 1).map(|next| segment.cut_by(next)).transpose()?;
        let bytes = segment.read_to_end(segment.start())?;
        let (fenced, torn) = match Scan::new(header.id, segment.start(), &bytes, cut).ending().intact(segment.path())? {
            Ending::Cut { fenced, .. } => (fenced.len(), 0),
            Ending::Open { torn_len, .. } => (0, torn_len),
            Ending::Corrupt { .. } => (0, 0),
        };
        let (path, writer) = (segment.path().to_owned(), header.writer.clone());
        facts.segments.push(SegmentFacts { path, writer, fenced_bytes: fenced as u64, torn_bytes: torn as u64 });
    }
    Ok(facts)
}
