//! The reader that users call. Its state machines are in `slabwire_stream::reader`.

mod step;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::mesh::MeshSelection;
use slabwire_data::reduction::Reduction;
use slabwire_data::steering::SteerCommand;
use slabwire_data::{Error, Policy, Result, Selection, Variable};
use slabwire_job::{Identity, Interruptions, Process, Shared};
use slabwire_stream::reader::gatherer::ReaderGatherer;
use slabwire_stream::reader::leader::ReaderLeader;
use slabwire_stream::reader::query::Query;
use slabwire_stream::reader::rank::ReaderRank;
use slabwire_stream::reader::state::ReaderState;
pub use step::Step;

use crate::Options;
use crate::coupling::Coupling;
use crate::shell::Background;

/// One rank's end of a stream of steps from another job.
///
/// No call is collective, but all ranks get the same steps in the same order, and none gets any until all
/// have called [`next`](Self::next). Dropping a reader that was not closed aborts its job's run.
#[derive(Debug)]
pub struct Reader {
    background: Background<ReaderState>,
    /// With `follow`, the run before this one. Other ranks may still need its leader.
    previous: Option<Background<ReaderState>>,
    starter: RunStarter,
}

/// Starts a background thread for each run of the writer that the reader follows.
#[derive(Debug)]
struct RunStarter {
    identity: Identity,
    coupling: Coupling,
    policy: Policy,
    interruptions: Interruptions,
    runs: u64,
}

impl RunStarter {
    fn start(&mut self, previous: Option<&Shared<ReaderState>>) -> Result<Background<ReaderState>> {
        // The reader's ranks join a new leader for each run, so each run counts as a launch of its own.
        let identity =
            Identity { launch: format!("{}/{}", self.identity.launch, self.runs), ..self.identity.clone() };
        let source = identity.source.as_deref().unwrap_or_default();
        let settings = &self.coupling.settings.for_reader();
        let mut state = ReaderState::new(&identity, source, settings);
        let after = previous.and_then(|previous| previous.lock().hand_over(&mut state));
        let shared = Arc::new(Shared::new(state, self.interruptions.clone()));
        self.runs += 1;
        let leader = || ReaderLeader::new(&identity, source, self.policy, after, settings);
        Background::start(&identity, self.coupling.clone(), shared.clone(), |contact| {
            Process::new(
                identity.clone(),
                contact,
                ReaderRank(shared),
                ReaderGatherer::new(&identity, settings),
                leader,
            )
        })
    }
}

impl Reader {
    /// Reads the coupling file, and starts to look for the job `source` in the background. It waits for nobody.
    pub fn open(
        coupling_file: impl AsRef<Path>,
        source: &str,
        policy: Policy,
        options: Options,
    ) -> Result<Self> {
        let (identity, coupling) = options.resolve(coupling_file.as_ref(), Some(source))?;
        let mut starter =
            RunStarter { identity, coupling, policy, interruptions: options.interruptions, runs: 0 };
        Ok(Self { background: starter.start(None)?, previous: None, starter })
    }

    /// The variables of the newest step that this reader has heard of. It waits for the writer's first step.
    pub fn variables(&self, timeout: Duration) -> Result<Vec<Variable>> {
        self.shared()?.wait(timeout, |state| state.variables(), ReaderState::waiting_for)
    }

    /// Asks for this part of a variable in every step, in place of any part asked for before. A change
    /// applies from some later step: [`Step::selection`] tells which.
    pub fn subscribe(&mut self, name: &str, selection: Selection) -> Result<()> {
        self.subscribe_as(name, name, selection)
    }

    /// As [`subscribe`](Self::subscribe), but steps hold the part under `label`. So a reader can take several
    /// parts of one variable.
    pub fn subscribe_as(&mut self, label: &str, name: &str, selection: Selection) -> Result<()> {
        self.subscribe_to(label, name, selection.into())
    }

    /// Asks the writer's ranks to reduce this part of a variable in every step. Steps hold the result as an array, under `label`.
    pub fn subscribe_reduced(
        &mut self,
        label: &str,
        name: &str,
        selection: Selection,
        reduction: Reduction,
    ) -> Result<()> {
        self.subscribe_to(label, name, Query::Reduced(selection, reduction))
    }

    /// For the visualizer: whether the writer computes reductions, and holds whole steps anyway.
    #[doc(hidden)]
    pub fn offers_reductions(&self) -> Result<bool> {
        Ok(self.shared()?.lock().offers_reductions())
    }

    /// Asks for this part of a mesh in every step, in place of any part asked for before. [`Step::mesh`] then has it.
    /// The cells of a static mesh cross the link only once.
    pub fn subscribe_mesh(&mut self, name: &str, selection: MeshSelection) -> Result<()> {
        self.subscribe_mesh_as(name, name, selection)
    }

