//! Serves a spool as the run that wrote it, from one process that stands in for all its ranks.
//!
//! To the store, every step is one that has gone to the spool. So a step is read only when a reader is about to get it,
//! and a block only when it is fetched.

mod spooled_run;

use std::path::Path;
use std::sync::Arc;

use slabwire_data::manifest::Kind;
use slabwire_data::name_readers;
use slabwire_job::{Identity, MemoryCap, RADIX, Shared};
use slabwire_stream::settings::Resumed;
use slabwire_stream::spool::record::{Marks, read_blocks};
use slabwire_stream::spool::scan::{self, Scan};
use slabwire_stream::writer::store::{Done, Reservation, Store, Task};
use spooled_run::SpooledRun;
use tracing::warn;

use super::spooler::{self, SpoolThread};
use super::stream::Stream;
use crate::coupling::Coupling;
use crate::host::log;
use crate::settings::{MAX_DURATION, Settings};
use crate::{Error, Result};

/// Where a replay begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplayFrom {
    /// At each reader's first step that neither the run nor a replay has served.
    Unserved,
    /// At each reader's first step that the run has not served.
    Again,
    /// At the first step with this index or a higher one. No progress is noted, since earlier steps may be unserved.
    Index(u64),
}

/// Returns when every reader has released the last step. `tell` gets what a user should know, in words.
pub fn replay(coupling_file: &Path, spool: &Path, from: ReplayFrom, tell: impl Fn(String)) -> Result<()> {
    let mut coupling = Coupling::load(coupling_file, &[])?;
    let scan = Scan::new(spool, from != ReplayFrom::Unserved)?;
    scan.faults.iter().cloned().for_each(&tell);
    let folder = scan.folder.clone();
    let job = scan.job.clone();
    let id = scan.run;
    let mut marks = scan.marks.clone();
    let mut steps = marks.values().copied().min().unwrap_or_default()..scan.end();
    let mut run = SpooledRun::new(scan, &tell);
    let next_index = run.index_after(steps.end);
    let ending = run.ending(steps.end, next_index);
    let readers: Vec<String> = marks.keys().cloned().collect();
    if let ReplayFrom::Index(index) = from {
        steps.start = run.first_step_from(index, steps.clone())?;
        marks.values_mut().for_each(|mark| *mark = steps.start);
    }
    if steps.is_empty() {
        tell(format!(
            "Every whole step has been served to {}. --again serves what a replay has served before.",
            name_readers(&readers)
        ));
        return ending.map_or(Ok(()), Err);
    }
    ending.iter().for_each(|ending| tell(ending.to_string()));
    tell(format!("Serving {} steps of job {job:?} to {}", steps.end - steps.start, name_readers(&readers)));
    // That allows for each block's bookkeeping, and for the part of `memory` that goes to the links.
    let room_for_statics: usize = run.statics().map(|block| block.len + block.len / 4 + 1024).sum();
    coupling.settings = Settings {
        keep_for: readers,
        narrowed: Vec::new(),
        retains_all: true,
        spool: None,
        // The file's `memory` is sized for one rank's static blocks, and this process holds those of all.
        memory: MemoryCap(coupling.settings.memory.0.map(|memory| memory.saturating_add(room_for_statics))),
        linger: MAX_DURATION,
        resumed: Some(Resumed { run: id, marks: marks.clone(), steps, next_index, ending }),
        ..coupling.settings
    };
    let identity = Identity { job, source: None, launch: String::new(), rank: 0, size: 1, radix: RADIX };
    let mut stream = Stream::start(identity, coupling, Default::default())?;
    let store = stream.store().clone();
    // Nothing is offered before this thread reads it, so no reader asks for a static block too early.
    let reading = SpoolThread(store.clone());
    load_statics(&store, &run)?;
    stream.begin_closing();
    let summary = std::thread::scope(|scope| {
        if !matches!(from, ReplayFrom::Index(_)) {
            scope.spawn(|| save_progress(&store, &folder, marks));
        }
        spooler::serve(reading, |_, task| carry_out(&mut run, task, &store));
        stream.wait_for_end()
    })?;
    match run.first_void.or(summary.void) {
        Some(void) => Err(Error::Spool(format!("not every step could be served: {void}"))),
        None => Ok(()),
    }
}

fn carry_out(run: &mut SpooledRun<impl Fn(String)>, task: Task, store: &Shared<Store>) -> Option<Done> {
    match task {
        Task::ReadHead(number) => Some(Done::HeadRead(number, Ok(run.read_step(number, store.now())))),
        Task::Load(number, mut blocks) => {
            Some(match read_blocks(blocks.iter_mut().map(|block| (&block.location, &mut *block.buffer))) {
                Ok(()) => Done::Loaded(number, Ok(blocks)),
                Err(error) => Done::Damaged(number, run.on_damage(number, &error)),
            })
        }
        Task::Seal(..) | Task::Remove => Some(Done::Sealed(0)),
        _ => None,
    }
}

fn load_statics(store: &Arc<Shared<Store>>, run: &SpooledRun<impl Fn(String)>) -> Result<()> {
    for location in run.statics() {
        let Reservation { block, size } =
            store.lock().reserve("a spooled block", location.len, Kind::Static, false)?;
        let mut block = block.ok_or_else(|| Error::Internal("a static block has found no room".into()))?;
        read_blocks([(location, &mut *block)]).map_err(|(file, error)| {
            Error::Spool(format!("a static variable is damaged: {}: {error}", file.display()))
        })?;
        store.lock().add_static(block.filled(), size);
    }
    Ok(())
}

/// Notes in the spool how far the readers have come, as soon as that changes, so that a replay that is killed repeats
/// as few steps as it can.
fn save_progress(store: &Shared<Store>, folder: &Path, mut saved: Marks) {
    let _log = log::enter();
    loop {
        let news = store.wait_until(|state| {
            let marks = Some(state.marks()).filter(|marks| !marks.is_empty() && *marks != saved);
            (marks.is_some() || store.is_stopped()).then_some(marks)
        });
        let Some(marks) = news else { return };
        if let Err(error) = scan::save_progress(folder, marks.clone()) {
            return warn!("{error}");
        }
        saved = marks;
    }
}
