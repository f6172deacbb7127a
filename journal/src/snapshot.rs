//! The state at the start of each journal segment. Snapshots are a cache: deleting them changes no answer.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::codec;
use crate::cursor::{Cursor, Entry};
use crate::error::{During, LogError};
use crate::fenced::Segment;
use crate::ids::{FormatVersion, SegmentNumber};
use crate::layout::Folders;
use crate::state::{ClusterState, Head};
use crate::tailer::Tailer;
use crate::volume::{Access, Volume};

const MAGIC: [u8; 8] = *b"TENURSNP";

pub fn path(folders: &Folders, segment: SegmentNumber) -> PathBuf {
    folders.snapshots.join(format!("{:020}{}", segment.0, suffix()))
}

/// The state's layout changes with the format, and a build uses only its own format's snapshots.
fn suffix() -> String {
    format!(".v{}.snapshot", FormatVersion::CURRENT)
}

/// The segments that have a snapshot, in order.
pub fn numbers(volume: &dyn Volume, folders: &Folders) -> Result<Vec<SegmentNumber>, LogError> {
    let suffix = suffix();
    let parse =
        |name: &String| name.strip_suffix(&suffix).filter(|digits| digits.len() == 20)?.parse().ok().map(SegmentNumber);
    let mut numbers: Vec<_> = volume.names(&folders.snapshots)?.iter().filter_map(parse).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn prefix() -> Vec<u8> {
    [&MAGIC[..], &FormatVersion::CURRENT.0.to_le_bytes()].concat()
}

pub fn read(volume: &dyn Volume, folders: &Folders, segment: SegmentNumber) -> Result<ClusterState, LogError> {
    let path = path(folders, segment);
    let bytes = volume.read(&path)?;
    let checked =
        bytes.split_last_chunk().filter(|(covered, checksum)| **checksum == crc32fast::hash(covered).to_le_bytes());
    let (covered, _) = checked.ok_or_else(|| LogError::damaged(&path, 0, "the snapshot fails its checksum"))?;
    let body = covered
        .strip_prefix(&prefix()[..])
        .ok_or_else(|| LogError::damaged(&path, 0, "it is not a snapshot of this format version"))?;
    codec::decode(body).map_err(|error| LogError::damaged(&path, 0, error))
}

/// The newest snapshot that is `early_enough` and that its segment's header agrees with, or else the journal's start.
pub(crate) fn latest(volume: &dyn Volume, folders: &Folders, early_enough: impl Fn(&Head) -> bool) -> Cursor {
    newest_of(volume, folders, &numbers(volume, folders).unwrap_or_default(), early_enough)
}

fn newest_of(
    volume: &dyn Volume,
    folders: &Folders,
    numbers: &[SegmentNumber],
    early_enough: impl Fn(&Head) -> bool,
) -> Cursor {
    let usable = |&number: &SegmentNumber| {
        let head = Head::before(&Segment::open(volume, &folders.journal, number).ok()?).ok().filter(&early_enough)?;
        let state = read(volume, folders, number).ok().filter(|state| state.head() == head)?;
        Some(Cursor::at_start_of(number, state))
    };
    numbers.iter().rev().find_map(usable).unwrap_or_default()
}

/// Writes every snapshot that is missing, up to that of segment `last`. They depend only on the journal, so it does
/// not matter who does this, or how many at once.
pub fn restore(volume: &Arc<dyn Volume>, folders: &Folders, last: SegmentNumber) -> Result<(), LogError> {
    let present = numbers(&**volume, folders)?;
    let is_missing = |number: &SegmentNumber| number.0 > 0 && present.binary_search(number).is_err();
    let Some(first) = (0..=last.0).map(SegmentNumber).find(is_missing) else { return Ok(()) };
    volume.create_folder(&folders.snapshots).during("create", &folders.snapshots)?;

    let cursor = newest_of(&**volume, folders, &present[..present.partition_point(|number| *number < first)], |_| true);
    let mut written = Ok(());
    Tailer::resume(volume.clone(), folders, cursor).poll_until(&mut |entry, state| {
        let Entry::Segment(header) = entry else { return ControlFlow::Continue(()) };
        if is_missing(&header.number) {
            let mut bytes = prefix();
            codec::encode_into(state, &mut bytes);
            bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
            written = volume.replace(&path(folders, header.number), Access::CreateNew, &bytes);
        }
        if written.is_ok() && header.number < last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    let names = volume.names(&folders.snapshots)?;
    let mut outdated = names.iter().filter(|name| name.ends_with(".snapshot") && !name.ends_with(&suffix()));
    outdated.try_for_each(|name| volume.discard(&folders.snapshots.join(name)))
}
