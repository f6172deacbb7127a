//! A volume that can hold up only its own threads, whoever uses it.
//!
//! A takeover, a move or a purge may touch several volumes. When it calls a second volume from outside that volume's
//! pool, the pool makes the call, and the caller gets an error if the volume hangs. The call may still take effect
//! later, like that of a paused process, which the fenced log allows for.
//!
//! Any thread may call the cluster's own volume: a broker that is stuck on that is unhealthy, and is replaced.

use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::executor::block_on;
use tenure_journal::volume::{Access, File, Volume};

use super::pool::{Pool, is_on_a_pool};

#[derive(Debug)]
pub(super) struct Confined {
    pub inner: Arc<dyn Volume>,
    pub pool: Arc<Pool>,
}

#[derive(Debug)]
struct ConfinedFile {
    /// `None` only while it is dropped.
    inner: Option<Arc<dyn File>>,
    pool: Arc<Pool>,
    /// A request, or the follower, may hold the last reference to such a file.
    was_opened_on_a_pool: bool,
}

/// Makes a counted call. The borrowed arguments are copied only if it has to change threads.
macro_rules! call {
    ($pool:expr, $target:expr, |$inner:ident $(, $borrowed:ident)*| $body:expr) => {{
        let (pool, $inner) = (&$pool, $target);
        if pool.index == 0 || pool.owns_this_thread() {
            let _call = pool.calls.begin();
            $body
        } else {
            let (there, $inner, $($borrowed),*) = (pool.clone(), $inner.clone(), $($borrowed.to_owned()),*);
            let call = pool.run(move || {
                let (_call, $($borrowed),*) = (there.calls.begin(), $(&*$borrowed),*);
                $body
            });
            block_on(call).map_err(io::Error::other)?
        }
    }};
}

impl Volume for Confined {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let opened = call!(self.pool, &self.inner, |volume, path| volume.open(path, access))?;
        Ok(file(opened, self.pool.clone()))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, from, to| volume.link(from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, from, to| volume.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, path| volume.remove(path))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, folder| volume.remove_folder(folder))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, folder| volume.create_folder(folder))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        call!(self.pool, &self.inner, |volume, folder| volume.list(folder))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        call!(self.pool, &self.inner, |volume, folder| volume.sync_folder(folder))
    }

    fn free_bytes(&self, folder: &Path) -> io::Result<u64> {
        call!(self.pool, &self.inner, |volume, folder| volume.free_bytes(folder))
    }

    fn random_id(&self) -> uuid::Uuid {
        self.inner.random_id()
    }
}

pub(super) fn file(opened: Box<dyn File>, pool: Arc<Pool>) -> Box<dyn File> {
    Box::new(ConfinedFile { inner: Some(opened.into()), pool, was_opened_on_a_pool: is_on_a_pool() })
}

impl ConfinedFile {
    fn file(&self) -> io::Result<&Arc<dyn File>> {
        self.inner.as_ref().ok_or_else(|| io::Error::other("the file is closed"))
    }
}

impl File for ConfinedFile {
    fn read_at(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        call!(self.pool, self.file()?, |file| file.read_at(position, len))
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        call!(self.pool, self.file()?, |file, bytes| file.write_at(position, bytes))
    }

    fn sync(&self) -> io::Result<()> {
        call!(self.pool, self.file()?, |file| file.sync()).inspect(|()| self.pool.calls.synced())
    }

    fn len_hint(&self) -> io::Result<u64> {
        call!(self.pool, self.file()?, |file| file.len_hint())
    }
}

impl Drop for ConfinedFile {
    /// Closing a file can block like any other call.
    fn drop(&mut self) {
        let (file, pool) = (self.inner.take(), self.pool.clone());
        let close = move || {
            let _call = pool.calls.begin();
            drop(file);
        };
        let may_block = if self.pool.index == 0 {
            is_on_a_pool() || !self.was_opened_on_a_pool
        } else {
            self.pool.owns_this_thread()
        };
        if may_block { close() } else { self.pool.spawn(close) }
    }
}
