//! A reader rank's queue of steps: offered by the writer, fetched as memory allows, committed by the
//! reader's leader, and taken by the user.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::fetcher::{Fetcher, Request, State};
use super::subscriptions::{Subscriptions, order};
use crate::Array;
use crate::settings::ReaderSettings;
use slabwire_data::check_name;
use slabwire_data::manifest::Manifest;
use slabwire_data::steering::SteerCommand;
use slabwire_data::{Error, Result, Selection, Variable};
use slabwire_job::Identity;
use slabwire_job::Shared;
use slabwire_job::{Handled, Input, OUT_OF_TURN, Outbox, Rank, Standing, Time, Violation};
use slabwire_wire::message::{Message, Offer, Progress};

const MAX_ORDERS: usize = 1 << 12;

#[derive(Debug)]
pub struct ReaderState {
    identity: Identity,
    source: String,
    subscriptions: Subscriptions,
    /// Not sent yet.
    orders: Vec<SteerCommand>,
    pub is_paused: bool,
    fetcher: Fetcher,
    run: u64,
    manifest: Option<Arc<Manifest>>,
    /// Offers that are neither taken nor dropped, in order.
    queue: VecDeque<Queued>,
    offered: u64,
    /// Offers below this are being fetched, or done with.
    fetching: u64,
    /// Those in the setting `compression`, on rank 0 until the first step.
    unchecked_names: Vec<String>,
    /// Offers below this are committed or dropped.
    decided: u64,
    /// One above the last offer that was committed.
    committed: u64,
    /// The offer that the user has, and has not released.
    current: Option<u64>,
    /// A subscription does not fit that step.
    lacks_subscribed: bool,
    /// The last `get` from that step has failed.
    lacks_fetched: bool,
    /// The steps that were dropped since the last one committed.
    dropped: u64,
    next_index: u64,
    /// One above the number of the last step that the user has taken.
    taken: u64,
    is_asking: bool,
    progress: Progress,
    /// As the leader last heard it.
    told: Progress,
    has_leader: bool,
    waiting_for: String,
    end: Option<Result<()>>,
    is_aborted: bool,
    /// It has left, and has told the leader so.
    is_finished: bool,
}

