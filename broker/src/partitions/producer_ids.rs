//! Producer ids that are never reused, with no controller: a broker takes a block of them by creating its file.

use std::io;
use std::ops::Range;
use std::path::Path;

use tenure_journal::ids::WallTime;
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, LogError};
use tokio::sync::Mutex;

use crate::volumes::Volumes;

const BLOCK_LEN: i64 = 1 << 20;

/// What is left of this broker's block.
#[derive(Default)]
pub(super) struct ProducerIds(Mutex<Range<i64>>);

impl ProducerIds {
    pub(super) async fn take(&self, volumes: &Volumes, now: WallTime) -> Result<i64, LogError> {
        let mut left = self.0.lock().await;
        loop {
            if let Some(id) = left.next() {
                return Ok(id);
            }
            let (volume, layout) = volumes.own_files();
            let (volume, folder) = (volume.clone(), layout.cluster().join("producer-ids"));
            *left = volumes.own().try_run(move || take_block(&*volume, &folder, now)).await?;
        }
    }
}

fn take_block(volume: &dyn Volume, folder: &Path, now: WallTime) -> Result<Range<i64>, LogError> {
    volume.create_folder(folder).during("create", folder)?;
    // Exclusive creation is what makes a block ours. Starting from the time spares a listing, and steps over the
    // blocks that a volume restored from a backup has forgotten.
    let mut block = now.0.max(0) / 1000;
    loop {
        let path = folder.join(block.to_string());
        match volume.open(&path, Access::CreateNew) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => block += 1,
            created => break created.and_then(|file| file.sync()).during("create", &path)?,
        }
    }
    volume.sync_folder(folder).during("sync", folder)?;
    Ok(block * BLOCK_LEN..(block + 1) * BLOCK_LEN)
}

#[cfg(test)]
mod tests {
    use tenure_journal::volume::RealVolume;

    use super::*;

    #[test]
    fn brokers_never_share_an_id_whatever_their_clocks_say() {
        let folder = tempfile::tempdir().unwrap();
        let volume = RealVolume::at(folder.path()).unwrap();
        let take = |now| take_block(&volume, &folder.path().join("ids"), WallTime(now)).unwrap();
        let mut blocks = [5000, 5000, 4000, 4000, -1, 0].map(take);
        blocks.sort_by_key(|block| block.start);
        assert!(blocks[0].start >= 0 && blocks.windows(2).all(|pair| pair[0].end <= pair[1].start), "{blocks:?}");
    }
}