    /// As [`subscribe_mesh`](Self::subscribe_mesh), but steps hold the part under `label`.
    pub fn subscribe_mesh_as(&mut self, label: &str, name: &str, selection: MeshSelection) -> Result<()> {
        self.subscribe_to(label, name, Query::Mesh(selection))
    }

    #[doc(hidden)]
    pub fn subscribe_to(&mut self, label: &str, name: &str, query: Query) -> Result<()> {
        query.check(name)?;
        self.shared()?.lock().subscribe(label, name, query)?;
        self.background.shared.wake_background();
        Ok(())
    }

    /// Ends the subscription with this name or label, if there is one.
    pub fn unsubscribe(&mut self, label: &str) -> Result<()> {
        self.shared()?.lock().unsubscribe(label);
        self.background.shared.wake_background();
        Ok(())
    }

    /// Releases the previous step, and waits for one that every rank holds. `None` means that the writer has
    /// closed. After [`Error::Timeout`], [`Error::StepVoid`] and [`Error::TooLarge`] the reader can go on.
    /// A step that could not be taken is never released: for a `keep_for` reader, it and all later ones stay kept until
    /// the reader is opened again.
    ///
    /// With the setting `follow`, the end or loss of a run is passed over, and it waits for the next run.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Step>> {
        let start = std::time::Instant::now();
        loop {
            let shared = self.shared()?.clone();
            shared.check_stop()?;
            shared.lock().ask();
            shared.wake_background();
            let left = timeout.saturating_sub(start.elapsed());
            let delivery = shared.wait(left, |state| state.take(shared.now()), ReaderState::waiting_for);
            // Taking a step has made room for another.
            shared.wake_background();
            let RunStarter { identity, coupling, policy, .. } = &self.starter;
            match delivery {
                Ok(None) if coupling.settings.follow => {}
                Err(Error::PeerLost { job, .. }) if coupling.settings.follow && job != identity.job => {}
                Err(Error::Undelivered { .. }) if coupling.settings.follow && *policy == Policy::Latest => {}
                Err(Error::Timeout { waiting_for, .. }) => {
                    return Err(Error::Timeout { waiting_for, after: timeout });
                }
                delivery => return Ok(delivery?.map(|delivery| Step::new(delivery, shared))),
            }
            let next = self.starter.start(Some(&shared))?;
            if let Some(older) = self.previous.replace(std::mem::replace(&mut self.background, next)) {
                older.shared.lock().abort();
            }
        }
    }

    /// With the setting `ack = "manual"`: says that this rank needs none of the steps so far again, as after its
    /// own checkpoint. A `keep_for` reader that is restarted resumes after the last step that all its ranks have
    /// acknowledged. It also releases the current step.
    pub fn ack(&mut self) -> Result<()> {
        self.shared()?;
        self.runs().try_for_each(|run| run.shared.lock().ack().inspect(|()| run.shared.wake_background()))
    }

    /// Asks the writer to change a [parameter](Step::parameters), at its next call of [`steer`](crate::Writer::steer).
    /// A value outside the range is refused here. One rank's call is enough, as it is for `pause`, `resume` and `single_step`.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> Result<()> {
        self.steer(SteerCommand::Set(name.to_owned(), value))
    }

    /// Asks the writer to wait in `steer`, until any reader resumes it or this job is gone.
    pub fn pause(&mut self) -> Result<()> {
        self.steer(SteerCommand::Pause)
    }

    /// Ends a pause.
    pub fn resume(&mut self) -> Result<()> {
        self.steer(SteerCommand::Resume)
    }

    /// Lets the writer make one more step, and then pauses it.
    pub fn single_step(&mut self) -> Result<()> {
        self.steer(SteerCommand::Step)
    }

    /// Whether a reader has paused the writer, as far as this one has heard.
    pub fn is_paused(&self) -> Result<bool> {
        Ok(self.shared()?.lock().is_paused)
    }

    /// The array bytes that this rank has received so far.
    pub fn received_bytes(&self) -> Result<u64> {
        Ok(self.shared()?.lock().received_bytes())
    }

    /// Releases the last step, unless a part of it could not be had, and leaves. The job's other ranks can read on.
    /// All need rank 0 for that, and each needs the last rank before it that is a multiple of 64. So those wait until
    /// the others are done, for at most `linger` or 10 s, whichever is longer.
    pub fn close(self) -> Result<()> {
        self.shared()?;
        self.runs().for_each(|run| run.shared.lock().close());
        self.runs().try_for_each(Background::wait_for_end)
    }

    fn steer(&self, command: SteerCommand) -> Result<()> {
        self.shared()?.lock().steer(command).inspect(|()| self.background.shared.wake_background())
    }

    fn runs(&self) -> impl Iterator<Item = &Background<ReaderState>> {
        self.previous.iter().chain([&self.background])
    }

    fn shared(&self) -> Result<&Arc<Shared<ReaderState>>> {
        self.background.shared.check_process().map(|()| &self.background.shared)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.shared().is_ok() {
            self.runs().for_each(|run| run.shared.lock().abort());
        }
    }
}
