//! The loop that all ranks run together for as long as one reader lasts. It serves the browsers' requests, takes a
//! step, and makes from it the browsers' frames, the pictures and the recording.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Context;
use slabwire::{Error, Reader, Step};

use crate::budget::VolumeBudget;
use crate::catalogue::Catalogue;
use crate::field::Kind;
use crate::files::Files;
use crate::frame::{Frame, run_name};
use crate::look::DisplayOptions;
use crate::scalars::{self, Readings};
use crate::server::{Phase, Request, SharedState, Status, still};
use crate::sharpening::{Occasion, Sharpening};
use crate::source::{Source, ask_for_absent, is_lasting};
use crate::subject::Subject;
use crate::summary::{Summaries, Summing};
use crate::team::ViewerRanks;
use crate::view::{Detail, View};
use crate::{picture, volume};

/// The longest wait for a step before the browsers' requests are served again.
const TICK: Duration = Duration::from_millis(25);

/// The link rate is the mean over about this long.
const RATE_WINDOW: Duration = Duration::from_secs(2);

/// The least and the most pixels along a side of a picture that a browser asks for.
const SIDES: (usize, usize) = (16, 4096);

/// Turns steps into frames and files. It lasts from run to run.
pub struct Renderer<'a> {
    pub team: &'a ViewerRanks,
    /// Only rank 0 shares state with a server, and only if it serves a page.
    pub shared_state: Option<Arc<SharedState>>,
    /// The variable to show in views that name none.
    pub variable: Option<String>,
    /// What `--positions` names.
    pub positions: Option<String>,
    pub files: Files,
    /// A signal sets this. The reader is then closed, so that the simulation does not wait for it.
    pub is_stopped: Arc<AtomicBool>,
    pub last_run: Option<u64>,
    /// The id of the newest frame. It starts at random, so that an open page notices when the visualizer is
    /// restarted.
    pub frame_id: u32,
}

/// The state that lasts as long as one reader.
struct Watch<'a, 'b> {
    renderer: &'b mut Renderer<'a>,
    reader: Reader,
    source: Source,
    catalogue: Catalogue,
    /// The largest field when this run first had one. A view that names no variable stays with it.
    first_field: Option<String>,
    readings: Readings,
    views: Vec<View>,
    /// The number of cells in the page's volume. All ranks take it from rank 0's `budget`.
    cells: usize,
    budget: VolumeBudget,
    sharpening: Sharpening,
    summaries: Summaries,
    /// The newest step, kept so that it can be cut again.
    step: Option<Rc<Step>>,
    /// The bytes that all ranks had received, at recent times.
    received: VecDeque<(Instant, u64)>,
}

impl Renderer<'_> {
    /// Takes steps until the run ends. Returns the reader, still open, and how the run ended, which is the same on all
    /// ranks. After an error the reader is dropped instead, so that the step in hand is not released.
    pub fn watch(&mut self, reader: Reader) -> anyhow::Result<(Reader, slabwire::Result<()>)> {
        let mut watch = Watch {
            source: Source::new(self.positions.clone()),
            renderer: self,
            reader,
            catalogue: Catalogue::default(),
            first_field: None,
            readings: Readings::default(),
            views: Vec::new(),
            cells: 0,
            budget: VolumeBudget::new(),
            sharpening: Sharpening::new(),
            summaries: Summaries::default(),
            step: None,
            received: VecDeque::new(),
        };
        let outcome = watch.follow()?;
        let is_stopped = outcome == Err(Error::Interrupted);
        let had_step = watch.step.is_some();
        watch.renderer.update_status(|Status { state, rate, .. }| {
            *rate = 0.0;
            state.is_paused = false;
            (state.phase, state.detail) = match &outcome {
                _ if !had_step && state.phase == Phase::Ended => return,
                Ok(()) => (Phase::Ended, String::new()),
                Err(_) if is_stopped => (Phase::Lost, "slabwire-view was stopped.".to_owned()),
                Err(error) => (Phase::Lost, error.to_string()),
            }
        });
        Ok((watch.reader, outcome))
    }

    fn update_status(&self, change: impl FnOnce(&mut Status)) {
        if let Some(shared_state) = &self.shared_state {
            shared_state.update(change);
        }
    }
}

