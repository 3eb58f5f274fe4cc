//! Keeps daemon threads from coming back to an interpreter that is shutting down.
//!
//! Python ends such a thread from inside, which aborts the process if the library's frames are on its stack. And if the
//! thread came back earlier, it would raise that its handle has been closed, and print a traceback.

use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pyo3::prelude::*;

/// How long the exit waits for permits to come back. A thread with a permit needs the GIL only for a moment, unless it
/// is in a broadcast whose other ranks have gone.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static STATE: Mutex<ExitState> = Mutex::new(ExitState { exiting: None, permits: 0 });
static PERMIT_RETURNED: Condvar = Condvar::new();

struct ExitState {
    /// The thread that runs the exit handlers, which may still make calls.
    exiting: Option<ThreadId>,
    permits: usize,
}

/// Allows its thread to take the GIL. The interpreter does not shut down meanwhile.
pub struct GilPermit(());

impl GilPermit {
    /// Returns `None` if another thread is ending the program.
    pub fn get() -> Option<Self> {
        let mut state = STATE.lock();
        if state.exiting.is_some_and(|exiting| exiting != std::thread::current().id()) {
            return None;
        }
        state.permits += 1;
        Some(Self(()))
    }

    /// If another thread is ending the program, this one stays here until the process is gone.
    pub fn get_or_park() -> Self {
        loop {
            match Self::get() {
                Some(permit) => return permit,
                None => std::thread::park(),
            }
        }
    }
}

impl Drop for GilPermit {
    fn drop(&mut self) {
        STATE.lock().permits -= 1;
        PERMIT_RETURNED.notify_all();
    }
}

/// From now on, no call of another thread returns.
#[pyfunction]
pub fn begin_exit(py: Python) {
    py.detach(|| {
        let mut state = STATE.lock();
        state.exiting = Some(std::thread::current().id());
        PERMIT_RETURNED.wait_while_for(&mut state, |state| state.permits > 0, EXIT_TIMEOUT);
    });
}
