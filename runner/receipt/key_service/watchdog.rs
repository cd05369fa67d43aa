//! A time limit on calls that cannot be cancelled, as those into a PKCS #11 module cannot.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context as _;

use super::driver::outage;
use crate::model::Result;

pub struct Watchdog {
    timeout: Duration,
    has_timed_out: AtomicBool,
    /// Each call holds a clone for as long as its thread lives.
    calls: Arc<()>,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            has_timed_out: AtomicBool::new(false),
            calls: Arc::default(),
        }
    }

    /// After a timeout, one call at a time finds out whether the service is back, and the others fail at once. Or
    /// a service that hangs would take every thread of a server.
    pub fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let no_answer = || {
            outage(
                format!(
                    "the key service gave no answer within {} s",
                    self.timeout.as_secs()
                ),
                "Check that it is up. If it is only slow, raise PROCTOR_SIGNING_TIMEOUT.",
            )
        };
        if self.has_timed_out.load(Ordering::SeqCst) && Arc::strong_count(&self.calls) > 1 {
            return Err(no_answer());
        }
        let in_flight = self.calls.clone();
        let (sender, receiver) = mpsc::channel();
        let work = move || {
            let answer = call();
            drop(in_flight);
            let _ = sender.send(answer);
        };
        std::thread::Builder::new()
            .spawn(work)
            .context("starting a thread to sign in")?;
        let answer = receiver.recv_timeout(self.timeout);
        self.has_timed_out.store(answer.is_err(), Ordering::SeqCst);
        answer.unwrap_or_else(|_| Err(no_answer()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_more_is_started_behind_a_call_that_hangs_until_it_returns() {
        let mut watchdog = Watchdog::new(Duration::from_millis(10));
        let (release, held) = mpsc::channel::<()>();
        assert!(watchdog.run(move || Ok(held.recv())).is_err());

        watchdog.timeout = Duration::from_secs(60);
        assert!(watchdog.run(|| Ok(())).is_err());

        drop(release);
        while Arc::strong_count(&watchdog.calls) > 1 {
            std::thread::yield_now();
        }
        assert_eq!(watchdog.run(|| Ok(7)).unwrap(), 7);
    }
}
