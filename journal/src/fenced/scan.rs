//! Which of a segment's frames are history, and what the rest of its bytes are.

use std::path::Path;

use super::frame::Frame;
use crate::error::LogError;
use crate::ids::SegmentId;
use crate::shortcut::Shortcut;

/// What lies where history stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending<'a> {
    /// The segment is sealed. A whole frame past the cut is a deposed writer's, and was never acknowledged. Other bytes
    /// there are what the claim could not read.
    Cut {
        position: u64,
        fenced: &'a [u8],
    },
    /// The segment is the last. No later frame vouches for `unconfirmed` yet, and `torn_len` bytes follow it: a
    /// write that is under way, or that a crash broke off.
    Open {
        unconfirmed: Option<Frame<'a>>,
        torn_len: usize,
    },
    Corrupt {
        position: u64,
        problem: &'static str,
    },
}

/// Yields the frames that are history, in order.
#[derive(Clone, Debug)]
pub struct Scan<'a> {
    segment: SegmentId,
    position: u64,
    rest: &'a [u8],
    cut: Option<u64>,
    /// The frame at `position`, if it was checked while it vouched for the one before.
    ahead: Option<Frame<'a>>,
}

impl<'a> Scan<'a> {
    /// `bytes` run from `position`, where a frame begins. `cut` comes from the successor's header, if there is one.
    pub fn new(segment: SegmentId, position: u64, bytes: &'a [u8], cut: Option<u64>) -> Self {
        let cut = match cut {
            Some(_) if Shortcut::NoCut.taken() => {
                Some(Frame::last_in(segment, position, bytes).map_or(position, |last| last.end()))
            }
            cut => cut,
        };
        Self { segment, position, rest: bytes, cut, ahead: None }
    }

    /// The end of the last frame yielded.
    pub fn position(&self) -> u64 {
        self.position
    }

    fn after(&self, frame: Frame<'a>) -> &'a [u8] {
        &self.rest[(frame.end() - self.position) as usize..]
    }

    /// Passes over any history that is left, and says what follows it.
    pub fn ending(mut self) -> Ending<'a> {
        self.by_ref().for_each(drop);
        let whole = Frame::parse(self.segment, self.position, self.rest);
        let (position, rest) = whole.map_or((self.position, self.rest), |frame| (frame.end(), self.after(frame)));
        let corrupt = |problem| Ending::Corrupt { position: self.position, problem };
        match (self.cut, whole) {
            (Some(cut), _) if cut == self.position => Ending::Cut { position: cut, fenced: self.rest },
            (Some(cut), _) if cut < self.position => {
                corrupt("the next segment cuts this one before frames that were read as history")
            }
            (Some(_), Some(_)) => corrupt("the next segment cuts this one in the middle of a frame"),
            (Some(cut), None) if cut > position + rest.len() as u64 => {
                corrupt("the file is shorter than the next segment says")
            }
            (Some(_), None) => corrupt("a frame before the cut fails its checksum"),
            (None, _) if Frame::all_in(self.segment, position, rest).next().is_some() => {
                Ending::Corrupt { position, problem: "a frame fails its checksum, and a whole one follows it" }
            }
            (None, unconfirmed) => Ending::Open { unconfirmed, torn_len: rest.len() },
        }
    }
}

impl<'a> Iterator for Scan<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        let frame = self.ahead.take().or_else(|| Frame::parse(self.segment, self.position, self.rest))?;
        let after = self.after(frame);
        let is_history = match self.cut {
            Some(cut) => frame.end() <= cut,
            // A writer begins a frame only once the one before is synced and has passed the fence.
            None => {
                self.ahead = Frame::parse(self.segment, frame.end(), after);
                self.ahead.is_some()
                    || Frame::all_in(self.segment, frame.end(), after).next().is_some()
                    || Shortcut::TrustLastFrame.taken()
            }
        };
        is_history.then(|| {
            (self.position, self.rest) = (frame.end(), after);
            frame
        })
    }
}

impl Ending<'_> {
    /// Turns corruption into an error that names the file.
    pub fn intact(self, path: &Path) -> Result<Self, LogError> {
        match self {
            Self::Corrupt { position, problem } => Err(LogError::damaged(path, position, problem)),
            ending => Ok(ending),
        }
    }
}
