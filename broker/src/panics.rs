//! What a panic stops. One that is caught here stops only a log or a connection, or else a bad log or a retried request
//! would kill each heir in turn. Any other ends the process: failover is quick, and a half-dead broker can last for hours.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

thread_local!(static IS_CAUGHT: Cell<bool> = const { Cell::new(false) });

#[derive(Debug, thiserror::Error)]
#[error("a bug in Tenure: {0}")]
pub(crate) struct Panicked(String);

fn message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

/// Without this, the runtime would swallow the panic of a task that nobody waits for.
pub(crate) fn end_the_process_unless_caught() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        if !IS_CAUGHT.get() {
            tracing::error!(panic = message(panic.payload()), "stopping at once, because of a bug in Tenure");
            std::process::exit(1);
        }
    }));
}

/// The caller must give up whatever `work` may have left half changed.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    let was_caught = IS_CAUGHT.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(was_caught);
    outcome.map_err(|payload| Panicked(message(&*payload).to_owned()))
}

/// As [`catch`], for a future.
pub(crate) async fn contain<T>(work: impl Future<Output = T>) -> Result<T, Panicked> {
    let mut work = pin!(work);
    std::future::poll_fn(|cx| match catch(|| work.as_mut().poll(cx)) {
        Ok(polled) => polled.map(Ok),
        Err(panicked) => Poll::Ready(Err(panicked)),
    })
    .await
}

/// Runs blocking work that touches no volume. A panic in it is the caller's.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(|| catch(work)).await {
        Ok(done) => done.unwrap_or_else(|panicked| panicked.pass_on()),
        // The runtime is shutting down, and is about to drop this task.
        Err(_) => std::future::pending().await,
    }
}

impl Panicked {
    /// Panics again, on the thread that was waiting for the work.
    pub(crate) fn pass_on(self) -> ! {
        panic!("{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_any_task_ends_the_process_unless_it_is_caught() {
        const INSIDE: &str = "INSIDE_DOOMED_PROCESS";
        if std::env::var_os(INSIDE).is_some() {
            end_the_process_unless_caught();
            let in_a_request = async {
                tokio::task::yield_now().await;
                catch(|| panic!("in a log")).unwrap_or_else(|panicked| panicked.pass_on())
            };
            println!("survived {}", contain(in_a_request).await.unwrap_err());
            let _ = tokio::spawn(async { panic!("elsewhere") }).await;
            return;
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.env(INSIDE, "1").args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
        let ended = again.output().unwrap();
        assert!(String::from_utf8_lossy(&ended.stdout).contains("survived a bug in Tenure: in a log"), "{ended:?}");
        assert_eq!(ended.status.code(), Some(1));
    }
}
