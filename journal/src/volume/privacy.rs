//! Closes a volume that an earlier release, or whoever made its folder, left open to other users.

use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::{During, Layout, LogError};

const OTHERS: u32 = 0o007;
const STICKY: u32 = 0o1000;

/// Closes each of Tenure's folders at `root`, which covers all below them. The owner and the group keep their rights.
///
/// The root is closed too if it is Tenure's alone. One that holds anything else, such as a home folder, is left as it
/// is, and so is another user's, which Tenure may be entering as "others".
pub fn close_to_others(root: &Path) -> Result<(), LogError> {
    let of_root = fs::metadata(root).during("open", root)?;
    let (mut is_shared, mut is_owned, mut closed) = (of_root.mode() & STICKY != 0, false, Ok(()));
    for entry in fs::read_dir(root).during("list", root)? {
        let name = entry.during("list", root)?.file_name();
        let (path, name) = (root.join(&name), name.to_string_lossy());
        if Layout::TOP_FOLDERS.contains(&&*name) {
            let of_folder = fs::metadata(&path).during("open", &path)?;
            is_owned |= of_folder.uid() == of_root.uid();
            closed = closed.and(close(&path, &of_folder));
        } else {
            // Another broker may be trying the volume as it starts.
            is_shared |= name != "lost+found" && !name.starts_with(".doctor-");
        }
    }
    if is_owned && !is_shared {
        closed = closed.and(close(root, &of_root));
    }
    closed
}

fn close(path: &Path, metadata: &Metadata) -> Result<(), LogError> {
    if metadata.mode() & OTHERS == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(metadata.mode() & !OTHERS)).during("keep other users out of", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The modes of the root and of its `entries`, which all start as `mode`.
    fn closed(mode: u32, entries: &[&str]) -> Vec<u32> {
        let root = tempfile::tempdir().unwrap();
        let paths = Vec::from_iter([""].iter().chain(entries).map(|name| root.path().join(name)));
        for path in &paths {
            fs::create_dir_all(path).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
        close_to_others(root.path()).unwrap();
        paths.iter().map(|path| fs::metadata(path).unwrap().mode() & 0o7777).collect()
    }

    #[test]
    fn a_volume_is_closed_to_others_and_keeps_what_an_fs_group_needs() {
        assert_eq!(closed(0o2775, &["__cluster", "topics", "lost+found"]), [0o2770, 0o2770, 0o2770, 0o2775]);
    }

    #[test]
    fn a_root_that_others_use_stays_open_around_tenures_folders() {
        assert_eq!(closed(0o755, &["topics", "recovered", "photos"]), [0o755, 0o750, 0o750, 0o755]);
        assert_eq!(closed(0o1777, &["groups"]), [0o1777, 0o1770]);
        assert_eq!(closed(0o755, &[]), [0o755], "a bare mount point");
    }
}
