//! A coupling in a folder of its own, and the data that the tests write.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use slabwire::{Block, Group, Options, Policy, Reader, Selection, Step, Writer};
use tempfile::TempDir;

/// Far longer than anything takes. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Site {
    pub file: PathBuf,
    _folder: TempDir,
}

impl Site {
    /// `settings` are lines of the coupling file.
    pub fn new(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("run.toml");
        slabwire_tools::init(&file, None, &[]).unwrap();
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(&file, format!("{text}interface = \"127.0.0.1\"\n{settings}\n")).unwrap();
        Self { file, _folder: folder }
    }

    /// Starts a hub, which runs until the tests end, and names it in the coupling file.
    pub fn with_hub(self) -> Self {
        let file = self.file.clone();
        let (tell, told) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            slabwire_tools::hub(&file, Some("127.0.0.1:0"), &[], |own| tell.send(own[0]).unwrap())
        });
        let hub = told.recv_timeout(PATIENCE).unwrap();
        let text = std::fs::read_to_string(&self.file).unwrap();
        std::fs::write(&self.file, format!("{text}hub = \"{hub}\"\n")).unwrap();
        self
    }

    /// Steps are kept for the job "view".
    pub fn keeping() -> Self {
        Self::new("keep_for = \"view\"")
    }

    pub fn writer(&self, rank: usize, size: usize) -> Writer {
        Writer::open(&self.file, Options::new("sim").rank(rank, size)).unwrap()
    }

    /// Subscribed to the whole of "u".
    pub fn reader(&self, policy: Policy, rank: usize, size: usize) -> Reader {
        let mut reader =
            Reader::open(&self.file, "sim", policy, Options::new("view").rank(rank, size)).unwrap();
        reader.subscribe("u", Selection::all()).unwrap();
        reader
    }

    /// Runs each rank of the jobs "job0", "job1" and so on, which have these sizes, with its group.
    pub fn groups(&self, sizes: &[usize], run: impl Fn(Group) + Sync) {
        let names = Vec::from_iter((0..sizes.len()).map(|job| format!("job{job}")));
        let jobs = &Vec::from_iter(names.iter().map(String::as_str));
        let run = &run;
        std::thread::scope(|scope| {
            for (job, &size) in jobs.iter().zip(sizes) {
                for rank in 0..size {
                    scope.spawn(move || {
                        run(Group::open(&self.file, jobs, Options::new(job).rank(rank, size), PATIENCE)
                            .unwrap())
                    });
                }
            }
        });
    }

    /// Runs both jobs, and closes their ranks. A reader rank is given its number.
    pub fn couple(
        &self,
        (writers, write): (usize, impl Fn(&mut Writer, usize) + Sync),
        (readers, read): (usize, impl Fn(&mut Reader, usize) + Sync),
    ) {
        let write = &write;
        let read = &read;
        std::thread::scope(|scope| {
            for rank in 0..writers {
                scope.spawn(move || {
                    let mut writer = self.writer(rank, writers);
                    write(&mut writer, rank);
                    writer.close().unwrap();
                });
            }
            for rank in 0..readers {
                scope.spawn(move || {
                    let mut reader = self.reader(Policy::All, rank, readers);
                    read(&mut reader, rank);
                    assert!(reader.next(PATIENCE).unwrap().is_none());
                    reader.close().unwrap();
                });
            }
        });
    }
}

pub fn part(extent: usize, rank: usize, ranks: usize) -> Range<usize> {
    extent * rank / ranks..extent * (rank + 1) / ranks
}

/// Writes a step in which this rank holds `len` elements of "u". Every element is the step's index.
pub fn write_step(
    writer: &mut Writer,
    index: u64,
    len: usize,
    (rank, size): (usize, usize),
) -> slabwire::Result<()> {
    writer.begin_step_at(index, None)?;
    writer.put("u", Block::new(&vec![index; len], &[len]), &[len * size], &[len * rank])?;
    writer.end_step()
}

/// The next step, checked against [`write_step`].
pub fn read_step(reader: &mut Reader) -> slabwire::Result<Option<u64>> {
    Ok(reader.next(PATIENCE)?.map(|step| {
        assert!(values::<u64>(&step, "u").iter().all(|&value| value == step.index()));
        step.index()
    }))
}

pub fn read_to_end(reader: &mut Reader) -> Vec<u64> {
    std::iter::from_fn(|| read_step(reader).unwrap()).collect()
}

pub fn next(reader: &mut Reader) -> Step {
    reader.next(PATIENCE).unwrap().unwrap()
}

pub fn values<T: slabwire::Element>(step: &Step, name: &str) -> Vec<T> {
    step.array(name).unwrap().values().unwrap().to_vec()
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: slabwire::Result<T>, phrases: &[&str]) {
    let text = result.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} are not all in: {text}");
}
