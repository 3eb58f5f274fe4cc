//! A reader rank's queue of steps: offered by the writer, fetched as memory allows, committed by the
//! reader's leader, and taken by the user.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use slabwire_data::manifest::Manifest;
use slabwire_data::steering::SteerCommand;
use slabwire_data::{Error, Result, Selection, Variable, check_name};
use slabwire_job::{Handled, Identity, Input, JoinState, OUT_OF_TURN, Outbox, Time, Violation};
use slabwire_wire::message::{Message, Offer, Progress};

use super::array::Array;
use super::current_step::CurrentStep;
use super::fetcher::{Fetcher, Request, RequestState};
use super::plan::FetchPlan;
use super::subscriptions::{Chosen, Planned, Subscriptions};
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
    fetcher: Fetcher,
    run: u64,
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
    /// The labels that it is fetched for, each with its selection and the fault in that, if any.
    labels: Vec<(String, Selection, Option<Error>)>,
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
    pub selection: Selection,
    pub array: Result<Array>,
}

/// What the user's thread calls.
impl ReaderState {
    pub fn new(identity: &Identity, source: &str, settings: &ReaderSettings) -> Self {
        Self {
            identity: identity.clone(),
            source: source.to_owned(),
            subscriptions: Subscriptions::default(),
            commands: Vec::new(),
            is_paused: false,
            fetcher: Fetcher::new(settings),
            run: 0,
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
            progress: Progress { acked: settings.acks_by_hand.then_some(0), ..Progress::default() },
            reported: Progress::default(),
            has_leader: identity.rank == 0,
            waiting_for: format!("job {source:?}"),
            end: None,
            is_aborted: false,
            is_finished: false,
        }
    }

    pub fn subscribe(&mut self, label: &str, name: &str, selection: Selection) -> Result<()> {
        check_name("a variable", name)?;
        check_name("a subscription", label)?;
        self.subscriptions.add(label, name, selection);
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
        self.progress.started = true;
    }

