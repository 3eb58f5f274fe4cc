//! The loop that all ranks run in step, for as long as one reader lasts: hear the browsers, take a step, and cut it for them,
//! for the pictures and for the recording.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use slabwire::{Error, Reader, Step, Variable};

use crate::budget::Budget;
use crate::field;
use crate::files::Files;
use crate::frame::Frame;
use crate::server::{Board, Errand, Phase, Status};
use crate::source::{Source, beckon};
use crate::team::Team;
use crate::view::View;
use crate::{picture, volume};

/// How soon a slider is heard while no step comes.
const TICK: Duration = Duration::from_millis(25);

/// The link rate is the mean over about this long.
const RATE_WINDOW: Duration = Duration::from_secs(2);

/// What lasts from run to run.
pub struct Studio<'a> {
    pub team: &'a Team,
    /// On rank 0, if there is a page.
    pub board: Option<Arc<Board>>,
    /// For views that name none.
    pub variable: Option<String>,
    pub files: Files,
    /// By a signal. The reader is then closed, so that the simulation does not wait for it.
    pub is_stopped: Arc<AtomicBool>,
    pub last_run: Option<u64>,
    pub frames_cut: u32,
}

struct Watch<'a, 'b> {
    studio: &'b mut Studio<'a>,
    reader: Reader,
    source: Source,
    views: Vec<View>,
    /// The volume's size on all ranks, and rank 0's reckoning of it.
    cells: usize,
    budget: Budget,
    /// The newest step, kept so that it can be cut again.
    step: Option<Step>,
    /// The bytes that all ranks had received, at recent times.
    received: VecDeque<(Instant, u64)>,
}

impl Studio<'_> {
    /// Returns the reader, still open, and how the simulation ended, which is the same on all ranks. After an error the
    /// reader is dropped instead, so that the step in hand is not released.
    pub fn watch(&mut self, reader: Reader) -> anyhow::Result<(Reader, slabwire::Result<()>)> {
        let (source, views, received) = Default::default();
        let mut watch = Watch {
            studio: self,
            reader,
            source,
            views,
            cells: 0,
            budget: Budget::new(),
            step: None,
            received,
        };
        let outcome = watch.follow()?;
        let (is_stopped, is_news) = (outcome == Err(Error::Interrupted), watch.step.is_some());
        watch.studio.tell(|Status { state, rate, .. }| {
            (*rate, state.is_paused) = (0.0, false);
            (state.phase, state.detail) = match &outcome {
                _ if !is_news && state.phase == Phase::Ended => return,
                Ok(()) => (Phase::Ended, String::new()),
                Err(_) if is_stopped => (Phase::Lost, "slabwire-view was stopped.".to_owned()),
                Err(error) => (Phase::Lost, error.to_string()),
            }
        });
        Ok((watch.reader, outcome))
    }

    fn tell(&self, change: impl FnOnce(&mut Status)) {
        if let Some(board) = &self.board {
            board.update(change);
        }
    }
}

impl Watch<'_, '_> {
    fn follow(&mut self) -> anyhow::Result<slabwire::Result<()>> {
        let (team, mut has_started) = (self.studio.team, false);
        loop {
            if team.any(self.studio.is_stopped.load(Relaxed)) {
                return Ok(Err(Error::Interrupted));
            }
            if self.hear()? {
                self.show(false)?;
            }
            // Waiting for the writer's variables lets even the first step come with its parts. `next` reports any
            // other error again, on all ranks together.
            if !has_started {
                let variables = self.reader.variables(TICK);
                if let Err(Error::Timeout { waiting_for, .. }) = &variables {
                    self.on_silence(waiting_for);
                }
                has_started = !team.any(matches!(variables, Err(Error::Timeout { .. })));
                self.subscribe(&Vec::from_iter(variables.iter().flatten()))?;
                continue;
            }
            match team.next(&mut self.reader, TICK) {
                // A run that has ended may still linger for other readers.
                Ok(Some(step))
                    if self.step.is_none()
                        && self.studio.last_run == Some(step.run())
                        && self.has_ended() => {}
                Ok(Some(step)) => self.on_step(step)?,
                Ok(None) => return Ok(Ok(())),
                Err(Error::Timeout { waiting_for, .. }) => self.on_silence(&waiting_for),
                Err(void @ Error::StepVoid { .. }) => {
                    self.studio.files.complain(&void, team);
                    self.studio.tell(|status| status.state.detail = void.to_string());
                }
                // Only this rank knows of it.
                Err(error @ (Error::TooLarge { .. } | Error::Invalid(_))) => return Err(error.into()),
                Err(error) => return Ok(Err(error)),
            }
            self.measure()?;
        }
    }

    fn has_ended(&self) -> bool {
        self.studio.team.any(
            self.studio.board.as_ref().is_some_and(|board| board.status.borrow().state.phase == Phase::Ended),
        )
    }

    /// Does the browsers' errands. Returns whether their views have changed.
    fn hear(&mut self) -> anyhow::Result<bool> {
        let (mut views, errands) =
            self.studio.board.as_ref().map(|board| board.collect()).unwrap_or_default();
        if views.is_empty() && self.studio.board.is_some() {
            // For a browser that comes after the end.
            views.push(View::default());
        }
        let (errands, mut answers): (Vec<_>, VecDeque<_>) = errands.into_iter().unzip();
        let (views, errands, cells) = self.studio.team.broadcast((views, errands, self.budget.cells))?;
        for errand in errands {
            let outcome = self.run_errand(errand).map_err(|error| format!("{error:#}"));
            // The browser may have gone.
            answers.pop_front().map(|answer| answer.send(outcome));
        }
        self.cells = cells;
        Ok(std::mem::replace(&mut self.views, views) != self.views)
    }

