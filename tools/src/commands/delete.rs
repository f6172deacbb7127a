use std::process::ExitCode;

use anyhow::Context;
use tenure_catalog::embedded::FileCatalog;

use super::apply::{Manifests, journalled, say};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifests: Manifests,
    /// Remove the topics' data at once, for good, instead of keeping it for the purge delay
    #[arg(long)]
    purge: bool,
}

pub(crate) fn run(Args { manifests, purge }: Args) -> anyhow::Result<ExitCode> {
    let manifest = manifests.read()?;
    let (volume, layout) = manifests.volume()?;
    let state = journalled(volume.clone(), &layout)?;
    Ok(say(&manifest.delete(&FileCatalog::new(volume, layout), &state, purge).context("nothing was deleted")?))
}
