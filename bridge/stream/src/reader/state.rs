//! A reader rank's queue of steps: offered by the writer, fetched as memory allows, committed by the
//! reader's leader, and taken by the user.

mod background;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use slabwire_data::compression::Bound;
use slabwire_data::manifest::Manifest;
use slabwire_data::outline::Outline;
use slabwire_data::steering::SteerCommand;
use slabwire_data::{Error, Result, Variable, check_name};
use slabwire_job::{Identity, Time};
use slabwire_wire::message::Offer;
use slabwire_wire::report::Progress;

use super::current_step::CurrentStep;
use super::fetcher::{Fetcher, Request};
use super::locator::{Located, Locator, SearchKey};
use super::query::{Outcome, Query, Task};
use super::request_state::RequestState;
use super::subscriptions::{Chosen, Subscriptions};
use super::writer_links::WriterLinks;
use crate::settings::ReaderSettings;

/// The most steering commands that may wait to be sent. It bounds the memory of a user who steers in a tight loop.
const MAX_COMMANDS: usize = 1 << 12;

/// What the user's thread and the background thread of a reader rank share, under one lock.
///
/// Offers are numbered from 0 in the order in which they come. No method here may make a plan, since that is too slow
/// to do under the lock: see [`planning`](super::planning).
#[derive(Debug)]
pub struct ReaderState {
    identity: Identity,
    source: String,
    subscriptions: Subscriptions,
    /// The steering commands that have not been sent yet.
    commands: Vec<SteerCommand>,
    pub is_paused: bool,
    links: WriterLinks,
    locator: Locator,
    fetcher: Fetcher,
    run: u64,
    /// The newest description of the writer's steps, as it has come and as the user sees it.
    outline: Outline,
    manifest: Option<Arc<Manifest>>,
    /// Offers that are neither taken nor dropped, in order.
    queue: VecDeque<Queued>,
    /// The number that the next offer gets.
    offered: u64,
    /// Offers below this are being fetched, or done with.
    fetching: u64,
    /// The variables that the setting `compression` names. Rank 0 checks them against the first step.
    unchecked_names: Vec<String>,
    /// Offers below this are committed or dropped.
    decided: u64,
    /// One above the last offer that was committed.
    committed: u64,
    current: Option<CurrentStep>,
    /// The steps that were dropped since the last one committed.
    dropped: u64,
    /// One above the writer's index of the last offer, for errors to name.
    next_index: u64,
    /// One above the number of the last step that the user has taken.
    taken: u64,
    /// The user has called `next`, and has not had a step since.
    is_asking: bool,
    /// Each offer below this is whole, or was reported as gone or damaged.
    arrived: u64,
    /// The user has called `next` at least once.
    has_started: bool,
    is_closed: bool,
    progress: Progress,
    /// The progress as the leader last heard it.
    reported: Progress,
    has_leader: bool,
    /// What a timeout names as the cause of the wait.
    waiting_for: String,
    /// How the stream has ended, once it has.
    end: Option<Result<()>>,
    is_aborted: bool,
    /// This rank has left, and has told the leader so.
    is_finished: bool,
}

/// An offer in the queue.
#[derive(Debug)]
struct Queued {
    number: u64,
    offer: Offer,
    heard_at: Time,
    manifest: Arc<Manifest>,
    /// The labels that it is fetched for, each with its variable and its query, and the number of its tasks or the fault in it.
    labels: Vec<(String, String, Query, Result<usize>)>,
    /// The subscriptions that apply to it, while their blocks are looked up, and how many searches had ended by then.
    locating: Option<(Vec<Chosen>, u64)>,
    /// It is `None` until there is room for the step.
    request: Option<Result<Request>>,
}

/// A step on its way to the user.
#[derive(Debug)]
pub struct Delivery {
    pub offer: Offer,
    pub run: u64,
    pub manifest: Arc<Manifest>,
    pub arrays: BTreeMap<String, Subscribed>,
}

/// What one subscription has brought in a step.
#[derive(Debug)]
pub struct Subscribed {
    /// The variable or the mesh.
    pub name: String,
    pub query: Query,
    pub outcome: Result<Outcome>,
}

/// What the user's thread calls. The background thread's calls are in `background`.
impl ReaderState {
    pub fn new(identity: &Identity, source: &str, settings: &ReaderSettings) -> Self {
        Self {
            identity: identity.clone(),
            source: source.to_owned(),
            subscriptions: Subscriptions::default(),
            commands: Vec::new(),
            is_paused: false,
            links: WriterLinks::default(),
            locator: Locator::default(),
            fetcher: Fetcher::new(settings),
            run: 0,
            outline: Outline::default(),
            manifest: None,
            queue: VecDeque::new(),
            offered: 0,
            fetching: 0,
            unchecked_names: settings
                .compression
                .names()
                .filter(|_| identity.rank == 0)
                .map(Into::into)
                .collect(),
            decided: 0,
            committed: 0,
            current: None,
            dropped: 0,
            next_index: 0,
            taken: 0,
            is_asking: false,
            arrived: 0,
            has_started: false,
            is_closed: false,
            progress: Progress { acked: settings.acks_by_hand.then_some(0), ..Progress::default() },
            reported: Progress::default(),
            has_leader: identity.rank == 0,
            waiting_for: format!("job {source:?}"),
            end: None,
            is_aborted: false,
            is_finished: false,
        }
    }