impl Watch<'_, '_> {
    fn follow(&mut self) -> anyhow::Result<slabwire::Result<()>> {
        let team = self.renderer.team;
        let mut has_started = false;
        loop {
            if team.any(self.renderer.is_stopped.load(Relaxed)) {
                return Ok(Err(Error::Interrupted));
            }
            if self.serve_requests()? {
                self.make_frames(Occasion::NewViews)?;
            }
            // Waiting for the writer's variables lets even the first step come with its parts. `next` reports any
            // other error again, on all ranks together.
            if !has_started {
                let variables = self.reader.variables(TICK);
                if let Err(Error::Timeout { waiting_for, .. }) = &variables {
                    self.on_timeout(waiting_for);
                }
                has_started = !team.any(matches!(variables, Err(Error::Timeout { .. })));
                self.catalogue.add(variables.iter().flatten());
                self.subscribe(true)?;
                continue;
            }
            match team.next(&mut self.reader, TICK) {
                // A run that has ended may still linger for other readers.
                Ok(Some(step))
                    if self.step.is_none()
                        && self.renderer.last_run == Some(step.run())
                        && self.has_ended() => {}
                Ok(Some(step)) => self.on_step(step)?,
                Ok(None) => return Ok(Ok(())),
                Err(Error::Timeout { waiting_for, .. }) => {
                    self.on_timeout(&waiting_for);
                    self.make_frames(Occasion::Lull)?;
                }
                Err(void @ Error::StepVoid { .. }) => {
                    self.renderer.files.warn(&void, team);
                    self.renderer.update_status(|status| status.state.detail = void.to_string());
                }
                // Only this rank knows of these errors, so the ranks cannot end the run together.
                Err(error @ (Error::TooLarge { .. } | Error::Invalid(_))) => return Err(error.into()),
                Err(error) => return Ok(Err(error)),
            }
            self.update_rate()?;
        }
    }

    fn has_ended(&self) -> bool {
        self.renderer.team.any(
            self.renderer
                .shared_state
                .as_ref()
                .is_some_and(|shared_state| shared_state.status.borrow().state.phase == Phase::Ended),
        )
    }

    /// Carries out the browsers' requests. Returns whether their views have changed.
    fn serve_requests(&mut self) -> anyhow::Result<bool> {
        let (mut views, requests) = self
            .renderer
            .shared_state
            .as_ref()
            .map(|shared_state| shared_state.collect())
            .unwrap_or_default();
        if views.is_empty() && self.renderer.shared_state.is_some() {
            // The default view is kept up, so that a browser that comes after the run's end has a frame to show.
            views.push(View::default());
        }
        let (requests, mut answers): (Vec<_>, VecDeque<_>) = requests.into_iter().unzip();
        let (views, requests, cells) = self.renderer.team.broadcast((views, requests, self.budget.cells))?;
        for request in requests {
            let outcome = self.run_request(request).map_err(|error| format!("{error:#}"));
            // The browser may have gone.
            answers.pop_front().map(|answer| answer.send(outcome));
        }
        self.cells = cells;
        let volumes = |views: &[View]| {
            BTreeSet::from_iter(
                views
                    .iter()
                    .filter(|view| view.cells > 0)
                    .map(|view| (view.variable.clone(), view.component)),
            )
        };
        if volumes(&views) != volumes(&self.views) {
            self.budget = VolumeBudget::restart();
            self.cells = self.budget.cells;
        }
        Ok(std::mem::replace(&mut self.views, views) != self.views)
    }

    fn run_request(&mut self, request: Request) -> anyhow::Result<Vec<u8>> {
        let team = self.renderer.team;
        match request {
            Request::Render { view, look, side } => {
                let (_, rendering) = self.render(&view, &look, [side.min(2048); 2])?;
                return if team.rank() == 0 { picture::of_volume(&rendering) } else { Ok(Vec::new()) };
            }
            Request::Still { view, look, size } => {
                let (frame, rendering) = self.render(&view, &look, size)?;
                let frame = Frame { range: rendering.range, ..frame };
                return if team.rank() == 0 {
                    Ok(still(&frame, &picture::transparent(&rendering)?))
                } else {
                    Ok(Vec::new())
                };
            }
            _ if team.rank() > 0 => {}
            Request::Set(name, value) => self.reader.set_parameter(&name, value)?,
            Request::Pause => self.reader.pause()?,
            Request::Resume => self.reader.resume()?,
            Request::Step => self.reader.single_step()?,
        }
        Ok(Vec::new())
    }

