//! What the background thread does with a reader rank's state.

use std::sync::Arc;

use slabwire_data::{Error, Result, levels};
use slabwire_job::{Handled, Input, JoinState, OUT_OF_TURN, Outbox, Time, Violation};
use slabwire_wire::message::Message;
use slabwire_wire::report::{Presence, RankCount};

use super::{Queued, ReaderState};
use crate::reader::fetcher::Request;
use crate::reader::plan::PlanInputs;
use crate::reader::request_state::RequestState;
use crate::reader::subscriptions::{Chosen, Planned};

/// Blocks are looked up for at most this many later offers.
const MAX_SEARCHES_AHEAD: usize = 16;

impl ReaderState {
    pub(in crate::reader) fn on_leader(&mut self, message: Message, now: Time) -> Handled {
        match message {
            _ if !self.is_reading() => {}
            Message::Waiting(what) => self.waiting_for = what,
            Message::Start { run, .. } => self.run = run,
            Message::Contacts(contacts) => self.links.contacts.extend(contacts.iter().cloned()),
            Message::Outline(change) => {
                self.outline = self.outline.changed_by(&change);
                let mut manifest = self.outline.to_manifest(self.manifest.as_deref());
                levels::add_grids(&mut manifest, &self.outline.attributes);
                manifest.knows_version_2 = true;
                self.fetcher.knows_version_2 = true;
                self.manifest = Some(Arc::new(manifest));
            }
            Message::Manifest(manifest) => self.manifest = Some(manifest),
            Message::Void(offer, reason) => self.on_void(offer, reason),
            Message::Offer(offer) => {
                let manifest = self.manifest.clone().unwrap_or_default();
                self.next_index = offer.index.saturating_add(1);
                self.queue.push_back(Queued {
                    number: self.offered,
                    offer,
                    heard_at: now,
                    manifest,
                    labels: Vec::new(),
                    locating: None,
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

    pub(in crate::reader) fn on_input(&mut self, input: Input) -> Handled {
        let searches_ended = self.locator.ended;
        match input {
            Input::Opened(..) => {}
            Input::Data(link, data) => self.fetcher.on_data(link, self.links.rank_on(link), data)?,
            Input::Decompressed(link, data) => {
                self.fetcher.on_decompressed(self.links.rank_on(link), data)?
            }
            Input::Message(_, Message::Found(found)) => self.locator.on_found(found, &mut self.links)?,
            Input::Message(link, Message::Answer(ticket, len)) => {
                self.fetcher.on_answer(self.links.rank_on(link), ticket, len)?
            }
            Input::Message(_, Message::Gone(tickets)) => {
                tickets.into_iter().for_each(|ticket| self.on_failed(ticket, &RequestState::Gone))
            }
            Input::Message(_, Message::Damaged(ticket, how)) => {
                self.on_failed(ticket, &RequestState::Damaged(how))
            }
            Input::Closed(link, cause) => {
                let cause = cause.to_string();
                if let Some(rank) = self.links.on_closed(link, &cause) {
                    self.fetcher.on_rank_lost(rank, &cause);
                    self.locator.on_rank_lost(rank, &cause);
                }
            }
            _ => return OUT_OF_TURN,
        }
        // A `get` may be waiting for a search.
        self.fetcher.has_news |= self.locator.ended > searches_ended;
        Ok(())
    }

    fn on_failed(&mut self, ticket: u64, failure: &RequestState) {
        self.fetcher.on_failed(ticket, failure);
        self.locator.on_failed(ticket, failure);
    }

    /// Some rank has found the step of this offer damaged, so no rank returns it.
    fn on_void(&mut self, offer: u64, reason: String) {
        let Some(queued) = self.queue.iter_mut().find(|queued| queued.number == offer) else { return };
        let Some(request) = &mut queued.request else { return queued.offer.void = Some(reason) };
        if let Ok(request) =
            std::mem::replace(request, Err(Error::StepVoid { step: queued.offer.index, reason }))
        {
            self.fetcher.forget(request);
        }
    }

    pub(in crate::reader) fn on_join_state(&mut self, join_state: JoinState) {
        let job = self.identity.job.clone();
        match join_state {
            JoinState::Waiting(..) if self.has_leader => {}
            JoinState::Waiting(rank, why) => self.waiting_for = format!("rank {rank} of job {job:?}: {why}"),
            JoinState::Joined => self.has_leader = true,
            JoinState::RefusedByHub(error) | JoinState::Refused(error) => self.end_with(Err(error)),
            JoinState::Orphaned(rank, cause) => {
                self.end_with(Err(Error::PeerLost { job, rank, step: self.next_index, cause }))
            }
        }
    }

    /// Commits these offers, and drops the undecided ones before them.
    fn commit(&mut self, offers: std::ops::Range<u64>) -> Handled {
        if offers.start < self.decided || offers.end < offers.start || offers.end > self.arrived {
            return Err(Violation("a commit of steps that have not arrived"));
        }
        let first = self.queue.partition_point(|queued| queued.number < self.decided);
        for dropped in self.queue.drain(first..first + (offers.start - self.decided) as usize) {
            self.dropped = self.dropped.saturating_add(dropped.offer.passed).saturating_add(1);
            if let Some(Ok(request)) = dropped.request {
                self.fetcher.forget(request);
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
                self.locator.forget(|key| key.step == queued.offer.step);
                queued.request.into_iter().flatten().for_each(|request| self.forget(request));
            }
        }
    }

    pub(in crate::reader) fn drop_stalled_subscriptions(&mut self, now: Time, out: &mut Outbox) {
        self.subscriptions.drop_stalled(!self.queue.is_empty(), now, out);
    }

    /// Sends the fetches and commands that are waiting, and tells the leader what has changed.
    pub(in crate::reader) fn poll(&mut self, out: &mut Outbox) {
        if self.is_reading() {
            self.note_arrivals();
        }
        self.locator.poll(&mut self.links, out);
        self.fetcher.poll(&mut self.links, out);
        self.commands.drain(..).for_each(|command| out.tell_leader(Message::Steer(command)));
        let has_committed = self.queue.front().is_some_and(|queued| queued.number < self.committed);
        let released = self.current.as_ref().map_or(self.first_untaken(), |current| current.offer);
        self.progress.released_by_all = released;
        self.progress.present = (!self.is_closed).then(|| Presence {
            idle: (!self.has_started).then_some(RankCount { first: self.identity.rank, count: 1 }),
            has_started: self.has_started,
            wants: (self.is_asking && !has_committed).then_some(self.committed),
            arrived: self.arrived,
            released,
            acks_by_hand: self.progress.acked.is_some(),
        });
        if self.has_leader
            && self.has_started
            && let Some(subscriptions) = self.subscriptions.take_if_changed(self.identity.place())
        {
            out.tell_leader(Message::Subscribe(self.identity.rank, subscriptions));
        }
        if (self.has_leader || self.is_closed) && self.progress != self.reported {
            self.progress.bytes = self.fetcher.received;
            out.tell_leader(Message::Progress(Box::new(self.progress.clone())));
            self.progress.gone.clear();
            self.progress.damaged.clear();
            self.reported = self.progress.clone();
        }
        self.is_finished = self.has_left();
    }

    /// Whether a request has become whole or has failed since the last call.
    pub(in crate::reader) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.fetcher.has_news)
    }

    pub(in crate::reader) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Returns the step of the first offer that is not being fetched yet, and the subscriptions that apply to it.
    /// Void steps have nothing to fetch, and are passed over.
    pub(in crate::reader) fn choose_for_next_offer(&mut self) -> Option<(u64, Vec<Chosen>)> {
        if !self.is_reading() {
            return None;
        }
        let first = self.first_unfetched();
        for queued in self.queue.range_mut(first..) {
            if let Some(reason) = queued.offer.void.take() {
                queued.request = Some(Err(Error::StepVoid { step: queued.offer.index, reason }));
                self.locator.forget(|key| key.step == queued.offer.step);
                self.fetching += 1;
                continue;
            }
            if queued.locating.is_some() {
                let (chosen, _) = queued.locating.take_if(|(_, ended)| *ended < self.locator.ended)?;
                return Some((queued.offer.step, chosen));
            }
            for name in self.unchecked_names.drain(..).filter(|name| queued.manifest.find(name).is_none()) {
                tracing::warn!(
                    "the setting compression names {name:?}, which the first step lacks; check its spelling"
                );
            }
            let chosen = self.subscriptions.choose(&queued.manifest, queued.number, self.identity.place());
            return Some((queued.offer.step, chosen));
        }
        None
    }

    /// Keeps the subscriptions that were chosen for the next offer, until another search for blocks has ended.
    pub(in crate::reader) fn wait_for_blocks(&mut self, chosen: Vec<Chosen>) {
        let first = self.first_unfetched();
        self.queue[first].locating = Some((chosen, self.locator.ended));
    }

    /// The same inputs for those of the next few offers in which the blocks lie differently, each with its step.
    pub(in crate::reader) fn upcoming(&self, inputs: &PlanInputs) -> Vec<(u64, PlanInputs)> {
        // A combination of hyperslabs is too slow to work out that often.
        let count = if inputs.selection.is_composite() { 0 } else { MAX_SEARCHES_AHEAD };
        let mut last = inputs.source().clone();
        let for_offer = |Queued { offer, manifest, .. }: &Queued| {
            let variable = manifest.find(&inputs.variable.name)?.clone();
            let part = inputs.part.as_ref().and_then(|part| manifest.find(&part.name)).cloned();
            let inputs = PlanInputs { variable, part, found: None, ..inputs.clone() };
            let has_changed =
                !Arc::ptr_eq(&std::mem::replace(&mut last, inputs.source().clone()), inputs.source());
            has_changed.then_some((offer.step, inputs))
        };
        self.queue.range(self.first_unfetched()..).skip(1).take(count).filter_map(for_offer).collect()
    }

    /// Notes that the blocks of the next offer cannot be found.
    pub(in crate::reader) fn fail_next_offer(&mut self, failure: RequestState) {
        let request = self.fetcher.failed(failure);
        self.on_next_offer_started(Ok(request));
    }

    /// Starts to fetch the offer that the subscriptions were chosen for. Returns false if there is no room for it yet,
    /// or if the user has left in the meantime.
    ///
    /// The user cannot have taken that offer in between, since it is not committed before it has been fetched.
    pub(in crate::reader) fn start_next_offer(&mut self, mut planned: Vec<Planned>) -> bool {
        planned.iter_mut().for_each(|planned| self.subscriptions.cache(planned));
        let tasks = Vec::from_iter(planned.iter().flat_map(|planned| &planned.tasks).flatten().cloned());
        if !self.is_reading() || !self.fetcher.has_room(&tasks) {
            return false;
        }
        let first = self.first_unfetched();
        let label =
            |Planned { label, name, query, tasks, .. }| (label, name, query, tasks.map(|tasks| tasks.len()));
        self.queue[first].labels = planned.into_iter().map(label).collect();
        let request = self.fetcher.start(self.queue[first].offer.step, tasks, false, &self.links);
        self.on_next_offer_started(request);
        true
    }

    fn on_next_offer_started(&mut self, request: Result<Request>) {
        let first = self.first_unfetched();
        let queued = &mut self.queue[first];
        queued.request = Some(request);
        self.locator.forget(|key| key.step == queued.offer.step);
        self.fetching += 1;
    }

    /// The place in the queue of the first offer that is not being fetched yet.
    fn first_unfetched(&self) -> usize {
        self.queue.partition_point(|queued| queued.number < self.fetching)
    }

    pub(in crate::reader) fn is_reading(&self) -> bool {
        self.end.is_none() && !self.has_left()
    }

    /// Advances `progress` past the offers whose fetches are over.
    fn note_arrivals(&mut self) {
        let first = self.queue.partition_point(|queued| queued.number < self.arrived);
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
                Some(Ok(RequestState::Damaged(how))) => {
                    self.progress.damaged.push((queued.number, how.clone()))
                }
                Some(Ok(RequestState::Whole) | Err(_)) => {}
            }
            self.arrived += 1;
        }
    }
}
