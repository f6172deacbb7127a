//! Claim, append and roll. The order of the steps in each is what keeps acknowledged writes.

use std::cmp::Ordering;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fence::Fence;
use super::frame::{self, FRAME_HEADER_LEN, Frame, MAX_PAYLOAD_LEN};
use super::header::{Claimant, Header, Predecessor};
use super::segment::{self, Segment, segment_path};
use crate::error::{During, LogError};
use crate::ids::{SegmentId, SegmentNumber};
use crate::shortcut::Shortcut;
use crate::volume::{Access, Published, Volume};

/// Each lost race means that someone else made progress, so a claim that loses this often reports it instead.
const CLAIM_ATTEMPTS: usize = 8;

/// Who may claim at the epoch of the last segment's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// Only that very process: the journal's rule.
    SameIncarnation,
    /// Also that broker after a restart: the rule for partitions and slots.
    SameName,
}

/// The segment that a claim has just closed. All of it up to `cut` is history, if the claim succeeds.
#[derive(Debug)]
pub struct Sealed<'a> {
    pub segment: &'a Segment,
    pub cut: u64,
    pub last_frame: Option<Frame<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Writing,
    Fenced,
    /// A write, sync or check failed, so nothing is known about the segment's end.
    Failed,
}

/// The one writer of a log's last segment.
#[derive(Debug)]
pub struct LogWriter {
    volume: Arc<dyn Volume>,
    folder: PathBuf,
    fence: Arc<Fence>,
    segment: Arc<Segment>,
    end: u64,
    standing: Standing,
}

