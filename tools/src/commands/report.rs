//! `tenure report`

use std::path::PathBuf;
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
    /// Where to write the page
    #[arg(long, short, value_name = "FILE", default_value = "incident.html")]
    output: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub(crate) fn run(Args { since, until, output, source }: Args) -> ExitCode {
    source.answer(|history, out| audit::report::write(history, [since.as_ref(), until.as_ref()], &output, out))
}
