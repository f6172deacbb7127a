//! Runs the program in `client/`, which describes its actions.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use crate::harness::{Process, installed};

/// Some partitions, in one topic or several, and the client's flags for them.
#[derive(Clone)]
pub(crate) struct Topics(Vec<String>);

pub(crate) struct Running(Process);

impl Topics {
    pub(crate) fn new(bootstrap: &str, name: &str, partitions: u32) -> Self {
        Self(Vec::new()).with("brokers", bootstrap).with("topic", name).with("partitions", partitions)
    }

    pub(crate) fn with(&self, flag: &str, value: impl ToString) -> Self {
        Self([&self.0[..], &[format!("-{flag}"), value.to_string()]].concat())
    }

    pub(crate) fn spawn(&self, action: &str) -> Running {
        Running(Process::spawn(action, Command::new(installed("bench/client")).arg(action).args(&self.0)))
    }

    pub(crate) fn run(&self, action: &str) -> BTreeMap<String, f64> {
        self.spawn(action).result()
    }

    /// Creates them, and waits until they are evenly led.
    pub(crate) fn created(self) -> Self {
        self.run("create");
        self
    }
}

impl Running {
    pub(crate) fn ready(mut self) -> Self {
        // The client has a deadline of its own, long enough for the largest cluster.
        while !self.0.stdout().contains("ready") {
            assert_eq!(self.0.exited(), None, "the client ended early");
            std::thread::sleep(Duration::from_millis(20));
        }
        self
    }

    pub(crate) fn tell(&mut self, line: impl ToString) {
        self.0.write(&(line.to_string() + "\n"));
    }

    pub(crate) fn result(mut self) -> BTreeMap<String, f64> {
        self.0.close_stdin();
        let output = self.0.finish_however_long().success();
        let last = output.lines().last().expect("a result");
        serde_json::from_str::<Option<_>>(last).expect("a result in JSON").unwrap_or_default()
    }

    /// The milliseconds from `started` to the acknowledgement that it was waiting for.
    pub(crate) fn finished_since(self, started: jiff::Timestamp) -> f64 {
        self.result()["unix_ms"] - started.as_microsecond() as f64 / 1000.0
    }
}
