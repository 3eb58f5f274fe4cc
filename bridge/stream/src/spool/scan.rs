//! Opens a run's spool. That reads the ends of each rank's files, and takes no longer for more steps.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slabwire_data::{Error, Result};

use super::fault;
use super::rank_steps::{FileError, RankSteps};
use super::record::{Appender, BlockLocation, Head, Marks, RecordReader, foreign, is_damage};

/// Where `slabwire replay` notes how far its readers have come.
const REPLAYED: &str = "replayed.marks";

#[derive(Debug, Default)]
pub struct Scan {
    pub folder: PathBuf,
    pub job: String,
    pub run: u64,
    pub ranks: Vec<RankScan>,
    pub marks: Marks,
    /// What is wrong with each file that could not be read to its end.
    pub faults: Vec<String>,
}

#[derive(Debug)]
pub struct RankScan {
    pub statics: Vec<BlockLocation>,
    pub steps: RankSteps,
    /// One above the last step that it has written.
    pub written: u64,
    /// The number of steps after which the rank closed, if it did.
    pub sealed: Option<u64>,
}

/// What a file that is not a segment holds.
#[derive(Default)]
struct Notes {
    start: Option<Head>,
    statics: Vec<BlockLocation>,
    sealed: Option<u64>,
}

impl Scan {
    /// Scans the folder of one run, or a folder that holds just one run. With `afresh`, the progress that earlier replays
    /// have noted is ignored.
    pub fn new(folder: &Path, afresh: bool) -> Result<Self> {
        let list = std::fs::read_dir(folder)
            .and_then(|list| list.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
        let mut files = list.map_err(|error| fault("read the spool", folder, &error))?;
        let is_main = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "main");
        if !files.iter().any(is_main) {
            files.retain(|run| run.join("0.main").exists());
            files.sort();
            return match &files[..] {
                [run] => Self::new(run, afresh),
                [] => Err(Error::Spool(format!(
                    "{} holds no spool; name the folder that `spool` was set to",
                    folder.display()
                ))),
                runs => Err(Error::Spool(format!(
                    "{} holds several runs; name one of {runs:?}",
                    folder.display()
                ))),
            };
        }
        let segments: BTreeMap<_, _> =
            files.into_iter().filter_map(|file| Some((segment_name(&file)?, file))).collect();
        let mut scan = Self { folder: folder.to_owned(), ..Self::default() };
        let mut size = 1;
        while scan.ranks.len() < size {
            let rank = scan.ranks.len();
            let main = Arc::new(folder.join(format!("{rank}.main")));
            let Notes { start, statics, sealed } = scan.read_notes(&main)?;
            let Some(start @ Head::Start { .. }) = start else {
                let folder = folder.display();
                let faults = scan.faults.join("; ");
                return Err(Error::Spool(format!(
                    "{folder} has nothing whole of rank {rank}; gather all ranks' files there. {faults}"
                )));
            };
            if let (0, Head::Start { job, run, size: ranks, .. }) = (rank, &start) {
                scan.job.clone_from(job);
                scan.run = *run;
                size = *ranks;
            }
            if start != (Head::Start { job: scan.job.clone(), run: scan.run, rank, size }) {
                return Err(fault("read the spool", &main, &foreign()));
            }
            let mut steps = RankSteps::new(start);
            steps.segments.extend(
                segments.range((rank, 0)..(rank + 1, 0)).map(|(_, file)| (file.clone().into(), None)),
            );
            let written =
                scan.read_end(&mut steps).map_err(|(file, error)| fault("read the spool", &file, &error))?;
            scan.ranks.push(RankScan { statics, steps, written, sealed });
        }
        if !afresh {
            scan.read_notes(&Arc::new(folder.join(REPLAYED)))?;
        }
        Ok(scan)
    }

    /// One above the last step that every rank has written, or has sealed.
    pub fn end(&self) -> u64 {
        let ends = self.ranks.iter().map(|rank| rank.sealed.unwrap_or(rank.written));
        ends.min().unwrap_or_default().min(i64::MAX as u64)
    }

    /// Takes the marks and the fault from a rank's last segment. Returns one above its last step.
    fn read_end(&mut self, steps: &mut RankSteps) -> Result<u64, FileError> {
        for place in (0..steps.segments.len()).rev() {
            let segment = steps.segment(place)?;
            self.faults.extend(segment.fault.clone());
            // A crash may have left a new segment empty.
            if !segment.marks.is_empty() {
                self.add_marks(segment.marks.clone());
                break;
            }
        }
        steps.segments.len().checked_sub(1).map_or(Ok(0), |last| steps.end_by(last))
    }

    /// Reads a file as far as it is whole. One that does not exist holds nothing.
    fn read_notes(&mut self, file: &Arc<PathBuf>) -> Result<Notes> {
        let mut notes = Notes::default();
        let read = RecordReader::open(file).and_then(|mut reader| {
            while let Some(record) = reader.next_record()? {
                match record.head {
                    Head::Start { .. } => notes.start = Some(record.head),
                    Head::Static => {
                        let damaged =
                            |error| io::Error::other(format!("a static variable is damaged: {error}"));
                        notes.statics.extend(reader.locate(&record).map_err(damaged)?)
                    }
                    Head::Marks(marks) => self.add_marks(marks),
                    Head::Seal { steps } => notes.sealed = Some(steps),
                    _ => {}
                }
            }
            Ok(())
        });
        match read {
            Err(error) if is_damage(&error) => self.faults.push(format!("{}: {error}", file.display())),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(fault("read the spool", file, &error));
            }
            _ => {}
        }
        Ok(notes)
    }

    fn add_marks(&mut self, marks: Marks) {
        for (job, mark) in marks {
            self.marks.entry(job).and_modify(|known| *known = mark.max(*known)).or_insert(mark);
        }
    }
}

/// Notes in a run's folder how far the readers of a replay have come.
pub fn save_progress(folder: &Path, marks: Marks) -> Result<()> {
    let draft = folder.join(format!("replayed.{}", std::process::id()));
    let written = Appender::create(draft.clone()).and_then(|mut file| file.note(&Head::Marks(marks)));
    written
        .and_then(|()| std::fs::rename(&draft, folder.join(REPLAYED)))
        .map_err(|error| fault("note the readers' progress in", folder, &error))
}

/// The rank and the serial number in a name of the form `RANK.N.steps`.
fn segment_name(file: &Path) -> Option<(usize, u64)> {
    let (rank, serial) = file.file_name()?.to_str()?.strip_suffix(".steps")?.split_once('.')?;
    Some((rank.parse().ok()?, serial.parse().ok()?))
}