    /// Renders every cell of the newest step, and returns that step's frame with the picture.
    fn render(
        &mut self,
        view: &View,
        look: &DisplayOptions,
        size: [usize; 2],
    ) -> anyhow::Result<(Frame, volume::Rendering)> {
        let step = &self.step.clone().context("there is no step to render")?;
        let name = &self.choose(view)?;
        let variable = step.variables().find(|own| own.name() == name);
        let variable =
            variable.with_context(|| format!("the newest step lacks {name:?}, and earlier ones are gone"))?;
        anyhow::ensure!(
            volume::has_volume(variable),
            "{name:?} is no volume, or an adaptive grid that is too fine to render whole"
        );
        let frame = self.cut(step, name, view, Detail::full(self.cells))?;
        let size = size.map(|side| side.clamp(SIDES.0, SIDES.1));
        Ok((frame, volume::render(step, variable, view, look, size, &mut self.source, self.renderer.team)?))
    }

    /// The name of the variable that a view shows, if that is settled.
    fn name_for<'v>(&'v self, view: &'v View) -> Option<&'v str> {
        view.variable.as_deref().or(self.renderer.variable.as_deref()).or(self.first_field.as_deref())
    }

    /// Returns the name of a view's variable, going by all variables as they were last put.
    fn choose(&self, view: &View) -> anyhow::Result<String> {
        let subjects = self.source.subjects(self.catalogue.variables());
        Ok(subjects.choose(self.name_for(view))?.variable.name().to_owned())
    }

    /// Subscriptions go by all variables so far. So they stay in place through steps that lack their variables.
    /// Those for the first step are rough, so that it comes at once.
    fn subscribe(&mut self, is_rough: bool) -> anyhow::Result<()> {
        let team = self.renderer.team;
        self.source.has_reductions = !team.any(self.reader.offers_reductions() != Ok(true));
        let detail = Detail { cells: self.cells, is_rough, is_held: false };
        let subjects = self.source.subjects(self.catalogue.variables());
        let mut needs = self.renderer.files.needs(&subjects, &self.source, team)?;
        for view in &self.views {
            match subjects.choose(self.name_for(view)) {
                Ok(subject) => {
                    needs.extend(Frame::needs(&subject, &subjects, view, detail, &self.source, team)?);
                    let summing = Summing::of(&subject, view, &self.source).filter(|_| team.rank() == 0);
                    needs.extend(summing.iter().flat_map(Summing::subscriptions));
                }
                Err(_) => needs.extend(self.name_for(view).and_then(|name| ask_for_absent(name, &subjects))),
            }
        }
        if self.renderer.shared_state.is_some() {
            needs.extend(self.catalogue.followed().map(scalars::need));
        }
        Ok(self.source.require(&mut self.reader, needs)?)
    }

    fn on_step(&mut self, step: Step) -> anyhow::Result<()> {
        // With `follow`, one reader goes from run to run.
        let is_first = self.step.as_ref().is_none_or(|last| last.run() != step.run());
        if is_first {
            self.begin_run(&step);
        }
        self.budget.note(step.age(), step.skipped(), Instant::now());
        self.renderer.last_run = Some(step.run());
        self.catalogue.add_step(&step);
        if self.first_field.is_none() {
            let largest = self.source.subjects(step.variables()).choose(None).ok();
            let field = largest.filter(Subject::is_changing_field);
            self.first_field = field.map(|own| own.variable.name().to_owned());
        }
        if self.renderer.shared_state.is_some() {
            self.readings.add_step(&step, &self.catalogue);
        }
        self.renderer.update_status(|status| {
            let entries = self.catalogue.entries(&self.source.subjects(self.catalogue.variables()));
            // A list that is unchanged keeps its address, which makes it quick to compare.
            if *status.state.entries != entries {
                let fields = entries.iter().filter(|entry| entry.kind == Some(Kind::Field));
                status.state.variables = Arc::new(fields.map(|entry| entry.name.clone()).collect());
                status.state.entries = Arc::new(entries);
            }
            status.state.phase = Phase::Live;
            status.state.run = Some(run_name(&step));
            status.state.detail = String::new();
            status.state.is_steerable = step.is_steerable();
            status.state.parameters = step.parameters().iter().map(Into::into).collect();
            // The steps before a reader attaches were not skipped by it.
            status.skipped = if self.step.is_some() { status.skipped + step.skipped() } else { 0 };
            status.ended_at = Instant::now().checked_sub(step.age());
        });
        self.renderer.files.write(&step, &mut self.source, self.renderer.team)?;
        self.step = Some(Rc::new(step));
        self.make_frames(Occasion::NewStep)?;
        if is_first { self.make_frames(Occasion::FirstStepShown) } else { Ok(()) }
    }

