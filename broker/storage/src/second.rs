//! Which folder is taken for a second volume, and how one comes by its [`Marker`]. Everything here blocks.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tenure_journal::ids::{PartitionId, VolumeName};
use tenure_journal::state::{ClusterState, Topic};
use tenure_journal::volume::{Marked, Marker, RealVolume, Unmarked, Volume, close_to_others};
use tenure_journal::{During, Layout, LogError};

use crate::partition::{Stop, partition_folder};

/// The folder at which a second volume is said to be mounted.
pub struct SecondVolume<'a> {
    name: &'a VolumeName,
    layout: Layout,
    volume: RealVolume,
    marker: Marker,
    state: &'a ClusterState,
}

impl<'a> SecondVolume<'a> {
    /// `own` and `own_layout` are the volume that holds the journal, of which `state` is the fold.
    pub fn at(
        root: &Path,
        name: &'a VolumeName,
        own: &dyn Volume,
        own_layout: &Layout,
        state: &'a ClusterState,
    ) -> Result<Self, LogError> {
        let no_cluster = || io::Error::other("no cluster has run there yet");
        let cluster = state.cluster().ok_or_else(no_cluster).during("find a cluster in", own_layout.root())?;
        let marker = Marker::of(own, own_layout, cluster, name, root)?;
        let volume = match RealVolume::at(root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(marker.refusal(Unmarked::Blank)),
            found => found.during("open", root)?,
        };
        Ok(Self { name, layout: Layout::new(root), volume, marker, state })
    }

    /// Takes the folder for the volume, on the caller's word.
    pub fn mark(&self) -> Result<(), LogError> {
        self.marker.write(&self.volume)
    }

    /// A topic with a partition that has left for this volume, if the folder holds no log that has.
    pub fn missed_topic(&self, own: &Arc<dyn Volume>, own_layout: &Layout) -> Result<Option<&'a Topic>, LogError> {
        if self.holds_a_log(&[])? {
            return Ok(None);
        }
        let has_left_home = |topic: &Topic, id| {
            let folder = partition_folder(own_layout, &topic.name, id, 0);
            Stop { hop: 0, volume: own.clone(), folder }.named_hop().is_ok_and(|named| named > Some(0))
        };
        // A purge has removed the folder that would say so.
        Ok(self.topics().find(|topic| self.stops(topic).any(|(id, _)| topic.purging || has_left_home(topic, id))))
    }

    /// The volume, if it has its marker. One that holds a log of this cluster's, or of the `purged`, is given it now.
    pub fn mount(self, purged: &[Arc<Topic>]) -> Result<(Arc<dyn Volume>, Layout), LogError> {
        match self.marker.lack(&self.volume)? {
            None => {}
            Some(why @ Unmarked::OtherLineage) => return Err(self.marker.refusal(why)),
            Some(why) if !self.holds_a_log(purged)? => return Err(self.marker.refusal(why)),
            // A release that wrote no markers may still be serving the original from it.
            Some(_) if self.marker.follows_a_restore() => return Err(self.marker.refusal(Unmarked::OtherLineage)),
            Some(_) => self.adopt("it holds this cluster's logs")?,
        }
        Ok((Arc::new(Marked::new(Arc::new(self.volume), self.marker)), self.layout))
    }

    /// Whether this is plainly a new volume: no partition has been sent to it, and a file system is mounted just here.
    pub fn is_new(&self) -> Result<bool, LogError> {
        Ok(self.marker.lack(&self.volume)? == Some(Unmarked::Blank)
            && self.topics().all(|topic| self.stops(topic).next().is_none())
            && is_a_mount(self.layout.root(), self.volume).unwrap_or(false))
    }

    pub fn adopt(&self, because: &str) -> Result<(), LogError> {
        self.mark()?;
        tracing::info!(volume = %self.name, root = %self.layout.root().display(), "marked the volume: {because}");
        close(self.layout.root());
        Ok(())
    }

    fn topics(&self) -> impl Iterator<Item = &'a Topic> + use<'a> {
        self.state.topics().chain(self.state.tombstones()).map(|topic| &**topic)
    }

    /// Each partition of `topic` that has been sent here, and the hop at which it was.
    fn stops(&self, topic: &Topic) -> impl Iterator<Item = (PartitionId, usize)> {
        topic.routes.iter().flat_map(move |(index, route)| {
            let hops = (1..).zip(route).filter(move |(_, name)| *name == self.name);
            hops.map(move |(hop, _)| (topic.partition(index.0), hop))
        })
    }

    /// A copy that was never put in charge does not count: it may have been made into a bare mount point.
    fn holds_a_log(&self, purged: &[Arc<Topic>]) -> Result<bool, LogError> {
        let volume: Arc<dyn Volume> = Arc::new(self.volume);
        let folder = self.layout.topics();
        let present: BTreeSet<PathBuf> = volume.names(&folder)?.iter().map(|name| folder.join(name)).collect();
        let is_here = |topic: &Topic, id, hop| {
            let folder = partition_folder(&self.layout, &topic.name, id, hop);
            Stop { hop, volume: volume.clone(), folder }.named_hop().is_ok_and(|named| named >= Some(hop))
        };
        let mut topics = self.topics().chain(purged.iter().map(|topic| &**topic));
        Ok(topics.any(|topic| {
            present.contains(&self.layout.topic(&topic.name, topic.id))
                && self.stops(topic).any(|(id, hop)| is_here(topic, id, hop))
        }))
    }
}

