//! The controller's end of the journal.

use std::sync::Arc;

use crate::cursor::Cursor;
use crate::decision::{Cause, Decision, Event};
use crate::error::LogError;
use crate::fenced::{Claimant, Closing, CutOff, Header, LogWriter, Tie};
use crate::ids::{ControllerEpoch, Offset, WallTime};
use crate::layout::Folders;
use crate::state::ClusterState;
use crate::tailer::Tailer;
use crate::volume::Volume;
use crate::{codec, payload};

#[derive(Debug)]
pub struct Journal {
    log: LogWriter,
    state: ClusterState,
    staged: Vec<u8>,
    segment_len: u64,
    /// What the claim cut off, until a decision tells of it.
    untold: Vec<CutOff>,
}

impl Journal {
    /// Each segment has a snapshot, so this bounds what a start or a point-in-time read has to replay.
    const SEGMENT_LEN: u64 = 2 << 20;

    /// Fences the last controller and reads all that it left. `from` is any earlier place in this journal.
    pub fn claim(
        volume: Arc<dyn Volume>,
        folders: &Folders,
        claimant: &Claimant,
        from: &Cursor,
    ) -> Result<Self, LogError> {
        let mut recovered = None;
        let log = LogWriter::claim(volume.clone(), &folders.journal, claimant, Tie::SameIncarnation, |sealed| {
            recovered = match sealed {
                Some(sealed) => Tailer::resume(volume.clone(), folders, from.clone()).finish(&sealed)?,
                None => Some(ClusterState::default()).filter(|empty| empty == from.state()),
            };
            let state = recovered.as_ref().ok_or_else(|| LogError::Io {
                action: "claim",
                path: folders.journal.clone(),
                error: std::io::Error::new(
                    std::io::ErrorKind::NotFound,
                    "its last segment is not the last that was read",
                ),
            })?;
            Ok(codec::encode(&state.head()))
        })?;
        let (state, untold) = (recovered.unwrap_or_default(), log.cut_off().to_vec());
        Ok(Self { log, state, staged: Vec::new(), segment_len: Self::SEGMENT_LEN, untold })
    }

    /// Rolls to a new segment once this many bytes are written.
    #[cfg(test)]
    pub(crate) fn rolling_at(self, segment_len: u64) -> Self {
        Self { segment_len, ..self }
    }

    /// The state with every staged decision applied. It is history only once they are committed.
    pub fn state(&self) -> &ClusterState {
        &self.state
    }

    /// The header of the segment being written.
    pub fn segment(&self) -> &Header {
        self.log.segment().header()
    }

    /// Makes `events` the next decision of the next commit. The first also notes whatever the claim cut off.
    pub fn stage(&mut self, time: WallTime, cause: Cause, mut events: Vec<Event>) -> Decision {
        let (head, writer) = (self.state.head(), &self.log.segment().header().writer);
        let (epoch, controller) = (ControllerEpoch(writer.epoch.0), writer.name.node_id());
        let noted = |cut: CutOff| {
            let note = Box::new(cut.note("saw that the journal "));
            Event::Noted { broker: controller, number: None, note }
        };
        events.extend(self.untold.drain(..).map(noted));
        let decision = Decision { sequence: head.sequence.next(), epoch, controller, time, cause, events };
        let hash = payload::encode(&decision, head.hash, &mut self.staged);
        match self.state.apply(&decision, hash) {
            Ok(violations) => {
                violations.iter().for_each(|violation| tracing::error!(%violation, "decided something impossible"))
            }
            Err(rejection) => tracing::error!(%rejection, "decided out of turn"),
        }
        decision
    }

    /// Writes what is staged, then the commit mark that lets tailers apply it. After an error the decisions may or
    /// may not be history, and the journal must be claimed afresh.
    pub fn commit(&mut self) -> Result<(), LogError> {
        if self.staged.is_empty() {
            return Ok(());
        }
        self.log.append(&[&std::mem::take(&mut self.staged)])?;
        if self.log.end() >= self.segment_len {
            // The new segment's cut vouches for the frame, as a mark would.
            self.log.roll(codec::encode(&self.state.head()))
        } else {
            self.log.append(&[]).map(drop)
        }
    }

    /// The step that closes the journal at what has been committed.
    pub fn closing(&self) -> Option<Closing> {
        self.log.closing(Offset(0))
    }

    /// Succeeds only if no other controller has claimed the journal.
    pub fn check(&mut self) -> Result<(), LogError> {
        self.log.check()
    }
}
