//! A place in the journal and the state up to it. Every reader turns bytes into state here.

use std::ops::ControlFlow;
use std::path::Path;

use crate::codec;
use crate::decision::Decision;
use crate::error::LogError;
use crate::fenced::{Claimant, Ending, Frame, Header, Scan, Segment};
use crate::ids::{ChainHash, ControllerEpoch, LogEpoch, SegmentNumber};
use crate::record;
use crate::state::{ClusterState, Head, Rejection, Violation};

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub path: &'a Path,
    pub position: u64,
}

/// Why a whole, well-formed decision is not history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A deposed controller wrote it.
    PastTheCut,
    /// A higher controller epoch had been applied.
    StaleEpoch,
}

/// What a reader comes across. It is shown with the state as it is before the entry takes effect.
#[derive(Debug)]
pub enum Entry<'a> {
    /// The start of a segment.
    Segment(&'a Header),
    Decision {
        decision: &'a Decision,
        hash: ChainHash,
    },
    /// An event of the decision just applied broke an invariant.
    Violation(Violation),
    Rejected {
        decision: &'a Decision,
        writer: &'a Claimant,
        why: Refusal,
        at: Place<'a>,
    },
    /// Bytes past a cut. The decisions among them follow as `Rejected`.
    Fenced {
        len: usize,
        writer: &'a Claimant,
        at: Place<'a>,
    },
    /// The last segment ends in a decision that no commit mark follows yet.
    Unconfirmed {
        decision: &'a Decision,
        at: Place<'a>,
    },
    /// The last segment ends in part of a frame.
    Torn {
        len: usize,
        at: Place<'a>,
    },
}

pub(crate) type Visit<'v> = &'v mut dyn FnMut(Entry<'_>, &ClusterState) -> ControlFlow<()>;

#[derive(Clone, Debug, Default)]
pub struct Cursor {
    state: ClusterState,
    segment: SegmentNumber,
    /// Absent until the segment's header has been read.
    position: Option<u64>,
    claimed: LogEpoch,
}

impl Head {
    /// The last decision before a journal segment, from its prologue.
    pub fn before(segment: &Segment) -> Result<Self, LogError> {
        let head = codec::decode(&segment.header().prologue);
        head.map_err(|error| LogError::damaged(segment.path(), 0, format!("it is not a journal segment: {error}")))
    }
}

impl Cursor {
    pub(crate) fn at_start_of(segment: SegmentNumber, state: ClusterState) -> Self {
        Self { state, segment, ..Self::default() }
    }

    pub fn state(&self) -> &ClusterState {
        &self.state
    }

    pub fn into_state(self) -> ClusterState {
        self.state
    }

    pub fn segment(&self) -> SegmentNumber {
        self.segment
    }

    /// The highest epoch that has claimed the journal, whether or not it went on to decide anything.
    pub fn epoch(&self) -> ControllerEpoch {
        self.state.head().epoch.max(ControllerEpoch(self.claimed.0))
    }

    pub(crate) fn position_in(&self, segment: &Segment) -> u64 {
        self.position.unwrap_or(segment.start())
    }

    /// Applies the history in `bytes`, which run from the cursor. With a `cut`, it moves on to the next segment.
    /// After an error it can be called again; after a `Break` in the middle of a segment it cannot.
    pub(crate) fn consume(
        &mut self,
        segment: &Segment,
        bytes: &[u8],
        cut: Option<u64>,
        visit: Visit<'_>,
    ) -> Result<ControlFlow<()>, LogError> {
        let header = segment.header();
        if self.position.is_none() {
            if Head::before(segment)? != self.state.head() {
                return Err(LogError::damaged(segment.path(), 0, "it does not continue from the decisions before it"));
            }
            if visit(Entry::Segment(header), &self.state).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            self.claimed = self.claimed.max(header.writer.epoch);
        }
        let mut scan = Scan::new(header.id, *self.position.get_or_insert(segment.start()), bytes, cut);
        for frame in scan.by_ref() {
            if self.apply_frame(segment, frame, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            self.position = Some(frame.end());
        }
        let end = self.position_in(segment);
        let flow = self.describe(segment, end, scan.ending().intact(segment.path())?, visit);
        if cut.is_some() {
            (self.segment, self.position) = (self.segment.next(), None);
        }
        Ok(flow)
    }

    fn apply_frame(
        &mut self,
        segment: &Segment,
        frame: Frame<'_>,
        visit: Visit<'_>,
    ) -> Result<ControlFlow<()>, LogError> {
        let (writer, at) = (&segment.header().writer, Place { path: segment.path(), position: frame.position });
        let damaged = |problem: String| LogError::damaged(at.path, at.position, problem);
        let records = record::decode(at.path, frame)?;

        // A frame is applied whole or not at all, so that reading it again is safe.
        let mut head = self.state.head();
        for record in &records {
            let Decision { sequence, epoch, .. } = record.decision;
            match head.admit(&record.decision) {
                Err(Rejection::StaleEpoch { .. }) => continue,
                Err(rejection) => return Err(damaged(format!("a decision is out of place: {rejection}"))),
                Ok(()) if LogEpoch::from(epoch) != writer.epoch => {
                    return Err(damaged(format!(
                        "decision #{sequence} has epoch {epoch}, in a segment of epoch {}",
                        writer.epoch
                    )));
                }
                Ok(()) if !record.follows(head.hash) => {
                    return Err(damaged(format!("the hash chain breaks at decision #{sequence}")));
                }
                Ok(()) => head = Head::at(&record.decision, record.hash),
            }
        }

        let mut apply = |record: &record::Record<'_>| {
            let decision = &record.decision;
            if self.state.head().admit(decision).is_err() {
                return visit(Entry::Rejected { decision, writer, why: Refusal::StaleEpoch, at }, &self.state);
            }
            visit(Entry::Decision { decision, hash: record.hash }, &self.state)?;
            let violations = self.state.apply(decision, record.hash).unwrap_or_default();
            violations.into_iter().try_for_each(|violation| visit(Entry::Violation(violation), &self.state))
        };
        Ok(records.iter().try_for_each(&mut apply))
    }

    fn describe(&self, segment: &Segment, end: u64, ending: Ending<'_>, visit: Visit<'_>) -> ControlFlow<()> {
        let (header, path) = (segment.header(), segment.path());
        let writer = &header.writer;
        match ending {
            Ending::Cut { position, fenced } if !fenced.is_empty() => {
                visit(Entry::Fenced { len: fenced.len(), writer, at: Place { path, position } }, &self.state)?;
                for frame in Frame::all_in(header.id, position, fenced) {
                    let at = Place { path, position: frame.position };
                    for record in record::decode(path, frame).unwrap_or_default() {
                        visit(
                            Entry::Rejected { decision: &record.decision, writer, why: Refusal::PastTheCut, at },
                            &self.state,
                        )?;
                    }
                }
            }
            Ending::Open { unconfirmed, torn_len } => {
                for record in unconfirmed.and_then(|frame| record::decode(path, frame).ok()).unwrap_or_default() {
                    visit(
                        Entry::Unconfirmed { decision: &record.decision, at: Place { path, position: end } },
                        &self.state,
                    )?;
                }
                if torn_len > 0 {
                    let position = unconfirmed.map_or(end, |frame| frame.end());
                    visit(Entry::Torn { len: torn_len, at: Place { path, position } }, &self.state)?;
                }
            }
            Ending::Cut { .. } | Ending::Corrupt { .. } => {}
        }
        ControlFlow::Continue(())
    }
}
