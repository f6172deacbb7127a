//! `tenure replay`

use std::process::ExitCode;

use crate::audit::{self, DataArgs, Point};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A sequence number, time or age [default: now]
    #[arg(long, value_name = "POINT")]
    at: Option<Point>,
    /// List every partition, however many there are
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    source: DataArgs,
}

pub(crate) fn run(Args { at, all, source }: Args) -> ExitCode {
    source.answer(|history, out| audit::replay::print(history, at.as_ref(), all, out))
}
