//! A writer rank's background side: it reports to its leader, serves fetches, and knows when `close` is done.

use std::sync::Arc;
use std::time::Duration;

use slabwire_data::subscription::Subscription;
use slabwire_data::{Error, Result};
use slabwire_job::{Handled, Identity, Input, JoinState, OUT_OF_TURN, Outbox, Rank, Shared, Time};
use slabwire_peer::{LinkError, LinkId, Route};
use slabwire_wire::message::Message;
use tracing::warn;

use super::answerer::Answerer;
use super::delegation::Refusal;
use super::lookups::Lookups;
use super::reporter::Reporter;
use super::server::Server;
use super::store::{RunEnd, Store};
use crate::settings::{LEADER_MARGIN, START_GRACE, WriterSettings};

/// A rank that aborts as it starts stays until it is this old, so that its leader hears of it and can tell the readers.
const JOIN_GRACE: Duration = Duration::from_secs(3);

pub struct WriterRank {
    identity: Identity,
    settings: WriterSettings,
    store: Arc<Shared<Store>>,
    server: Server,
    lookups: Lookups,
    answerer: Answerer,
    reporter: Reporter,
    has_leader: bool,
    /// Why the hub turns this rank away. The simulation goes on, and `close` reports it.
    hub_refusal: Option<Error>,
    /// Why readers cannot find this rank yet, with the rank that it waits for.
    obstacle: Option<(usize, String)>,
    has_warned: bool,
    is_finished: bool,
}

impl WriterRank {
    pub fn new(identity: &Identity, settings: &WriterSettings, store: Arc<Shared<Store>>) -> Self {
        Self {
            identity: identity.clone(),
            settings: settings.clone(),
            store,
            server: Server::new(settings),
            lookups: Lookups::default(),
            answerer: Answerer::new(identity.rank),
            reporter: Reporter::new(identity, settings),
            has_leader: identity.rank == 0,
            hub_refusal: None,
            obstacle: None,
            has_warned: false,
            is_finished: false,
        }
    }

    fn end_run(&self, outcome: Result<Option<String>>) {
        let mut store = self.store.lock();
        // Only one rank warns: rank 0, or rank 1 if it is rank 0 that was lost.
        if let Err(error) = &outcome
            && store.run_end.outcome.is_none()
            && !store.run_end.is_requested()
            && self.identity.rank == usize::from(matches!(error, Error::PeerLost { rank: 0, .. }))
        {
            warn!("job {:?} publishes no more steps: {error}", self.identity.job);
        }
        store.end_run(outcome);
        self.store.wake_user();
    }

    fn report(&mut self, is_leaving: bool, out: &mut Outbox) {
        if self.has_leader
            && let Some(report) = self.reporter.report(&self.store, is_leaving)
        {
            out.tell_leader(Message::Report(Box::new(report)));
        }
    }

    /// Ends the run after an abort, once that can be made known and the spool has what it needs.
    fn give_up(&mut self, aborted_at: Time, now: Time, out: &mut Outbox) {
        let can_be_heard = self.has_leader || self.hub_refusal.is_some() || out.is_due(JOIN_GRACE, now);
        if !can_be_heard || (self.store.lock().needs_run_id() && !out.is_due(aborted_at + START_GRACE, now)) {
            return;
        }
        // With this report the leader can name the step at which the rank was lost.
        self.report(true, out);
        let Identity { job, rank, .. } = self.identity.clone();
        let cause = LinkError::Finished.to_string();
        let mut store = self.store.lock();
        let step = store.next_index();
        store.end_run(Err(Error::PeerLost { job, rank, step, cause }));
        self.store.wake_user();
    }

    /// Ends the run after `close`, if the leader has not done so in time.
    fn linger(&mut self, closed_at: Time, now: Time, out: &mut Outbox) {
        let WriterSettings { linger, keep_for, .. } = &self.settings;
        let store = self.store.lock();
        // A spool needs the run's id, which comes from the leader.
        let least = if store.has_spool() { 2 * START_GRACE } else { Duration::ZERO };
        let patience = match (self.has_leader, keep_for.is_empty()) {
            (true, _) => least.max(*linger) + LEADER_MARGIN,
            (false, false) => least.max(*linger),
            // Nobody can be reading.
            (false, true) => START_GRACE.min(*linger),
        };
        if store.run_end.outcome.is_some() || !out.is_due(closed_at + patience, now) {
            return;
        }
        let outcome = match store.kept_steps() {
            0 => Ok(None),
            steps => Err(Error::Undelivered { readers: keep_for.clone(), steps }),
        };
        drop(store);
        // The leader may have heard late of the close, and would take this rank for lost.
        if self.has_leader {
            self.report(true, out);
            out.tell_leader(Message::Done(outcome.clone()));
        }
        self.store.lock().end_run(outcome);
    }

