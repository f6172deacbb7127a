//! `tenure diff`

use std::process::ExitCode;

use crate::audit::{self, DataArgs, Point};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A sequence number, time or age
    #[arg(value_name = "POINT")]
    from: Point,
    /// Another [default: now]
    #[arg(value_name = "LATER_POINT")]
    to: Option<Point>,
    /// List every difference, however many there are
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    source: DataArgs,
}

pub(crate) fn run(Args { from, to, all, source }: Args) -> ExitCode {
    source.answer(|history, out| audit::diff::print(history, [Some(&from), to.as_ref()], all, out))
}
