//! One `tenure broker`, through all its restarts.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use serde_json::Value;

use super::{Process, Signal, TENURE, free_port, wait_until};

/// Change any field before [`Broker::start`]; it holds from the next start.
pub(crate) struct Broker {
    pub(crate) name: String,
    pub(crate) program: PathBuf,
    /// Where this broker sees the volume.
    pub(crate) data: PathBuf,
    pub(crate) host: String,
    pub(crate) kafka_port: u16,
    pub(crate) control_port: u16,
    pub(crate) http_port: u16,
    /// A command that execs the broker, such as `ip netns exec a`.
    pub(crate) prefix: Vec<String>,
    /// Further arguments.
    pub(crate) args: Vec<String>,
    /// Replaces `broker` and all the usual flags. `args` and `--config` still follow.
    pub(crate) own_args: Option<Vec<String>>,
    pub(crate) env: Vec<(String, String)>,
    /// The text of its `--config` file.
    pub(crate) config: String,
    config_file: PathBuf,
    /// Every run so far, the latest last.
    runs: Vec<Process>,
    running: bool,
    paused: bool,
}

impl Broker {
    pub(super) fn new(index: usize, data: &Path, scratch: &Path) -> Self {
        Self {
            name: format!("broker-{index}"),
            program: TENURE.into(),
            data: data.to_owned(),
            host: "127.0.0.1".to_owned(),
            kafka_port: free_port(),
            control_port: free_port(),
            http_port: free_port(),
            prefix: Vec::new(),
            args: Vec::new(),
            own_args: None,
            env: Vec::new(),
            config: String::new(),
            config_file: scratch.join(format!("broker-{index}.toml")),
            runs: Vec::new(),
            running: false,
            paused: false,
        }
    }

    /// `HOST:PORT` for Kafka clients.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.kafka_port)
    }

    /// What [`Broker::start`] runs.
    pub(crate) fn command(&self) -> Command {
        let mut words = self.prefix.iter().map(Path::new).chain([&*self.program]);
        let mut command = Command::new(words.next().expect("a program"));
        command.args(words).env_remove("MY_POD_NAME").env_remove("KUBECONFIG").envs(self.env.iter().cloned());
        if let Some(args) = &self.own_args {
            command.args(args);
        } else {
            command.args(["broker", "--name", &self.name, "--listen", &self.address(), "--data"]).arg(&self.data);
            command.args(["--control-listen", &format!("{}:{}", self.host, self.control_port)]);
            command.args(["--http-listen", &format!("{}:{}", self.host, self.http_port)]);
        }
        if !self.config.is_empty() {
            std::fs::write(&self.config_file, &self.config).expect("a config file");
            command.arg("--config").arg(&self.config_file);
        }
        command.args(&self.args);
        command
    }

    /// Starts it, without waiting.
    pub(crate) fn spawn(&mut self) {
        assert!(!self.running, "{} is running already", self.name);
        self.runs.push(Process::spawn(&self.name, &self.command()));
        (self.running, self.paused) = (true, false);
    }

    /// Starts it and waits for `/readyz`.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        self.spawn();
        self.wait_ready();
    }

    #[track_caller]
    pub(crate) fn wait_ready(&mut self) {
        wait_until(&format!("{} to be ready", self.name), || {
            let exit = self.runs.last_mut().and_then(Process::exited);
            assert_eq!(exit, None, "{} exited", self.name);
            self.is_ready()
        });
    }

    /// SIGKILL. It is gone when this returns.
    pub(crate) fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.wait_exit();
    }

    /// SIGTERM, and a wait for a clean exit.
    #[track_caller]
    pub(crate) fn drain(&mut self) {
        self.process().signal(Signal::TERM);
        let status = self.wait_exit();
        assert!(status.success(), "{} ended its drain with {status}", self.name);
    }

    #[track_caller]
    pub(crate) fn wait_exit(&mut self) -> ExitStatus {
        self.running = false;
        self.runs.last_mut().expect("a broker that was started").wait()
    }

    /// SIGSTOP.
    pub(crate) fn pause(&mut self) {
        self.process().signal(Signal::STOP);
        self.paused = true;
    }

    /// SIGCONT.
    pub(crate) fn resume(&mut self) {
        self.process().signal(Signal::CONT);
        self.paused = false;
    }

    /// Whether the test has left it running and not paused.
    pub(crate) fn is_up(&self) -> bool {
        self.running && !self.paused
    }

    /// Its latest run.
    pub(crate) fn process(&self) -> &Process {
        self.runs.last().expect("a broker that was started")
    }

    /// What it has logged, in all its runs.
    pub(crate) fn log(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    /// The status and body of an HTTP path, if it answers.
    pub(crate) fn get(&self, path: &str) -> Option<(u16, String)> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(Duration::from_secs(5))).build().new_agent();
        let mut response = agent.get(format!("http://{}:{}{path}", self.host, self.http_port)).call().ok()?;
        Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
    }

    /// `/healthz`, or null if it does not answer.
    pub(crate) fn health(&self) -> Value {
        self.get("/healthz").and_then(|(_, body)| serde_json::from_str(&body).ok()).unwrap_or_default()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.get("/readyz").is_some_and(|(status, _)| status == 200)
    }
}
