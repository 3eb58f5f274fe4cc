mod abort;
mod departures;
pub(crate) mod draft;
mod follower;
mod helm;
pub(crate) mod leader;
mod ledger;
pub(crate) mod narrowing;
mod picker;
pub(crate) mod rank;
pub(crate) mod replay;
mod server;
mod sieve;
mod steer;
pub(crate) mod store;
mod wishlist;
#[cfg(test)]
mod without_threads;

use std::path::Path;
use std::sync::Arc;

use crate::coupling::Coupling;
use crate::host::{exit, threads};
use crate::manifest::Kind;
use crate::options::Identity;
use crate::process::Process;
use crate::settings::Settings;
use crate::shared::{Interruptions, Shared};
use crate::shell::Background;
use crate::spool::spooler::{self, SpoolThread};
use crate::{Attribute, Block, Distribution, Error, Options, Result, log};
use abort::Abort;
use draft::{Copied, Draft, Place, Put};
use leader::WriterLeader;
use narrowing::Narrowed;
use rank::WriterRank;
use store::Store;

/// One rank's end of a stream of steps.
///
/// No call but [`close`](Self::close) and [`steer`](Self::steer) communicates or is collective, and no other waits unless
/// `keep_for` is set and the memory is full. Dropping a writer that was not closed aborts its job's run,
/// and so does the program's exit. It then says on standard error what it gave up, and puts kept steps into the spool.
#[derive(Debug)]
pub struct Writer {
    rank: usize,
    draft: Draft,
    settings: Settings,
    has_given_notice: bool,
    background: Background<Store>,
    spooler: Option<std::thread::JoinHandle<()>>,
    abort: Arc<Abort>,
    narrowed: Vec<Narrowed>,
}

/// How one rank's run went.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The steps that it ended or aborted.
    pub steps: u64,
    /// Those of them for which it had no memory, and which no reader got.
    pub skipped: u64,
    /// Those that were sealed into the spool, for `slabwire replay`.
    pub spooled: u64,
    /// The first disagreement between ranks that made a step void.
    pub void: Option<String>,
}

impl Writer {
    /// Reads the coupling file and starts the background thread. It waits for nobody.
    pub fn open(coupling_file: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (identity, mut coupling) = options.resolve(coupling_file.as_ref(), None)?;
        if let (Some(reader), false) = (coupling.settings.keep_for.first(), coupling.settings.retains_all) {
            return Err(Error::Config(format!(
                "retain = \"subscribed\" cannot keep whole steps for {reader:?}; say what to keep, as in keep_for = \"{reader} variables=u stride=4\""
            )));
        }
        let (narrowings, mut narrowed) = (coupling.settings.narrowed.clone(), Vec::new());
        coupling.settings.memory.iter_mut().for_each(|memory| *memory /= 1 + narrowings.len());
        coupling.settings.max_rate.iter_mut().for_each(|rate| *rate /= (1 + narrowings.len()) as f64);
        for narrowing in narrowings {
            let (mut own, job) = (coupling.clone(), format!("{}+{}", identity.job, narrowing.reader));
            (own.settings.keep_for, own.settings.narrowed) = (vec![narrowing.reader.clone()], Vec::new());
            own.settings.retains_all = true;
            narrowed.push(Narrowed::new(
                narrowing,
                Self::start(Identity { job, ..identity.clone() }, own, options.interruptions.clone())?,
            ));
        }
        let mut writer = Self::start(identity, coupling, options.interruptions)?;
        writer.narrowed = narrowed;
        Ok(writer)
    }

    fn start(identity: Identity, coupling: Coupling, interruptions: Interruptions) -> Result<Self> {
        let settings = coupling.settings.clone();
        let shared = Arc::new(Shared::new(Store::new(settings.clone()), interruptions));
        let rank = WriterRank::new(&identity, &settings, shared.clone());
        let background = Background::start(coupling, shared.clone(), |contact| {
            Process::new(identity.clone(), contact, rank, || WriterLeader::new(&identity, &settings))
        })?;
        let (spool, limit) =
            (settings.spool.clone().filter(|_| shared.lock().has_spool()), settings.spool_limit);
        let is_replay = settings.resumed.is_some();
        let abort = Arc::new(Abort { identity: identity.clone(), store: shared.clone(), is_replay });
        exit::register(&abort);
        let mut writer = Self {
            rank: identity.rank,
            abort,
            draft: Draft::default(),
            settings,
            has_given_notice: false,
            background,
            spooler: None,
            narrowed: Vec::new(),
        };
        if let Some(spool) = spool {
            let thread = SpoolThread(shared);
            let work = move || spooler::run(thread, identity, spool, limit);
            writer.spooler = Some(threads::spawn("slabwire-spool", &writer.settings.thread_cpus, work)?);
        }
        Ok(writer)
    }

