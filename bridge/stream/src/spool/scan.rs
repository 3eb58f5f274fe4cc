//! What a spool holds, from the heads of all its ranks' records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slabwire_data::manifest::Layout;
use slabwire_data::{Error, Result};

use super::fault;
use super::record::{Appender, Head, Location, Marks, read_heads};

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

#[derive(Debug, Default)]
pub struct RankScan {
    pub statics: Vec<Location>,
    pub steps: BTreeMap<u64, SpooledStep>,
    /// The number of steps after which the rank closed, if it did.
    pub sealed: Option<u64>,
}

#[derive(Debug)]
pub struct SpooledStep {
    pub index: u64,
    pub time: Option<f64>,
    pub layout: Option<Arc<Layout>>,
    pub location: Location,
}

impl Scan {
    /// Scans the folder of one run, or a folder that holds just one run. With `afresh`, the progress that earlier replays
    /// have noted is ignored.
    pub fn new(folder: &Path, afresh: bool) -> Result<Self> {
        let list = std::fs::read_dir(folder)
            .and_then(|list| list.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
        let mut files = list.map_err(|error| fault("read the spool", folder, &error))?;
        files.sort();
        let is_main = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "main");
        if !files.iter().any(is_main) {
            files.retain(|run| run.join("0.main").exists());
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
        let mut scan = Self { folder: folder.to_owned(), ..Self::default() };
        let mut ranks = BTreeMap::<usize, RankScan>::new();
        let mut size = 0;
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let rank = name.split_once('.').and_then(|(rank, _)| rank.parse().ok());
            let is_ours = rank.is_some() && (name.ends_with(".main") || name.ends_with(".steps"));
            let Some(rank) = rank.filter(|_| is_ours).or((name == REPLAYED && !afresh).then_some(0)) else {
                continue;
            };
            let own = ranks.entry(rank).or_default();
            let mut is_foreign = false;
            let read = File::open(&file).and_then(|opened| {
                read_heads(BufReader::new(opened), &file, |head, location| match head {
                    Head::Start { job, run, rank: author, size: ranks } => {
                        is_foreign |= author != rank || (size > 0 && run != scan.run);
                        scan.job = job;
                        scan.run = run;
                        size = ranks;
                    }
                    Head::Static => own.statics.push(location),
                    Head::Step { number, index, time, layout } => {
                        // Steps that are alike share their layout, so a long run takes little memory.
                        let earlier =
                            own.steps.range(..number).next_back().and_then(|(_, step)| step.layout.clone());
                        let layout = layout
                            .map(|layout| earlier.filter(|earlier| *earlier == layout).unwrap_or(layout));
                        own.steps.insert(number, SpooledStep { index, time, layout, location });
                    }
                    Head::Marks(marks) => marks.into_iter().for_each(|(job, mark)| {
                        scan.marks.entry(job).and_modify(|known| *known = mark.max(*known)).or_insert(mark);
                    }),
                    Head::Seal { steps } => own.sealed = Some(steps),
                })
            });
            if is_foreign {
                let problem = "was renamed, or is of another run than the files before it; give each run a folder of its own";
                return Err(Error::Spool(format!("{} {problem}", file.display())));
            }
            match read {
                Err(error)
                    if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) =>
                {
                    return Err(fault("read the spool", &file, &error));
                }
                read => scan.faults.extend(read.err().map(|error| format!("{}: {error}", file.display()))),
            }
        }
        if let Some(rank) = (0..size.max(1)).find(|rank| size == 0 || !ranks.contains_key(rank)) {
            let folder = folder.display();
            let faults = scan.faults.join("; ");
            return Err(Error::Spool(format!(
                "{folder} has nothing whole of rank {rank}; gather all ranks' files there. {faults}"
            )));
        }
        Ok(Self { ranks: ranks.into_values().take(size).collect(), ..scan })
    }

    /// One above the last step that every rank has written, or has sealed.
    pub fn end(&self) -> u64 {
        let end = |rank: &RankScan| {
            rank.sealed.or(rank.steps.last_key_value().map(|(number, _)| number.saturating_add(1)))
        };
        self.ranks
            .iter()
            .map(|rank| end(rank).unwrap_or_default())
            .min()
            .unwrap_or_default()
            .min(i64::MAX as u64)
    }

    /// Notes how far the readers of a replay have come.
    pub fn save(&self, marks: Marks) -> Result<()> {
        let draft = self.folder.join(format!("replayed.{}", std::process::id()));
        let written = Appender::create(draft.clone()).and_then(|mut file| file.note(&Head::Marks(marks)));
        written
            .and_then(|()| std::fs::rename(&draft, self.folder.join(REPLAYED)))
            .map_err(|error| fault("note the readers' progress in", &self.folder, &error))
    }
}
