//! Every small accident that can befall the files of a log at rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Disk;
use crate::volume::{Access, Volume};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    FlippedAt(usize),
    ZeroedFrom(usize),
    CutAt(usize),
    Removed,
}

impl Harm {
    fn apply(self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        match self {
            Self::FlippedAt(at) => bytes[at] ^= 1 << (at % 8),
            Self::ZeroedFrom(at) => bytes[at..].fill(0),
            Self::CutAt(at) => bytes.truncate(at),
            Self::Removed => return None,
        }
        Some(bytes)
    }

    /// Shows `visit` a copy of `folder` for each harm that changes one of its files, with that file's path.
    ///
    /// # Panics
    /// If `folder` cannot be read.
    pub fn each(volume: &dyn Volume, folder: &Path, mut visit: impl FnMut(&Arc<dyn Volume>, &Path, Self)) {
        let paths = volume.names(folder).expect("a folder").into_iter().map(|name| folder.join(name));
        let files: BTreeMap<PathBuf, _> =
            paths.map(|path| (path.clone(), volume.read(&path).expect("a file"))).collect();
        for (path, whole) in &files {
            // Past a block's first bytes, the fence is all filler.
            let places = (0..whole.len()).filter(|at| !path.ends_with("fence") || at % 4096 < 64);
            let harms = places.flat_map(|at| [Self::FlippedAt(at), Self::ZeroedFrom(at), Self::CutAt(at)]);
            for harm in harms.chain([Self::Removed]) {
                let harmed = harm.apply(whole.clone());
                if harmed.as_ref() == Some(whole) {
                    continue;
                }
                let copy = Disk::default().mount(0);
                copy.create_folder(folder).expect("a folder");
                let others = files.iter().filter(|(other, _)| *other != path);
                for (path, bytes) in others.chain(harmed.iter().map(|bytes| (path, bytes))) {
                    copy.write_new(path, Access::CreateNew, bytes).expect("a file");
                }
                visit(&copy, path, harm);
            }
        }
    }
}
