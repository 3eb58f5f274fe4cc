//! The thread that writes one rank's kept steps to disk, and reads them back when they are fetched.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slabwire_job::{Identity, Shared};
use slabwire_stream::spool::rank_steps::{FileError, RankSteps};
use slabwire_stream::spool::record::{Appender, Head, Marks, read_blocks};
use slabwire_stream::spool::segment::{SegmentWriter, SpooledStep};
use slabwire_stream::spool::{fault, index};
use slabwire_stream::writer::store::{Done, Store, Task};
use tracing::{info, warn};

use crate::Error;

/// Space is given back a segment at a time. Large files suit parallel file systems.
const SEGMENT_BYTES: u64 = 64 << 20;

/// When the limit is checked, a record's head is taken to have this many bytes.
const HEAD_BYTES: u64 = 1 << 10;

struct Spooler {
    identity: Identity,
    root: PathBuf,
    limit: u64,
    files: Option<Files>,
    marks: Marks,
}

struct Files {
    folder: PathBuf,
    /// This record begins each file, so that files of two runs cannot be mixed.
    start: Head,
    /// The file for the static blocks and the seal.
    main: Appender,
    full: VecDeque<FullSegment>,
    /// What the full segments take together.
    full_bytes: u64,
    /// The segment that steps are written to.
    current: SegmentWriter,
    /// What reads the steps back. It has the full segments and the current one.
    steps: RankSteps,
    /// How many segments have been begun.
    segments: u64,
}

struct FullSegment {
    path: Arc<PathBuf>,
    len: u64,
    /// One above the last step in it.
    end: u64,
}

/// Releases whoever waits for the thread, even if it panics or never starts.
pub(crate) struct SpoolThread(pub Arc<Shared<Store>>);

impl Drop for SpoolThread {
    fn drop(&mut self) {
        self.0.lock().on_spool_thread_ended();
        self.0.wake_user();
    }
}

pub(crate) fn run(thread: SpoolThread, identity: Identity, root: PathBuf, limit: u64) {
    let mut spooler = Spooler { identity, root, limit, files: None, marks: Marks::new() };
    serve(thread, |run, task| {
        spooler.carry_out(run, task).unwrap_or_else(|error| {
            let folder = spooler.files.as_ref().map_or(&spooler.root, |files| &files.folder);
            let error = fault("write the spool", folder, &error);
            warn!("{error}");
            Some(Done::Failed(error))
        })
    });
}

/// Gives the store's tasks to `carry_out`, each with the run's id, until there are no more.
pub(super) fn serve(thread: SpoolThread, mut carry_out: impl FnMut(u64, Task) -> Option<Done>) {
    let shared = &thread.0;
    let mut done = None;
    loop {
        // The last task is reported and the next is taken under one lock. So a step that is to be read back gets the room
        // that the last task has made, before a new step does.
        let (run, task) = shared.wait_until(|store| {
            if let Some(done) = done.take() {
                store.spooled(done);
                shared.wake_user();
                shared.wake_background();
            }
            store.spool_task()
        });
        if matches!(task, Task::Stop) {
            return;
        }
        done = carry_out(run, task);
    }
}

fn unreadable((file, error): FileError) -> Error {
    fault("read the spool", &file, &error)
}

impl Spooler {
    fn read_head(&mut self, number: u64) -> Result<SpooledStep, Error> {
        let step = self
            .files
            .as_mut()
            .map_or(Ok(None), |files| files.steps.read_step(number, None))
            .map_err(unreadable)?;
        step.ok_or_else(|| {
            Error::Spool(format!("a step is missing from the spool in {}", self.root.display()))
        })
    }

