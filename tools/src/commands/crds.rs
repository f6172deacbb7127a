use std::io::{self, Write};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print instead the admission policies that refuse a misspelt or misplaced field
    #[arg(long)]
    policies: bool,
}

pub(crate) fn run(Args { policies }: Args) -> anyhow::Result<ExitCode> {
    let yaml = if policies { tenure_kubernetes::policies()? } else { tenure_kubernetes::crds()? };
    match io::stdout().write_all(yaml.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
