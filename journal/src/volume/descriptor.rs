//! Keeps the process within its limit on open files, however many logs it leads.
//!
//! Past half of that limit, the file that has gone unused for longest is closed, and is opened again on its next use.
//! The other half is left for connections and for files that are open briefly.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

/// Each use of a file takes the next one, so the lowest belongs to the file that has waited longest.
type Turn = u64;

#[derive(Debug)]
pub(super) struct Table {
    capacity: fn() -> usize,
    open: Mutex<(BTreeMap<Turn, Arc<File>>, Turn)>,
}

pub(super) static PROCESS: Table =
    Table::new(|| getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2));

impl Table {
    const fn new(capacity: fn() -> usize) -> Self {
        Self { capacity, open: Mutex::new((BTreeMap::new(), 0)) }
    }

    fn take(&self, turn: Turn) -> Option<Arc<File>> {
        self.open.lock().0.remove(&turn)
    }

    fn put(&self, file: Arc<File>) -> Turn {
        let (files, last) = &mut *self.open.lock();
        *last += 1;
        files.insert(*last, file);
        *last
    }

    fn make_room(&self) {
        let (capacity, mut open) = ((self.capacity)(), self.open.lock());
        let oldest = if open.0.len() >= capacity { open.0.pop_first() } else { None };
        // Closing a file can block on NFS, so the lock goes first.
        drop((open, oldest));
    }
}

#[derive(Debug)]
pub(super) struct Descriptor {
    table: &'static Table,
    path: PathBuf,
    /// They never create the file: a fence that has gone must not come back lowered.
    reopening: OpenOptions,
    inode: u64,
    turn: Mutex<Turn>,
    /// Held from a write to its sync, since only a file that stayed open is sure to report that write's failure.
    unsynced: Mutex<Option<Arc<File>>>,
}

impl Descriptor {
    pub(super) fn open(table: &'static Table, path: &Path, mut options: OpenOptions) -> io::Result<Self> {
        table.make_room();
        let file = options.open(path)?;
        let inode = file.metadata()?.ino();
        options.create(false).create_new(false);
        let (turn, unsynced) = (Mutex::new(table.put(Arc::new(file))), Mutex::default());
        Ok(Self { table, path: path.to_owned(), reopening: options, inode, turn, unsynced })
    }

    pub(super) fn get(&self) -> io::Result<Arc<File>> {
        let mut turn = self.turn.lock();
        let file = self.table.take(*turn).or_else(|| self.unsynced.lock().clone()).map_or_else(|| self.reopen(), Ok)?;
        *turn = self.table.put(file.clone());
        Ok(file)
    }

    pub(super) fn for_writing(&self) -> io::Result<Arc<File>> {
        self.get().inspect(|file| *self.unsynced.lock() = Some(file.clone()))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let written = self.unsynced.lock().take();
        written.map_or_else(|| self.get(), Ok)?.sync_data()
    }

    fn reopen(&self) -> io::Result<Arc<File>> {
        self.table.make_room();
        let file = self.reopening.open(&self.path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::new(io::ErrorKind::NotFound, "another file has taken its name"));
        }
        Ok(Arc::new(file))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.table.take(*self.turn.get_mut());
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn create(table: &'static Table, path: &Path) -> Descriptor {
        Descriptor::open(table, path, File::options().read(true).write(true).create(true).clone()).unwrap()
    }

    #[test]
    fn more_files_than_fit_are_all_usable_and_an_unsynced_one_stays_open() {
        static TABLE: Table = Table::new(|| 2);
        let folder = tempfile::tempdir().unwrap();
        let path = |number: u8| folder.path().join(number.to_string());
        let files = Vec::from_iter((0..5).map(|number| create(&TABLE, &path(number))));
        let unsynced = Arc::downgrade(&files[0].for_writing().unwrap());
        for (number, file) in (1..).zip(&files[1..]) {
            file.for_writing().unwrap().write_all_at(&[number], 0).unwrap();
            file.sync().unwrap();
            assert_eq!(std::fs::read(path(number)).unwrap(), [number]);
            assert_eq!(TABLE.open.lock().0.len(), 2);
        }
        assert!(unsynced.upgrade().is_some());
        files[0].sync().unwrap();
        assert!(unsynced.upgrade().is_none());
        drop(files);
        assert!(TABLE.open.lock().0.is_empty());
    }

    #[test]
    fn a_closed_file_is_neither_created_again_nor_mistaken_for_a_namesake() {
        static TABLE: Table = Table::new(|| 1);
        let folder = tempfile::tempdir().unwrap();
        let [path, aside, other] = ["fence", "aside", "other"].map(|name| folder.path().join(name));
        let (fence, _other) = (create(&TABLE, &path), create(&TABLE, &other));
        std::fs::rename(&path, aside).unwrap();
        assert_eq!(fence.get().unwrap_err().kind(), io::ErrorKind::NotFound);
        assert!(!path.exists());
        std::fs::write(&path, "").unwrap();
        assert_eq!(fence.get().unwrap_err().to_string(), "another file has taken its name");
    }
}
