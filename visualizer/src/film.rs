//! The pictures that `--frames` draws of one variable, one for each step that has it.

use std::path::{Path, PathBuf};

use slabwire::{Policy, Step, Variable};

use crate::dates;
use crate::film_options::FilmOptions;
use crate::frame::Frame;
use crate::look::DisplayOptions;
use crate::picture::{Layout, Picture};
use crate::picture_folder::PictureFolder;
use crate::scalars::{self, Reading};
use crate::source::{Need, Source, may_be_kept};
use crate::subject::{Subject, Subjects, Support};
use crate::team::ViewerRanks;
use crate::view::{Detail, View};
use crate::volume::{self, Rendering};

/// Beyond this many readings of a scalar, every other one is dropped, so that its chart spans the whole run.
const MAX_READINGS: usize = 4000;

/// A picture shows up to this many particles.
const MAX_POINTS: usize = 1 << 22;

pub struct Film {
    /// If no flag names the variable, the first picture of a changing field settles it.
    view: View,
    look: DisplayOptions,
    options: FilmOptions,
    policy: Policy,
    /// Whether it is of the first variable, which must have the axes and the component that flags name.
    is_first: bool,
    /// Whether the variable is recorded too. If so, it is no error that it cannot be drawn.
    is_recorded: bool,
    /// Only rank 0 stores pictures.
    folder: Option<PictureFolder>,
    /// A scalar's readings so far, and their run.
    readings: (String, Vec<Vec<Reading>>),
}

impl Film {
    /// Makes a film for each variable, or one of the default variable. The first goes in `root`, and each other in a folder within it.
    pub fn for_each(
        names: &[String],
        root: &Path,
        options: &FilmOptions,
        policy: Policy,
        may_overwrite: bool,
        is_recorded: bool,
        team: &ViewerRanks,
    ) -> anyhow::Result<Vec<Self>> {
        let (view, look) = options.choices()?;
        let first = names.first().cloned().or(view.variable.clone());
        let others = names.iter().enumerate().skip(1).filter(|(place, name)| !names[..*place].contains(name));
        let films = others.map(|(_, name)| (Some(name.clone()), folder_for(root, name)));
        let film = |(variable, folder): (Option<String>, PathBuf)| {
            Ok(Self {
                view: View { variable, ..view.clone() },
                look: look.clone(),
                options: options.clone(),
                policy,
                is_first: folder == root,
                is_recorded,
                folder: (team.rank() == 0).then(|| PictureFolder::new(&folder, may_overwrite)).transpose()?,
                readings: Default::default(),
            })
        };
        std::iter::once((first, root.to_owned())).chain(films).map(film).collect()
    }

    pub fn variable(&self) -> Option<&String> {
        self.view.variable.as_ref()
    }

    /// Returns the parts of these variables that this rank must subscribe to.
    pub fn needs(
        &self,
        subjects: &Subjects,
        source: &Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Vec<Need>> {
        // Any error comes again when the step is drawn.
        let Ok((subject, view)) = self.choose(subjects) else { return Ok(Vec::new()) };
        let variable = subject.variable;
        let mut needs = Frame::needs(&subject, subjects, &view, Detail::full(MAX_POINTS), source, team)?;
        needs.extend(dates::clock(subjects.variables.iter().copied()).map(scalars::need));
        if self.renders(variable) {
            needs.extend(volume::needs(variable, &view, &self.look, source, team));
        }
        Ok(needs)
    }

    /// Draws a step. All ranks call it.
    pub fn add(&mut self, step: &Step, source: &mut Source, team: &ViewerRanks) -> anyhow::Result<()> {
        let subjects = source.subjects(step.variables());
        if let Some(name) = self.variable().filter(|name| !subjects.has(name)) {
            if team.rank() == 0 {
                source.warn_once(format!("steps that lack {name:?} get no picture"));
            }
            return Ok(());
        }
        let is_first_picture = team.any(self.folder.as_ref().is_some_and(PictureFolder::is_empty));
        let (subject, view) = match self.choose(&subjects) {
            Ok(chosen) => chosen,
            Err(error) if is_first_picture && (self.is_first || !self.is_recorded) => return Err(error),
            Err(error) => {
                (team.rank() == 0).then(|| source.warn_once(format!("a picture is left out: {error}")));
                return Ok(());
            }
        };
        let variable = subject.variable;
        if self.view.variable.is_some() || subject.is_changing_field() {
            self.view.variable = Some(variable.name().to_owned());
        }
        match self.fetch(step, variable, &view, source, team) {
            Ok((frame, layout, volume)) => team.agree(self.store(&frame, &layout, volume.as_ref(), source)),
            Err(error) if self.policy == Policy::All && may_be_kept(&error) => Err(error),
            Err(error) => {
                (team.rank() == 0)
                    .then(|| eprintln!("slabwire-view: no picture of step {}: {error}", step.index()));
                Ok(())
            }
        }
    }

    fn choose<'v>(&self, subjects: &Subjects<'v>) -> anyhow::Result<(Subject<'v>, View)> {
        let subject = subjects.choose(self.view.variable.as_deref())?;
        let mut view = View { variable: Some(subject.variable.name().to_owned()), ..self.view.clone() };
        // A picture has no thinned volume, but a mesh's surface takes its place.
        view.cells = usize::from(
            matches!(subject.support, Support::Mesh { has_cells: true, .. }) && !self.options.no_volume,
        );
        self.options.apply(&mut view, &subject, subjects, self.is_first)?;
        Ok((subject, view))
    }

    fn renders(&self, variable: &Variable) -> bool {
        !self.options.no_volume && volume::has_volume(variable)
    }

    fn fetch(
        &self,
        step: &Step,
        variable: &Variable,
        view: &View,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<(Frame, Layout, Option<Rendering>)> {
        let frame = Frame::cut(step, variable.name(), view, Detail::full(MAX_POINTS), source, team)?;
        let layout = Layout::new(&frame, self.renders(variable), self.options.size);
        let volume = self
            .renders(variable)
            .then(|| volume::render(step, variable, view, &self.look, layout.volume_size(), source, team));
        Ok((frame, layout, volume.transpose()?))
    }

    fn store(
        &mut self,
        frame: &Frame,
        layout: &Layout,
        volume: Option<&Rendering>,
        source: &mut Source,
    ) -> anyhow::Result<()> {
        let Some(folder) = &mut self.folder else { return Ok(()) };
        frame.notes.iter().for_each(|note| source.warn_once(format!("in {:?}: {note}", frame.variable)));
        let (run, readings) = &mut self.readings;
        let is_other_scalar =
            readings.iter().flatten().next().is_some_and(|own| own.variable != frame.variable);
        if *run != frame.run || is_other_scalar {
            run.clone_from(&frame.run);
            readings.clear();
        }
        if readings.len() >= MAX_READINGS {
            *readings = readings.drain(..).step_by(2).collect();
        }
        readings.extend((!frame.scalars.is_empty()).then(|| frame.scalars.clone()));
        let style = serde_json::json!({"view": frame.view, "look": self.look, "volume": !self.options.no_volume, "size": self.options.size}).to_string();
        let picture = Picture { frame, look: &self.look, layout, volume, readings };
        folder.add(frame, &style, &picture.encode(&style)?)
    }
}

/// The folder for a variable's pictures. Characters that a file's name should not have are written as their codes.
fn folder_for(root: &Path, variable: &str) -> PathBuf {
    root.join(serde_urlencoded::to_string([("variable", variable)]).unwrap_or_default().replacen('=', "-", 1))
}
