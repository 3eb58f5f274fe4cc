//! What a program says when it opens a writer, a reader or a group.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use slabwire_data::{Error, Result, check_job_name};
use slabwire_job::{Identity, Interruptions, MAX_RANKS};
use slabwire_link::Routing;

use crate::coupling::Coupling;
use crate::launcher;

/// Who a writer or reader is, and the settings that it overrides.
#[derive(Debug, Clone)]
pub struct Options {
    job: String,
    rank: Option<(usize, usize)>,
    launch: Option<String>,
    settings: Vec<(String, String)>,
    pub(crate) interruptions: Interruptions,
    ends_when_replaced: bool,
}

impl Options {
    /// For a job of this name. Rank and size come from the launcher; without one, the job has one rank.
    pub fn new(job: &str) -> Self {
        Self {
            job: job.to_owned(),
            rank: None,
            launch: None,
            settings: Vec::new(),
            interruptions: Interruptions::default(),
            ends_when_replaced: false,
        }
    }

    /// This process is `rank` of `size`.
    pub fn rank(self, rank: usize, size: usize) -> Self {
        Self { rank: Some((rank, size)), ..self }
    }

    /// An id that all ranks of this launch share, and no other launch has.
    pub fn launch(self, id: &str) -> Self {
        Self { launch: Some(id.to_owned()), ..self }
    }

    /// Overrides a setting of the coupling file and the environment. The value is checked at opening.
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.settings.push((name.to_owned(), value.to_string()));
        self
    }

    /// Lets any thread stop the calls that wait. While `stop` is true, they fail with [`Error::Interrupted`] within a
    /// tenth of a second. A `close` that begins afterwards runs as usual.
    pub fn stopped_by(mut self, stop: Arc<AtomicBool>) -> Self {
        self.interruptions.stop = Some(stop);
        self
    }

    /// For a reader that opens the next run itself. As with `follow`, a silent run counts as lost as soon as another
    /// has taken its name.
    #[doc(hidden)]
    pub fn ending_when_replaced(self) -> Self {
        Self { ends_when_replaced: true, ..self }
    }

    /// For bindings: every wait calls `interrupted` ten times a second, and ends when it returns true.
    #[doc(hidden)]
    pub fn interrupted_by(mut self, interrupted: fn() -> bool) -> Self {
        self.interruptions.check = Some(interrupted);
        self
    }

    /// Works out who this process is, and loads the coupling with all overrides applied.
    pub(crate) fn resolve(&self, coupling_file: &Path, source: Option<&str>) -> Result<(Identity, Coupling)> {
        crate::host::standard_streams::occupy_closed();
        for job in [Some(&*self.job), source].into_iter().flatten() {
            check_job_name(job).map_err(Error::Invalid)?;
        }
        let environment = launcher::environment().collect();
        let launched = launcher::detect(&environment);
        let (rank, size) = match (self.rank, &launched) {
            (Some(given), _) => given,
            (None, launched) => launched.clone()?.map_or((0, 1), |launch| (launch.rank, launch.size)),
        };
        if rank >= size || size > MAX_RANKS {
            return Err(Error::Invalid(format!(
                "rank {rank} of {size} is impossible; ranks count from 0, and the limit is {MAX_RANKS}"
            )));
        }
        // A job that is larger than its launch was put together by hand, and shares no launcher.
        let inherited = match launched {
            Ok(launch) => launch
                .filter(|launch| launch.size >= size)
                .map(|launch| launch.id + &launcher::hydra_id().unwrap_or_default()),
            Err(_) => launcher::id_of_unsized(&environment),
        };
        let launch = self.launch.clone().or(inherited).unwrap_or_default();
        let identity = Identity {
            job: self.job.clone(),
            source: source.map(str::to_owned),
            launch,
            rank,
            size,
            radix: slabwire_job::RADIX,
        };
        let mut coupling = Coupling::load(coupling_file, &self.settings)?;
        coupling.settings.ranks = size;
        coupling.settings.ends_when_replaced = self.ends_when_replaced || coupling.settings.follow;
        if coupling.settings.routing == Routing::Hub && !coupling.settings.has_hub() {
            return Err(Error::Config("route = \"hub\" needs a hub; set `hub` or `via`".into()));
        }
        Ok((identity, coupling))
    }
}
