//! The pool of threads that encrypt, copy and compress. Each starts when there first is work for it.

use std::thread::JoinHandle;

use parking_lot::Mutex;
use slabwire_link::Workers;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tracing::info;

use super::threads;

struct Pool {
    started: Vec<Worker>,
    /// The most threads. It is lowered if the system refuses one.
    limit: usize,
    /// How many tasks have been handed out.
    turn: usize,
}

/// Dropping it ends its tasks, and waits for its thread.
struct Worker {
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Returns a pool of at most `limit` threads. They may run on the same CPUs as the thread that gives them their first task.
pub fn workers(limit: usize) -> Workers {
    let pool = Mutex::new(Pool { started: Vec::new(), limit, turn: 0 });
    Workers::new(move || pool.lock().next())
}

impl Pool {
    fn next(&mut self) -> Option<Handle> {
        if self.started.len() < self.limit {
            match Worker::start() {
                Ok(worker) => self.started.push(worker),
                Err(error) => {
                    self.limit = self.started.len();
                    info!("going on with {} workers: {error}", self.limit);
                }
            }
        }
        let place = self.turn.checked_rem(self.started.len())?;
        self.turn += 1;
        Some(self.started[place].runtime.clone())
    }
}

impl Worker {
    fn start() -> crate::Result<Self> {
        let (report, reported) = std::sync::mpsc::sync_channel(1);
        let (stop, stopped) = oneshot::channel();
        // The runtime is made on the new thread, because dropping one within another's task would panic.
        let thread = threads::spawn("slabwire-worker", &[], move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = report.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(stopped);
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let runtime = reported.recv().map_err(std::io::Error::other).and_then(|built| built);
        Ok(Self { runtime: runtime.map_err(threads::cannot_start)?, running: Some((stop, thread)) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}
