//! How a call crosses into the library: without the GIL, open to Ctrl-C, and with Python's exceptions.

use std::cell::Cell;
use std::time::Duration;

use pyo3::prelude::*;
use slabwire::raw::with_default_floating_point;
use slabwire::{Error, FOREVER, Result};

use crate::exiting::GilPermit;

thread_local! {
    /// What a signal handler raised during this thread's wait.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
    /// This thread is running a signal handler, in the middle of a wait.
    pub static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` without the GIL, and turns its error into an exception.
pub fn call<R: Send>(py: Python, body: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    let (outcome, _permit) = py.detach(|| (with_default_floating_point(body), GilPermit::get_or_park()));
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

/// Runs Python's signal handlers during a wait, and returns whether the wait must end.
pub fn is_interrupted() -> bool {
    let Some(_permit) = GilPermit::get() else { return true };
    let was_in_handler = IS_IN_HANDLER.replace(true);
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    IS_IN_HANDLER.set(was_in_handler);
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}
