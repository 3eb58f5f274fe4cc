//! The state that the user's thread and the background thread share, and how each waits for the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use atomic_waker::AtomicWaker;
use parking_lot::{Condvar, Mutex, MutexGuard};
use slabwire_data::{Error, Result};

use crate::Time;

/// How soon Ctrl-C is answered, or a stop from another thread.
pub const INTERRUPT_CHECK: Duration = Duration::from_millis(100);

/// This is far longer than anyone holds the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// What may end a wait before its time.
#[derive(Debug, Clone, Default)]
pub struct Interruptions {
    /// Another thread sets it.
    pub stop: Option<Arc<AtomicBool>>,
    /// A binding's check for Ctrl-C.
    pub check: Option<fn() -> bool>,
}

/// A source of news that a waiting user reads by itself, which is quicker than being woken by the background thread.
pub trait Listener<S>: std::fmt::Debug + Send + Sync {
    /// Waits until there may be news, or for an interruption, but no longer than `timeout`.
    fn wait(&self, timeout: Duration);
    /// Ends the wait that is under way, or else the next one.
    fn interrupt(&self);
    /// Brings any news into the state. Returns whether the background thread then has something to do.
    fn take_in(&self, state: &mut S) -> bool;
}

/// A state under a lock, with the means for each side to wake the other.
#[derive(Debug)]
pub struct Shared<S> {
    state: Mutex<S>,
    for_user: Condvar,
    listener: Option<Box<dyn Listener<S>>>,
    /// One user's thread waits on `listener`, and any others on `for_user`. It changes only under the lock.
    is_listening: AtomicBool,
    for_background: AtomicWaker,
    background_has_work: AtomicBool,
    stopped: AtomicBool,
    opened: Instant,
    pid: u32,
    interruptions: Interruptions,
    /// A stop that came before `close` does not cut it short.
    ignores_stop: AtomicBool,
}

impl<S> Shared<S> {
    pub fn new(state: S, interruptions: Interruptions) -> Self {
        Self {
            state: Mutex::new(state),
            for_user: Condvar::new(),
            listener: None,
            is_listening: AtomicBool::new(false),
            for_background: AtomicWaker::new(),
            background_has_work: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            opened: Instant::now(),
            pid: std::process::id(),
            interruptions,
            ignores_stop: AtomicBool::new(false),
        }
    }

    pub fn with_listener(self, listener: Option<impl Listener<S> + 'static>) -> Self {
        Self { listener: listener.map(|listener| Box::new(listener) as _), ..self }
    }

