//! Questions about a journal that need no replay, and so stay quick however long it is.

use crate::decision::Decision;
use crate::error::LogError;
use crate::fenced::{FRAME_HEADER_LEN, Frame, Scan, Segment, numbers, segment_path};
use crate::ids::{SegmentNumber, Sequence, WallTime};
use crate::layout::Folders;
use crate::state::Head;
use crate::volume::Volume;
use crate::{payload, replay};

/// What the first bytes of a segment, and of its successor, say about it.
#[derive(Debug)]
struct Outline {
    number: SegmentNumber,
    before: Head,
    /// Read without a checksum, so good only for choosing what to read properly.
    first_time: Option<WallTime>,
    cut: Option<u64>,
}

#[derive(Debug)]
pub struct Survey<'a> {
    volume: &'a dyn Volume,
    folders: &'a Folders,
    /// Up to the first header that cannot be read.
    segments: Vec<Outline>,
    damage: Option<LogError>,
}

impl<'a> Survey<'a> {
    /// Reads every segment's header.
    pub fn take(volume: &'a dyn Volume, folders: &'a Folders) -> Self {
        let mut survey = Self { volume, folders, segments: Vec::new(), damage: None };
        survey.damage = survey.read_headers().err();
        survey
    }

    fn read_headers(&mut self) -> Result<(), LogError> {
        let (volume, folder) = (self.volume, &self.folders.journal);
        let Some(last) = numbers(volume, folder)?.pop() else { return Ok(()) };
        let mut previous: Option<Segment> = None;
        for number in (0..=last.0).map(SegmentNumber) {
            let found = Segment::open(volume, folder, number).map(Some);
            let Some(segment) = found.or_else(|_| Segment::find(volume, folder, number))? else { break };
            if let Some((outline, previous)) = self.segments.last_mut().zip(previous) {
                outline.cut = Some(previous.cut_by(segment.header())?);
            }
            let opening = segment.read(segment.start() + FRAME_HEADER_LEN as u64, 128)?;
            let first_time = payload::stamps(&opening).next().map(|(_, time)| time);
            self.segments.push(Outline { number, before: Head::before(&segment)?, first_time, cut: None });
            previous = Some(segment);
        }
        Ok(())
    }

    /// Shows `visit` the sequence number and time of each decision in a segment.
    fn scan(&self, outline: &Outline, mut visit: impl FnMut(Sequence, WallTime)) -> Result<(), LogError> {
        let segment = Segment::open(self.volume, &self.folders.journal, outline.number)?;
        let whole: &[u8] = if outline.cut.is_some() { &replay::map(&segment)? } else { &segment.read_to_end(0)? };
        let bytes = whole.get(segment.start() as usize..).unwrap_or_default();
        let mut scan = Scan::new(segment.header().id, segment.start(), bytes, outline.cut);
        scan.by_ref()
            .flat_map(|frame| payload::stamps(frame.payload))
            .for_each(|(sequence, time)| visit(sequence, time));
        scan.ending().intact(segment.path())?;
        if outline.cut.is_none() { segment.check_length(self.volume, &self.folders.journal) } else { Ok(()) }
    }

    /// The times of the first and last decisions.
    pub fn times(&self) -> Option<(WallTime, WallTime)> {
        let mut first = None;
        for outline in self.segments.iter().filter(|outline| outline.first_time.is_some()) {
            let _ = self.scan(outline, |_, time| _ = first.get_or_insert(time));
            if first.is_some() {
                break;
            }
        }
        let outline = self.segments.last()?;
        let mut last = outline.before.time;
        // Damage ends the journal early here, and is reported by whatever reads it.
        let _ = self.scan(outline, |_, time| last = time);
        Some((first?, last))
    }

    /// The decision that was the latest at `time`; zero before the first. There are several if a clock stepped back.
    pub fn latest_at(&self, time: WallTime) -> Vec<Sequence> {
        let mut found = Vec::new();
        for (index, outline) in self.segments.iter().enumerate() {
            let is_first = outline.before.sequence == Sequence(0);
            let mut latest = (outline.before.sequence, if is_first { WallTime(i64::MIN) } else { outline.before.time });
            let end = self.segments.get(index + 1).map(|next| next.before.time);
            let bounds = [latest.1, outline.first_time.unwrap_or(latest.1), end.unwrap_or(WallTime(i64::MAX))];
            if bounds.iter().all(|bound| *bound <= time) || bounds.iter().all(|bound| *bound > time) {
                continue;
            }
            let scanned = self.scan(outline, |sequence, decided| {
                found.extend((latest.1..decided).contains(&time).then_some(latest.0));
                latest = (sequence, decided);
            });
            if (end.is_none() || scanned.is_err()) && latest.1 <= time {
                found.push(latest.0);
            }
        }
        found
    }

    /// The first damage in any header, or in the frames of the newest `budget` bytes.
    pub fn check(self, budget: u64) -> Result<(), LogError> {
        let mut len = 0;
        let within_budget = |outline: &&Outline| {
            len = outline.cut.unwrap_or_default().saturating_add(len);
            len <= budget
        };
        let skipped = self.segments.len() - self.segments.iter().rev().take_while(within_budget).count();
        for outline in &self.segments[skipped..] {
            // Its writer may be in the middle of a frame, so read again before calling it damage.
            self.scan(outline, |_, _| {}).or_else(|_| self.scan(outline, |_, _| {}))?;
        }
        self.damage.map_or(Ok(()), Err)
    }
}

/// Shows `visit` each decision that can still be decoded in the segments from `first` on, whatever lies between them.
/// Those past a cut are left out. Nothing here is known to be history: it is what a recovery has to go on.
pub fn salvage(
    volume: &dyn Volume,
    folders: &Folders,
    first: SegmentNumber,
    mut visit: impl FnMut(&Decision),
) -> Result<(), LogError> {
    for number in numbers(volume, &folders.journal)?.into_iter().filter(|number| *number >= first) {
        let next = Segment::open(volume, &folders.journal, number.next()).ok();
        let named = next.and_then(|next| next.header().previous);
        // The successor names a segment's id even when its own header is gone.
        let own = Segment::open(volume, &folders.journal, number).ok().map(|segment| segment.header().id);
        let Some(id) = own.or(named.map(|named| named.id)) else { continue };
        let cut = named.filter(|named| named.id == id).map_or(u64::MAX, |named| named.cut);
        let path = segment_path(&folders.journal, number);
        let bytes = volume.read(&path)?;
        for frame in Frame::all_in(id, 0, &bytes).filter(|frame| frame.end() <= cut) {
            for record in payload::decode(&path, frame).unwrap_or_default() {
                visit(&record.decision);
            }
        }
    }
    Ok(())
}
