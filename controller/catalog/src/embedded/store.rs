//! The embedded catalog's files. They are numbered, and the highest counts. A write is a `link` to the next number, so
//! a process that was paused cannot undo what others wrote meanwhile. `catalog.json` is a second copy.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, Layout, LogError};

use super::contents::Contents;

const COPY: &str = "catalog.json";
const FOLDER: &str = "catalog";
/// Enough of a file to hold its revision.
const HEAD_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct Store {
    volume: Arc<dyn Volume>,
    cluster: PathBuf,
}

/// Differs whenever the files do.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Glance {
    number: Option<u64>,
    head: Option<Vec<u8>>,
    copy_head: Option<Vec<u8>>,
}

impl Glance {
    pub(super) fn copies_differ(&self) -> bool {
        self.head != self.copy_head
    }
}

impl Store {
    pub(super) fn new(volume: Arc<dyn Volume>, layout: &Layout) -> Self {
        Self { volume, cluster: layout.cluster() }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.cluster.join(FOLDER).join(format!("{number:020}.json"))
    }

    fn numbers(&self) -> Result<Vec<u64>, LogError> {
        let parse = |name: &String| name.strip_suffix(".json").filter(|digits| digits.len() == 20)?.parse().ok();
        Ok(self.volume.names(&self.cluster.join(FOLDER))?.iter().filter_map(parse).collect())
    }

    fn head(&self, path: &Path) -> Result<Vec<u8>, LogError> {
        self.volume.open(path, Access::Read).and_then(|file| file.read_at(0, HEAD_BYTES)).during("read", path)
    }

    /// This and [`Self::read`] fail if a writer removes the file first: see [`persistently`].
    pub(super) fn glance(&self) -> Result<Glance, LogError> {
        // Listing a folder refreshes NFS's cache of which file has a name.
        let has_copy = self.volume.names(&self.cluster)?.iter().any(|name| name == COPY);
        let number = self.numbers()?.into_iter().max();
        Ok(Glance {
            number,
            head: number.map(|number| self.head(&self.path(number))).transpose()?,
            copy_head: has_copy.then(|| self.head(&self.cluster.join(COPY))).transpose()?,
        })
    }

    fn parse(&self, path: &Path) -> Result<Contents, LogError> {
        let broken = |error| io::Error::other(format!("{error}; remove it to have the catalog rebuilt"));
        serde_json::from_slice(&self.volume.read(path)?).map_err(broken).during("read", path)
    }

    /// The newer of the two copies, or `None` if there is neither.
    pub(super) fn read(&self, glance: &Glance) -> Result<Option<Contents>, LogError> {
        let copy = || glance.copy_head.as_ref().map(|_| self.parse(&self.cluster.join(COPY)));
        let Some(number) = glance.number else { return copy().transpose() };
        match self.parse(&self.path(number)) {
            Ok(contents) if glance.copies_differ() => {
                let newer = copy().and_then(Result::ok).filter(|copy| copy.number() > contents.number());
                Ok(Some(newer.unwrap_or(contents)))
            }
            Err(error) if glance.copies_differ() => Err(error),
            Err(error) => copy().and_then(Result::ok).ok_or(error).map(Some),
            read => read.map(Some),
        }
    }

    /// Writes `contents` unless someone has written since `glance`. Says whether it did.
    pub(super) fn swap(&self, glance: &Glance, contents: &Contents) -> Result<bool, LogError> {
        let (folder, number) = (self.cluster.join(FOLDER), glance.number.map_or(0, |last| last.saturating_add(1)));
        let bytes = serde_json::to_vec_pretty(contents).map_err(io::Error::other).during("write", &folder)?;
        if glance.number.is_none() {
            self.volume.create_folder(&folder).during("create", &folder)?;
        }
        self.volume.publish(&self.path(number), Access::CreatePrivate, &bytes)?;
        // The number may have been taken, or taken and freed again. Or others may already have built on this write.
        let (newest, is_written) = persistently(|| {
            let now = self.glance()?;
            if now.head.as_ref().is_some_and(|head| !head.is_empty() && bytes.starts_with(head)) {
                return Ok((true, true));
            }
            let descends = |later: Contents| later.history.iter().any(|known| known.id == contents.revision);
            Ok((false, self.read(&now)?.is_some_and(descends)))
        })?;
        if newest {
            // The write stands without these, and the controller mends a copy that is behind.
            let _ = self.volume.replace(&self.cluster.join(COPY), Access::CreatePrivate, &bytes);
            for old in self.numbers().into_iter().flatten().filter(|old| *old < number) {
                let _ = self.volume.discard(&self.path(old));
            }
        }
        Ok(is_written)
    }

    /// Makes the two copies the same, given what was read after `glance`.
    pub(super) fn mend(&self, glance: &Glance, contents: &Contents) -> Result<(), LogError> {
        let bytes = serde_json::to_vec_pretty(contents).map_err(io::Error::other).during("write", &self.cluster)?;
        match &glance.head {
            Some(head) if bytes.starts_with(head) => {
                self.volume.replace(&self.cluster.join(COPY), Access::CreatePrivate, &bytes)
            }
            _ => self.swap(glance, contents).map(drop),
        }
    }
}

/// Tries again while writers remove files between a listing and a read.
pub(super) fn persistently<T>(mut read: impl FnMut() -> Result<T, LogError>) -> Result<T, LogError> {
    const TRIES: usize = 100;
    let is_overtaken = |error: &LogError| matches!(error, LogError::Io { error, .. } if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle));
    for _ in 1..TRIES {
        match read() {
            Err(error) if is_overtaken(&error) => {}
            outcome => return outcome,
        }
    }
    read()
}
