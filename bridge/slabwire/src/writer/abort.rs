//! Ends a run whose writer was not closed: it was dropped, or the program exits.

use std::sync::Arc;

use slabwire_job::{Identity, Shared};
use slabwire_stream::writer::store::Store;
use tracing::warn;

use crate::Error;
use crate::host::exit::AtExit;
use crate::host::log;

#[derive(Debug)]
pub(super) struct Abort {
    pub identity: Identity,
    pub store: Arc<Shared<Store>>,
    /// A replay gives nothing up, since its spool stays as it is.
    pub is_replay: bool,
}

impl Abort {
    /// Tells the background threads to end, and returns at once.
    pub fn begin(&self) {
        if self.store.check_process().is_ok() {
            self.store.lock().abort(self.store.now());
            self.store.wake_background();
        }
    }

    /// Waits until readers have been told and kept steps are in the spool. Then it says what was given up.
    pub fn finish(&self) {
        if self.store.check_process().is_err() {
            return;
        }
        let Identity { job, rank, size, .. } = &self.identity;
        self.store.wait_until(|store| {
            // The background thread has ended the run already, unless it panicked.
            let panicked = || Err(Error::Internal("the background thread has ended".into()));
            self.store.is_stopped().then(|| store.end_run(panicked()))
        });
        self.store.wake_user();
        let losses =
            self.store.wait_until(|store| store.has_spool_thread_ended().then(|| store.take_losses(*rank)));
        if let Some(losses) = losses.filter(|_| !self.is_replay) {
            let who = if *size > 1 { format!("rank {rank} of job {job:?}") } else { format!("job {job:?}") };
            let _log = log::enter();
            warn!("{who} ended without `close` {losses}");
        }
    }
}

impl AtExit for Abort {
    fn run(&self) {
        if self.store.is_usable_at_exit() {
            self.begin();
            self.finish();
        }
    }
}
