//! Each thing that the fenced log asks of a volume, tried through the product's own file access.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tenure_journal::fenced::{Claimant, Fence, LogWriter, Tie};
use tenure_journal::ids::{Incarnation, LogEpoch, SegmentNumber};
use tenure_journal::volume::{Access, RealVolume, Volume};
use tenure_journal::{During, LogError};

const RENAMES: u8 = 20;
const SYNCS: u64 = 50;

#[derive(Debug, thiserror::Error)]
pub(super) enum ExperimentError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("{0}")]
    Misbehaved(&'static str),
}

pub(super) struct Experiment {
    pub(super) name: &'static str,
    /// What it means if `run` succeeds.
    pub(super) shows: &'static str,
    pub(super) run: fn(&Scratch) -> Result<(), ExperimentError>,
}

impl Experiment {
    pub(super) const QUICK: [Self; 3] = [
        Self { name: "exclusive create", shows: "a name cannot be created twice", run: Scratch::exclusive_create },
        Self { name: "hard links", shows: "a link appears, and never replaces a file", run: Scratch::hard_links },
        Self { name: "fence", shows: "a raised fence shows through a handle that was open", run: Scratch::fence },
    ];

    pub(super) const THOROUGH: [Self; 2] = [
        Self { name: "atomic rename", shows: "a reader sees the old file or the new", run: Scratch::atomic_rename },
        Self { name: "takeover", shows: "a claim keeps the last write, and stops its writer", run: Scratch::takeover },
    ];
}

/// A folder on the volume, removed when this is dropped.
pub(super) struct Scratch {
    volume: Arc<dyn Volume>,
    folder: TempDir,
}

fn expect(held: bool, otherwise: &'static str) -> Result<(), ExperimentError> {
    if held { Ok(()) } else { Err(ExperimentError::Misbehaved(otherwise)) }
}

fn found_taken<T>(attempt: io::Result<T>) -> bool {
    attempt.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
}

impl Scratch {
    pub(super) fn under(data: &Path) -> Result<Self, ExperimentError> {
        let volume = Arc::new(RealVolume::at(data).during("open", data)?);
        let folder = tempfile::Builder::new().prefix(".doctor-").tempdir_in(data).during("write to", data)?;
        Ok(Self { volume, folder })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn create(&self, name: &str) -> Result<PathBuf, LogError> {
        let path = self.path(name);
        self.volume.open(&path, Access::CreateNew).map(drop).map_err(explain_direct).during("create", &path)?;
        Ok(path)
    }

    fn exclusive_create(&self) -> Result<(), ExperimentError> {
        let path = self.create("exclusive")?;
        expect(
            found_taken(self.volume.open(&path, Access::CreateNew)),
            "an exclusive create of an existing name succeeded",
        )
    }

    fn hard_links(&self) -> Result<(), ExperimentError> {
        let (winner, loser, name) = (self.create("winner")?, self.create("loser")?, self.path("linked"));
        self.volume.link(&winner, &name).during("make a hard link at", &name)?;
        expect(found_taken(self.volume.link(&loser, &name)), "a hard link replaced an existing file")
    }

    fn fence(&self) -> Result<(), ExperimentError> {
        let open = || Fence::open(&*self.volume, self.folder.path(), Access::WriteOrCreate);
        let (writer, segment) = (open()?, SegmentNumber(0));
        expect(!writer.is_up(segment)?, "a read of an empty file returned bytes")?;
        open()?.raise(segment)?;
        expect(writer.is_up(segment)?, "a handle that was open did not see a raised fence")?;
        expect(!writer.is_up(segment.next())?, "a read past the end of a file returned bytes")
    }

    fn atomic_rename(&self) -> Result<(), ExperimentError> {
        let path = self.path("replaced");
        let replace = |fill: u8| self.volume.replace(&path, Access::CreateNew, &[fill; 10_000]);
        replace(0)?;
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (1..=RENAMES).try_for_each(replace));
            while !writer.is_finished() {
                match self.volume.read(&path) {
                    // NFS may say so of a file that was replaced after it was looked up.
                    Err(LogError::Io { error, .. }) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => {}
                    read => {
                        let bytes = read?;
                        let whole = bytes.len() == 10_000 && bytes.iter().all(|byte| *byte == bytes[0]);
                        expect(whole, "a reader saw part of a file that was being replaced")?;
                    }
                }
            }
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            expect(self.volume.read(&path)?.first() == Some(&RENAMES), "a replaced file kept its old content")
        })
    }

    fn takeover(&self) -> Result<(), ExperimentError> {
        let folder = self.path("log");
        let name = "doctor-0".parse().expect("a valid broker name");
        let first = Claimant { name, incarnation: Incarnation::default(), epoch: LogEpoch(1) };
        let second = Claimant { epoch: LogEpoch(2), ..first.clone() };
        let mut deposed = LogWriter::claim(self.volume.clone(), &folder, &first, Tie::SameName, |_| Ok(Vec::new()))?;
        deposed.append(&[b"acknowledged"])?;
        let mut kept = false;
        LogWriter::claim(self.volume.clone(), &folder, &second, Tie::SameName, |sealed| {
            kept = sealed.and_then(|sealed| sealed.last_frame).is_some_and(|frame| frame.payload == b"acknowledged");
            Ok(Vec::new())
        })?;
        expect(kept, "a claim did not find an acknowledged write")?;
        match deposed.append(&[b"too late"]) {
            Err(LogError::Fenced { .. }) => Ok(()),
            Err(error) => Err(error.into()),
            Ok(_) => Err(ExperimentError::Misbehaved("a deposed writer could still acknowledge a write")),
        }
    }

    /// The median and the longest time of a small append and its sync.
    pub(super) fn time_syncs(&self) -> Result<(Duration, Duration), LogError> {
        let path = self.path("synced");
        let file = self.volume.open(&path, Access::CreateNew).during("create", &path)?;
        let mut times = Vec::new();
        for block in 0..SYNCS {
            let started = Instant::now();
            file.write_at(block * 4096, &[1; 4096]).and_then(|()| file.sync()).during("sync", &path)?;
            times.push(started.elapsed());
        }
        times.sort_unstable();
        Ok((times[times.len() / 2], times[times.len() - 1]))
    }
}

/// The kernel refuses O_DIRECT with nothing more than "Invalid argument".
fn explain_direct(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::InvalidInput {
        io::Error::other("the file system refuses O_DIRECT, which the fence needs on any that may be shared")
    } else {
        error
    }
}
