//! Finishes what a program leaves open when it returns from `main`, calls `exit`, or reaches Fortran's `stop`.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use super::threads::spawn;

/// The longest that an exit is held up. Only a slow disk under a large spool comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Work that is done at exit, unless it has been dropped by then.
pub(crate) trait AtExit: Send + Sync {
    fn run(&self);
}

static WAITING: Mutex<Vec<Weak<dyn AtExit>>> = Mutex::new(Vec::new());

/// The process that has registered something last. A forked child has none of its parent's threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// This runs after the host's `atexit` handlers and static destructors, which may well close what is open.
/// A handler of our own would run before those that were registered earlier.
#[used]
#[unsafe(link_section = ".fini_array.00100")]
static FINALIZER: extern "C" fn() = finalize;

pub(crate) fn register(work: &Arc<impl AtExit + 'static>) {
    // The use makes a static link include it.
    std::hint::black_box(&FINALIZER);
    let mut waiting = WAITING.lock();
    waiting.retain(|work| work.strong_count() > 0);
    waiting.push(Arc::downgrade(work) as Weak<dyn AtExit>);
    OWNER.store(std::process::id(), Relaxed);
}

/// The exiting thread may be in a signal handler that has interrupted one of our calls, and its thread-local variables
/// are gone. So other threads do the work, and it only waits for them.
extern "C" fn finalize() {
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    let Some(waiting) = WAITING.try_lock().map(|mut waiting| std::mem::take(&mut *waiting)) else { return };

    let (working, all_done) = mpsc::channel::<()>();
    for work in waiting.iter().filter_map(Weak::upgrade) {
        let working = working.clone();
        // If no thread can be started, the exit goes on without it.
        let _ = spawn("slabwire-exit", &[], move || {
            work.run();
            drop(working);
        });
    }
    drop(working);
    let _ = all_done.recv_timeout(PATIENCE);
}