    /// Tells the spool's thread what to read back. What somebody waits for comes first.
    fn update_needs(&self) {
        let mut store = self.store.lock();
        if store.has_spool() {
            let mut needs = self.server.needs();
            needs.extend(self.lookups.needs().chain(self.reporter.needs.iter().cloned()));
            needs.extend(self.answerer.need.clone());
            needs.sort_by_key(|need| !need.is_urgent);
            if store.set_needs(needs) {
                self.store.wake_user();
            }
        }
    }
}

impl Rank for WriterRank {
    fn on_leader(&mut self, message: Message, _: Time) -> Handled {
        match message {
            Message::Keep(keep) => {
                self.reporter.on_keep(&keep);
                let mut store = self.store.lock();
                if store.run_end.outcome.is_none() {
                    store.apply(keep);
                    self.store.wake_user();
                }
            }
            Message::Wanted(wanted) if wanted.subscriptions.iter().all(Subscription::is_sound) => {
                self.store.lock().wanted = Some(wanted)
            }
            Message::Steer(command) => {
                self.store.lock().steering.note(command);
                self.store.wake_user();
            }
            Message::Done(outcome) => self.end_run(outcome),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input) -> Handled {
        match input {
            Input::Opened(link, route) => self.server.on_opened(link, &route),
            Input::Closed(link, cause) => {
                self.server.on_closed(link);
                self.answerer.on_closed(link, &cause.to_string());
            }
            Input::Answered(_, answer) => self.answerer.on_answered(answer),
            Input::Message(link, Message::Answer(ticket, len)) => {
                return self.answerer.delegation.on_answer(link, ticket, len);
            }
            Input::Data(link, data) => return self.answerer.delegation.on_data(link, &data),
            Input::Message(link, Message::Gone(tickets)) => tickets
                .into_iter()
                .for_each(|ticket| self.answerer.delegation.on_refused(link, ticket, Refusal::Gone)),
            Input::Message(link, Message::Damaged(ticket, how)) => {
                self.answerer.delegation.on_refused(link, ticket, Refusal::Damaged(how))
            }
            Input::Message(link, Message::Ask(ask)) => return self.answerer.on_ask(link, *ask),
            Input::Sent(link, bytes) => self.server.on_sent(link, bytes),
            Input::Compressed(link, chunks, len_before) => {
                self.server.on_compressed(link, chunks, len_before)
            }
            Input::Message(link, Message::Fetch(fetches)) => {
                return fetches.into_iter().try_for_each(|fetch| self.server.on_fetch(link, fetch));
            }
            Input::Message(link, Message::Lookup(lookup)) => return self.lookups.on_lookup(link, lookup),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_rerouted(&mut self, link: LinkId, route: &Route) {
        self.server.on_route(link, route);
    }

    fn on_join_state(&mut self, join_state: JoinState) {
        match join_state {
            JoinState::Waiting(rank, why) => self.obstacle = Some((rank, why)),
            JoinState::RefusedByHub(error) => self.hub_refusal = Some(error),
            JoinState::Joined => {
                self.has_leader = true;
                self.hub_refusal = None;
                self.obstacle = None;
            }
            JoinState::Refused(error) => self.end_run(Err(error)),
            JoinState::Orphaned(rank, cause) => {
                let step = self.store.lock().next_index();
                self.end_run(Err(Error::PeerLost { job: self.identity.job.clone(), rank, step, cause }));
            }
        }
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.answerer.poll(&self.store, &mut self.server, out);
        if self.server.poll(&self.store, out) {
            out.poll_at(now);
        }
        // Sending may have made room for the next answer.
        self.answerer.poll(&self.store, &mut self.server, out);
        self.lookups.poll(&self.store, self.reporter.newest_layout(), self.identity.rank, out);
        self.report(false, out);
        self.update_needs();
        let RunEnd { aborted_at, closed_at, .. } = self.store.lock().run_end;
        if let Some(aborted_at) = aborted_at {
            self.give_up(aborted_at, now, out);
        } else if let Some(closed_at) = closed_at {
            match self.hub_refusal.take() {
                Some(error) => self.store.lock().end_run(Err(error)),
                None => self.linger(closed_at, now, out),
            }
        }
        let store = self.store.lock();
        // The first child speaks for all of a rank's children, so that a large job does not flood its log.
        let Identity { job, rank, .. } = &self.identity;
        if let Some((awaited, why)) = self.obstacle.as_ref().filter(|(awaited, _)| *rank <= awaited + 1)
            && !self.has_warned
            && (store.run_end.outcome.is_some() || out.is_due(2 * START_GRACE, now))
        {
            self.has_warned = true;
            let missing =
                if *rank == 0 { String::new() } else { format!(", whose rank {awaited} is missing") };
            warn!("no reader can find job {job:?}{missing}: {why}");
        }
        self.is_finished = store.run_end.is_finished();
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}
