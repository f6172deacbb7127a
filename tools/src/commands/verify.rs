//! `tenure verify`

use std::process::ExitCode;

use tenure_journal::ids::ChainHash;

use crate::audit::{self, DataArgs, VolumeArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A hash that a controller logged, or that verify printed; the history must still lead through it
    #[arg(long, value_name = "HASH")]
    expect_hash: Option<ChainHash>,
    #[command(flatten)]
    volumes: VolumeArgs,
    #[command(flatten)]
    source: DataArgs,
}

pub(crate) fn run(Args { expect_hash, volumes, source }: Args) -> ExitCode {
    source.answer(|history, out| audit::verify::print(history, &volumes, expect_hash, out))
}
