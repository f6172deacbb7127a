//! Keeps the process within its limit on open files, however many logs it leads.
//!
//! Past half of that limit, the file that has gone unused for longest is closed, and is opened again on its next use.
//! The other half is left for connections and for files that are open briefly.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::iter::successors;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

/// How many files may wait for one device's closer. Past that the device is taken to be stuck, and keeps its files.
const CLOSER_BACKLOG: usize = 16;

type Device = u64;
/// Each use of a file takes the next number, so the lowest belongs to the file that has waited longest.
type UseNumber = (Device, u64);

#[derive(Debug)]
pub(super) struct OpenFiles {
    capacity: fn() -> usize,
    open: Mutex<(BTreeMap<UseNumber, Arc<File>>, u64)>,
    closers: Mutex<BTreeMap<Device, SyncSender<Arc<File>>>>,
}

pub(super) static PROCESS: OpenFiles =
    OpenFiles::new(|| getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2));

impl OpenFiles {
    const fn new(capacity: fn() -> usize) -> Self {
        Self { capacity, open: Mutex::new((BTreeMap::new(), 0)), closers: Mutex::new(BTreeMap::new()) }
    }

    fn take(&self, turn: UseNumber) -> Option<Arc<File>> {
        self.open.lock().0.remove(&turn)
    }

    fn put(&self, device: Device, file: Arc<File>) -> UseNumber {
        let (files, last) = &mut *self.open.lock();
        *last += 1;
        files.insert((device, *last), file);
        (device, *last)
    }

    /// For a file on `device`. Closing can block on NFS, so a caller only ever closes a file of that same device.
    fn make_room(&self, device: Device) {
        let (capacity, mut open) = ((self.capacity)(), self.open.lock());
        if open.0.len() < capacity {
            return;
        }
        let oldest_from = |device| open.0.range((device, 0)..).next().map(|(turn, _)| *turn);
        let mut oldest: Vec<_> =
            successors(oldest_from(0), |(device, _)| oldest_from(device.checked_add(1)?)).collect();
        oldest.sort_by_key(|(_, number)| *number);
        for turn in oldest {
            let Some(file) = open.0.remove(&turn) else { continue };
            if turn.0 == device {
                return drop((open, file));
            }
            let Err(kept) = self.close_elsewhere(turn.0, file) else { return };
            open.0.insert(turn, kept);
        }
    }

    /// It never blocks.
    fn close_elsewhere(&self, device: Device, file: Arc<File>) -> Result<(), Arc<File>> {
        let mut closers = self.closers.lock();
        let closer = closers.entry(device).or_insert_with(|| {
            let (closer, files) = sync_channel(CLOSER_BACKLOG);
            // If it does not start, the channel refuses every file.
            let _ = std::thread::Builder::new().name("closer".into()).spawn(|| files.into_iter().for_each(drop));
            closer
        });
        closer.try_send(file).map_err(|(TrySendError::Full(file) | TrySendError::Disconnected(file))| file)
    }
}

#[derive(Debug)]
pub(super) struct Descriptor {
    table: &'static OpenFiles,
    path: PathBuf,
    /// They never create the file: a fence that has gone must not come back lowered.
    reopening: OpenOptions,
    inode: u64,
    turn: Mutex<UseNumber>,
    /// Held from a write to its sync, since only a file that stayed open is sure to report that write's failure.
    unsynced: Mutex<Option<Arc<File>>>,
}

impl Descriptor {
    pub(super) fn open(table: &'static OpenFiles, path: &Path, mut options: OpenOptions) -> io::Result<Self> {
        let file = options.open(path)?;
        let (device, inode) = file.metadata().map(|found| (found.dev(), found.ino()))?;
        table.make_room(device);
        options.create(false).create_new(false);
        let (turn, unsynced) = (Mutex::new(table.put(device, Arc::new(file))), Mutex::default());
        Ok(Self { table, path: path.to_owned(), reopening: options, inode, turn, unsynced })
    }

    pub(super) fn get(&self) -> io::Result<Arc<File>> {
        let mut turn = self.turn.lock();
        let file =
            self.table.take(*turn).or_else(|| self.unsynced.lock().clone()).map_or_else(|| self.reopen(turn.0), Ok)?;
        *turn = self.table.put(turn.0, file.clone());
        Ok(file)
    }

    pub(super) fn for_writing(&self) -> io::Result<Arc<File>> {
        self.get().inspect(|file| *self.unsynced.lock() = Some(file.clone()))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let written = self.unsynced.lock().take();
        written.map_or_else(|| self.get(), Ok)?.sync_data()
    }

    fn reopen(&self, device: Device) -> io::Result<Arc<File>> {
        self.table.make_room(device);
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

    fn create(table: &'static OpenFiles, path: &Path) -> Descriptor {
        Descriptor::open(table, path, File::options().read(true).write(true).create(true).clone()).unwrap()
    }

    #[test]
    fn more_files_than_fit_are_all_usable_and_an_unsynced_one_stays_open() {
        static TABLE: OpenFiles = OpenFiles::new(|| 2);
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
    fn a_device_whose_closes_are_stuck_keeps_its_files_and_holds_up_no_other() {
        static TABLE: OpenFiles = OpenFiles::new(|| 3);
        let open = |device| {
            TABLE.make_room(device);
            TABLE.put(device, Arc::new(tempfile::tempfile().unwrap()))
        };
        let (closer, never_closed) = sync_channel(1);
        TABLE.closers.lock().insert(7, closer);
        let turns = [7, 7, 8, 9, 9, 9].map(open);
        assert_eq!(Vec::from_iter(TABLE.open.lock().0.keys().copied()), [turns[1], turns[4], turns[5]]);
        assert_eq!(never_closed.try_iter().count(), 1);
    }

    #[test]
    fn a_closed_file_is_neither_created_again_nor_mistaken_for_a_namesake() {
        static TABLE: OpenFiles = OpenFiles::new(|| 1);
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
