//! How a call crosses into the library: without the GIL, open to Ctrl-C, and with Python's exceptions.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use slabwire::raw::with_default_floating_point;
use slabwire::{Error, FOREVER, Result};

use crate::exiting::Pass;

/// How long closing waits for another thread's call, which it has stopped. Only the copy of a huge block comes near it.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

thread_local! {
    /// What a signal handler raised during this thread's wait.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
    /// This thread is running a signal handler, in the middle of a wait.
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

#[pyclass(frozen)]
pub struct Options(slabwire::Options);

/// A writer, reader or request that can be closed, and that refuses a second thread rather than make it wait.
pub struct Handle<T> {
    value: Mutex<Option<T>>,
    what: &'static str,
    pub stopper: Stopper,
}

/// Ends other threads' waits on one handle.
#[derive(Clone, Default)]
pub struct Stopper {
    flag: Arc<AtomicBool>,
    closer: Arc<OnceLock<ThreadId>>,
}

#[pymethods]
impl Options {
    #[new]
    fn new(
        job: &str,
        place: Option<(usize, usize)>,
        launch: Option<&str>,
        settings: Vec<(String, String)>,
    ) -> Self {
        let mut options = slabwire::Options::new(job).interrupted_by(is_interrupted);
        if let Some((rank, size)) = place {
            options = options.rank(rank, size);
        }
        if let Some(launch) = launch {
            options = options.launch(launch);
        }
        Self(settings.iter().fold(options, |options, (name, value)| options.set(name, value)))
    }
}

impl Options {
    pub fn stopped_by(&self, stopper: &Stopper) -> slabwire::Options {
        self.0.clone().stopped_by(stopper.flag.clone())
    }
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
            try_lock_for(STOP_PATIENCE)
        })?;
        self.closer.get_or_init(|| std::thread::current().id());
        Some(guard)
    }

    /// The error for a call on a closed handle. A thread that did not close it itself has made no mistake.
    pub fn closed(&self, what: &str) -> Error {
        self.excuse(Error::Usage(format!("the {what} is closed; open another")))
    }

    fn excuse(&self, error: Error) -> Error {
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

    /// `None` if it was closed before.
    pub fn close<R: Send>(
        &self,
        py: Python,
        body: impl FnOnce(T) -> Result<R> + Send,
    ) -> PyResult<Option<R>> {
        self.with_lock(py, |value| value.take().map(body).transpose())
    }

    /// As `close`, but another thread's call is stopped, and is no obstacle.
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
            outcome.map_err(|error| self.stopper.excuse(error))
        })
    }

    fn busy(&self) -> Error {
        Error::Usage(format!("another thread is using the {}; use it from one at a time", self.what))
    }
}

pub fn call<R: Send>(py: Python, body: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    let (outcome, _pass) = py.detach(|| (with_default_floating_point(body), Pass::get_or_park()));
    outcome.map_err(|error| with_default_floating_point(|| exception(py, error)))
}

pub fn exception(py: Python, error: Error) -> PyErr {
    let class = match &error {
        Error::Interrupted => match RAISED.take() {
            Some(raised) => return raised,
            None => "Stopped",
        },
        Error::Config(_) => "ConfigError",
        Error::Invalid(_) => "InvalidArgument",
        Error::Usage(_) => "UsageError",
        Error::UnknownVariable { .. } => "UnknownVariable",
        Error::Timeout { .. } => "Timeout",
        Error::TooLarge { .. } => "TooLarge",
        Error::Full { .. } => "Full",
        Error::StepGone { .. } => "StepGone",
        Error::StepVoid { .. } => "StepVoid",
        Error::Overrun { .. } => "Overrun",
        Error::PeerLost { .. } | Error::RankLost { .. } => "PeerLost",
        Error::Mismatch(_) => "Mismatch",
        Error::Undelivered { .. } => "Undelivered",
        Error::Duplicate(_) => "Duplicate",
        Error::Refused(_) => "Refused",
        Error::Network(_) => "NetworkError",
        Error::Spool(_) => "SpoolError",
        _ => "Error",
    };
    let made = py.import("slabwire._errors").and_then(|errors| {
        let exception = errors.getattr(class)?.call1((error.to_string(),))?;
        let lost = match error {
            Error::PeerLost { job, rank, step, .. } => Some((job, rank, Some(step))),
            Error::RankLost { job, rank, .. } => Some((job, rank, None)),
            _ => None,
        };
        if let Some((job, rank, step)) = lost {
            exception.setattr("job", job)?;
            exception.setattr("rank", rank)?;
            exception.setattr("step", step)?;
        }
        Ok(exception)
    });
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn timeout(seconds: Option<f64>) -> Result<Duration> {
    match seconds {
        None => Ok(FOREVER),
        Some(seconds @ 0.0..) => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(FOREVER)),
        Some(seconds) => {
            Err(Error::Invalid(format!("the timeout is {seconds}; give 0 or more seconds, or None")))
        }
    }
}

fn is_interrupted() -> bool {
    let Some(_pass) = Pass::get() else { return true };
    let was_in_handler = IS_IN_HANDLER.replace(true);
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    IS_IN_HANDLER.set(was_in_handler);
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}