    pub fn lock(&self) -> MutexGuard<'_, S> {
        self.state.lock()
    }

    /// Whether an exit handler may take the lock. It may not in a forked child, nor when a signal handler exits in the
    /// middle of a call that has the lock.
    pub fn is_usable_at_exit(&self) -> bool {
        self.check_process().is_ok() && self.state.try_lock_for(LOCK_PATIENCE).is_some()
    }

    /// Fails if another thread has asked the user's calls to stop.
    pub fn check_stop(&self) -> Result<()> {
        let is_set = self.interruptions.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed));
        if is_set && !self.ignores_stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Lets a handle that has been stopped still close in good order.
    pub fn begin_closing(&self) {
        if self.check_stop().is_err() {
            self.ignores_stop.store(true, Ordering::Relaxed);
        }
    }

    pub fn now(&self) -> Time {
        self.opened.elapsed()
    }

    /// Fails after a fork. It must come before any lock on the user's side,
    /// since in a forked child the thread that held the lock does not exist.
    pub fn check_process(&self) -> Result<()> {
        if std::process::id() == self.pid {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "this was opened by process {}, and cannot be used after fork; open another in the child",
            self.pid
        )))
    }

    pub fn wake_user(&self) {
        self.for_user.notify_all();
        if let Some(listener) = self.listener.as_ref().filter(|_| self.is_listening.load(Ordering::Relaxed)) {
            listener.interrupt();
        }
    }

    pub fn wake_background(&self) {
        self.background_has_work.store(true, Ordering::Release);
        self.for_background.wake();
    }

    /// Waits until [`wake_background`](Self::wake_background) has been called, perhaps before this.
    pub async fn woken(&self) {
        std::future::poll_fn(|context| {
            self.for_background.register(context.waker());
            if self.background_has_work.swap(false, Ordering::Acquire) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await
    }

    /// The background thread has ended, so nothing more will change.
    pub fn stop(&self) {
        let _state = self.lock();
        self.stopped.store(true, Ordering::Relaxed);
        self.wake_user();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Waits with no timeout. It is for the library's own threads, which the user's calls and the end of the run wake.
    pub fn wait_until<T>(&self, mut ready: impl FnMut(&mut S) -> Option<T>) -> T {
        let mut state = self.lock();
        loop {
            match ready(&mut state) {
                Some(found) => return found,
                None => self.for_user.wait(&mut state),
            }
        }
    }

    /// Waits until `ready` returns something.
    pub fn wait<T>(
        &self,
        timeout: Duration,
        ready: impl FnMut(&mut S) -> Option<Result<T>>,
        waiting_for: impl FnOnce(&S) -> String,
    ) -> Result<T> {
        self.begin_wait(timeout).until(ready, waiting_for)
    }

    /// Starts the clock for a call that has work of its own to do before it waits.
    pub fn begin_wait(&self, timeout: Duration) -> Wait<'_, S> {
        Wait { shared: self, start: Instant::now(), timeout, next_check: INTERRUPT_CHECK }
    }

    /// Gives up the lock until the state may have changed, but no longer than `timeout`.
    fn sleep(&self, state: &mut MutexGuard<S>, timeout: Duration) {
        match &self.listener {
            Some(listener) if !self.is_listening.swap(true, Ordering::Relaxed) => {
                MutexGuard::unlocked(state, || listener.wait(timeout));
                self.is_listening.store(false, Ordering::Relaxed);
                self.take_in(state);
            }
            _ => drop(self.for_user.wait_for(state, timeout)),
        }
    }

    /// Brings in the listener's news. All users are woken, for that news or so that one of them listens next.
    fn take_in(&self, state: &mut S) {
        if let Some(listener) = &self.listener {
            if listener.take_in(state) {
                self.wake_background();
            }
            self.wake_user();
        }
    }
}

/// A call of the user that ends early if it times out or is interrupted.
pub struct Wait<'a, S> {
    shared: &'a Shared<S>,
    start: Instant,
    timeout: Duration,
    /// How long after the start the binding is next asked about Ctrl-C.
    next_check: Duration,
}

impl<S> Wait<'_, S> {
    /// Fails if the call must end now. Long work calls it often, without the lock.
    /// Work that is done before the first check falls due is never cut short, however small the timeout.
    pub fn check(&mut self, waiting_for: impl FnOnce() -> String) -> Result<()> {
        let waited = self.start.elapsed();
        if waited < self.next_check {
            return Ok(());
        }
        self.next_check = waited + INTERRUPT_CHECK;
        self.shared.check_stop()?;
        if self.shared.interruptions.check.is_some_and(|check| check()) {
            return Err(Error::Interrupted);
        }
        if waited >= self.timeout {
            return Err(Error::Timeout { waiting_for: waiting_for(), after: self.timeout });
        }
        Ok(())
    }

    /// Waits until `ready` returns something.
    pub fn until<T>(
        &self,
        mut ready: impl FnMut(&mut S) -> Option<Result<T>>,
        waiting_for: impl FnOnce(&S) -> String,
    ) -> Result<T> {
        let Self { shared, start, timeout, mut next_check } = *self;
        let mut state = shared.lock();
        loop {
            if let Some(outcome) = ready(&mut state) {
                return outcome;
            }
            if shared.is_stopped() {
                return Err(Error::Internal("the background thread has ended".into()));
            }
            shared.check_stop()?;
            let waited = start.elapsed();
            if waited >= timeout {
                // A call that only tests has not listened yet.
                shared.take_in(&mut state);
                let last_chance = shared.listener.as_ref().and_then(|_| ready(&mut state));
                return last_chance.unwrap_or_else(|| {
                    Err(Error::Timeout { waiting_for: waiting_for(&state), after: timeout })
                });
            }
            let Interruptions { stop, check } = &shared.interruptions;
            if stop.is_none() && check.is_none() {
                shared.sleep(&mut state, timeout - waited);
            } else if waited < next_check {
                shared.sleep(&mut state, timeout.min(next_check) - waited);
            } else if check.is_some_and(|check| MutexGuard::unlocked(&mut state, check)) {
                return Err(Error::Interrupted);
            } else {
                next_check = waited + INTERRUPT_CHECK;
            }
        }
    }
}