    fn carry_out(&mut self, run: u64, task: Task) -> io::Result<Option<Done>> {
        match task {
            Task::ReadHead(number) => return Ok(Some(Done::HeadRead(number, self.read_head(number)))),
            Task::Load(number, mut blocks) => {
                let read = read_blocks(blocks.iter_mut().map(|block| (&block.location, &mut *block.buffer)));
                return Ok(Some(Done::Loaded(number, read.map(|()| blocks).map_err(unreadable))));
            }
            Task::Remove => {
                self.files.take().inspect(Files::remove);
                return Ok(Some(Done::Sealed(0)));
            }
            Task::Marks(ref marks) => self.marks.clone_from(marks),
            _ => {}
        }
        let files = match &mut self.files {
            Some(files) => files,
            none => none.insert(Files::create(&self.root, &self.identity, run)?),
        };
        let released = self.marks.values().copied().min().unwrap_or_default();
        Ok(match task {
            Task::Static(block) => files.main.append(&Head::Static, &[block]).map(|_| None)?,
            Task::Marks(marks) => {
                files.current.note_marks(marks)?;
                files.remove_released(released).map(|()| None)?
            }
            Task::Write(number, stamp, layout, blocks) => {
                let len = HEAD_BYTES + blocks.iter().map(|block| block.len() as u64).sum::<u64>();
                // At the limit, a segment whose steps are all released is ended early, so that it can be removed.
                let is_spent = files.bytes() + len > self.limit
                    && files.current.has_steps
                    && files.current.end <= released;
                if is_spent || files.current.bytes() > SEGMENT_BYTES.min(self.limit / 8).max(HEAD_BYTES) {
                    files.next_segment(self.identity.rank, &self.marks)?;
                    files.remove_released(released)?;
                }
                if files.bytes() + len > self.limit {
                    return Ok(Some(Done::NoRoom));
                }
                let locations = files.current.write_step(number, stamp, layout.as_deref(), &blocks)?;
                files.steps.segments.back_mut().into_iter().for_each(|(_, end)| *end = Some(number + 1));
                Some(Done::Written(number, locations))
            }
            Task::Seal(steps, kept) => {
                files.seal(steps)?;
                if self.identity.rank == 0 && kept > 0 {
                    let folder = files.folder.display();
                    info!(target: slabwire_job::NOTICE, "{kept} steps are in {folder}; serve them with `slabwire replay`");
                }
                Some(Done::Sealed(kept))
            }
            _ => None,
        })
    }
}

impl Files {
    fn create(root: &Path, identity: &Identity, run: u64) -> io::Result<Self> {
        let Identity { job, rank, size, .. } = identity.clone();
        let folder = root.join(format!("{job}-{run:016x}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut main = Appender::create(folder.join(format!("{rank}.main")))?;
        let start = Head::Start { job, run, rank, size };
        main.note(&start)?;
        let current = SegmentWriter::create(folder.join(format!("{rank}.0.steps")), &start, Marks::new(), 0)?;
        let mut steps = RankSteps::new(start.clone());
        steps.segments.push_back((current.path().clone(), Some(0)));
        Ok(Self { folder, start, main, full: VecDeque::new(), full_bytes: 0, current, steps, segments: 1 })
    }

    fn bytes(&self) -> u64 {
        self.main.len + self.current.bytes() + self.full_bytes
    }

    fn next_segment(&mut self, rank: usize, marks: &Marks) -> io::Result<()> {
        let path = self.folder.join(format!("{rank}.{}.steps", self.segments));
        let next = SegmentWriter::create(path, &self.start, marks.clone(), self.current.end)?;
        self.steps.segments.push_back((next.path().clone(), Some(next.end)));
        let old = std::mem::replace(&mut self.current, next);
        self.full.push_back(FullSegment { path: old.path().clone(), len: old.bytes(), end: old.end });
        self.full_bytes += old.bytes();
        self.segments += 1;
        Ok(())
    }

    fn remove_released(&mut self, released: u64) -> io::Result<()> {
        while let Some(segment) = self.full.front().filter(|segment| segment.end <= released) {
            fs::remove_file(&*segment.path)?;
            fs::remove_file(index::path_for(&segment.path))?;
            self.full_bytes -= segment.len;
            self.full.pop_front();
            self.steps.segments.pop_front();
        }
        Ok(())
    }

    /// The seal is written only once all else is durable.
    fn seal(&mut self, steps: Option<u64>) -> io::Result<()> {
        self.full.iter().try_for_each(|segment| File::open(&*segment.path)?.sync_all())?;
        self.current.sync()?;
        self.folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
        steps.map_or(Ok(()), |steps| self.main.note(&Head::Seal { steps }))?;
        self.main.sync()
    }

    /// The last rank to remove its files also removes the folder. What cannot be removed does no harm.
    fn remove(&self) {
        for (segment, _) in &self.steps.segments {
            let _ = fs::remove_file(&**segment);
            let _ = fs::remove_file(index::path_for(segment));
        }
        let _ = fs::remove_file(&*self.main.path);
        let _ = fs::remove_dir(&self.folder);
    }
}
