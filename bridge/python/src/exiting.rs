//! Keeps daemon threads from coming back to an interpreter that is shutting down.
//!
//! Python ends such a thread from inside, which aborts the process if the library's frames are on its stack. And if the
//! thread came back earlier, it would raise that its handle has been closed, and print a traceback.

use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pyo3::prelude::*;

/// A thread that has a pass needs the GIL only for a moment, unless it is in a broadcast whose other ranks have gone.
const PATIENCE: Duration = Duration::from_secs(2);

static GATE: Mutex<Gate> = Mutex::new(Gate { exiting: None, passes: 0 });
static PASS_RETURNED: Condvar = Condvar::new();

struct Gate {
    /// The thread that runs the exit handlers, which may still make calls.
    exiting: Option<ThreadId>,
    passes: usize,
}

/// Allows its thread to take the GIL. The interpreter does not shut down meanwhile.
pub struct Pass(());

impl Pass {
    /// `None` if another thread is ending the program.
    pub fn get() -> Option<Self> {
        let mut gate = GATE.lock();
        if gate.exiting.is_some_and(|exiting| exiting != std::thread::current().id()) {
            return None;
        }
        gate.passes += 1;
        Some(Self(()))
    }

    /// If another thread is ending the program, this one stays here until the process is gone.
    pub fn get_or_park() -> Self {
        loop {
            match Self::get() {
                Some(pass) => return pass,
                None => std::thread::park(),
            }
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        GATE.lock().passes -= 1;
        PASS_RETURNED.notify_all();
    }
}

/// From now on, no call of another thread returns.
#[pyfunction]
pub fn begin_exit(py: Python) {
    py.detach(|| {
        let mut gate = GATE.lock();
        gate.exiting = Some(std::thread::current().id());
        PASS_RETURNED.wait_while_for(&mut gate, |gate| gate.passes > 0, PATIENCE);
    });
}
