//! One pass over a journal or a copy of one, for the audit commands. It never writes.

use std::ops::ControlFlow;

use crate::cursor::{Cursor, Entry};
use crate::error::{During, LogError};
use crate::fenced::Segment;
use crate::layout::Folders;
use crate::snapshot;
use crate::state::{ClusterState, Head};
use crate::volume::Volume;

#[derive(Debug)]
pub struct Replay<'a> {
    volume: &'a dyn Volume,
    folders: &'a Folders,
    cursor: Cursor,
}

impl<'a> Replay<'a> {
    pub fn from_start(volume: &'a dyn Volume, folders: &'a Folders) -> Self {
        Self { volume, folders, cursor: Cursor::default() }
    }

    /// Starts from the newest usable snapshot whose head is `early_enough`, or else from the start.
    pub fn from_snapshot(volume: &'a dyn Volume, folders: &'a Folders, early_enough: impl Fn(&Head) -> bool) -> Self {
        Self { volume, folders, cursor: snapshot::latest(volume, folders, early_enough) }
    }

    /// Shows `visit` each entry until it breaks, the journal ends, or damage is met. A decision that it breaks at is
    /// not applied. The cursor holds the state of the intact part either way; only after a whole pass can a tailer
    /// resume from it.
    pub fn run(
        mut self,
        mut visit: impl FnMut(Entry<'_>, &ClusterState) -> ControlFlow<()>,
    ) -> (Cursor, Result<(), LogError>) {
        let outcome = self.pass(&mut visit);
        (self.cursor, outcome)
    }

    fn pass(&mut self, visit: crate::cursor::Visit<'_>) -> Result<(), LogError> {
        let (volume, folder) = (self.volume, &self.folders.journal);
        let mut current = Segment::find(volume, folder, self.cursor.segment())?;
        while let Some(segment) = current {
            let number = segment.header().number.next();
            let next =
                Segment::open(volume, folder, number).map(Some).or_else(|_| Segment::find(volume, folder, number));
            let flow = match &next {
                Ok(Some(next)) => {
                    let (cut, map) = (segment.cut_by(next.header())?, map(&segment)?);
                    let bytes = map.get(segment.start() as usize..).unwrap_or_default();
                    self.cursor.consume(&segment, bytes, Some(cut), visit)?
                }
                // Its writer may be in the middle of a frame, so read again before calling it damage.
                _ => self.read_live(&segment, visit).or_else(|_| self.read_live(&segment, visit))?,
            };
            if flow.is_break() {
                break;
            }
            current = next?;
        }
        Ok(())
    }

    fn read_live(&mut self, segment: &Segment, visit: crate::cursor::Visit<'_>) -> Result<ControlFlow<()>, LogError> {
        let bytes = segment.read_to_end(self.cursor.position_in(segment))?;
        self.cursor.consume(segment, &bytes, None, visit)
    }
}

#[allow(unsafe_code)]
fn map(sealed: &Segment) -> Result<memmap2::Mmap, LogError> {
    let file = std::fs::File::open(sealed.path()).during("open", sealed.path())?;
    // SAFETY: Tenure never truncates a segment, and a sealed one changes only by being given the same bytes again
    // or by growing past its cut. An I/O error under the mapping ends this process, which is why brokers never map.
    unsafe { memmap2::Mmap::map(&file) }.during("map", sealed.path())
}
