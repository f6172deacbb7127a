//! Makes snapshots by reading the journal.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::cursor::Entry;
use crate::error::{During, LogError};
use crate::ids::SegmentNumber;
use crate::layout::Folders;
use crate::snapshot;
use crate::tailer::Tailer;
use crate::volume::Volume;

/// Writes every snapshot that is missing, up to that of segment `last`. They depend only on the journal, so it does
/// not matter who does this, or how many at once.
pub fn restore_snapshots(volume: &Arc<dyn Volume>, folders: &Folders, last: SegmentNumber) -> Result<(), LogError> {
    let present = snapshot::numbers(&**volume, folders)?;
    let is_missing = |number: &SegmentNumber| number.0 > 0 && present.binary_search(number).is_err();
    let Some(first) = (0..=last.0).map(SegmentNumber).find(is_missing) else { return Ok(()) };
    volume.create_folder(&folders.snapshots).during("create", &folders.snapshots)?;

    let earlier = &present[..present.partition_point(|number| *number < first)];
    let cursor = snapshot::newest_of(&**volume, folders, earlier, |_| true);
    let mut written = Ok(());
    Tailer::resume(volume.clone(), folders, cursor).poll_until(&mut |entry, state| {
        let Entry::Segment(header) = entry else { return ControlFlow::Continue(()) };
        if is_missing(&header.number) {
            written = snapshot::write(&**volume, folders, header.number, state);
        }
        if written.is_ok() && header.number < last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    snapshot::discard_outdated(&**volume, folders)
}
