//! Samples, and the table of their medians and ranges.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Milliseconds,
    Megabytes,
}

struct Row {
    measure: String,
    system: String,
    unit: Unit,
    /// In rising order.
    samples: Vec<f64>,
}

pub(crate) struct Report {
    runs: u64,
    rows: Vec<Row>,
}

impl Report {
    pub(crate) fn new(runs: u64) -> Self {
        Self { runs: runs.max(1), rows: Vec::new() }
    }

    /// Adds a row, calling `run` once for each sample.
    pub(crate) fn sample(&mut self, measure: &str, system: &str, unit: Unit, mut run: impl FnMut() -> f64) {
        eprintln!("{system}: {measure}");
        let mut samples: Vec<f64> = (0..self.runs).map(|_| run()).collect();
        samples.sort_by(f64::total_cmp);
        self.rows.push(Row { measure: measure.to_owned(), system: system.to_owned(), unit, samples });
    }
}

/// A Markdown table.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| measure | system | median of {} | range |\n|---|---|--:|--:|", self.runs)?;
        for Row { measure, system, unit, samples } in &self.rows {
            let unit = match unit {
                Unit::Milliseconds => "ms",
                Unit::Megabytes => "MB",
            };
            let last = samples.len() - 1;
            let median = samples[last / 2].midpoint(samples[last.div_ceil(2)]);
            writeln!(f, "| {measure} | {system} | {median:.1} {unit} | {:.1} to {:.1} |", samples[0], samples[last])?;
        }
        Ok(())
    }
}