    fn begin_run(&mut self, step: &Step) {
        self.step = None;
        self.catalogue = Catalogue::default();
        self.first_field = None;
        self.readings = Readings::default();
        self.summaries = Summaries::default();
        self.source.begin_run();
        self.renderer.files.begin_run(step, self.renderer.team);
        if self.renderer.last_run != Some(step.run()) {
            self.renderer.shared_state.iter().for_each(|shared_state| shared_state.begin_run());
        }
    }

    fn on_timeout(&self, waiting_for: &str) {
        self.renderer.update_status(|Status { state, .. }| {
            if state.phase == Phase::Waiting {
                state.detail = format!("Waiting for {waiting_for}");
            }
        });
    }

    fn make_frames(&mut self, occasion: Occasion) -> anyhow::Result<()> {
        let Some(step) = self.step.clone() else { return Ok(()) };
        if occasion.is_new() {
            self.subscribe(false)?;
        }
        let status =
            self.renderer.shared_state.as_ref().map(|shared_state| shared_state.status.borrow().clone());
        let planned = status.map(|status| self.sharpening.plan(occasion, &self.views, &status, self.cells));
        for (view, detail) in &self.renderer.team.broadcast(planned.unwrap_or_default())? {
            let start = Instant::now();
            let Some(frame) = self.frame_for(view, &step, *detail) else { continue };
            if detail.is_held {
                self.budget.note_held(detail.cells.min(view.cells), start.elapsed());
            }
            self.renderer.frame_id = self.renderer.frame_id.wrapping_add(1);
            self.renderer.update_status(|status| {
                status.frames.retain(|(old, ..)| old != view && self.views.contains(old));
                status.frames.push((view.clone(), frame, self.renderer.frame_id));
            });
        }
        Ok(())
    }

    /// Returns a view's new frame, or why it can have none. With `None`, the view keeps what it has.
    fn frame_for(&mut self, view: &View, step: &Step, detail: Detail) -> Option<Result<Arc<Frame>, String>> {
        let name = match self.choose(view) {
            Ok(name) => name,
            Err(_) if self.name_for(view).is_some_and(|name| self.catalogue.is_on_request(name)) => {
                return None;
            }
            Err(error) => return Some(Err(error.to_string())),
        };
        if step.variables().all(|own| own.name() != name) {
            return self.earlier_frame(view, &name).map(Ok);
        }
        match self.cut(step, &name, view, detail) {
            Ok(frame) => Some(Ok(frame.into())),
            Err(error) if is_lasting(&error) && !detail.is_held => Some(Err(error.to_string())),
            // The writer may have given the step up, or kept only what was subscribed. A later step will do.
            Err(_) => None,
        }
    }

    /// Cuts a frame for the page, which also has the field's summary and the other scalars.
    fn cut(&mut self, step: &Step, name: &str, view: &View, detail: Detail) -> anyhow::Result<Frame> {
        let team = self.renderer.team;
        let mut frame = Frame::cut(step, name, view, detail, &mut self.source, team)?;
        frame.scalars.extend(self.readings.except(name));
        let subject = self.source.subjects(step.variables()).choose(Some(name))?;
        if let Some(summing) = Summing::of(&subject, view, &self.source).filter(|_| team.rank() == 0) {
            frame.add_summary(self.summaries.get(&summing, step, detail));
            frame.is_rough |= detail.is_rough && frame.summary.is_none();
        }
        Ok(frame)
    }

    /// Returns another view's last frame of a variable, for a view that has no frame yet.
    fn earlier_frame(&self, view: &View, name: &str) -> Option<Arc<Frame>> {
        let status = self.renderer.shared_state.as_ref()?.status.borrow();
        let frames = || status.frames.iter().filter_map(|(own, frame, _)| Some((own, frame.as_ref().ok()?)));
        let (_, frame) =
            frames().rfind(|(_, frame)| frame.variable == name && frame.component == view.component)?;
        frames().all(|(own, _)| own != view).then(|| frame.clone())
    }

    fn update_rate(&mut self) -> anyhow::Result<()> {
        let total = self.renderer.team.gather(vec![self.reader.received_bytes()?]).iter().sum();
        let now = Instant::now();
        self.received.push_back((now, total));
        while self.received.get(1).is_some_and(|(time, _)| now - *time >= RATE_WINDOW) {
            self.received.pop_front();
        }
        let (then, before) = self.received[0];
        let is_paused = self.reader.is_paused()?;
        self.renderer.update_status(|status| {
            status.state.is_paused = is_paused;
            status.rate = (total - before) as f64 / (now - then).max(TICK).as_secs_f64();
        });
        Ok(())
    }
}
