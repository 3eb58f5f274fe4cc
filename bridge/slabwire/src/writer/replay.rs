//! Serves a spool as the run that wrote it, from one process that holds all ranks' blocks.

use std::path::Path;
use std::sync::Arc;

use slabwire_data::manifest::{Kind, Layout, Manifest};
use slabwire_data::name_readers;
use slabwire_job::{Identity, Shared};
use slabwire_slab::Placement;
use slabwire_stream::settings::Resumed;
use slabwire_stream::spool::record::Location;
use slabwire_stream::spool::scan::{Scan, SpooledStep};
use slabwire_stream::writer::store::{Charge, EmptyBlock, HeldStep, Reservation, Store, StoredBlock};
use slabwire_wire::message::Stamp;
use tracing::warn;

use super::stream::Stream;
use crate::coupling::Coupling;
use crate::host::log;
use crate::settings::{MAX_DURATION, Settings};
use crate::{Error, Result};

/// Returns when every reader has released the last step. `tell` gets what a user should know, in words.
pub fn replay(coupling_file: &Path, spool: &Path, afresh: bool, tell: impl Fn(String)) -> Result<()> {
    let mut coupling = Coupling::load(coupling_file, &[])?;
    let scan = Scan::new(spool, afresh)?;
    let first = scan.marks.values().copied().min().unwrap_or_default();
    let end = scan.end();
    let readers: Vec<String> = scan.marks.keys().cloned().collect();
    scan.faults.iter().cloned().for_each(&tell);
    let ending = scan.ranks.iter().position(|rank| rank.sealed.is_none_or(|steps| steps > end)).map(|rank| {
        let step = scan.ranks[0]
            .steps
            .range(..end)
            .next_back()
            .map_or(end, |(_, step)| step.index.saturating_add(1));
        let partial = scan.ranks.iter().map(|rank| rank.steps.range(end..).count()).max().unwrap_or_default();
        let cause = format!(
            "the run did not close, and its spool ends here; {partial} later steps were written only in part"
        );
        Error::PeerLost { job: scan.job.clone(), rank, step, cause }
    });
    if first >= end {
        tell(format!(
            "Every whole step has been served to {}. --again serves what a replay has served before.",
            name_readers(&readers)
        ));
        return ending.map_or(Ok(()), Err);
    }
    ending.iter().for_each(|ending| tell(ending.to_string()));
    tell(format!("Serving {} steps of job {:?} to {}", end - first, scan.job, name_readers(&readers)));
    coupling.settings = Settings {
        keep_for: readers,
        narrowed: Vec::new(),
        retains_all: true,
        spool: None,
        // The file's `memory` is sized for one rank's part of a step, and this process holds all parts.
        memory: slabwire_job::MemoryCap(None),
        wait_when_full: true,
        linger: MAX_DURATION,
        full_timeout: MAX_DURATION,
        resumed: Some(Resumed { run: scan.run, marks: scan.marks.clone(), first, ending: ending.clone() }),
        ..coupling.settings
    };
    let identity = Identity { job: scan.job.clone(), source: None, launch: String::new(), rank: 0, size: 1 };
    let mut stream = Stream::start(identity, coupling, Default::default())?;
    let store = stream.store().clone();
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| save_progress(&store, &scan));
        let served = stream.serve(&scan, first..end, &tell);
        // Closing the stream, or dropping it after an error, ends the other thread too.
        served.and_then(move |()| {
            stream.begin_closing();
            stream.wait_for_end()
        })
    });
    outcome?.void.map_or(Ok(()), |void| Err(Error::Spool(format!("not every step could be served: {void}"))))
}

/// Notes in the spool how far the readers have come, as soon as that changes, so that a replay that is killed repeats
/// as few steps as it can.
fn save_progress(store: &Shared<Store>, scan: &Scan) {
    let _log = log::enter();
    let mut saved = scan.marks.clone();
    loop {
        let news = store.wait_until(|state| {
            let marks = Some(state.marks()).filter(|marks| !marks.is_empty() && *marks != saved);
            (marks.is_some() || store.is_stopped()).then_some(marks)
        });
        let Some(marks) = news else { return };
        if let Err(error) = scan.save(marks.clone()) {
            return warn!("{error}");
        }
        saved = marks;
    }
}