    /// Returns the next step, or `Ok(None)` at the end of the stream. `None` means that the caller must wait.
    pub fn take(&mut self, now: Time) -> Option<Result<Option<Delivery>>> {
        if self.queue.front().is_none_or(|queued| queued.number >= self.committed) {
            return self.end.clone().map(|end| end.map(|()| None));
        }
        let Queued { number, mut offer, heard_at, manifest, labels, request } = self.queue.pop_front()?;
        self.current = Some(CurrentStep::new(number, labels.iter().any(|(.., fault)| fault.is_some())));
        self.is_asking = false;
        self.taken = offer.step.saturating_add(1);
        let mut fetched = match request? {
            Ok(request) => self.fetcher.take(request).into_iter(),
            // A void step has nothing that a second try could bring.
            Err(void @ Error::StepVoid { .. }) => return Some(Err(void)),
            Err(error) => {
                self.progress.first_missed.get_or_insert(number);
                return Some(Err(error));
            }
        };
        let arrays = labels.into_iter().filter_map(|(label, selection, fault)| {
            let array = fault.map_or_else(|| fetched.next().map(Ok), |fault| Some(Err(fault)))?;
            Some((label, Subscribed { selection, array }))
        });
        offer.age = offer.age.saturating_add(now.saturating_sub(heard_at));
        Some(Ok(Some(Delivery { offer, run: self.run, manifest, arrays: arrays.collect() })))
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

    pub(super) fn start_get(&mut self, offer: &Offer, plan: Arc<FetchPlan>) -> Result<Request> {
        // Another thread may have closed the reader while the plan was made.
        self.check_can_get(offer)?;
        self.fetcher.start(offer.step, vec![plan], true)
    }

    /// Returns the outcome of a `get` from the step with this index. `None` means that the caller must wait.
    pub fn get_outcome(&mut self, request: Request, step: u64) -> Option<Result<Array>> {
        match (self.fetcher.state(request), &self.end) {
            (RequestState::Whole, _) => self.fetcher.take(request).pop().map(Ok),
            (RequestState::Gone, _) | (RequestState::Lost(..), Some(Ok(()))) => {
                Some(Err(Error::StepGone { step }))
            }
            (RequestState::Arriving, Some(Ok(()))) if self.current.is_none() && self.queue.is_empty() => {
                Some(Err(Error::StepGone { step }))
            }
            (_, Some(Err(error @ Error::PeerLost { .. }))) => Some(Err(error.clone())),
            (RequestState::Lost(rank, cause), _) => Some(Err(self.lost(*rank, step, cause))),
            (RequestState::Arriving, _) if self.has_left() => Some(Err(Error::StepGone { step })),
            (RequestState::Arriving, _) => None,
        }
    }

    /// Notes how a `get` has ended, since a step stays kept if the last `get` of one of its variables failed.
    pub fn note_get(&mut self, offer: &Offer, name: &str, error: Option<&Error>) {
        if let Some(current) = self.current.as_mut().filter(|_| offer.step.saturating_add(1) == self.taken) {
            current.note_get(name, error);
        }
    }

    /// Ends a request, and frees the arrays that it still has.
    pub fn forget(&mut self, request: Request) {
        self.fetcher.take(request);
    }

    pub fn waiting_for(&self) -> String {
        self.waiting_for.clone()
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
        self.fetcher.contacts.first().map(|contact| contact.node)
    }

    pub fn close(&mut self) {
        self.release_unless(CurrentStep::has_any_failure);
        // The job's other ranks may read on, but this one's parts of the later steps have gone to nobody.
        let takes_parts = !self.subscriptions.is_empty() || self.fetcher.received > 0;
        let untaken = takes_parts.then(|| self.first_untaken());
        self.progress.first_missed = self.progress.first_missed.or(untaken);
        self.progress.left = true;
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
        self.progress.left || self.is_aborted
    }

    fn lost(&self, rank: usize, step: u64, cause: &str) -> Error {
        Error::PeerLost { job: self.source.clone(), rank, step, cause: cause.to_owned() }
    }
}

/// What the background thread calls.
impl ReaderState {
    pub(super) fn on_leader(&mut self, message: Message, now: Time) -> Handled {
        match message {
            _ if !self.is_reading() => {}
            Message::Waiting(what) => self.waiting_for = what,
            Message::Run { id, contacts } => {
                self.run = id;
                self.fetcher.contacts = contacts;
            }
            Message::Manifest(manifest) if manifest.is_sound(self.fetcher.contacts.len()) => {
                self.manifest = Some(manifest)
            }
            Message::Offer(offer) => {
                let manifest = self.manifest.clone().unwrap_or_default();
                self.next_index = offer.index.saturating_add(1);
                self.queue.push_back(Queued {
                    number: self.offered,
                    offer,
                    heard_at: now,
                    manifest,
                    labels: Vec::new(),
                    request: None,
                });
                self.offered += 1;
            }
            Message::Granted(_, ids) => self.subscriptions.grant(&ids, self.offered),
            Message::Paused(is_paused) => self.is_paused = is_paused,
            Message::Commit(offers) => return self.commit(offers),
            Message::End(end) => self.end_with(end),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    pub(super) fn on_input(&mut self, input: Input) -> Handled {
        match input {
            Input::Opened(..) => {}
            Input::Data(link, data) => return self.fetcher.on_data(link, data),
            Input::Message(_, Message::Gone(tickets)) => {
                tickets.into_iter().for_each(|ticket| self.fetcher.on_gone(ticket))
            }
            Input::Closed(link, cause) => self.fetcher.on_closed(link, cause.to_string()),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    pub(super) fn on_join_state(&mut self, join_state: JoinState) {
        let job = self.identity.job.clone();
        match join_state {
            JoinState::Waiting(_) if self.has_leader => {}
            JoinState::Waiting(why) => self.waiting_for = format!("rank 0 of job {job:?}: {why}"),
            JoinState::Joined => self.has_leader = true,
            JoinState::RefusedByHub(error) | JoinState::Refused(error) => self.end_with(Err(error)),
            JoinState::Orphaned(cause) => {
                self.end_with(Err(Error::PeerLost { job, rank: 0, step: self.next_index, cause }))
            }
        }
    }

    /// Commits these offers, and drops the undecided ones before them.
    fn commit(&mut self, offers: std::ops::Range<u64>) -> Handled {
        if offers.start < self.decided || offers.end < offers.start || offers.end > self.progress.arrived {
            return Err(Violation("a commit of steps that have not arrived"));
        }
        let first = self.queue.partition_point(|queued| queued.number < self.decided);
        for dropped in self.queue.drain(first..first + (offers.start - self.decided) as usize) {
            self.dropped = self.dropped.saturating_add(dropped.offer.passed).saturating_add(1);
            if let Some(Ok(request)) = dropped.request {
                self.fetcher.take(request);
            }
        }
        if !offers.is_empty() {
            let passed = &mut self.queue[first].offer.passed;
            *passed = passed.saturating_add(std::mem::take(&mut self.dropped));
            self.committed = offers.end;
        }
        self.decided = offers.end;
        Ok(())
    }

    /// Ends the stream. The user still gets the committed steps, and then the end.
    fn end_with(&mut self, end: Result<()>) {
        if self.end.is_none() {
            self.end = Some(end);
            self.is_paused = false;
            for queued in
                self.queue.split_off(self.queue.partition_point(|queued| queued.number < self.committed))
            {
                queued.request.into_iter().flatten().for_each(|request| self.forget(request));
            }
        }
    }

    pub(super) fn drop_stalled_subscriptions(&mut self, now: Time, out: &mut Outbox) {
        self.subscriptions.drop_stalled(!self.queue.is_empty(), now, out);
    }

    /// Sends the fetches and commands that are waiting, and tells the leader what has changed.
    pub(super) fn poll(&mut self, out: &mut Outbox) {
        if self.is_reading() {
            self.note_arrivals();
        }
        self.fetcher.poll(out);
        self.commands.drain(..).for_each(|command| out.tell_leader(Message::Steer(command)));
        let has_committed = self.queue.front().is_some_and(|queued| queued.number < self.committed);
        self.progress.wants = (self.is_asking && !has_committed).then_some(self.committed);
        self.progress.released = self.current.as_ref().map_or(self.first_untaken(), |current| current.offer);
        if self.has_leader
            && self.progress.started
            && let Some(subscriptions) = self.subscriptions.take_if_changed(self.identity.place())
        {
            out.tell_leader(Message::Subscribe(self.identity.rank, subscriptions));
        }
        if self.has_leader && self.progress != self.reported {
            self.progress.bytes = self.fetcher.received;
            out.tell_leader(Message::Progress(self.progress.clone()));
            self.progress.gone.clear();
            self.reported = self.progress.clone();
        }
        self.is_finished = self.has_left();
    }

    /// Whether a request has become whole or has failed since the last call.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.fetcher.has_news)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Returns the subscriptions that apply to the first offer that is not being fetched yet, if there is such an offer.
    /// Void steps have nothing to fetch, and are passed over.
    pub(super) fn choose_for_next_offer(&mut self) -> Option<Vec<Chosen>> {
        if !self.is_reading() {
            return None;
        }
        let first = self.first_unfetched();
        for queued in self.queue.range_mut(first..) {
            if let Some(reason) = queued.offer.void.take() {
                queued.request = Some(Err(Error::StepVoid { step: queued.offer.index, reason }));
                self.fetching += 1;
                continue;
            }
            for name in self.unchecked_names.drain(..).filter(|name| queued.manifest.find(name).is_none()) {
                tracing::warn!(
                    "the setting compression names {name:?}, which the first step lacks; check its spelling"
                );
            }
            return Some(self.subscriptions.choose(&queued.manifest, queued.number, self.identity.place()));
        }
        None
    }

    /// Starts to fetch the offer that the subscriptions were chosen for. Returns false if there is no room for it yet,
    /// or if the user has left in the meantime.
    ///
    /// The user cannot have taken that offer in between, since it is not committed before it has been fetched.
    pub(super) fn start_next_offer(&mut self, planned: Vec<Planned>) -> bool {
        planned.iter().for_each(|planned| self.subscriptions.cache(planned));
        let plans = Vec::from_iter(planned.iter().filter_map(|planned| planned.plan.as_ref().ok().cloned()));
        if !self.is_reading() || !self.fetcher.has_room(&plans) {
            return false;
        }
        let first = self.first_unfetched();
        let queued = &mut self.queue[first];
        queued.labels = planned
            .into_iter()
            .map(|planned| (planned.label, planned.selection, planned.plan.err()))
            .collect();
        queued.request = Some(self.fetcher.start(queued.offer.step, plans, false));
        self.fetching += 1;
        true
    }

    /// The place in the queue of the first offer that is not being fetched yet.
    fn first_unfetched(&self) -> usize {
        self.queue.partition_point(|queued| queued.number < self.fetching)
    }

    pub(super) fn is_reading(&self) -> bool {
        self.end.is_none() && !self.has_left()
    }

    /// Advances `progress` past the offers whose fetches are over.
    fn note_arrivals(&mut self) {
        let first = self.queue.partition_point(|queued| queued.number < self.progress.arrived);
        for queued in self.queue.range(first..) {
            match queued
                .request
                .as_ref()
                .map(|request| request.as_ref().map(|request| self.fetcher.state(*request)))
            {
                None | Some(Ok(RequestState::Arriving)) => break,
                Some(Ok(RequestState::Lost(rank, cause))) => {
                    self.progress.fault = Some(self.lost(*rank, queued.offer.index, cause));
                    break;
                }
                Some(Ok(RequestState::Gone)) => self.progress.gone.push(queued.number),
                Some(Ok(RequestState::Whole) | Err(_)) => {}
            }
            self.progress.arrived += 1;
        }
    }
}
