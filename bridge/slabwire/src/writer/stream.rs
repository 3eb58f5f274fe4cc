//! One stream of steps on one rank, with its threads. A writer has a main stream, and one for each narrowed reader.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use slabwire_data::name_readers;
use slabwire_job::{Identity, Interruptions, NOTICE, Process, Shared};
use slabwire_stream::writer::draft::{Draft, PendingBlock};
use slabwire_stream::writer::gatherer::WriterGatherer;
use slabwire_stream::writer::leader::WriterLeader;
use slabwire_stream::writer::put::Put;
use slabwire_stream::writer::rank::WriterRank;
use slabwire_stream::writer::store::Store;

use super::abort::Abort;
use super::spooler::{self, SpoolThread};
use crate::coupling::Coupling;
use crate::host::{exit, log, threads};
use crate::settings::Settings;
use crate::shell::Background;
use crate::{Attribute, Error, Result, Summary};

/// Dropping a stream that was not closed aborts its run.
#[derive(Debug)]
pub(super) struct Stream {
    pub draft: Draft,
    pub settings: Settings,
    /// It has said once that its memory does not suffice, and does not repeat that.
    pub has_given_notice: bool,
    pub background: Background<Store>,
    pub spooler: Option<JoinHandle<()>>,
    pub abort: Arc<Abort>,
}

impl Stream {
    pub fn start(identity: Identity, coupling: Coupling, interruptions: Interruptions) -> Result<Self> {
        let settings = coupling.settings.clone();
        let for_machines = settings.for_writer();
        let store = Arc::new(Shared::new(Store::new(for_machines.clone()), interruptions));
        let rank = WriterRank::new(&identity, &for_machines, store.clone());
        let background = Background::start(&identity, coupling, store.clone(), |contact| {
            let gatherer = WriterGatherer::new(&identity, &for_machines);
            let leader = || WriterLeader::new(&identity, contact.clone(), &for_machines);
            Process::new(identity.clone(), contact.clone(), rank, gatherer, leader)
        })?;
        let spool = settings.spool.clone().filter(|_| store.lock().has_spool());
        let is_replay = settings.resumed.is_some();
        let abort = Arc::new(Abort { identity: identity.clone(), store: store.clone(), is_replay });
        exit::register(&abort);
        let mut stream = Self {
            draft: Draft::default(),
            settings,
            has_given_notice: false,
            background,
            spooler: None,
            abort,
        };
        if let Some(spool) = spool {
            let thread = SpoolThread(store);
            let work = move || spooler::run(thread, identity, spool, for_machines.spool_limit);
            stream.spooler = Some(threads::spawn("slabwire-spool", &stream.settings.thread_cpus, work)?);
        }
        Ok(stream)
    }

    pub fn store(&self) -> &Arc<Shared<Store>> {
        &self.background.shared
    }

    pub fn describe(&mut self, variable: &str, key: &str, value: Attribute) -> Result<()> {
        self.store().check_process()?;
        self.draft.describe(variable, key, value)
    }

    pub fn begin_step(&mut self, index: Option<u64>, time: Option<f64>) -> Result<()> {
        self.with_room(|draft, store| draft.begin(store, index, time))
    }

    /// Copies a block, which becomes part of the step only with [`add`](Self::add).
    pub fn copy(&mut self, put: Put) -> Result<PendingBlock> {
        self.with_room(|draft, store| draft.copy(store, put))
    }

    pub fn add(&mut self, block: PendingBlock) -> Result<()> {
        self.draft.add(&self.background.shared, block)
    }

    /// Ends the step, `whole` or aborted.
    pub fn end_step(&mut self, whole: bool) -> Result<()> {
        let store = &self.background.shared;
        store.check_process()?;
        self.draft.end(store, whole, store.now())
    }

    /// Tells the threads that no more steps will come, and returns at once.
    pub fn begin_closing(&self) {
        let store = self.store();
        store.lock().close(store.now());
        // This wakes the spool's thread, which waits on the same signal as the user's.
        store.wake_user();
        store.wake_background();
    }

    /// Waits for the readers for at most `linger`, and then for as long as the disk takes to seal the spool.
    pub fn wait_for_end(&mut self) -> Result<Summary> {
        self.background.wait_for_end()?;
        self.spooler.take().map(JoinHandle::join);
        self.store().lock().summary()
    }

    /// Tries `attempt` until the steps kept for readers leave room for it.
    pub fn with_room<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Draft, &Shared<Store>) -> Result<T>,
    ) -> Result<T> {
        let store = &self.background.shared;
        store.check_process()?;
        let mut since = None;
        loop {
            let readers = match attempt(&mut self.draft, store) {
                Err(Error::Full { readers })
                    if self.settings.wait_when_full || store.lock().is_spooling() =>
                {
                    name_readers(&readers)
                }
                outcome => return outcome,
            };
            let waiting_for =
                format!("{readers} to release steps, since `memory` is full of steps kept for readers");
            if !store.lock().is_spooling() && !std::mem::replace(&mut self.has_given_notice, true) {
                let _log = log::enter();
                tracing::info!(target: NOTICE, "job {:?} is waiting for {waiting_for}", self.abort.identity.job);
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            let left = self.settings.full_timeout.saturating_sub(waited);
            match store.wait(left, |store| (!store.is_full()).then_some(Ok(())), |_| waiting_for) {
                Err(Error::Timeout { waiting_for, .. }) => {
                    return Err(Error::Timeout { waiting_for, after: self.settings.full_timeout });
                }
                other => other?,
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.abort.begin();
        self.abort.finish();
        match self.store().check_process() {
            Ok(()) => drop(self.spooler.take().map(JoinHandle::join)),
            // In a forked child, the thread does not exist.
            Err(_) => std::mem::forget(self.spooler.take()),
        }
    }
}
