//! `tenure doctor`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;

use crate::doctor::{self, Finding, Grade};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A folder on the volume. It may be in use: the checks write only to a temporary folder inside it
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(args.data.is_dir(), "there is no folder at {}", args.data.display());
    let findings = doctor::examine(&args.data);
    let worst = findings.iter().map(|finding| finding.grade).max().unwrap_or(Grade::Failed);
    let printed = if args.json {
        writeln!(io::stdout(), "{}", serde_json::json!({ "ok": worst < Grade::Failed, "findings": findings }))
    } else {
        print(&findings, worst)
    };
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(u8::from(worst == Grade::Failed).into()),
    }
}

fn print(findings: &[Finding], worst: Grade) -> io::Result<()> {
    let mut out = anstream::stdout();
    for Finding { check, grade, detail } in findings {
        let (word, style) = match grade {
            Grade::Ok => ("ok", AnsiColor::Green.on_default()),
            Grade::Warning => ("warning", AnsiColor::Yellow.on_default()),
            Grade::Failed => ("FAILED", AnsiColor::Red.on_default()),
        };
        writeln!(out, "  {style}{word:7}{style:#}  {check:16}  {detail}")?;
    }
    let verdict = match worst {
        Grade::Ok => "This volume will do.",
        Grade::Warning => "This volume will do, but read the warnings.",
        Grade::Failed => "This volume will not do.",
    };
    writeln!(out, "\n{verdict}")
}