/// A failure leaves the volume as open as it was, which is no reason not to serve from it.
pub fn close(root: &Path) {
    if let Err(error) = close_to_others(root) {
        tracing::warn!(%error, "other users may be able to read this volume: run `chmod o-rwx` on it as its owner");
    }
}

/// Whether a network file system or a whole disk is mounted at `root` itself. A folder of a local disk that is bound
/// there will not do: that is how a host's bare mount point, or a pod's emptyDir, looks from inside a container.
fn is_a_mount(root: &Path, volume: RealVolume) -> io::Result<bool> {
    let root = root.canonicalize()?;
    let device = fs::metadata(&root)?.dev();
    if device == fs::metadata(root.join(".."))?.dev() {
        return Ok(false);
    }
    Ok(!volume.is_local() || is_a_whole_disk(&root, &fs::read_to_string("/proc/self/mountinfo")?))
}

fn is_a_whole_disk(root: &Path, mountinfo: &str) -> bool {
    // Of several mounts at one place, the last hides the rest. Devices 0:N have no disk: tmpfs is one.
    let mut mounts = mountinfo.lines().rev().map(|line| Vec::from_iter(line.split(' ').skip(2).take(3)));
    let here = mounts.find(|fields| fields.last().is_some_and(|at| Path::new(at) == root));
    matches!(here.as_deref(), Some([device, "/", _]) if !device.starts_with("0:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_disk_counts_among_local_mounts() {
        let mountinfo = "\
            30 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
            31 30 8:16 / /mnt/disk rw - xfs /dev/sdb rw\n\
            32 30 8:1 /var/lib/kubelet/pods/7/volumes/cold /mnt/bound rw - ext4 /dev/sda1 rw\n\
            33 30 8:32 / /mnt/hidden rw - xfs /dev/sdc rw\n\
            34 33 0:52 / /mnt/hidden rw - tmpfs tmpfs rw\n";
        let counts = |root: &&str| is_a_whole_disk(Path::new(root), mountinfo);
        let roots = ["/mnt/disk", "/mnt/disk/below", "/mnt/bound", "/mnt/hidden", "/mnt/bare"];
        assert_eq!(Vec::from_iter(roots.into_iter().filter(counts)), ["/mnt/disk"]);
    }
}
