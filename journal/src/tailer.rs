//! Follows a live journal, on this host or another.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::cursor::{Cursor, Entry, Visit};
use crate::error::LogError;
use crate::fenced::{Fence, Sealed, Segment, check_end};
use crate::ids::Sequence;
use crate::layout::Folders;
use crate::snapshot;
use crate::state::ClusterState;
use crate::volume::{Access, Volume};

#[derive(Debug)]
pub struct Tailer {
    volume: Arc<dyn Volume>,
    folder: PathBuf,
    cursor: Cursor,
    segment: Option<Segment>,
    fence: Option<Fence>,
    /// The journal's end has yet to be held against its fence.
    is_unchecked: bool,
}

impl Tailer {
    /// Starts from the newest usable snapshot. The journal need not exist yet, but one that has lost its end is damaged.
    pub fn open(volume: Arc<dyn Volume>, folders: &Folders) -> Self {
        let cursor = snapshot::latest(&*volume, folders, |_| true);
        Self { is_unchecked: true, ..Self::resume(volume, folders, cursor) }
    }

    /// As [`Tailer::open`], from early enough to come across `decision`.
    pub fn open_before(volume: Arc<dyn Volume>, folders: &Folders, decision: Sequence) -> Self {
        let cursor = snapshot::latest(&*volume, folders, |head| head.sequence < decision);
        Self::resume(volume, folders, cursor)
    }

    pub fn resume(volume: Arc<dyn Volume>, folders: &Folders, cursor: Cursor) -> Self {
        Self { volume, folder: folders.journal.clone(), cursor, segment: None, fence: None, is_unchecked: false }
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Applies all that has become history. After an error, what came before it stays applied, and the next poll
    /// reads the same place again. `Unconfirmed` and `Torn` recur for as long as they are true.
    pub fn poll(&mut self, mut visit: impl FnMut(Entry<'_>, &ClusterState)) -> Result<(), LogError> {
        self.poll_until(&mut |entry, state| {
            visit(entry, state);
            ControlFlow::Continue(())
        })
    }

    pub fn poll_until(&mut self, visit: Visit<'_>) -> Result<(), LogError> {
        match self.advance(visit) {
            // A frame can look broken because it was being written, and NFS can return zeros that later become data.
            Err(LogError::Damaged(_)) => self.advance(visit),
            advanced => advanced,
        }?;
        if self.is_unchecked {
            check_end(&*self.volume, &self.folder)?;
            self.is_unchecked = false;
        }
        Ok(())
    }

    /// An error drops both handles, so the next attempt reads through fresh ones.
    fn advance(&mut self, visit: Visit<'_>) -> Result<(), LogError> {
        let (volume, fence) = (&*self.volume, self.fence.take());
        let found = match self.segment.take() {
            None => Segment::find(volume, &self.folder, self.cursor.segment())?,
            segment => segment,
        };
        let Some(mut segment) = found else { return Ok(()) };
        loop {
            let number = segment.header().number;
            // The first pass does not ask the fence, since a copy of a journal may have an older one or none.
            let closed = fence.as_ref().map_or(Ok(true), |fence| fence.is_up(number))?;
            let next = if closed { Segment::find(volume, &self.folder, number.next()) } else { Ok(None) };
            let cut =
                next.as_ref().ok().and_then(Option::as_ref).map(|next| segment.cut_by(next.header())).transpose()?;
            let bytes = segment.read_to_end(self.cursor.position_in(&segment))?;
            if self.cursor.consume(&segment, &bytes, cut, visit)?.is_break() {
                return Ok(());
            }
            match next? {
                Some(next) => segment = next,
                None => break,
            }
        }
        self.fence = fence.or_else(|| Fence::open(volume, &self.folder, Access::Read).ok());
        self.segment = Some(segment);
        Ok(())
    }

    /// The state at a claim's cut, last frame included. `None` if the journal has already gone past that segment.
    pub(crate) fn finish(mut self, sealed: &Sealed<'_>) -> Result<Option<ClusterState>, LogError> {
        self.poll(|_, _| {})?;
        if self.cursor.segment() != sealed.segment.header().number {
            return Ok(None);
        }
        let bytes = sealed.segment.read_to_end(self.cursor.position_in(sealed.segment))?;
        let _ = self.cursor.consume(sealed.segment, &bytes, Some(sealed.cut), &mut |_, _| ControlFlow::Continue(()))?;
        Ok(Some(self.cursor.into_state()))
    }
}
