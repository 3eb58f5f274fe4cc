//! What the variables of a WaitIO job script mean.

use std::path::PathBuf;
use std::sync::OnceLock;

use slabwire::{Error, Options, Result};
use slabwire_tools as tools;

use super::host_mpi;

pub struct Environment {
    /// The coupling file.
    pub file: PathBuf,
    /// There is one job for each parallel block.
    pub jobs: Vec<String>,
    /// The parallel block that this process belongs to.
    pub block: usize,
    pub options: Options,
}

impl Environment {
    /// If this process is the master, this also starts its hub.
    pub fn read() -> Result<Self> {
        let blocks = number_in_environment("WAITIO_NPB", 1..65, "the number of parallel blocks")?;
        let block = number_in_environment("WAITIO_PBID", 0..blocks, "this program's parallel block")?;
        let file = PathBuf::from(std::env::var_os("SLABWIRE_COUPLING").ok_or_else(|| {
            Error::Config("SLABWIRE_COUPLING is not set; make a file with `slabwire init run.toml`, and give its path to every job".into())
        })?);
        let jobs = Vec::from_iter((0..blocks).map(|block| format!("pb{block}")));
        let mut options = Options::new(&jobs[block]);
        let launched_rank = tools::launched_rank();
        // With these two, a user says that the block is not the whole launch.
        let is_part = variable("SLABWIRE_JOB_SPANS").as_deref() == Some("application")
            || variable("RANK").and(variable("WORLD_SIZE")).is_some();
        // A process that MPI takes for a lone one may yet be one of many that a launcher without MPI has started.
        let place = host_mpi::place().filter(|(_, size)| !is_part && (*size > 1 || launched_rank.is_err()));
        if let Some((rank, size)) = place {
            options = options.rank(rank, size);
        }
        let kind = variable("WAITIO_COMM_TYPE").unwrap_or("socket".into());
        match &*kind.trim().to_lowercase() {
            "file" => options = with_exchange(options.set("transport", "files"), &file)?,
            // Sockets are faster for messages of every length, so files are left for where no socket gets through.
            "hybrid" if variable("WAITIO_SCRATCH_DIR").is_some() => options = with_exchange(options, &file)?,
            "socket" | "hybrid" | "verbs" => {
                if let Some(host) = variable("WAITIO_MASTER_HOST")
                    && !tools::has_hub(&file)?
                {
                    let master =
                        format!("{host}:{}", variable("WAITIO_MASTER_PORT").unwrap_or("7100".into()));
                    if block == 0 && place.map_or(launched_rank, |(rank, _)| Ok(rank))? == 0 {
                        static HOSTED: OnceLock<Result<()>> = OnceLock::new();
                        HOSTED.get_or_init(|| host_hub(file.clone(), master.clone())).clone()?;
                    }
                    options = options.set("hub", master);
                }
            }
            _ => {
                return Err(Error::Config(format!(
                    "WAITIO_COMM_TYPE is {kind:?}; set it to socket, file, hybrid or verbs"
                )));
            }
        }
        Ok(Self { file, jobs, block, options })
    }
}

/// A variable that is empty counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Names the folder for files. Unlike a setting, WaitIO's variable is relative to the working folder.
fn with_exchange(options: Options, file: &std::path::Path) -> Result<Options> {
    let folder = match variable("WAITIO_SCRATCH_DIR") {
        Some(scratch) => std::path::absolute(&scratch).map_err(|error| {
            Error::Config(format!("WAITIO_SCRATCH_DIR is {scratch:?} ({error}); give its whole path"))
        })?,
        None => tools::exchange_of(file)?,
    };
    Ok(options.set("exchange", folder.display()))
}

fn number_in_environment(variable: &str, range: std::ops::Range<usize>, meaning: &str) -> Result<usize> {
    let value = std::env::var(variable).unwrap_or_default();
    value.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        Error::Config(format!(
            "{variable} is {value:?}; set it to {meaning}, from {} to {}",
            range.start,
            range.end - 1
        ))
    })
}

/// Starts a hub on a thread of this process, which serves until the process ends.
fn host_hub(file: PathBuf, address: String) -> Result<()> {
    let (tell, told) = std::sync::mpsc::sync_channel(2);
    let serve = move || {
        let Err(error) = tools::hub_at(&file, &address, |_| drop(tell.send(Ok(()))));
        let remedy = "check WAITIO_MASTER_PORT";
        drop(tell.send(Err(Error::Config(format!("{error}; {remedy}")))));
    };
    slabwire::raw::spawn("slabwire-hub", &[], serve)?;
    told.recv().map_err(|_| Error::Internal("the master's thread has ended".into()))?
}