    pub fn subscribe(&mut self, label: &str, name: &str, query: impl Into<Query>) -> Result<()> {
        check_name("a variable", name)?;
        check_name("a subscription", label)?;
        self.subscriptions.add(label, name, query.into());
        Ok(())
    }

    pub fn unsubscribe(&mut self, label: &str) {
        self.subscriptions.remove(label);
    }

    pub fn steer(&mut self, command: SteerCommand) -> Result<()> {
        self.manifest
            .as_ref()
            .map(|manifest| manifest.controls.clone())
            .unwrap_or_default()
            .check(&command)?;
        match &self.end {
            Some(end) => end.clone().and(Err(Error::Usage(format!(
                "job {:?} has ended, and takes no more steering commands",
                self.source
            )))),
            None if self.commands.len() == MAX_COMMANDS => Err(Error::Usage(format!(
                "{MAX_COMMANDS} steering commands are waiting to be sent; give fewer"
            ))),
            None => {
                self.commands.push(command);
                Ok(())
            }
        }
    }

    /// Returns the variables of the newest manifest. `None` means that the caller must wait.
    pub fn variables(&self) -> Option<Result<Vec<Variable>>> {
        match &self.manifest {
            Some(manifest) => Some(Ok(manifest.to_vec())),
            None => self.end.clone().map(|end| end.map(|()| Vec::new())),
        }
    }

    /// Releases the current step, and asks for another.
    pub fn ask(&mut self) {
        self.release_unless(CurrentStep::lacks_data);
        self.is_asking = true;
        self.has_started = true;
    }

    /// Returns the next step, or `Ok(None)` at the end of the stream. `None` means that the caller must wait.
    pub fn take(&mut self, now: Time) -> Option<Result<Option<Delivery>>> {
        if self.queue.front().is_none_or(|queued| queued.number >= self.committed) {
            return self.end.clone().map(|end| end.map(|()| None));
        }
        let Queued { number, mut offer, heard_at, manifest, labels, request, .. } = self.queue.pop_front()?;
        self.current = Some(CurrentStep::new(number, labels.iter().any(|(.., tasks)| tasks.is_err())));
        self.is_asking = false;
        self.taken = offer.step.saturating_add(1);
        let mut fetched = match request?.and_then(|request| self.fetcher.take(request)) {
            Ok(fetched) => fetched.into_iter(),
            // A void step has nothing that a second try could bring.
            Err(void @ Error::StepVoid { .. }) => return Some(Err(void)),
            Err(error) => {
                self.progress.first_missed.get_or_insert(number);
                return Some(Err(error));
            }
        };
        let arrays = labels.into_iter().map(|(label, name, query, tasks)| {
            let outcome = tasks.and_then(|tasks| Outcome::of(fetched.by_ref().take(tasks)));
            (label, Subscribed { name, query, outcome })
        });
        let arrays: BTreeMap<_, _> = arrays.collect();
        // An answer that is refused for any other reason than a misfit leaves the step kept, as a failed fetch does.
        if arrays
            .values()
            .any(|own| own.outcome.as_ref().is_err_and(|error| !matches!(error, Error::Invalid(_))))
        {
            self.progress.first_missed.get_or_insert(number);
        }
        self.current = Some(CurrentStep::new(number, arrays.values().any(|own| own.outcome.is_err())));
        offer.age = offer.age.saturating_add(now.saturating_sub(heard_at));
        Some(Ok(Some(Delivery { offer, run: self.run, manifest, arrays })))
    }

    /// This rank, and the number of ranks in its job.
    pub(super) fn place(&self) -> (usize, usize) {
        self.identity.place()
    }

    pub(super) fn check_can_get(&self, offer: &Offer) -> Result<()> {
        if self.has_left() {
            return Err(Error::Usage(format!(
                "the reader is closed, so step {} can no longer be asked for more; get first",
                offer.index
            )));
        }
        Ok(())
    }

    pub(super) fn start_get(&mut self, offer: &Offer, tasks: Vec<Task>) -> Result<Request> {
        // Another thread may have closed the reader while the plan was made.
        self.check_can_get(offer)?;
        self.fetcher.start(offer.step, tasks, true, &self.links)
    }

    /// Returns the outcome of a `get` from the step with this index. `None` means that the caller must wait.
    pub fn get_outcome(&mut self, request: Request, step: u64) -> Option<Result<Outcome>> {
        match self.fetcher.state(request) {
            RequestState::Whole => {
                Some(self.fetcher.take(request).and_then(|fetched| Outcome::of(fetched.into_iter())))
            }
            RequestState::Arriving => self.get_failure(None, step).map(Err),
            failure => self.get_failure(Some(failure), step).map(Err),
        }
    }

