use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tenure_catalog::embedded::Manifest;
use tenure_journal::Layout;
use tenure_journal::decision::Custody;
use tenure_journal::volume::RealVolume;

use super::apply::journalled;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster's volume
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Only the topics that are held because their KafkaTopic is missing
    #[arg(long)]
    held: bool,
}

pub(crate) fn run(Args { data, held }: Args) -> anyhow::Result<ExitCode> {
    let volume = RealVolume::at(&data).with_context(|| format!("cannot use {}", data.display()))?;
    let state = journalled(Arc::new(volume), &Layout::new(&data))?;
    ensure!(state.cluster().is_some(), "no cluster has run in {}", data.display());
    let wanted = |custody| if held { custody == Custody::Held } else { custody != Custody::Released };
    let topics = state.topics().filter(|topic| wanted(topic.custody));
    io::stdout().write_all(Manifest::describe(topics.map(|topic| &**topic))?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
