//! Where `--frames` puts its pictures. A folder holds one series: the steps of one run, all drawn in the same way.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

use crate::frame::Frame;
use crate::picture::{DESCRIPTION, STYLE};

pub struct PictureFolder {
    /// The folder that the user has named.
    root: PathBuf,
    /// Whether earlier pictures may be replaced. Only the first series does that.
    may_overwrite: bool,
    series: Option<Series>,
}

struct Series {
    run: String,
    folder: PathBuf,
    /// The lock keeps another visualizer out of the folder, on file systems that have locks.
    _lock: Option<Flock<File>>,
}

impl PictureFolder {
    pub fn new(root: &Path, may_overwrite: bool) -> anyhow::Result<Self> {
        make_folder(root)?;
        Ok(Self { root: root.to_owned(), may_overwrite, series: None })
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_none()
    }

    /// Stores the PNG file of a frame that was drawn in this style. The file appears whole, or not at all.
    pub fn add(&mut self, frame: &Frame, style: &str, picture: &[u8]) -> anyhow::Result<()> {
        let series = match self.series.take().filter(|series| series.run == frame.run) {
            Some(series) => series,
            None => self.begin_series(frame, style)?,
        };
        let file = self.series.insert(series).folder.join(format!("step-{:06}.png", frame.step));
        let draft = file.with_extension("part");
        // A network file system may report a lack of space only at the sync.
        File::create(&draft)
            .and_then(|mut draft| draft.write_all(picture).and_then(|()| draft.sync_data()))
            .and_then(|()| std::fs::rename(&draft, &file))
            .inspect_err(|_| _ = std::fs::remove_file(&draft))
            .with_context(|| cannot_write(&file))
    }

    /// Chooses the folder for a series: the one that holds its earlier pictures, or else the first that holds none.
    fn begin_series(&mut self, frame: &Frame, style: &str) -> anyhow::Result<Series> {
        let existing =
            Vec::from_iter((0..).map(|part| self.folder(part)).take_while(|folder| folder.is_dir()));
        let mut resumed = None;
        for (part, folder) in existing.iter().enumerate() {
            let pictures = pictures_in(folder)?;
            if !pictures.is_empty() && pictures.iter().all(|picture| is_of_series(picture, frame, style)) {
                resumed = Some(part);
                break;
            }
        }
        if std::mem::take(&mut self.may_overwrite) && resumed.is_none() {
            for folder in &existing {
                for picture in pictures_in(folder)? {
                    std::fs::remove_file(&picture).with_context(|| cannot_write(&picture))?;
                }
            }
            // A subfolder that holds anything else stays.
            existing.iter().skip(1).for_each(|folder| _ = std::fs::remove_dir(folder));
        }
        let mut part = resumed.unwrap_or(0);
        let (folder, lock) = loop {
            let folder = self.folder(part);
            make_folder(&folder)?;
            let opened = File::open(&folder).with_context(|| cannot_write(&folder))?;
            let lock = Flock::lock(opened, FlockArg::LockExclusiveNonblock);
            let is_in_use = matches!(lock, Err((_, Errno::EWOULDBLOCK)));
            if !is_in_use && (resumed == Some(part) || pictures_in(&folder)?.is_empty()) {
                break (folder, lock.ok());
            }
            part += 1;
        };
        if part > 0 {
            eprintln!(
                "{} has the pictures of another run or view, which stay as they are.",
                self.root.display()
            );
        }
        eprintln!("Drawing {:?} in {}, from step {}", frame.variable, folder.display(), frame.step);
        Ok(Series { run: frame.run.clone(), folder, _lock: lock })
    }

    /// Returns the folder of the series with this number: `frames`, `frames/part1`, and so on.
    fn folder(&self, part: usize) -> PathBuf {
        if part == 0 { self.root.clone() } else { self.root.join(format!("part{part}")) }
    }
}

fn make_folder(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}; choose another for --frames", folder.display()))
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write {}; check the folder's space, quota and permissions, and `ulimit -f`",
        path.display()
    )
}

/// Lists the files that are named like our pictures.
fn pictures_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_picture = |path: &PathBuf| {
        let number =
            path.file_name().and_then(|name| name.to_str()?.strip_prefix("step-")?.strip_suffix(".png"));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let paths: Vec<PathBuf> = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot list {}; choose another folder for --frames", folder.display()))?;
    Ok(paths.into_iter().filter(is_picture).collect())
}

/// Returns whether a picture shows this run in this style. A file that cannot be read is taken for someone else's
/// work.
fn is_of_series(picture: &Path, frame: &Frame, style: &str) -> bool {
    let decoded =
        File::open(picture).ok().and_then(|file| png::Decoder::new(BufReader::new(file)).read_info().ok());
    let Some(decoded) = decoded else { return false };
    let text =
        |key: &str| decoded.info().utf8_text.iter().find(|chunk| chunk.keyword == key)?.get_text().ok();
    let description: serde_json::Value =
        text(DESCRIPTION).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    // Pictures from version 0.1.0 do not give their style.
    description["run"] == *frame.run
        && text(STYLE).map_or(description["variable"] == *frame.variable, |own| own == style)
}
