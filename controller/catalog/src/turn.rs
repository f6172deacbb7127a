//! Replacing files that carry authority, so that a writer that was paused or cut off cannot put old content back.
//!
//! A writer takes a [`FileTurn`] **before** it reads what it will write from. Taking one creates the writer's temporary
//! files and then removes everyone else's, whose renames now fail at the file server however late they arrive. So
//! whatever lands was read after all that landed before it. Nobody holds a lock, so a paused writer blocks nobody.

use std::io;
use std::path::{Path, PathBuf};

use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, LogError};
use uuid::Uuid;

const SUFFIX: &str = ".turn";
/// How many out-of-date listings it puts up with.
const LISTINGS: usize = 8;

/// The right to replace each of some files once, until someone else takes a turn at them.
#[derive(Debug)]
pub struct FileTurn<'a> {
    volume: &'a dyn Volume,
    folder: PathBuf,
    id: Uuid,
    /// Those of which a temporary file may be left.
    files: Vec<&'static str>,
}

impl<'a> FileTurn<'a> {
    /// Fails with [`LogError::Fenced`] if someone else takes one at the same moment.
    pub(crate) fn take(
        volume: &'a dyn Volume,
        folder: &Path,
        files: &[(&'static str, Access)],
    ) -> Result<Self, LogError> {
        volume.create_folder(folder).during("create", folder)?;
        let names = files.iter().map(|(name, _)| *name).collect();
        let turn = Self { volume, folder: folder.to_owned(), id: volume.random_id(), files: names };
        for (name, access) in files {
            let temporary = folder.join(turn.temporary(name));
            volume.open(&temporary, *access).during("create", &temporary)?;
        }
        let own: Vec<_> = turn.files.iter().map(|name| turn.temporary(name)).collect();
        for _ in 0..LISTINGS {
            // A listing can be out of date, but one that shows names this new also shows every earlier turn.
            let listed = volume.names(folder)?;
            if own.iter().all(|name| listed.contains(name)) {
                let is_rival = |listed: &&String| turn.files.iter().any(|file| Self::is_at(file, listed));
                let mut rivals = listed.iter().filter(is_rival).filter(|listed| !own.contains(listed));
                rivals.try_for_each(|rival| volume.discard(&folder.join(rival)))?;
                return Ok(turn);
            }
        }
        Err(LogError::Fenced { folder: folder.to_owned() })
    }

    /// Whether `listed`, a name in the folder, shows that someone may be about to replace `file`.
    pub(crate) fn is_at(file: &str, listed: &str) -> bool {
        let id = listed.strip_prefix('.').and_then(|rest| rest.strip_prefix(file)?.strip_suffix(SUFFIX));
        id.is_some_and(|id| id.starts_with('-'))
    }

    fn temporary(&self, file: &str) -> String {
        format!(".{file}-{}{SUFFIX}", self.id)
    }

    /// Fails with [`LogError::Fenced`] if the turn has passed to someone else.
    pub(crate) fn replace(&mut self, file: &str, bytes: &[u8]) -> Result<(), LogError> {
        let (temporary, path) = (self.folder.join(self.temporary(file)), self.folder.join(file));
        let written = self.volume.open(&temporary, Access::Write).and_then(|open| {
            open.write_at(0, bytes)?;
            open.sync()
        });
        match written.and_then(|()| self.volume.rename(&temporary, &path)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                return Err(LogError::Fenced { folder: self.folder.clone() });
            }
            renamed => renamed.during("replace", &path)?,
        }
        self.files.retain(|name| *name != file);
        self.volume.sync_folder(&self.folder).during("sync", &self.folder)
    }
}

impl Drop for FileTurn<'_> {
    fn drop(&mut self) {
        // The next turn removes what this leaves, so a thread that is going down need not wait for the volume.
        for file in self.files.iter().filter(|_| !std::thread::panicking()) {
            let _ = self.volume.remove(&self.folder.join(self.temporary(file)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;
    use std::time::Duration;

    use tenure_journal::sim::{self, Disk, Faults, Process, Sim, millis};

    use super::*;

    /// Three hosts publish a rising number, which each reads before or after it takes its turn. Returns how often the
    /// file went forward, and how often back.
    fn race(seed: u64, reads_first: bool) -> (u32, u32) {
        let (mut sim, disk, truth) = (Sim::new(seed), Disk::default(), Rc::new(Cell::new(0_u64)));
        disk.set_faults(Faults { stale: 0.3, stall: 0.05, held_write: 0.3, ..Faults::default() });
        for host in 0..3 {
            let (volume, truth) = (disk.mount(host), truth.clone());
            sim.spawn(Process(host), move || {
                loop {
                    sim::sleep(millis(0..200));
                    let early = truth.replace(truth.get() + 1);
                    if let Ok(mut turn) = FileTurn::take(&*volume, Path::new("/volume"), &[("file", Access::CreateNew)])
                    {
                        let read = if reads_first { early } else { truth.get() };
                        sim::sleep(millis(0..100));
                        let _ = turn.replace("file", &read.to_be_bytes());
                    }
                }
            });
        }
        let (mut last, mut forward, mut back) = (0, 0, 0);
        while sim.step(Duration::from_secs(20)) {
            let Some(file) = disk.identity(Path::new("/volume/file")) else { continue };
            let now = u64::from_be_bytes(disk.content(file).try_into().unwrap());
            (forward, back, last) = (forward + u32::from(now > last), back + u32::from(now < last), now);
        }
        (forward, back)
    }

    #[test]
    fn a_file_never_goes_back_however_its_writers_stall_and_their_listings_lag() {
        for seed in sim::seeds(0..20) {
            let (forward, back) = race(seed, false);
            assert!(forward > 0 && back == 0, "seed {seed}: {forward} forward, {back} back");
        }
        assert!((0..20).any(|seed| race(seed, true).1 > 0), "reading before the turn is taken goes unnoticed");
    }
}