#[derive(Debug)]
struct Queued {
    number: u64,
    offer: Offer,
    heard_at: Time,
    manifest: Arc<Manifest>,
    /// The labels that it is fetched for, each with its selection and the fault in that, if any.
    labels: Vec<(String, Selection, Option<Error>)>,
    /// `None` until there is room for it.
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

#[derive(Debug)]
pub struct Subscribed {
    pub selection: Selection,
    pub array: Result<Array>,
}

/// The background thread's side of an [`ReaderState`].
pub struct ReaderRank(pub Arc<Shared<ReaderState>>);

/// What the user's thread calls.
impl ReaderState {
    pub fn new(identity: &Identity, source: &str, settings: &ReaderSettings) -> Self {
        Self {
            identity: identity.clone(),
            source: source.to_owned(),
            subscriptions: Subscriptions::default(),
            orders: Vec::new(),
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
            lacks_subscribed: false,
            lacks_fetched: false,
            dropped: 0,
            next_index: 0,
            taken: 0,
            is_asking: false,
            progress: Progress { acked: settings.acks_by_hand.then_some(0), ..Progress::default() },
            told: Progress::default(),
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

    pub fn steer(&mut self, order: SteerCommand) -> Result<()> {
        self.manifest.as_ref().map(|manifest| manifest.controls.clone()).unwrap_or_default().check(&order)?;
        match &self.end {
            Some(end) => end
                .clone()
                .and(Err(Error::Usage(format!("job {:?} has ended, and takes no more orders", self.source)))),
            None if self.orders.len() == MAX_ORDERS => {
                Err(Error::Usage(format!("{MAX_ORDERS} orders are waiting to be sent; give fewer")))
            }
            None => {
                self.orders.push(order);
                Ok(())
            }
        }
    }

    pub fn variables(&self) -> Option<Result<Vec<Variable>>> {
        match &self.manifest {
            Some(manifest) => Some(Ok(manifest.to_vec())),
            None => self.end.clone().map(|end| end.map(|()| Vec::new())),
        }
    }

    /// Releases the current step, and asks for another.
    pub fn ask(&mut self) {
        (self.current, self.is_asking, self.progress.started) = (None, true, true);
    }

    /// The next step, the end, or `None` for now.
    pub fn take(&mut self, now: Time) -> Option<Result<Option<Delivery>>> {
        if self.queue.front().is_none_or(|queued| queued.number >= self.committed) {
            return self.end.clone().map(|end| end.map(|()| None));
        }
        let Queued { number, mut offer, heard_at, manifest, labels, request } = self.queue.pop_front()?;
        (self.current, self.is_asking, self.taken) = (Some(number), false, offer.step.saturating_add(1));
        self.lacks_subscribed = labels.iter().any(|(.., fault)| fault.is_some());
        self.lacks_fetched = false;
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

    pub fn get(&mut self, offer: &Offer, variable: &Arc<Variable>, selection: &Selection) -> Result<Request> {
        if self.has_left() {
            return Err(Error::Usage(format!(
                "the reader is closed, so step {} can no longer be asked for more; get first",
                offer.index
            )));
        }
        let order = order(variable, None, selection, self.identity.place())?;
        self.fetcher.start(offer.step, vec![order], true)
    }

    /// What came of a [`get`](Self::get) from the step with this index, or `None` for now.
    pub fn got(&mut self, request: Request, step: u64) -> Option<Result<Array>> {
        match (self.fetcher.state(request), &self.end) {
            (State::Whole, _) => self.fetcher.take(request).pop().map(Ok),
            (State::Gone, _) | (State::Lost(..), Some(Ok(()))) => Some(Err(Error::StepGone { step })),
            (State::Arriving, Some(Ok(()))) if self.current.is_none() && self.queue.is_empty() => {
                Some(Err(Error::StepGone { step }))
            }
            (_, Some(Err(error @ Error::PeerLost { .. }))) => Some(Err(error.clone())),
            (State::Lost(rank, cause), _) => Some(Err(self.lost(*rank, step, cause))),
            (State::Arriving, _) if self.has_left() => Some(Err(Error::StepGone { step })),
            (State::Arriving, _) => None,
        }
    }

    pub fn note_get(&mut self, offer: &Offer, has_succeeded: bool) {
        if offer.step.saturating_add(1) == self.taken {
            self.lacks_fetched = !has_succeeded;
        }
    }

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

    /// Hands the subscriptions on to the next run's intake. Returns the writer's leader that this one had.
    pub fn hand_over(&mut self, next: &mut Self) -> Option<u64> {
        next.subscriptions = std::mem::take(&mut self.subscriptions);
        next.subscriptions.renew();
        next.fetcher.received = self.fetcher.received;
        self.fetcher.contacts.first().map(|contact| contact.node)
    }

    pub fn close(&mut self) {
        let incomplete = self.current.take().filter(|_| self.lacks_subscribed || self.lacks_fetched);
        // The job's other ranks may read on, but this one's parts of the later steps have gone to nobody.
        let takes_parts = !self.subscriptions.is_empty() || self.fetcher.received > 0;
        let untaken = takes_parts.then(|| self.first_untaken());
        self.progress.first_missed = self.progress.first_missed.or(incomplete).or(untaken);
        self.progress.left = true;
    }

    pub fn abort(&mut self) {
        self.is_aborted = true;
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
    fn on_leader(&mut self, message: Message, now: Time) -> Handled {
        match message {
            _ if self.end.is_some() || self.has_left() => {}
            Message::Waiting(what) => self.waiting_for = what,
            Message::Run { id, contacts } => (self.run, self.fetcher.contacts) = (id, contacts),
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

    /// Committed steps are still returned, and then the end.
    fn end_with(&mut self, end: Result<()>) {
        if self.end.is_none() {
            (self.end, self.is_paused) = (Some(end), false);
            for queued in
                self.queue.split_off(self.queue.partition_point(|queued| queued.number < self.committed))
            {
                queued.request.into_iter().flatten().for_each(|request| self.forget(request));
            }
        }
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.subscriptions.review(!self.queue.is_empty(), now, out);
        if self.end.is_none() && !self.has_left() {
            self.start_fetches();
            self.note_arrivals();
        }
        self.fetcher.poll(out);
        self.orders.drain(..).for_each(|order| out.tell_leader(Message::Steer(order)));
        let has_committed = self.queue.front().is_some_and(|queued| queued.number < self.committed);
        self.progress.wants = (self.is_asking && !has_committed).then_some(self.committed);
        self.progress.released = self.current.unwrap_or(self.first_untaken());
        if self.has_leader
            && self.progress.started
            && let Some(subscriptions) = self.subscriptions.take_subscriptions(self.identity.place())
        {
            out.tell_leader(Message::Subscribe(self.identity.rank, subscriptions));
        }
        if self.has_leader && self.progress != self.told {
            self.progress.bytes = self.fetcher.received;
            out.tell_leader(Message::Progress(self.progress.clone()));
            self.progress.gone.clear();
            self.told = self.progress.clone();
        }
    }

    /// In order, so that a later step never takes the memory that an earlier one needs.
    fn start_fetches(&mut self) {
        let first = self.queue.partition_point(|queued| queued.number < self.fetching);
        for queued in self.queue.range_mut(first..) {
            if let Some(reason) = queued.offer.void.take() {
                queued.request = Some(Err(Error::StepVoid { step: queued.offer.index, reason }));
            } else {
                for name in self.unchecked_names.drain(..).filter(|name| queued.manifest.find(name).is_none())
                {
                    tracing::warn!(
                        "the setting compression names {name:?}, which the first step lacks; check its spelling"
                    );
                }
                let mut orders = Vec::new();
                let applied = self
                    .subscriptions
                    .apply(&queued.manifest, queued.number, self.identity.place())
                    .into_iter();
                let labels = applied
                    .map(|(label, selection, order)| {
                        (label, selection, order.map(|order| orders.push(order)).err())
                    })
                    .collect();
                if !self.fetcher.has_room(&orders) {
                    break;
                }
                (queued.labels, queued.request) =
                    (labels, Some(self.fetcher.start(queued.offer.step, orders, false)));
            }
            self.fetching += 1;
        }
    }

    fn note_arrivals(&mut self) {
        let first = self.queue.partition_point(|queued| queued.number < self.progress.arrived);
        for queued in self.queue.range(first..) {
            match queued
                .request
                .as_ref()
                .map(|request| request.as_ref().map(|request| self.fetcher.state(*request)))
            {
                None | Some(Ok(State::Arriving)) => break,
                Some(Ok(State::Lost(rank, cause))) => {
                    self.progress.fault = Some(self.lost(*rank, queued.offer.index, cause));
                    break;
                }
                Some(Ok(State::Gone)) => self.progress.gone.push(queued.number),
                Some(Ok(State::Whole) | Err(_)) => {}
            }
            self.progress.arrived += 1;
        }
    }
}

impl Rank for ReaderRank {
    fn on_leader(&mut self, message: Message, now: Time) -> Handled {
        let is_for_user = !matches!(message, Message::Offer(_));
        let handled = self.0.lock().on_leader(message, now);
        if is_for_user {
            self.0.wake_user();
        }
        handled
    }

    fn on_input(&mut self, input: Input) -> Handled {
        let fetcher = &mut self.0.lock().fetcher;
        match input {
            Input::Opened(..) => {}
            Input::Data(link, data) => return fetcher.on_data(link, data),
            Input::Message(_, Message::Gone(tickets)) => {
                tickets.into_iter().for_each(|ticket| fetcher.on_gone(ticket))
            }
            Input::Closed(link, cause) => fetcher.on_closed(link, cause.to_string()),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_standing(&mut self, standing: Standing) {
        let intake = &mut *self.0.lock();
        let job = intake.identity.job.clone();
        match standing {
            Standing::Waiting(_) if intake.has_leader => {}
            Standing::Waiting(why) => intake.waiting_for = format!("rank 0 of job {job:?}: {why}"),
            Standing::Joined => intake.has_leader = true,
            Standing::Shut(error) | Standing::Refused(error) => intake.end_with(Err(error)),
            Standing::Orphaned(cause) => {
                intake.end_with(Err(Error::PeerLost { job, rank: 0, step: intake.next_index, cause }))
            }
        }
        self.0.wake_user();
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        let mut intake = self.0.lock();
        intake.poll(now, out);
        if std::mem::take(&mut intake.fetcher.has_news) {
            self.0.wake_user();
        }
        intake.is_finished = intake.has_left();
    }

    fn is_finished(&self) -> bool {
        self.0.lock().is_finished
    }
}
