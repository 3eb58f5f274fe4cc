//! What goes to disk from each step: a picture, a recording, both or neither.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::Context;
use slabwire::Step;

use crate::film::Film;
#[cfg(feature = "hdf5")]
use crate::record::Recorder;
use crate::source::{Need, Source, ask_for_absent};
use crate::subject::Subjects;
use crate::team::ViewerRanks;

/// [`WaitLimit::Brief`] gives up once it has waited both this long and this many steps.
const BRIEF_WAIT: (Duration, usize) = (Duration::from_secs(3), 10);

/// How long to wait for a variable that the user has named and that no step has had. The name may be a mistake, or
/// the variable may come late, as when the writer asks `wants` first.
#[derive(Clone, Copy)]
pub enum WaitLimit {
    /// Fail at the first step, because a step that is passed over may be the only copy.
    Zero,
    Brief,
    Endless,
}

pub struct Files {
    /// The variables that the user has named, and that no step has had.
    pub awaited: Vec<String>,
    pub wait_limit: WaitLimit,
    /// When the wait began, how many steps it has lasted, and the variables that the last step had instead.
    pub waited: Option<(Instant, usize, Vec<String>)>,
    /// `--frames` makes one film for each variable.
    pub films: Vec<Film>,
    #[cfg(feature = "hdf5")]
    pub recorder: Option<Recorder>,
}

impl Files {
    pub fn are_wanted(&self) -> bool {
        #[cfg(feature = "hdf5")]
        if self.recorder.is_some() {
            return true;
        }
        !self.films.is_empty()
    }

    /// Returns the parts of these variables that this rank must subscribe to for the files.
    pub fn needs(
        &mut self,
        subjects: &Subjects,
        source: &Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Vec<Need>> {
        let mut needs = Vec::from_iter(self.awaited.iter().filter_map(|name| ask_for_absent(name, subjects)));
        for film in &self.films {
            needs.extend(film.needs(subjects, source, team)?);
        }
        #[cfg(feature = "hdf5")]
        if let Some(recorder) = &mut self.recorder {
            needs.extend(recorder.needs(subjects, team)?);
        }
        Ok(needs)
    }

    /// All ranks call this with each run's first step, before they write that step.
    pub fn begin_run(&mut self, step: &Step, team: &ViewerRanks) {
        if !step.is_first_of_run() {
            self.warn(
                &format!(
                    "the files begin at step {}; `slabwire init --keep-for JOB` and `--policy all` get the steps before",
                    step.index()
                ),
                team,
            );
        }
        #[cfg(feature = "hdf5")]
        if let Some(recorder) = &mut self.recorder {
            recorder.begin_run();
        }
    }

    /// Writes a step to the files. All ranks call it. An error ends the visualizer, which must then not release the
    /// step.
    pub fn write(&mut self, step: &Step, source: &mut Source, team: &ViewerRanks) -> anyhow::Result<()> {
        self.awaited
            .retain(|name| step.variables().all(|own| own.name() != name && own.mesh() != Some(name)));
        if !self.awaited.is_empty() {
            let (since, steps, others) = self.waited.get_or_insert_with(|| (Instant::now(), 0, Vec::new()));
            *steps += 1;
            *others = step.variables().map(|own| own.name().to_owned()).take(50).collect();
            let gives_up = match self.wait_limit {
                WaitLimit::Zero => true,
                WaitLimit::Brief => team.any(since.elapsed() > BRIEF_WAIT.0 && *steps > BRIEF_WAIT.1),
                WaitLimit::Endless => false,
            };
            if gives_up {
                return self.finish();
            }
        }
        #[cfg(feature = "hdf5")]
        if let Some(recorder) = &mut self.recorder {
            recorder.record(step, source, team)?;
        }
        self.films.iter_mut().try_for_each(|film| film.add(step, source, team)).with_context(|| {
            format!(
                "the pictures stop before step {}, which stays kept if `keep_for` names this job",
                step.index()
            )
        })
    }

    /// Fails if something that was asked for is not in the files.
    pub fn finish(&self) -> anyhow::Result<()> {
        if let (Some(name), Some((.., others))) = (self.awaited.first(), &self.waited) {
            let or_wait = if matches!(self.wait_limit, WaitLimit::Endless) {
                ""
            } else {
                ", or give --late if it comes later"
            };
            anyhow::bail!("there is no variable {name:?}; choose one of {others:?}{or_wait}");
        }
        #[cfg(feature = "hdf5")]
        self.recorder.as_ref().map(Recorder::finish).transpose()?;
        Ok(())
    }

    pub fn warn(&self, problem: &dyn Display, team: &ViewerRanks) {
        if self.are_wanted() && team.rank() == 0 {
            eprintln!("slabwire-view: {problem}");
        }
    }
}