    /// Sets an attribute of a variable, for the steps that end from now on. One rank's call is enough;
    /// where ranks differ, the lowest wins.
    pub fn describe(&mut self, variable: &str, key: &str, value: impl Into<Attribute>) -> Result<()> {
        self.background.shared.check_process()?;
        let value = value.into();
        self.draft.describe(variable, key, value.clone())?;
        self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.describe(variable, key, &value))
    }

    /// Copies a block of a variable that never changes. It is part of every step that ends from now on.
    pub fn put_static(&mut self, name: &str, block: Block, shape: &[usize], start: &[usize]) -> Result<()> {
        self.put_any(Kind::Static, name, &block, shape, Place::At(start))
    }

    /// As [`put_static`](Self::put_static), for a local array as in [`put_distributed`](Self::put_distributed).
    pub fn put_static_distributed(
        &mut self,
        name: &str,
        local: Block,
        shape: &[usize],
        distribution: &Distribution,
    ) -> Result<()> {
        self.put_any(Kind::Static, name, &local, shape, Place::Dealt(distribution))
    }

    /// Opens the next step, at this simulated time or with `None`. Indices count from 0.
    pub fn begin_step(&mut self, time: impl Into<Option<f64>>) -> Result<()> {
        self.begin(None, time.into())
    }

    /// Opens a step with an index of the caller's choice, which must be above the last one.
    pub fn begin_step_at(&mut self, index: u64, time: impl Into<Option<f64>>) -> Result<()> {
        self.begin(Some(index), time.into())
    }

    /// Whether any reader subscribes to this variable or has it kept, so that a derived field need not be computed
    /// in vain. It is for the open step, and does not communicate.
    ///
    /// Ranks may hear of a subscription a step apart. A variable that any rank leaves out after a no is absent from the
    /// step. If computing it needs all ranks, reduce their answers with a logical or.
    pub fn wants(&mut self, name: &str) -> Result<bool> {
        self.background.shared.check_process()?;
        self.background.shared.lock().inquire();
        let is_kept =
            !self.settings.keep_for.is_empty() || self.narrowed.iter().any(|narrowed| narrowed.keeps(name));
        self.draft.wants(name, is_kept)
    }

    /// Copies a block that lies at `start` in a variable of the global `shape`. A rank may put any number
    /// of blocks. After an error the step is as it was, and can go on.
    pub fn put(&mut self, name: &str, block: Block, shape: &[usize], start: &[usize]) -> Result<()> {
        self.put_any(Kind::Put, name, &block, shape, Place::At(start))
    }

    /// Copies this process's local array of a distributed variable, as it is. All ranks deal a variable in the
    /// same way.
    pub fn put_distributed(
        &mut self,
        name: &str,
        local: Block,
        shape: &[usize],
        distribution: &Distribution,
    ) -> Result<()> {
        self.put_any(Kind::Put, name, &local, shape, Place::Dealt(distribution))
    }

    /// Copies rows of a variable whose first axis is all ranks' rows, joined in rank order.
    pub fn append(&mut self, name: &str, rows: Block) -> Result<()> {
        let start = vec![0; rows.count.len()];
        self.put_any(Kind::Append, name, &rows, rows.count, Place::At(&start))
    }

    /// Hands the step to the background thread. Every rank ends every step, even with nothing put.
    pub fn end_step(&mut self) -> Result<()> {
        self.finish_step(true)
    }

    /// Makes the open step void on all ranks. It uses up its index.
    pub fn abort_step(&mut self) -> Result<()> {
        self.finish_step(false)
    }

    /// Waits until attached readers and `keep_for` readers have released the last step, for at most `linger`.
    /// What a `keep_for` reader has not taken is sealed into the spool, or else reported, as is a lost rank.
    pub fn close(mut self) -> Result<Summary> {
        self.background.shared.check_process()?;
        let left_open = self.abort_step().is_ok();
        let mut streams: Vec<Self> =
            std::mem::take(&mut self.narrowed).into_iter().map(|narrowed| narrowed.writer).collect();
        streams.insert(0, self);
        for shared in streams.iter().map(|stream| &stream.background.shared) {
            shared.lock().close(shared.now());
            // The spool's thread waits as a user does.
            shared.wake_user();
            shared.wake_background();
        }
        let summaries = streams
            .iter_mut()
            .map(Self::wait_for_end)
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let summary = Summary {
            spooled: summaries.iter().map(|summary| summary.spooled).max().unwrap_or_default(),
            ..summaries[0].clone()
        };
        if left_open {
            return Err(Error::Usage(
                "the writer was closed with a step open, which is lost; call end_step first".into(),
            ));
        }
        Ok(summary)
    }

    /// Sealing takes as long as the disk does.
    fn wait_for_end(&mut self) -> Result<Summary> {
        self.background.wait_for_end()?;
        self.spooler.take().map(std::thread::JoinHandle::join);
        self.background.shared.lock().summary()
    }

    fn begin(&mut self, index: Option<u64>, time: Option<f64>) -> Result<()> {
        self.with_room(|draft, store| draft.begin(store, index, time))?;
        let begun = self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.writer.begin(index, time));
        if begun.is_err() {
            self.cancel_step();
        }
        begun
    }

    fn cancel_step(&mut self) {
        self.draft.cancel();
        self.narrowed.iter_mut().for_each(|narrowed| narrowed.writer.cancel_step());
    }

    fn put_any(
        &mut self,
        kind: Kind,
        name: &str,
        block: &Block,
        shape: &[usize],
        place: Place,
    ) -> Result<()> {
        draft::check_name("a variable", name)?;
        let put = Put { kind, name, block, shape, place };
        let own = match self.draft.sieve().filter(|_| kind != Kind::Static) {
            Some(wanted) => self.sift(put, &wanted)?,
            None => vec![self.copy(put)?],
        };
        let others =
            self.narrowed.iter_mut().map(|narrowed| narrowed.copy(put)).collect::<Result<Vec<_>>>()?;
        // Every stream has its copy by now, so all take the block, or none does.
        own.into_iter().try_for_each(|copied| self.add(copied))?;
        for (narrowed, copied) in self.narrowed.iter_mut().zip(others) {
            copied.map_or(Ok(()), |copied| narrowed.writer.add(copied))?;
        }
        Ok(())
    }

    fn copy(&mut self, put: Put) -> Result<Copied> {
        self.with_room(|draft, store| draft.copy(store, put))
    }

    fn add(&mut self, copied: Copied) -> Result<()> {
        self.draft.add(&self.background.shared, copied)
    }

    fn finish_step(&mut self, whole: bool) -> Result<()> {
        self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.writer.finish_step(whole))?;
        let shared = &self.background.shared;
        shared.check_process()?;
        self.draft.end(shared, whole, shared.now())
    }

    /// Tries `attempt` until the steps kept for readers leave room for it.
    fn with_room<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Draft, &Shared<Store>) -> Result<T>,
    ) -> Result<T> {
        let shared = &self.background.shared;
        shared.check_process()?;
        let mut since = None;
        loop {
            let readers = match attempt(&mut self.draft, shared) {
                Err(Error::Full { readers })
                    if self.settings.wait_when_full || shared.lock().is_spooling() =>
                {
                    readers
                }
                outcome => return outcome,
            };
            let waiting_for =
                format!("{readers:?} to release steps, since `memory` is full of steps kept for them");
            if !shared.lock().is_spooling()
                && self.settings.resumed.is_none()
                && !std::mem::replace(&mut self.has_given_notice, true)
            {
                let _log = log::enter();
                tracing::info!(target: log::NOTICE, "waiting for {waiting_for}");
            }
            let waited = since.get_or_insert_with(std::time::Instant::now).elapsed();
            let left = self.settings.full_timeout.saturating_sub(waited);
            match shared.wait(left, |store| (!store.is_full()).then_some(Ok(())), |_| waiting_for) {
                Err(Error::Timeout { waiting_for, .. }) => {
                    return Err(Error::Timeout { waiting_for, after: self.settings.full_timeout });
                }
                other => other?,
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.narrowed.iter().for_each(|narrowed| narrowed.writer.abort.begin());
        self.abort.begin();
        self.abort.finish();
        match self.background.shared.check_process() {
            Ok(()) => drop(self.spooler.take().map(std::thread::JoinHandle::join)),
            // In a forked child, the thread does not exist.
            Err(_) => std::mem::forget(self.spooler.take()),
        }
    }
}
