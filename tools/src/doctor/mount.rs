//! What a mount's type and options give away, which no probe on one running host could find.

use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxFlags};
use tenure_journal::volume::RealVolume;

use super::{Finding, Grade};

const LOSES_SYNCS: &str = "a sync does not reach the disk, so a power cut loses acknowledged writes";
const GIVES_UP: &str = "writes fail whenever the server is slow, and may still land later; mount it with `hard`";
const STALE: &str = "opening a file or folder does not refresh it, so takeovers can wait for a cache to expire";

/// A file system type's prefix, an option of it, and what that option costs.
const OPTIONS: [(&str, &str, Grade, &str); 12] = [
    ("ext", "nobarrier", Grade::Failed, LOSES_SYNCS),
    ("ext", "barrier=0", Grade::Failed, LOSES_SYNCS),
    ("btrfs", "nobarrier", Grade::Failed, LOSES_SYNCS),
    ("f2fs", "nobarrier", Grade::Failed, LOSES_SYNCS),
    ("f2fs", "fsync_mode=nobarrier", Grade::Failed, LOSES_SYNCS),
    ("overlay", "volatile", Grade::Failed, LOSES_SYNCS),
    ("overlay", "fsync=volatile", Grade::Failed, LOSES_SYNCS),
    ("cifs", "nostrictsync", Grade::Failed, LOSES_SYNCS),
    ("smb3", "nostrictsync", Grade::Failed, LOSES_SYNCS),
    ("nfs", "soft", Grade::Warning, GIVES_UP),
    ("nfs", "softerr", Grade::Warning, GIVES_UP),
    ("nfs", "nocto", Grade::Warning, STALE),
];

pub(super) struct Mount {
    kind: String,
    options: String,
    is_local: bool,
}

impl Mount {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let id = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id.to_string();
        let is_local = RealVolume::at(path)?.is_local();
        let table = std::fs::read("/proc/self/mountinfo")?;
        let mount = String::from_utf8_lossy(&table).lines().find_map(|line| Self::parse(line, &id, is_local));
        mount.ok_or_else(|| io::Error::other("it is not in /proc/self/mountinfo"))
    }

    /// A line is `ID ... - TYPE SOURCE OPTIONS`, with any space inside a field escaped.
    fn parse(line: &str, id: &str, is_local: bool) -> Option<Self> {
        let (_, described) = line.strip_prefix(id)?.strip_prefix(' ')?.split_once(" - ")?;
        let (kind, rest) = described.split_once(' ')?;
        Some(Self { kind: kind.to_owned(), options: rest.rsplit_once(' ')?.1.to_owned(), is_local })
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let (grade, meaning) = match self.kind.as_str() {
            "tmpfs" | "ramfs" => (Grade::Failed, "it is memory, so a reboot loses everything"),
            "nfs" | "nfs4" => (Grade::Ok, "the server must export it `sync`, which a client cannot see"),
            _ if self.is_local => (Grade::Ok, "it is local, so every broker must run on this host"),
            _ => (Grade::Warning, "Tenure's tests do not cover it, and one host cannot show what another would see"),
        };
        let mut findings = vec![Finding::new("file system", grade, format!("{}: {meaning}", self.kind))];
        for (kind, option, grade, cost) in OPTIONS {
            if self.kind.starts_with(kind) && self.options.split(',').any(|given| given == option) {
                findings.push(Finding::new("mount options", grade, format!("{option}: {cost}")));
            }
        }
        if findings.len() == 1 {
            findings.push(Finding::new("mount options", Grade::Ok, "none is known to do harm"));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_graded_by_its_type_and_whole_options() {
        for (described, is_local, worst) in [
            ("nfs4 192.0.2.1:/ rw,vers=4.1,hard,softreval", false, Grade::Ok),
            ("nfs4 192.0.2.1:/ rw,vers=4.1,soft", false, Grade::Warning),
            ("ext4 /dev/vda rw", true, Grade::Ok),
            ("ext4 /dev/vda rw,nobarrier", true, Grade::Failed),
            ("tmpfs  rw", true, Grade::Failed),
            ("fuse.s3fs s3fs rw", false, Grade::Warning),
        ] {
            let line = format!("30 21 0:24 / /my\\040data rw,relatime shared:1 - {described}");
            assert!(Mount::parse(&line, "3", is_local).is_none());
            let findings = Mount::parse(&line, "30", is_local).unwrap().findings();
            assert_eq!(findings.iter().map(|finding| finding.grade).max(), Some(worst), "{described}");
        }
    }
}
