//! Runs tasks one at a time, in virtual time.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use generator::{Generator, Gn};

/// In machine words.
const STACK: usize = 32 << 10;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
    static DYING: Cell<bool> = const { Cell::new(false) };
    // A generator's body and values must be `Send`. Tasks and waits are not, so they pass through these.
    static STARTING: Cell<Option<Body>> = const { Cell::new(None) };
    static WAITING: Cell<Option<Wait>> = const { Cell::new(None) };
}

type Body = Box<dyn FnOnce()>;

/// A group of tasks that pause and die together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process(pub usize);

struct Wait {
    until: Duration,
    or_when: Option<Box<dyn Fn() -> bool>>,
}

struct Killed;

struct Task {
    process: Process,
    stack: Generator<'static, (), ()>,
    unstarted: Option<Body>,
    wait: Wait,
    paused_until: Duration,
}

pub fn now() -> Duration {
    NOW.get()
}

/// Outside a task it returns at once, so that checks can use the volume.
pub fn sleep(span: Duration) {
    give_way(Wait { until: now() + span, or_when: None });
}

/// Sleeps until `ready` has once said yes, or for `timeout`.
pub fn wait(timeout: Duration, ready: impl Fn() -> bool + 'static) {
    give_way(Wait { until: now() + timeout, or_when: Some(Box::new(ready)) });
}

fn give_way(wait: Wait) {
    if IN_TASK.get() {
        WAITING.set(Some(wait));
        // The scoped form cannot be reached from inside the code under test.
        #[allow(deprecated)]
        generator::yield_with(());
        if DYING.get() {
            resume_unwind(Box::new(Killed));
        }
    }
}

impl Task {
    /// Returns whether it has more to do.
    fn resume(&mut self) -> bool {
        IN_TASK.set(true);
        STARTING.set(self.unstarted.take());
        self.stack.resume();
        IN_TASK.set(false);
        WAITING.take().map(|wait| self.wait = wait).is_some()
    }

    fn due(&self) -> Duration {
        self.wait.until.max(self.paused_until)
    }
}

/// One to a thread.
pub struct Sim {
    tasks: Vec<Task>,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        super::RNG.with_borrow_mut(|rng| rng.seed(seed));
        NOW.set(Duration::ZERO);
        Self { tasks: Vec::new() }
    }

    pub fn spawn(&mut self, process: Process, task: impl FnOnce() + 'static) {
        let stack = Gn::new_opt(STACK, || match STARTING.take().map(|body| catch_unwind(AssertUnwindSafe(body))) {
            Some(Err(panic)) if !panic.is::<Killed>() => resume_unwind(panic),
            _ => {}
        });
        let wait = Wait { until: now(), or_when: None };
        self.tasks.push(Task { process, stack, unstarted: Some(Box::new(task)), wait, paused_until: Duration::ZERO });
    }

    pub fn pause(&mut self, process: Process, span: Duration) {
        self.tasks.iter_mut().filter(|task| task.process == process).for_each(|task| task.paused_until = now() + span);
    }

    pub fn kill(&mut self, doomed: impl Fn(Process) -> bool) {
        DYING.set(true);
        self.tasks.retain_mut(|task| !doomed(task.process) || (task.unstarted.is_none() && task.resume()));
        DYING.set(false);
    }

    /// Runs the next task that is due by `limit`, until it gives way. If there is none, time moves on to `limit`.
    pub fn step(&mut self, limit: Duration) -> bool {
        for task in self.tasks.iter_mut().filter(|task| task.paused_until <= now()) {
            if task.wait.or_when.take_if(|ready| ready()).is_some() {
                task.wait.until = task.wait.until.min(now() + Duration::from_micros(super::pick(1..100) as u64));
            }
        }
        let resumes = self.tasks.iter().map(|task| task.paused_until).filter(|until| *until > now()).min();
        let next = (0..self.tasks.len()).min_by_key(|&index| self.tasks[index].due());
        let due = next.map_or(Duration::MAX, |index| self.tasks[index].due());
        // A task that comes out of a pause must have its condition asked before time passes it by.
        let stop = resumes.map_or(limit, |resumes| resumes.min(limit));
        NOW.set(now().max(due.min(stop)));
        match next.filter(|_| due <= stop) {
            Some(index) if !self.tasks[index].resume() => drop(self.tasks.remove(index)),
            Some(_) => {}
            None => return stop < limit,
        }
        true
    }

    pub fn run_for(&mut self, span: Duration) {
        let limit = now() + span;
        while self.step(limit) {}
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.kill(|_| true);
        }
    }
}
