use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) fn run() -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(tenure_kubernetes::crds()?.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
