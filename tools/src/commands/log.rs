//! `tenure log`

use std::process::ExitCode;

use crate::audit::{self, Point, Source};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Start at this sequence number, time or age
    #[arg(long, value_name = "POINT")]
    since: Option<Point>,
    /// End at this sequence number, time or age
    #[arg(long, value_name = "POINT")]
    until: Option<Point>,
    /// Keep printing decisions as they are made
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    #[command(flatten)]
    filter: audit::log::Filter,
    #[command(flatten)]
    source: Source,
}

pub(crate) fn run(Args { since, until, follow, filter, source }: Args) -> ExitCode {
    source.answer(|history, out| audit::log::print(history, [since.as_ref(), until.as_ref()], &filter, follow, out))
}
