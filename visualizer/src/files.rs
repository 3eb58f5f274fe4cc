//! What goes to disk from each step: a picture, a recording, both or neither.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::Context;
use slabwire::{Policy, Step, Variable};

use crate::album::Album;
use crate::frame::Frame;
use crate::look::Look;
use crate::picture::{self, PANEL};
#[cfg(feature = "hdf5")]
use crate::record::Recorder;
use crate::source::{Need, Source, beckon, may_be_kept};
use crate::team::Team;
use crate::view::View;
use crate::{field, volume};

/// For [`Patience::Some`]: this long, and this many steps.
const PATIENCE: (Duration, usize) = (Duration::from_secs(3), 10);

/// With a named variable that no step has had. It may be a mistake, or come late, as when the writer asks `wants`.
#[derive(Clone, Copy)]
pub enum Patience {
    /// Where a step that is passed over may be the only copy.
    None,
    Some,
    Endless,
}

pub struct Files {
    /// The variables that the user has named, and that no step has had.
    pub awaited: Vec<String>,
    pub patience: Patience,
    /// Since when and for how many steps, and what the last of them had instead.
    pub waited: Option<(Instant, usize, Vec<String>)>,
    pub film: Option<Film>,
    #[cfg(feature = "hdf5")]
    pub recorder: Option<Recorder>,
}

pub struct Film {
    pub view: View,
    pub look: Look,
    pub has_volume: bool,
    pub policy: Policy,
    /// On rank 0.
    pub album: Option<Album>,
}

impl Files {
    pub fn are_wanted(&self) -> bool {
        #[cfg(feature = "hdf5")]
        if self.recorder.is_some() {
            return true;
        }
        self.film.is_some()
    }

    pub fn needs(&mut self, variables: &[&Variable], team: &Team) -> anyhow::Result<Vec<Need>> {
        let filmed = self.film.as_ref().and_then(|film| film.view.variable.as_ref());
        let mut needs =
            Vec::from_iter(self.awaited.iter().chain(filmed).filter_map(|name| beckon(name, variables)));
        if let Some((film, Ok(variable))) = self.film.as_ref().map(|film| (film, film.view.choose(variables)))
        {
            for patch in film.view.patches(variable, 0) {
                needs.push(patch.need(variable, team)?);
            }
            needs.extend(film.renders(variable).then(|| volume::need(variable, team)));
        }
        #[cfg(feature = "hdf5")]
        if let Some(recorder) = &mut self.recorder {
            needs.extend(recorder.needs(variables, team)?);
        }
        Ok(needs)
    }

    /// All ranks call it with each run's first step, before they write that.
    pub fn begin_run(&mut self, step: &Step, team: &Team) {
        if step.skipped() > 0 {
            self.complain(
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

    /// All ranks call it. An error is the end of the visualizer, which must then not release the step.
    pub fn write(&mut self, step: &Step, source: &mut Source, team: &Team) -> anyhow::Result<()> {
        self.awaited.retain(|name| step.variables().all(|own| own.name() != name));
        if !self.awaited.is_empty() {
            let (since, steps, others) = self.waited.get_or_insert_with(|| (Instant::now(), 0, Vec::new()));
            (*steps, *others) =
                (*steps + 1, step.variables().map(|own| own.name().to_owned()).take(50).collect());
            let gives_up = match self.patience {
                Patience::None => true,
                Patience::Some => team.any(since.elapsed() > PATIENCE.0 && *steps > PATIENCE.1),
                Patience::Endless => false,
            };
            if gives_up {
                return self.finish();
            }
        }
        #[cfg(feature = "hdf5")]
        if let Some(recorder) = &mut self.recorder {
            recorder.record(step, source, team)?;
        }
        let has_come =
            |film: &&mut Film| film.view.variable.as_ref().is_none_or(|name| !self.awaited.contains(name));
        let Some(film) = self.film.as_mut().filter(has_come) else { return Ok(()) };
        let chosen = match film.view.choose(&Vec::from_iter(step.variables())) {
            Err(error) if team.any(film.album.as_ref().is_some_and(Album::is_empty)) => {
                return Err(error);
            }
            chosen => chosen,
        };
        let drawn = chosen.and_then(|variable| {
            let (component, patches) = (film.view.component, film.view.patches(variable, 0));
            let frame = Frame::cut(step, variable, component, patches, source, team)?;
            let volume = film
                .renders(variable)
                .then(|| volume::render(step, (variable, component), &film.look, PANEL, source, team));
            Ok((frame, volume.transpose()?))
        });
        let stored = match drawn {
            Ok((frame, volume)) => team.agree(film.store(&frame, volume.as_ref())),
            Err(error) if film.policy == Policy::All && may_be_kept(&error) => Err(error),
            Err(error) => {
                self.complain(&format!("no picture of step {}: {error}", step.index()), team);
                Ok(())
            }
        };
        stored.with_context(|| {
            format!(
                "the pictures stop before step {}, which stays kept if `keep_for` names this job",
                step.index()
            )
        })
    }

    /// Fails if something that was asked for is not in the files.
    pub fn finish(&self) -> anyhow::Result<()> {
        if let (Some(name), Some((.., others))) = (self.awaited.first(), &self.waited) {
            let or_wait = if matches!(self.patience, Patience::Endless) {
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

    pub fn complain(&self, problem: &dyn Display, team: &Team) {
        if self.are_wanted() && team.rank() == 0 {
            eprintln!("slabwire-view: {problem}");
        }
    }
}

impl Film {
    fn store(&mut self, frame: &Frame, volume: Option<&volume::Rendering>) -> anyhow::Result<()> {
        let Some(album) = &mut self.album else { return Ok(()) };
        let style =
            serde_json::json!({"view": self.view, "look": self.look, "volume": self.has_volume}).to_string();
        album.add(frame, &style, &picture::draw(frame, &self.look, volume, &style)?)
    }

    fn renders(&self, variable: &Variable) -> bool {
        self.has_volume && field::extents(variable).len() == 3
    }
}
