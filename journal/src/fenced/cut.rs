//! The bytes that a claim leaves out of history because they are not a whole frame.

use std::path::Path;

use super::frame::Frame;
use super::header::{Claimant, Header};
use super::segment::Segment;
use crate::ids::{LogEpoch, SegmentNumber};
use crate::note::Note;
use crate::volume::Volume;

/// It bounds a takeover's reads, however many leaders in a row died before they could report.
const LOOK_BACK_SEGMENTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CutOff {
    pub(crate) segment: SegmentNumber,
    pub(crate) writer: Claimant,
    pub(crate) position: u64,
    pub(crate) bytes: u64,
}

impl CutOff {
    /// The kind of its [`Note`].
    pub const KIND: &str = "tailCut";

    pub(super) fn of(header: &Header, position: u64, bytes: u64) -> Option<Self> {
        (bytes > 0).then(|| Self { segment: header.number, writer: header.writer.clone(), position, bytes })
    }

    /// What was cut off by the claims up to `last` that came after epoch `reported`, newest first. Their leaders died
    /// before the journal heard from them. It is evidence only, so whatever cannot be read ends it.
    pub(super) fn unreported(volume: &dyn Volume, folder: &Path, last: &Header, reported: LogEpoch) -> Vec<Self> {
        let (mut found, mut next) = (Vec::new(), last.clone());
        for _ in 0..LOOK_BACK_SEGMENTS {
            let Some(number) = next.number.0.checked_sub(1).filter(|_| next.writer.epoch > reported) else { break };
            let Ok(segment) = Segment::open(volume, folder, SegmentNumber(number)) else { break };
            let Ok(cut) = segment.cut_by(&next) else { break };
            let rest = segment.read_to_end(cut).unwrap_or_default();
            // A whole frame there is a deposed writer's, and came after the claim.
            if Frame::parse(segment.header().id, cut, &rest).is_none() {
                found.extend(Self::of(segment.header(), cut, rest.len() as u64));
            }
            next = segment.header().clone();
        }
        found
    }

    /// `lead_in` joins the note's subject to "was cut".
    pub fn note(&self, lead_in: &str) -> Note {
        let Self { segment, writer: Claimant { name, epoch, .. }, position, bytes } = self;
        let text = format!(
            "{lead_in}was cut at byte {position} of segment {segment}, where {name} (epoch {epoch}) left {bytes} bytes \
             that are not a whole write: a write that was broken off, or damage"
        );
        Note::new(Self::KIND, text)
            .with("segment", segment.0.cast_signed())
            .with("position", position.cast_signed())
            .with("bytes", bytes.cast_signed())
            .with("writer", name.to_string())
            .with("writerEpoch", i64::from(epoch.0))
    }
}
