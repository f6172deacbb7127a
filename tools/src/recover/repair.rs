//! Builds a sound log from what can be read of a damaged one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_journal::fenced::{Claimant, Frame, LogWriter, Segment, Tie, numbers, segment_path};
use tenure_journal::ids::{LogId, Offset, SegmentNumber, WallTime};
use tenure_journal::state::Opening;
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{LogError, Reaches};
use tenure_storage::partition::{rebuild, salvage};

use super::diagnosis::Loss;
use crate::audit::inventory::Site;
use crate::audit::words::{count, list};
use crate::replacement::Replacement;

/// Where a path on the volume at `root` is kept, once it has been replaced.
pub(super) fn aside(root: &Path, kept: &Path, path: &Path) -> PathBuf {
    root.join(kept).join(path.strip_prefix(root).unwrap_or(path))
}

/// Copies a journal up to a segment, and that segment up to a length.
pub(super) fn copy_intact(
    volume: &dyn Volume,
    from: &Path,
    to: &Path,
    intact: Option<(SegmentNumber, u64)>,
) -> Result<(), LogError> {
    let Some((last, len)) = intact else { return Ok(()) };
    for number in (0..=last.0).map(SegmentNumber) {
        let mut bytes = volume.read(&segment_path(from, number))?;
        bytes.truncate(if number == last { len as usize } else { usize::MAX });
        volume.write_new(&segment_path(to, number), Access::CreateNew, &bytes)?;
    }
    Ok(())
}

/// A damaged partition or group slot.
pub(super) struct Repair {
    pub(super) log: LogId,
    pub(super) label: String,
    site: Site,
    pub(super) loss: Loss,
    /// The last tenure that the journal saw opened.
    opened: Option<Opening>,
}

/// Every segment of a slot starts with its whole state, so the newest that opens is all that is needed.
fn newest_readable(volume: &dyn Volume, folder: &Path) -> Result<Option<Segment>, LogError> {
    for number in numbers(volume, folder)?.into_iter().rev() {
        match Segment::open(volume, folder, number) {
            Err(LogError::Damaged(_)) => {}
            opened => return opened.map(Some),
        }
    }
    Ok(None)
}

impl Repair {
    pub(super) fn plan(
        log: LogId,
        label: String,
        site: Site,
        damage: String,
        journalled: Option<Opening>,
        reaches: &Reaches,
    ) -> Result<Self, LogError> {
        let opened = reaches.raise(log, journalled);
        let (volume, source) = (&site.volume, Replacement::of(&site.folder).source());
        let lost = match log {
            LogId::Slot(_) if newest_readable(volume, &source)?.is_none() => {
                "every committed offset of its groups".into()
            }
            LogId::Slot(_) => "the commits in the damaged part, so its groups may read some records again".into(),
            LogId::Partition(_) => {
                let found = salvage(volume, &source, opened)?;
                let lost: Vec<_> =
                    found.lost.iter().map(|range| format!("{} to {}", range.start, range.end.0 - 1)).collect();
                let known = if lost.is_empty() { "no known offset".into() } else { format!("offsets {}", list(lost)) };
                let kept = count(found.kept.iter().map(|range| range.end.0 - range.start.0).sum::<u64>(), "record");
                let next = found.next;
                let unknown =
                    format!(". Any records from offset {next} on are lost too, and their offsets are used again");
                let unknown = if found.may_have_gone_further && opened == journalled { &unknown } else { "" };
                format!("{known}; it keeps {kept}, and goes on from offset {next}{unknown}")
            }
        };
        Ok(Self { log, label, site, loss: Loss { damage, lost }, opened })
    }

    pub(super) fn carry_out(&self, claimant: &Claimant, kept: &Path, now: WallTime) -> Result<(), LogError> {
        let Site { volume, root, folder } = &self.site;
        let (volume, replacement) = (Arc::new(*volume), Replacement::of(folder));
        let fresh = replacement.begin()?;
        if let LogId::Partition(_) = self.log {
            rebuild(volume.clone(), folder, &fresh, claimant, self.opened, now)?;
        } else if let Some(old) = newest_readable(&*volume, folder)? {
            let prologue = &old.header().prologue;
            let mut log = LogWriter::claim(volume.clone(), &fresh, claimant, Tie::SameName, |_| Ok(prologue.clone()))?;
            let bytes = old.read_to_end(old.start())?;
            Frame::all_in(old.header().id, old.start(), &bytes)
                .try_for_each(|frame| log.append(&[frame.payload]).map(drop))?;
            log.close(Offset(0))?;
        }
        replacement.swap(&*volume, &aside(root, kept, folder))
    }
}
