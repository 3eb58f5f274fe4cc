//! The thread that writes one rank's kept steps to disk, and reads them back when they are fetched.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{info, warn};

use slabwire_job::Identity;
use slabwire_job::Shared;
use slabwire_stream::spool::fault;
use slabwire_stream::spool::record::{Appender, Head, Marks};
use slabwire_stream::writer::store::{Done, Store, Task};

/// Space is given back a segment at a time. Large files suit parallel file systems.
const SEGMENT: u64 = 64 << 20;

/// Charged for each record beside its blocks when the limit is checked.
const HEAD: u64 = 1 << 10;

struct Spooler {
    identity: Identity,
    root: PathBuf,
    limit: u64,
    files: Option<Files>,
    marks: Marks,
}

struct Files {
    folder: PathBuf,
    /// Begins each file, so that files of two runs cannot be mixed.
    start: Head,
    /// The static blocks and the seal.
    main: Appender,
    /// Each with its length, and one above the last step in it.
    full: VecDeque<(Arc<PathBuf>, u64, u64)>,
    current: (Appender, u64),
    segments: u64,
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
    let (mut spooler, mut done) = (Spooler { identity, root, limit, files: None, marks: Marks::new() }, None);
    loop {
        // Under one lock, so that a step to be read back gets the room that the last task has made.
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
                files.current.0.note(&Head::Marks(marks))?;
                files.give_back(released).map(|()| None)?
            }
            Task::Write(head @ Head::Step { number, .. }, blocks) => {
                let len = HEAD + blocks.iter().map(|block| block.len() as u64).sum::<u64>();
                let is_spent = files.bytes() + len > self.limit && (1..=released).contains(&files.current.1);
                if is_spent || files.current.0.len > SEGMENT.min(self.limit / 8).max(HEAD) {
                    files.roll(self.identity.rank, &self.marks)?;
                    files.give_back(released)?;
                }
                if files.bytes() + len > self.limit {
                    return Ok(Some(Done::NoRoom));
                }
                files.current.1 = number + 1;
                Some(Done::Written(number, files.current.0.append(&head, &blocks)?))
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
        let (Identity { job, rank, size, .. }, folder) =
            (identity.clone(), root.join(format!("{}-{run:016x}", identity.job)));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut main = Appender::create(folder.join(format!("{rank}.main")))?;
        let mut first = Appender::create(folder.join(format!("{rank}.0.steps")))?;
        let start = Head::Start { job, run, rank, size };
        main.note(&start).and_then(|()| first.note(&start))?;
        Ok(Self { folder, start, main, full: VecDeque::new(), current: (first, 0), segments: 1 })
    }

    fn bytes(&self) -> u64 {
        self.main.len + self.current.0.len + self.full.iter().map(|(_, len, _)| len).sum::<u64>()
    }

    /// The new segment starts with the marks, so that they outlive the old ones.
    fn roll(&mut self, rank: usize, marks: &Marks) -> io::Result<()> {
        let mut next = Appender::create(self.folder.join(format!("{rank}.{}.steps", self.segments)))?;
        next.note(&self.start)?;
        next.note(&Head::Marks(marks.clone()))?;
        let (old, end) = std::mem::replace(&mut self.current, (next, 0));
        self.full.push_back((old.path, old.len, end));
        self.segments += 1;
        Ok(())
    }

    fn give_back(&mut self, released: u64) -> io::Result<()> {
        while let Some((path, ..)) = self.full.front().filter(|(_, _, end)| *end <= released) {
            fs::remove_file(&**path)?;
            self.full.pop_front();
        }
        Ok(())
    }

    /// The seal is written only once all else is durable.
    fn seal(&mut self, steps: Option<u64>) -> io::Result<()> {
        self.full.iter().try_for_each(|(path, ..)| File::open(&**path)?.sync_all())?;
        self.current.0.sync()?;
        self.folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
        steps.map_or(Ok(()), |steps| self.main.note(&Head::Seal { steps }))?;
        self.main.sync()
    }

    /// The folder goes with its last rank's files. What cannot be removed does no harm.
    fn remove(&self) {
        for path in self.full.iter().map(|(path, ..)| path).chain([&self.current.0.path, &self.main.path]) {
            let _ = fs::remove_file(&**path);
        }
        let _ = fs::remove_dir(&self.folder);
    }
}
