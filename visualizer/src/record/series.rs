//! The files of a recording. Each step's tables go to the open files that have their columns, or else to new ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::geometry::{Cells, Geometry, Points};
use super::table::{self, Table, Values};
use super::vtkhdf::Recording;

/// Files that a step did not use stay open, up to this many. A mesh that comes back after more gets a new file.
const MAX_IDLE: usize = 16;

pub struct Series {
    path: PathBuf,
    /// The open files, with the one used last at the end.
    open: Vec<Recording>,
    /// How many files have been created.
    pub files: usize,
    /// The time of the last step that the open files have.
    last_time: Option<f64>,
}

impl Series {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), open: Vec::new(), files: 0, last_time: None }
    }

    /// Fails if the files would replace others, or could not be written. That should show at once, and not after hours of
    /// waiting for the simulation.
    pub fn check(&self, may_overwrite: bool) -> anyhow::Result<()> {
        if let Some(earlier) = self.earlier_files().next().filter(|_| !may_overwrite) {
            anyhow::bail!("{} exists; choose another name, or give --overwrite", earlier.display());
        }
        let trial = self.path.with_extension(std::process::id().to_string());
        std::fs::File::create_new(&trial)
            .and_then(|_| std::fs::remove_file(&trial))
            .with_context(|| cannot_write(&self.path))
    }

    pub fn remove_earlier_files(&self) -> anyhow::Result<()> {
        self.earlier_files()
            .try_for_each(|path| std::fs::remove_file(&path).with_context(|| cannot_write(&path)))
    }

    /// Makes the next step begin new files.
    pub fn close_files(&mut self) {
        self.open.clear();
        self.last_time = None;
    }

    pub fn append(
        &mut self,
        mut tables: Vec<Table>,
        scalars: &[Values],
        index: u64,
        time: f64,
    ) -> anyhow::Result<()> {
        // VTK finds a step by its time, so it would show the earlier of two steps for both.
        if let Some(last) = self.last_time.replace(time).filter(|&last| time <= last) {
            eprintln!("The time of step {index} is {time}, which is not after {last}, so a new file begins.");
            self.open.clear();
        }
        let mut unused = Vec::new();
        let mut used = Vec::new();
        for recording in std::mem::take(&mut self.open) {
            match table::join(&mut tables, |table| recording.takes(table)) {
                Some(table) => used.push((recording, table)),
                None => unused.push(recording),
            }
        }
        let mut idle = Vec::new();
        for recording in unused {
            match table::join(&mut tables, |table| recording.has_moved_to(table)) {
                Some(table) => {
                    let path = recording.path.clone();
                    eprintln!(
                        "The grid of {} moves from step {index}, so its points are now stored.",
                        path.display()
                    );
                    used.push((recording.into_unstructured().with_context(|| cannot_write(&path))?, table));
                }
                None => idle.push(recording),
            }
        }
        while let Some(table) = table::join(&mut tables, |_| true) {
            used.push((self.create(&table, scalars, index)?, table));
        }
        if !scalars
            .iter()
            .all(|scalar| used.iter().any(|(recording, _)| recording.scalars.contains(&scalar.column)))
        {
            let nowhere = Geometry::Unstructured { points: Points::listed(&[]), cells: Cells::Vertices(0) };
            let empty = Table { owner: None, geometry: Arc::new(nowhere), columns: Vec::new() };
            let fits = |own: &Recording| {
                own.columns.is_empty()
                    && own.takes(&empty)
                    && scalars.iter().all(|scalar| own.scalars.contains(&scalar.column))
            };
            let recording = match idle.iter().position(fits) {
                Some(place) => idle.remove(place),
                None => self.create(&empty, scalars, index)?,
            };
            used.push((recording, empty));
        }
        self.open = idle.split_off(idle.len().saturating_sub(MAX_IDLE));
        // Disk space is reserved for every file before any is written, so that the step is in all of them or in none.
        let mut prepared = Vec::new();
        for (recording, table) in used {
            let step = recording
                .prepare(table, scalars.to_vec(), time)
                .with_context(|| cannot_write(&recording.path))?;
            prepared.push((step, recording));
        }
        for (step, mut recording) in prepared {
            recording.append(step).with_context(|| cannot_write(&recording.path))?;
            self.open.push(recording);
        }
        Ok(())
    }

    fn create(&mut self, table: &Table, scalars: &[Values], index: u64) -> anyhow::Result<Recording> {
        let path = self.path_of(self.files);
        let names = match (&table.columns[..], &table.owner) {
            ([], Some(mesh)) => vec![mesh],
            ([], None) => Vec::from_iter(scalars.iter().map(|own| &own.column.name)),
            (columns, _) => Vec::from_iter(columns.iter().map(|own| &own.column.name)),
        };
        eprintln!("Recording {names:?} in {}, from step {index}", path.display());
        self.files += 1;
        Recording::create(&path, table, scalars).with_context(|| cannot_write(&path))
    }

    /// Lists the files that an earlier recording under this name has left.
    fn earlier_files(&self) -> impl Iterator<Item = PathBuf> {
        let parts = (1..).map(|number| self.path_of(number)).take_while(|path| path.exists());
        self.path.exists().then(|| self.path.clone()).into_iter().chain(parts)
    }

    /// Returns the path of the file with this number: `out.vtkhdf`, `out.part1.vtkhdf`, and so on.
    fn path_of(&self, number: usize) -> PathBuf {
        let extension = self.path.extension().unwrap_or("vtkhdf".as_ref()).display();
        if number == 0 {
            self.path.clone()
        } else {
            self.path.with_extension(format!("part{number}.{extension}"))
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write {}; check the folder, its space, quota and permissions, and `ulimit -f`",
        path.display()
    )
}