impl LogWriter {
    /// Takes over the log in `folder`, or creates it. `recover` reads what it needs from the segment being closed
    /// (there is none in a new log) and returns the new segment's prologue. It runs again if a race is lost.
    pub fn claim(
        volume: Arc<dyn Volume>,
        folder: &Path,
        claimant: &Claimant,
        tie: Tie,
        mut recover: impl FnMut(Option<Sealed<'_>>) -> Result<Vec<u8>, LogError>,
    ) -> Result<Self, LogError> {
        let mut lost_race = io::Error::other("other writers keep claiming it");
        for _ in 0..CLAIM_ATTEMPTS {
            match Self::try_claim(&volume, folder, claimant, tie, &mut recover) {
                Ok(Some(writer)) => return Ok(writer),
                Ok(None) => {}
                // Retention took a segment that a stale listing showed, or this host has yet to see a new one.
                Err(error) if error.is_not_found() => lost_race = io::Error::other(error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Err(lost_race).during("claim", folder)
    }

    fn try_claim(
        volume: &Arc<dyn Volume>,
        folder: &Path,
        claimant: &Claimant,
        tie: Tie,
        recover: &mut impl FnMut(Option<Sealed<'_>>) -> Result<Vec<u8>, LogError>,
    ) -> Result<Option<Self>, LogError> {
        let names = volume.names(folder)?;
        let listed = names.iter().filter_map(|name| segment::parse_name(name)).max();
        if listed.is_none() {
            volume.create_folder(folder).during("create", folder)?;
        }
        let fence = Fence::open(&**volume, folder, Access::WriteOrCreate)?;
        let (number, previous, prologue) = match listed.max(fence.highest_closed()?) {
            None => (SegmentNumber(0), None, recover(None)?),
            Some(last) => {
                let (previous, prologue) = close(&**volume, folder, &fence, last, claimant, tie, recover)?;
                (last.next(), Some(previous), prologue)
            }
        };
        let header = Header {
            id: SegmentId(volume.random_id()),
            number,
            writer: claimant.clone(),
            previous,
            moved: false,
            prologue,
        };
        let Some(segment) = link(&**volume, folder, &fence, &header)? else { return Ok(None) };
        for abandoned in names.iter().filter(|name| segment::is_temporary(name)) {
            let _ = volume.remove(&folder.join(abandoned));
        }
        let (volume, folder, end) = (volume.clone(), folder.to_owned(), segment.start());
        Ok(Some(Self {
            volume,
            folder,
            fence: Arc::new(fence),
            segment: Arc::new(segment),
            end,
            standing: Standing::Writing,
        }))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The segment being written. Readers may share it, up to [`Self::end`].
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    pub fn fence(&self) -> &Arc<Fence> {
        &self.fence
    }

    /// Where the next frame will begin.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Appends `parts` as one frame, and returns its position. Only `Ok` allows an acknowledgement; after an error
    /// the frame may or may not be history, and this writer refuses everything.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<u64, LogError> {
        if parts.iter().map(|part| part.len()).sum::<usize>() > MAX_PAYLOAD_LEN {
            return Err(io::Error::other("the frame is too large")).during("append to", self.segment.path());
        }
        self.step(|log| {
            let (segment, position) = (&log.segment, log.end);
            let bytes = frame::encode(segment.header().id, position, parts);
            segment.file.write_at(position, &bytes).during("write", segment.path())?;
            if Shortcut::CheckBeforeSync.taken() {
                log.check_fence()?;
            }
            if !Shortcut::NoSyncBeforeAck.taken() {
                segment.file.sync().during("sync", segment.path())?;
            }
            // A claim raises the fence before it reads. If the fence is still down now, any claim will find this frame.
            if !Shortcut::CheckBeforeSync.taken() && !Shortcut::NoWriterCheck.taken() {
                log.check_fence()?;
            }
            log.end += bytes.len() as u64;
            Ok(position)
        })
    }

    /// Succeeds only if nobody has claimed the log. An idle writer would not otherwise notice.
    pub fn check(&mut self) -> Result<(), LogError> {
        self.step(|log| log.check_fence())
    }

    /// Closes this segment and carries on in a new one.
    pub fn roll(&mut self, prologue: Vec<u8>) -> Result<(), LogError> {
        self.step(|log| log.link_next(prologue, false))
    }

    /// Ends the log with a segment that no claim can follow. `prologue` says where it went.
    pub fn leave(mut self, prologue: Vec<u8>) -> Result<(), LogError> {
        self.step(|log| log.link_next(prologue, true))
    }

    fn link_next(&mut self, prologue: Vec<u8>, moved: bool) -> Result<(), LogError> {
        let current = self.segment.header();
        self.fence.raise(current.number)?;
        let header = Header {
            id: SegmentId(self.volume.random_id()),
            number: current.number.next(),
            writer: current.writer.clone(),
            previous: Some(Predecessor { id: current.id, cut: self.end }),
            moved,
            prologue,
        };
        let segment = link(&*self.volume, &self.folder, &self.fence, &header)?.ok_or_else(|| self.fenced())?;
        self.end = segment.start();
        self.segment = Arc::new(segment);
        Ok(())
    }

    fn check_fence(&self) -> Result<(), LogError> {
        if self.fence.is_up(self.segment.header().number)? { Err(self.fenced()) } else { Ok(()) }
    }

    fn fenced(&self) -> LogError {
        LogError::Fenced { folder: self.folder.clone() }
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, LogError>) -> Result<T, LogError> {
        match self.standing {
            Standing::Writing => step(self).inspect_err(|error| {
                self.standing =
                    if matches!(error, LogError::Fenced { .. }) { Standing::Fenced } else { Standing::Failed };
            }),
            Standing::Fenced => Err(self.fenced()),
            Standing::Failed => {
                Err(io::Error::other("an earlier write failed")).during("append to", self.segment.path())
            }
        }
    }
}

/// Fences segment `last`, finds where its history ends, and makes that much durable.
fn close(
    volume: &dyn Volume,
    folder: &Path,
    fence: &Fence,
    last: SegmentNumber,
    claimant: &Claimant,
    tie: Tie,
    recover: &mut impl FnMut(Option<Sealed<'_>>) -> Result<Vec<u8>, LogError>,
) -> Result<(Predecessor, Vec<u8>), LogError> {
    let seen = Segment::open(volume, folder, last)?;
    admit(folder, seen.header(), claimant, tie)?;
    // A fence that outlived its segment's name would look like lost data. A frame shows that the name was synced.
    if seen.was_empty {
        volume.sync_folder(folder).during("sync", folder)?;
    }
    if !Shortcut::ReadBeforeFence.taken() {
        fence.raise(last)?;
    }
    // Everything acknowledged was synced before the fence rose, but only a handle opened since is sure to show it.
    let segment = Segment::open_for(volume, folder, last, Access::Write)?;
    admit(folder, segment.header(), claimant, tie)?;
    let found = segment.last_frame()?;
    if Shortcut::ReadBeforeFence.taken() {
        fence.raise(last)?;
    }
    // The last frame may be readable and not yet durable, and a sync covers only what this host wrote.
    if let Some((position, bytes)) = found.as_ref().filter(|_| !Shortcut::ClaimWithoutSync.taken()) {
        segment.file.write_at(*position, bytes).and_then(|()| segment.file.sync()).during("seal", segment.path())?;
    }
    let last_frame =
        found.as_ref().map(|(position, bytes)| Frame { position: *position, payload: &bytes[FRAME_HEADER_LEN..] });
    let cut = last_frame.map_or(segment.start(), |frame| frame.end());
    let prologue = recover(Some(Sealed { segment: &segment, cut, last_frame }))?;
    Ok((Predecessor { id: segment.header().id, cut }, prologue))
}

fn admit(folder: &Path, last: &Header, claimant: &Claimant, tie: Tie) -> Result<(), LogError> {
    let allowed = match (claimant.epoch.cmp(&last.writer.epoch), tie) {
        (Ordering::Equal, Tie::SameIncarnation) => *claimant == last.writer,
        (Ordering::Equal, Tie::SameName) => claimant.name == last.writer.name,
        (order, _) => order == Ordering::Greater,
    };
    if last.moved {
        Err(LogError::Moved { folder: folder.to_owned() })
    } else if allowed {
        Ok(())
    } else {
        Err(LogError::Superseded { folder: folder.to_owned(), by: last.writer.name.clone(), epoch: last.writer.epoch })
    }
}

/// Makes `header` the segment of its number. `None` means that someone else got there first.
fn link(volume: &dyn Volume, folder: &Path, fence: &Fence, header: &Header) -> Result<Option<Segment>, LogError> {
    let (path, bytes) = (segment_path(folder, header.number), header.encode());
    // The temporary file has a random name, and on NFS an exclusive create would take one more round trip.
    let segment = match volume.publish(&path, Access::WriteOrCreate, &bytes) {
        Ok(Published::Linked) => Segment::open_own(volume, path, header.clone(), bytes.len())?,
        // `link` can report failure after succeeding, so the id decides.
        Ok(Published::NameExists) => Segment::open_for(volume, folder, header.number, Access::Write)?,
        // A rival that won has swept away the temporary file.
        Err(error) if error.is_not_found() => return Ok(None),
        Err(error) => return Err(error),
    };
    // The name may be one that retention freed, far behind the log's end. The fence is then up.
    Ok((segment.header().id == header.id && !fence.is_up(header.number)?).then_some(segment))
}