impl Stream {
    /// Reads the static blocks and these steps from the spool into the store, as fast as the readers make room.
    fn serve(&mut self, scan: &Scan, steps: std::ops::Range<u64>, tell: &impl Fn(String)) -> Result<()> {
        for location in scan.ranks.iter().flat_map(|rank| &rank.statics) {
            let mut sizes = Vec::new();
            let blocks = self.read_back(location, Kind::Static, &mut sizes)?;
            let blocks =
                blocks.map_err(|fault| Error::Spool(format!("a static variable is damaged: {fault}")))?;
            for (block, size) in blocks.into_iter().zip(sizes) {
                self.store().lock().add_static(block, size);
            }
        }
        let mut index = steps.start;
        // The ranks' layouts are merged again only when they change.
        let mut last_layouts = Vec::new();
        let mut merged = Arc::<Layout>::default();
        for number in steps {
            let mut contents = self.with_room(|_, store| store.lock().begin())?;
            let mut sizes = Vec::new();
            let parts: Vec<&SpooledStep> =
                scan.ranks.iter().map_while(|rank| rank.steps.get(&number)).collect();
            let mut blocks = Vec::new();
            let mut fault = None;
            if parts.len() < scan.ranks.len() {
                fault = Some(format!("rank {}'s part of it is missing from the spool", parts.len()));
            } else if parts.iter().any(|part| part.index != parts[0].index) {
                fault = Some("its ranks gave it different indices".to_owned());
            }
            for part in &parts {
                self.read_back(&part.location, Kind::Put, &mut sizes)?
                    .map_or_else(|damage| fault = Some(damage), |mut own| blocks.append(&mut own));
            }
            index = parts.first().map_or(index, |part| part.index.max(index)).min(i64::MAX as u64);
            let layouts = parts.iter().map(|part| part.layout.clone()).collect::<Option<Vec<_>>>();
            let layout = match (fault, layouts) {
                (Some(fault), _) => {
                    tell(format!("step {index} is void: {fault}"));
                    Some(Arc::new(Layout { fault: Some(fault), ..Layout::default() }))
                }
                (None, Some(layouts)) => {
                    if last_layouts != layouts {
                        let whole = merge(scan, &parts, &layouts)
                            .unwrap_or_else(|fault| Layout { fault: Some(fault), ..Layout::default() });
                        merged = whole.into();
                        last_layouts = layouts;
                    }
                    Some(merged.clone())
                }
                (None, None) => None,
            };
            let shared = self.store();
            let stamp =
                Stamp { index, time: parts.first().and_then(|part| part.time), ended_at: shared.now() };
            if let Some(contents) = &mut contents {
                contents.blocks = blocks;
            }
            let held =
                contents.map(|contents| HeldStep { stamp, layout, layout_bytes: 0, contents, on_disk: None });
            shared.lock().end(index, held);
            shared.wake_background();
            index += 1;
        }
        Ok(())
    }

    /// Reads one record's blocks. The inner error says how the record is damaged.
    /// What the blocks take is added to `sizes`.
    fn read_back(
        &mut self,
        location: &Location,
        kind: Kind,
        sizes: &mut Vec<Charge>,
    ) -> Result<Result<Vec<Arc<StoredBlock>>, String>> {
        let mut buffers = Vec::new();
        for &len in &location.lens {
            let Reservation { block, size } =
                self.with_room(|_, store| store.lock().reserve("a spooled block", len, kind, false))?;
            buffers.extend(block);
            sizes.push(size);
        }
        let read =
            location.read(&mut buffers).map_err(|error| format!("{}: {error}", location.file.display()));
        Ok(read.map(|()| buffers.into_iter().map(EmptyBlock::filled).collect()))
    }
}

/// Returns the layout of a single rank that holds all ranks' blocks, in the order in which they are read back.
fn merge(scan: &Scan, parts: &[&SpooledStep], layouts: &[Arc<Layout>]) -> Result<Layout, String> {
    let arrays = layouts.iter().flat_map(|layout| layout.all_arrays());
    arrays
        .into_iter()
        .try_for_each(|(name, array)| array.check().map_err(|error| format!("{name:?} {error}")))?;
    let step_lens = Vec::from_iter(parts.iter().map(|part| part.location.lens.len()));
    let static_lens = Vec::from_iter(scan.ranks.iter().map(|rank| rank.statics.len()));
    let controls = layouts.first().map(|layout| layout.controls.unheeded()).unwrap_or_default().into();
    let mut whole = Layout { controls, ..Layout::default() };
    for variable in Manifest::assemble(layouts.iter().map(|layout| &**layout))?.to_vec() {
        let is_static = variable.is_static();
        let mut array = variable.array;
        let lens = if is_static { &static_lens } else { &step_lens };
        let firsts = Vec::from_iter(lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))));
        if array.blocks.iter().any(|block| block.slot >= lens[block.rank]) {
            return Err(format!("a block of {:?} is missing from the spool", variable.name));
        }
        array.blocks = Vec::from_iter(array.blocks.into_iter().rev().map(|block| Placement {
            rank: 0,
            slot: firsts[block.rank] + block.slot,
            ..block
        }));

        Arc::make_mut(&mut whole.attributes).insert(variable.name.clone(), variable.attributes);
        let arrays = if is_static { Arc::make_mut(&mut whole.statics) } else { &mut whole.arrays };
        arrays.insert(variable.name, array);
    }
    Ok(whole)
}
