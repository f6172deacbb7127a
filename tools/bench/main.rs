//! `cargo bench --bench brokers -- [GROUP]...` prints a Markdown table. `BENCH_RUNS` sets how many samples a row has.

mod failover;
#[expect(dead_code, unused_imports, reason = "the tests use the rest of their harness")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod idle;
mod placement;
mod report;

use std::process::ExitCode;

use self::report::Report;

type Group = (&'static str, fn(&mut Report));

const GROUPS: [Group; 4] = [
    ("placement", placement::measure),
    ("idle", idle::measure),
    ("embedded", failover::embedded),
    ("kubernetes", failover::kubernetes),
];

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("error: {unknown:?} is none of {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut report = Report::new(harness::setting("BENCH_RUNS", 5));
    for (name, measure) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            measure(&mut report);
        }
    }
    print!("{report}");
    ExitCode::SUCCESS
}
