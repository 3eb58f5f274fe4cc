//! Shares a writer, a reader or a request between Python's threads, so that one can stop or close what another uses.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use slabwire::{Error, Result};

use crate::calls::{IS_IN_HANDLER, call};

/// How long closing waits for another thread's call, which it has stopped. Only the copy of a huge block comes near it.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A writer, reader or request that can be closed, and that refuses a second thread rather than make it wait.
pub struct Handle<T> {
    value: Mutex<Option<T>>,
    what: &'static str,
    pub stopper: Stopper,
}

/// Ends other threads' waits on one handle.
#[derive(Clone, Default)]
pub struct Stopper {
    pub flag: Arc<AtomicBool>,
    /// The thread that has closed the handle.
    closer: Arc<OnceLock<ThreadId>>,
}

impl Stopper {
    pub fn stop(&self) {
        self.flag.store(true, Relaxed);
    }

    /// Gets a handle's lock in order to close it. If other threads have it, their calls are stopped first.
    pub fn lock_to_close<G>(&self, try_lock_for: impl Fn(Duration) -> Option<G>) -> Option<G> {
        let guard = try_lock_for(Duration::ZERO).or_else(|| {
            // The call that has the lock may be the very one that this signal handler has interrupted.
            (!IS_IN_HANDLER.get()).then(|| self.stop())?;
            try_lock_for(STOP_TIMEOUT)
        })?;
        self.closer.get_or_init(|| std::thread::current().id());
        Some(guard)
    }

    /// Returns the error for a call on a closed handle.
    pub fn closed(&self, what: &str) -> Error {
        self.stopped_if_closed_elsewhere(Error::Usage(format!("the {what} is closed; open another")))
    }

    /// A thread whose handle was closed by another has made no mistake, so it gets `Stopped` and not a usage error.
    fn stopped_if_closed_elsewhere(&self, error: Error) -> Error {
        let is_closed_by_another =
            self.closer.get().is_some_and(|closer| *closer != std::thread::current().id());
        if is_closed_by_another && matches!(error, Error::Usage(_)) { Error::Interrupted } else { error }
    }
}

impl<T: Send> Handle<T> {
    pub fn new(value: T, what: &'static str, stopper: Stopper) -> Self {
        Self { value: Mutex::new(Some(value)), what, stopper }
    }

    pub fn call<R: Send>(&self, py: Python, body: impl FnOnce(&mut T) -> Result<R> + Send) -> PyResult<R> {
        self.with_lock(py, |value| body(value.as_mut().ok_or_else(|| self.stopper.closed(self.what))?))
    }

    /// Gives the value to `body`, which closes it. Returns `None` if it was already closed.
    pub fn close<R: Send>(
        &self,
        py: Python,
        body: impl FnOnce(T) -> Result<R> + Send,
    ) -> PyResult<Option<R>> {
        self.with_lock(py, |value| value.take().map(body).transpose())
    }

    /// Closes the value. If another thread is in a call, that call is stopped first.
    pub fn stop_and_close(&self, py: Python, body: impl FnOnce(T) -> Result<()> + Send) -> PyResult<()> {
        call(py, || {
            let guard = self.stopper.lock_to_close(|timeout| self.value.try_lock_for(timeout));
            guard.ok_or_else(|| self.busy())?.take().map_or(Ok(()), body)
        })
    }

    fn with_lock<R: Send>(
        &self,
        py: Python,
        body: impl FnOnce(&mut Option<T>) -> Result<R> + Send,
    ) -> PyResult<R> {
        call(py, || {
            let outcome =
                self.value.try_lock().map_or_else(|| Err(self.busy()), |mut value| body(&mut value));
            outcome.map_err(|error| self.stopper.stopped_if_closed_elsewhere(error))
        })
    }

    fn busy(&self) -> Error {
        Error::Usage(format!("another thread is using the {}; use it from one at a time", self.what))
    }
}
