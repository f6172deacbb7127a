//! `tenure recover`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::audit::Format;
use crate::recover;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The volume
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    data: PathBuf,
    #[command(flatten)]
    options: recover::Options,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(Args { data, options, format }: Args) -> ExitCode {
    format.answer(|out| recover::run(&data, &options, out))
}
