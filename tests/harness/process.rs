//! A child process that cannot outlive its test, and whose output is shown if the test fails.

use std::fs;
use std::io::{self, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};

use rustix::process::Pid;
pub(crate) use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::{wait_for, wait_until};

const LINES_SHOWN: usize = 60;

pub(crate) struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a finished process left.
#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs a command to its end, with nothing on stdin.
#[track_caller]
pub(crate) fn run(command: &Command) -> Ran {
    Process::spawn(&format!("{command:?}"), command).finish()
}

impl Ran {
    /// Its stdout, if it succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Its stderr, if it exited with an error and did not panic.
    #[track_caller]
    pub(crate) fn failure(self) -> String {
        let refused = self.code.is_some_and(|code| code != 0) && !self.stderr.contains("panicked at");
        assert!(refused, "status {:?}, stdout:\n{}\nstderr:\n{}", self.code, self.stdout, self.stderr);
        self.stderr
    }
}

impl Process {
    /// Starts the program with the arguments, variables and folder of `command`. Its stdin is a pipe.
    pub(crate) fn spawn(name: &str, command: &Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a file for output"));
        // The kernel ends the child even if the tests are killed and run no destructor.
        let mut tied = Command::new("setpriv");
        tied.args(["--pdeathsig", "KILL"]).arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => tied.env(key, value),
                None => tied.env_remove(key),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            tied.current_dir(folder);
        }
        tied.stdin(Stdio::piped()).stdout(stdout.reopen().expect("stdout")).stderr(stderr.reopen().expect("stderr"));
        let child = spawn_from_lasting_thread(tied).unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name: name.to_owned(), child, stdout, stderr }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).expect("a child to signal");
    }

    pub(crate) fn write(&mut self, input: &str) {
        self.child.stdin.as_mut().expect("an open stdin").write_all(input.as_bytes()).expect("a reader on stdin");
    }

    pub(crate) fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub(crate) fn stdout_path(&self) -> &std::path::Path {
        self.stdout.path()
    }

    pub(crate) fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Waits for `text` on stdout or stderr.
    #[track_caller]
    pub(crate) fn wait_for_output(&self, text: &str) {
        wait_until(&format!("{} to say {text:?}", self.name), || {
            self.stdout().contains(text) || self.stderr().contains(text)
        });
    }

    /// Its status, if it has ended.
    pub(crate) fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child to wait for")
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("{} to exit", self.name), || self.exited())
    }

    /// Closes its stdin and waits for its end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        self.close_stdin();
        self.wait();
        self.finish_however_long()
    }

    pub(crate) fn finish_however_long(mut self) -> Ran {
        let status = self.child.wait().expect("a child to wait for");
        Ran { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<_> = stderr.lines().filter(|line| !line.contains("journal head")).collect();
            let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("---- the end of the stderr of {} (pid {}) ----\n{last}", self.name, self.pid());
        }
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned()
}

/// The parent-death signal comes when the parent *thread* ends, so one thread that never does is every child's parent.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Order = (Command, SyncSender<io::Result<Child>>);
    static ORDERS: LazyLock<SyncSender<Order>> = LazyLock::new(|| {
        let (sender, orders) = mpsc::sync_channel::<Order>(0);
        std::thread::spawn(move || {
            for (mut command, answer) in orders {
                let _ = answer.send(command.spawn());
            }
        });
        sender
    });
    let (answer, answered) = mpsc::sync_channel(1);
    ORDERS.send((command, answer)).expect("the spawning thread");
    answered.recv().expect("the spawning thread")
}