    fn run_errand(&mut self, errand: Errand) -> anyhow::Result<Vec<u8>> {
        let team = self.studio.team;
        match errand {
            Errand::Render { view, look, side } => {
                let step = self.step.as_ref().context("there is no step to render")?;
                let variable = self.choose(&view, &Vec::from_iter(step.variables()))?;
                anyhow::ensure!(field::extents(variable).len() == 3, "{:?} is no volume", variable.name());
                let rendering = volume::render(
                    step,
                    (variable, view.component),
                    &look,
                    side.clamp(16, 2048),
                    &mut self.source,
                    team,
                )?;
                return if team.rank() == 0 { picture::encode(&rendering, &look) } else { Ok(Vec::new()) };
            }
            _ if team.rank() > 0 => {}
            Errand::Set(name, value) => self.reader.set_parameter(&name, value)?,
            Errand::Pause => self.reader.pause()?,
            Errand::Resume => self.reader.resume()?,
            Errand::Step => self.reader.single_step()?,
        }
        Ok(Vec::new())
    }

    fn choose<'v>(&self, view: &View, variables: &[&'v Variable]) -> anyhow::Result<&'v Variable> {
        View { variable: view.variable.clone().or(self.studio.variable.clone()), ..View::default() }
            .choose(variables)
    }

    fn subscribe(&mut self, variables: &[&Variable]) -> anyhow::Result<()> {
        let team = self.studio.team;
        let mut needs = self.studio.files.needs(variables, team)?;
        for view in &self.views {
            let Ok(variable) = self.choose(view, variables) else {
                let name = view.variable.as_ref().or(self.studio.variable.as_ref());
                needs.extend(name.and_then(|name| beckon(name, variables)));
                continue;
            };
            for patch in view.patches(variable, self.cells) {
                needs.push(patch.need(variable, team)?);
            }
        }
        Ok(self.source.require(&mut self.reader, needs)?)
    }

    fn on_step(&mut self, step: Step) -> anyhow::Result<()> {
        // With `follow`, one reader goes from run to run.
        if self.step.as_ref().is_none_or(|last| last.run() != step.run()) {
            self.begin_run(&step);
        }
        self.budget.note(step.age(), step.skipped(), Instant::now());
        self.studio.last_run = Some(step.run());
        self.studio.tell(|status| {
            let names = step
                .variables()
                .filter(|variable| field::is_drawable(variable))
                .map(|variable| variable.name().to_owned());
            (status.state.phase, status.state.variables, status.state.detail) =
                (Phase::Live, names.collect(), String::new());
            status.state.is_steerable = step.is_steerable();
            status.state.parameters = step.parameters().iter().map(Into::into).collect();
            // The steps before a reader attaches were not skipped by it.
            status.skipped = if self.step.is_some() { status.skipped + step.skipped() } else { 0 };
            status.ended_at = Instant::now().checked_sub(step.age());
        });
        self.studio.files.write(&step, &mut self.source, self.studio.team)?;
        self.step = Some(step);
        self.show(true)
    }

    fn begin_run(&mut self, step: &Step) {
        self.step = None;
        self.source.begin_run();
        self.studio.files.begin_run(step, self.studio.team);
        if self.studio.last_run != Some(step.run()) {
            self.studio.tell(|status| status.frames.clear());
        }
    }

    fn on_silence(&self, waiting_for: &str) {
        self.studio.tell(|Status { state, .. }| {
            if state.phase == Phase::Waiting {
                state.detail = format!("Waiting for {waiting_for}");
            }
        });
    }

    /// Cuts all views from a new step, or else the new views from the old one.
    fn show(&mut self, is_new: bool) -> anyhow::Result<()> {
        let Some(step) = self.step.take() else { return Ok(()) };
        let variables = Vec::from_iter(step.variables());
        self.subscribe(&variables)?;
        let known = self
            .studio
            .board
            .iter()
            .flat_map(|board| board.status.borrow().frames.clone())
            .map(|(view, ..)| view);
        let known: Vec<View> =
            if is_new { Vec::new() } else { self.studio.team.broadcast(known.collect())? };
        for view in self.views.iter().filter(|view| !known.contains(view)) {
            let frame = match self.choose(view, &variables) {
                Ok(variable) => {
                    let patches = view.patches(variable, self.cells);
                    // The writer may have given the step up, or kept only what was subscribed. A later step will do.
                    let Ok(frame) = Frame::cut(
                        &step,
                        variable,
                        view.component,
                        patches,
                        &mut self.source,
                        self.studio.team,
                    ) else {
                        continue;
                    };
                    Ok(Arc::new(frame))
                }
                Err(error) => Err(error.to_string()),
            };
            self.studio.frames_cut = self.studio.frames_cut.wrapping_add(1);
            self.studio.tell(|status| {
                status.frames.retain(|(old, ..)| old != view && self.views.contains(old));
                status.frames.push((view.clone(), frame, self.studio.frames_cut));
            });
        }
        self.step = Some(step);
        Ok(())
    }

    fn measure(&mut self) -> anyhow::Result<()> {
        let (total, now) =
            (self.studio.team.gather(vec![self.reader.received_bytes()?]).iter().sum(), Instant::now());
        self.received.push_back((now, total));
        while self.received.get(1).is_some_and(|(time, _)| now - *time >= RATE_WINDOW) {
            self.received.pop_front();
        }
        let ((then, before), is_paused) = (self.received[0], self.reader.is_paused()?);
        self.studio.tell(|status| {
            status.state.is_paused = is_paused;
            status.rate = (total - before) as f64 / (now - then).max(TICK).as_secs_f64();
        });
        Ok(())
    }
}
