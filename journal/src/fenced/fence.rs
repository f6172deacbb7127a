//! The fence is a length: segment k is closed once the file reaches past k × 4096.

use std::path::{Path, PathBuf};

use crate::error::{During, LogError};
use crate::ids::SegmentNumber;
use crate::volume::{Access, File, Volume};

pub(super) const NAME: &str = "fence";
const STRIDE: u64 = 4096;

#[derive(Debug)]
pub struct Fence {
    file: Box<dyn File>,
    path: PathBuf,
}

impl Fence {
    pub fn open(volume: &dyn Volume, folder: &Path, access: Access) -> Result<Self, LogError> {
        let path = folder.join(NAME);
        Ok(Self { file: volume.open(&path, access).during("open", &path)?, path })
    }

    /// Closes `segment` and all before it, for good.
    pub fn raise(&self, segment: SegmentNumber) -> Result<(), LogError> {
        let raised = self.file.write_at(segment.0.saturating_mul(STRIDE), &[0xFE; STRIDE as usize]);
        raised.and_then(|()| self.file.sync()).during("raise", &self.path)
    }

    /// Only a successful read of no bytes means "not fenced".
    pub fn is_up(&self, segment: SegmentNumber) -> Result<bool, LogError> {
        Ok(!self.file.read_at(segment.0.saturating_mul(STRIDE), 1).during("check", &self.path)?.is_empty())
    }

    /// A segment that is known to be closed, so a lower bound on the last one.
    pub fn highest_closed(&self) -> Result<Option<SegmentNumber>, LogError> {
        Ok(self.file.len_hint().during("measure", &self.path)?.div_ceil(STRIDE).checked_sub(1).map(SegmentNumber))
    }
}
