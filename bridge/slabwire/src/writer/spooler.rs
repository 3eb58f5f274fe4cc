//! The thread that writes one rank's kept steps to disk, and reads them back when they are fetched.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slabwire_job::{Identity, Shared};
use slabwire_stream::spool::fault;
use slabwire_stream::spool::record::{Appender, Head, Marks};
use slabwire_stream::writer::store::{Done, Store, Task};
use tracing::{info, warn};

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
    /// The segment that steps are written to.
    current: Appender,
    /// One above the last step in the current segment, or 0 if it has none.
    current_end: u64,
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
    let shared = &thread.0;
    let mut spooler = Spooler { identity, root, limit, files: None, marks: Marks::new() };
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
        done = spooler.carry_out(run, task).unwrap_or_else(|error| {
            let error = fault(
                "write the spool",
                spooler.files.as_ref().map_or(&spooler.root, |files| &files.folder),
                &error,
            );
            warn!("{error}");
            Some(Done::Failed(error))
        });
    }
}

impl Spooler {
    fn carry_out(&mut self, run: u64, task: Task) -> io::Result<Option<Done>> {
        match task {
            Task::Load(step, location, mut buffers) => {
                let read = location
                    .read(&mut buffers)
                    .map_err(|error| fault("read the spool", &location.file, &error));
                return Ok(Some(Done::Loaded(step, buffers, read.inspect_err(|error| warn!("{error}")))));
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
                files.current.note(&Head::Marks(marks))?;
                files.remove_released(released).map(|()| None)?
            }
            Task::Write(head @ Head::Step { number, .. }, blocks) => {
                let len = HEAD_BYTES + blocks.iter().map(|block| block.len() as u64).sum::<u64>();
                // At the limit, a segment whose steps are all released is ended early, so that it can be removed.
                let is_spent =
                    files.bytes() + len > self.limit && (1..=released).contains(&files.current_end);
                if is_spent || files.current.len > SEGMENT_BYTES.min(self.limit / 8).max(HEAD_BYTES) {
                    files.next_segment(self.identity.rank, &self.marks)?;
                    files.remove_released(released)?;
                }
                if files.bytes() + len > self.limit {
                    return Ok(Some(Done::NoRoom));
                }
                files.current_end = number + 1;
                Some(Done::Written(number, files.current.append(&head, &blocks)?))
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
        let mut first = Appender::create(folder.join(format!("{rank}.0.steps")))?;
        let start = Head::Start { job, run, rank, size };
        main.note(&start).and_then(|()| first.note(&start))?;
        Ok(Self { folder, start, main, full: VecDeque::new(), current: first, current_end: 0, segments: 1 })
    }

    fn bytes(&self) -> u64 {
        self.main.len + self.current.len + self.full.iter().map(|segment| segment.len).sum::<u64>()
    }

    /// Begins a new segment. It starts with the marks, so that they outlive the old ones.
    fn next_segment(&mut self, rank: usize, marks: &Marks) -> io::Result<()> {
        let mut next = Appender::create(self.folder.join(format!("{rank}.{}.steps", self.segments)))?;
        next.note(&self.start)?;
        next.note(&Head::Marks(marks.clone()))?;
        let old = std::mem::replace(&mut self.current, next);
        self.full.push_back(FullSegment {
            path: old.path,
            len: old.len,
            end: std::mem::take(&mut self.current_end),
        });
        self.segments += 1;
        Ok(())
    }

    fn remove_released(&mut self, released: u64) -> io::Result<()> {
        while let Some(segment) = self.full.front().filter(|segment| segment.end <= released) {
            fs::remove_file(&*segment.path)?;
            self.full.pop_front();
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
        for path in self.full.iter().map(|segment| &segment.path).chain([&self.current.path, &self.main.path])
        {
            let _ = fs::remove_file(&**path);
        }
        let _ = fs::remove_dir(&self.folder);
    }
}
