//! `tenure mark-volume`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use tenure_journal::ids::VolumeName;
use tenure_journal::volume::{RealVolume, Volume, close_to_others};
use tenure_journal::{Layout, Tailer};
use tenure_storage::second::SecondVolume;

use super::apply::say;
use crate::audit::named_folder;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Its name in [storage.volumes], and where it is mounted
    #[arg(value_name = "NAME=DIR", value_parser = named_folder)]
    volume: (VolumeName, PathBuf),
    /// The cluster's own volume
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Mark it although it lacks the partitions that were moved there: the volume that had them is gone for good
    #[arg(long)]
    replace: bool,
}

pub(crate) fn run(Args { volume: (name, root), data, replace }: Args) -> anyhow::Result<ExitCode> {
    if name.as_str() == Layout::OWN_VOLUME {
        bail!("{name} is the volume at --data, which needs no marker");
    }
    let own: Arc<dyn Volume> =
        Arc::new(RealVolume::at(&data).with_context(|| format!("cannot use {}", data.display()))?);
    let layout = Layout::new(data);
    let mut journal = Tailer::open(own.clone(), &layout.folders());
    journal.poll(|_, _| {})?;
    let second = SecondVolume::at(&root, &name, &*own, &layout, journal.cursor().state())?;
    if !replace && let Some(topic) = second.missed_topic(&own, &layout)? {
        bail!(
            "partitions of {} were moved to volume {name}, and {} holds none, so nothing was marked. Mount that volume; \
             if it is gone for good, add --replace",
            topic.name,
            root.display()
        );
    }
    second.mark()?;
    close_to_others(&root).context("the volume is marked, but other users may be able to read it")?;
    Ok(say(&[format!("{} is now this cluster's volume {name}", root.display())]))
}
