//! A log is never repaired in place: a new folder is built beside it, and then takes its name.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_journal::fenced::{Claimant, Fence, Frame, LogWriter, Segment, Tie, numbers, segment_path};
use tenure_journal::ids::{LogId, Offset, SegmentNumber, WallTime};
use tenure_journal::state::Opening;
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, LogError};
use tenure_storage::partition::{rebuild, salvage};

use super::diagnosis::Loss;
use crate::audit::inventory::Site;
use crate::audit::words::{count, list};

/// The folder that is to replace a log's. Its name says whether it is complete.
pub(in crate::audit) struct Replacement {
    folder: PathBuf,
    building: PathBuf,
    built: PathBuf,
}

/// Where a path on the volume at `root` is kept, once it has been replaced.
pub(super) fn aside(root: &Path, kept: &Path, path: &Path) -> PathBuf {
    root.join(kept).join(path.strip_prefix(root).unwrap_or(path))
}

fn rename(from: &Path, to: &Path) -> Result<(), LogError> {
    let sync = |path: &Path| path.parent().map_or(Ok(()), |parent| fs::File::open(parent)?.sync_all());
    fs::rename(from, to).and_then(|()| sync(to)).and_then(|()| sync(from)).during("rename", from)
}

impl Replacement {
    pub(in crate::audit) fn of(folder: &Path) -> Self {
        let (building, built) = (folder.with_added_extension("rebuilding"), folder.with_added_extension("rebuilt"));
        Self { folder: folder.to_owned(), building, built }
    }

    /// Whether the old folder has been set aside, and the new one has yet to take its name.
    pub(in crate::audit) fn was_interrupted(&self) -> bool {
        self.built.exists() && !self.folder.exists()
    }

    /// Where the log is now.
    pub(super) fn source(&self) -> PathBuf {
        if self.was_interrupted() { self.built.clone() } else { self.folder.clone() }
    }

    pub(super) fn finish(&self) -> Result<(), LogError> {
        rename(&self.built, &self.folder)
    }

    /// An empty folder to build in. What an earlier attempt left is a copy, of a log that is still in its place.
    pub(super) fn begin(&self) -> Result<PathBuf, LogError> {
        if self.was_interrupted() {
            self.finish()?;
        }
        if self.building.exists() {
            fs::remove_dir_all(&self.building).during("remove", &self.building)?;
        }
        // The log's own folder may be what was lost, and its topic's with it.
        for folder in [&self.folder, &self.building] {
            fs::create_dir_all(folder).during("create", folder)?;
        }
        Ok(self.building.clone())
    }

    pub(super) fn swap(&self, volume: &dyn Volume, aside: &Path) -> Result<(), LogError> {
        // A writer that was only paused still has the old files open, and must acknowledge nothing.
        let fence = Fence::open(volume, &self.folder, Access::WriteOrCreate)?;
        let past_closed = fence.highest_closed()?.map(SegmentNumber::next);
        fence.raise(numbers(volume, &self.folder)?.pop().max(past_closed).unwrap_or_default())?;
        drop(fence);
        let parent = aside.parent().unwrap_or(aside);
        volume.create_folder(parent).during("create", parent)?;
        if self.built.exists() {
            rename(&self.built, &aside.with_added_extension("rebuilt"))?;
        }
        rename(&self.building, &self.built)?;
        rename(&self.folder, aside)?;
        self.finish()
    }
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
        opened: Option<Opening>,
    ) -> Result<Self, LogError> {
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
                let unknown = if found.may_have_gone_further { &unknown } else { "" };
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