    /// The error for a `get` from the step with this index. Without a `failure`, there is one only if waiting is in vain.
    pub(super) fn get_failure(&self, failure: Option<&RequestState>, step: u64) -> Option<Error> {
        match (failure, &self.end) {
            (Some(RequestState::Damaged(reason)), _) => {
                Some(Error::StepVoid { step, reason: reason.clone() })
            }
            (Some(RequestState::Gone), _) | (Some(_), Some(Ok(()))) => Some(Error::StepGone { step }),
            (None, Some(Ok(()))) if self.current.is_none() && self.queue.is_empty() => {
                Some(Error::StepGone { step })
            }
            (_, Some(Err(error @ Error::PeerLost { .. }))) => Some(error.clone()),
            (Some(RequestState::Lost(rank, cause)), _) => Some(self.lost(*rank, step, cause)),
            _ => self.has_left().then_some(Error::StepGone { step }),
        }
    }

    pub(super) fn locate(&mut self, key: &SearchKey, variable: &Arc<Variable>) -> Located {
        self.locator.locate(key, variable, &self.links)
    }

    /// Begins a search that nobody else shares, and returns its key.
    pub(super) fn begin_search(&mut self, key: SearchKey, variable: &Arc<Variable>) -> SearchKey {
        let key = SearchKey { asker: self.locator.new_asker(), ..key };
        self.locate(&key, variable);
        key
    }

    pub(super) fn locate_ahead(&mut self, key: &SearchKey, variable: &Arc<Variable>) {
        self.locator.locate_ahead(key, variable, &self.links);
    }

    pub(super) fn forget_search(&mut self, key: &SearchKey) {
        self.locator.forget(|other| other == key);
    }

    /// Notes how a `get` has ended, since a step stays kept if the last `get` of one of its variables failed.
    pub fn note_get(&mut self, offer: &Offer, name: &str, error: Option<&Error>) {
        if let Some(current) = self.current.as_mut().filter(|_| offer.step.saturating_add(1) == self.taken) {
            current.note_get(name, error);
        }
    }

    /// Ends a request, and frees the arrays that it still has.
    pub fn forget(&mut self, request: Request) {
        self.fetcher.forget(request);
    }

    pub fn waiting_for(&self) -> String {
        self.waiting_for.clone()
    }

    /// Whether reductions can be asked for at no cost to the simulation, as they can unless it retains only what is subscribed.
    pub fn offers_reductions(&self) -> bool {
        self.manifest.as_ref().is_some_and(|manifest| manifest.knows_version_2 && manifest.edition.is_none())
    }

    pub fn error_bound(&self, variable: &Variable) -> Option<Bound> {
        self.fetcher.settings.compression.error_bound(variable)
    }

    pub fn received_bytes(&self) -> u64 {
        self.fetcher.received
    }

    pub fn ack(&mut self) -> Result<()> {
        let refusal =
            || Error::Usage("this reader acknowledges steps by itself; open it with ack = \"manual\"".into());
        self.progress.acked.as_mut().map(|acked| *acked = self.taken).ok_or_else(refusal)?;
        // What is acknowledged need not come again, even if it is the current step.
        self.current = None;
        Ok(())
    }

    /// Hands the subscriptions on to the state for the writer's next run. Returns the node of this run's writer leader.
    pub fn hand_over(&mut self, next: &mut Self) -> Option<u64> {
        next.subscriptions = std::mem::take(&mut self.subscriptions);
        next.subscriptions.renew();
        next.fetcher.received = self.fetcher.received;
        self.links.contacts.get(&0).map(|contact| contact.node)
    }

    pub fn close(&mut self) {
        self.release_unless(CurrentStep::has_any_failure);
        // The job's other ranks may read on, but this one's parts of the later steps have gone to nobody.
        let takes_parts = !self.subscriptions.is_empty() || self.fetcher.received > 0;
        let untaken = takes_parts.then(|| self.first_untaken());
        self.progress.first_missed = self.progress.first_missed.or(untaken);
        self.is_closed = true;
    }

    pub fn abort(&mut self) {
        self.is_aborted = true;
    }

    /// Lets go of the current step. If it `is_missed`, the writer is to go on keeping it for a `keep_for` reader.
    fn release_unless(&mut self, is_missed: fn(&CurrentStep) -> bool) {
        if let Some(missed) = self.current.take().filter(is_missed) {
            self.progress.first_missed.get_or_insert(missed.offer);
        }
    }

    fn first_untaken(&self) -> u64 {
        self.queue.front().map_or(self.decided, |queued| queued.number)
    }

    fn has_left(&self) -> bool {
        self.is_closed || self.is_aborted
    }

    fn lost(&self, rank: usize, step: u64, cause: &str) -> Error {
        Error::PeerLost { job: self.source.clone(), rank, step, cause: cause.to_owned() }
    }
}
