//! A writer rank's background side: it reports to its leader, serves fetches, and knows when `close` is done.

use std::sync::Arc;
use std::time::Duration;

use slabwire_peer::LinkError;
use tracing::warn;

use super::leader::START_GRACE;
use super::server::Server;
use super::store::Store;
use crate::settings::WriterSettings;
use slabwire_data::Error;
use slabwire_data::subscription::Subscription;
use slabwire_job::Identity;
use slabwire_job::Shared;
use slabwire_job::{Handled, Input, OUT_OF_TURN, Outbox, Rank, Standing, Time};
use slabwire_wire::message::Message;

/// The leader ends the run when `linger` is up. A rank gives its word this long to arrive.
const MARGIN: Duration = Duration::from_millis(500);

/// A rank that aborts as it starts stays until it is this old, so that its leader hears of it and can tell the readers.
const JOIN_GRACE: Duration = Duration::from_secs(3);

pub struct WriterRank {
    identity: Identity,
    settings: WriterSettings,
    store: Arc<Shared<Store>>,
    server: Server,
    has_leader: bool,
    /// Why the hub turns this rank away. The simulation goes on, and `close` reports it.
    shut: Option<Error>,
    /// Why readers cannot find this rank yet.
    obstacle: Option<String>,
    has_warned: bool,
    is_finished: bool,
}

impl WriterRank {
    pub fn new(identity: &Identity, settings: &WriterSettings, store: Arc<Shared<Store>>) -> Self {
        let server = Server::new(settings);
        let (identity, settings, has_leader) = (identity.clone(), settings.clone(), identity.rank == 0);
        Self {
            identity,
            settings,
            store,
            server,
            has_leader,
            shut: None,
            obstacle: None,
            has_warned: false,
            is_finished: false,
        }
    }

    fn end_run(&self, outcome: slabwire_data::Result<Option<String>>) {
        let mut store = self.store.lock();
        // A run can end only with its leader, so the other ranks need not repeat the news unless that is who went.
        if let (Err(error), None, None) = (&outcome, &store.outcome, store.closed_at.or(store.aborted_at))
            && self.identity.rank == usize::from(matches!(error, Error::PeerLost { rank: 0, .. }))
        {
            warn!("job {:?} publishes no more steps: {error}", self.identity.job);
        }
        store.end_run(outcome);
        self.store.wake_user();
    }

    /// Ends the run after an abort, once that can be made known and the spool has what it needs.
    fn give_up(&self, store: &mut Store, aborted_at: Time, now: Time, out: &mut Outbox) {
        let can_be_heard = self.has_leader || self.shut.is_some() || out.is_due(JOIN_GRACE, now);
        if !can_be_heard || (store.needs_run_id() && !out.is_due(aborted_at + START_GRACE, now)) {
            return;
        }
        // With this report the leader can name the step at which the rank was lost.
        if let Some(report) = store.last_report(self.identity.rank == 0).filter(|_| self.has_leader) {
            out.tell_leader(Message::Report(report));
        }
        let Identity { job, rank, .. } = self.identity.clone();
        let cause = LinkError::Finished.to_string();
        store.end_run(Err(Error::PeerLost { job, rank, step: store.next_index(), cause }));
        self.store.wake_user();
    }
}

impl Rank for WriterRank {
    fn on_leader(&mut self, message: Message, _: Time) -> Handled {
        match message {
            Message::Keep(keep) => {
                let mut store = self.store.lock();
                if store.outcome.is_none() {
                    store.apply(keep);
                    self.store.wake_user();
                }
            }
            Message::Wanted(wanted) if wanted.subscriptions.iter().all(Subscription::is_sound) => {
                self.store.lock().wanted = Some(wanted)
            }
            Message::Steer(order) => {
                self.store.lock().orders.note(order);
                self.store.wake_user();
            }
            Message::Done(outcome) => self.end_run(outcome),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input) -> Handled {
        match input {
            Input::Opened(link, route) => self.server.on_opened(link, route.window),
            Input::Closed(link, _) => self.server.on_closed(link),
            Input::Sent(link, bytes) => self.server.on_sent(link, bytes),
            Input::Message(link, Message::Fetch(fetches)) => {
                return fetches.into_iter().try_for_each(|fetch| self.server.on_fetch(link, fetch));
            }
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_standing(&mut self, standing: Standing) {
        match standing {
            Standing::Waiting(why) => self.obstacle = Some(why),
            Standing::Shut(error) => self.shut = Some(error),
            Standing::Joined => (self.has_leader, self.shut, self.obstacle) = (true, None, None),
            Standing::Refused(error) => self.end_run(Err(error)),
            Standing::Orphaned(cause) => {
                let step = self.store.lock().next_index();
                self.end_run(Err(Error::PeerLost { job: self.identity.job.clone(), rank: 0, step, cause }));
            }
        }
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.server.poll(&self.store, out) {
            out.poll_at(now);
        }
        let mut store = self.store.lock();
        if let Some(report) = store.report(self.identity.rank == 0).filter(|_| self.has_leader) {
            out.tell_leader(Message::Report(report));
        }
        if let Some(aborted_at) = store.aborted_at {
            self.give_up(&mut store, aborted_at, now, out);
        } else if let Some(closed_at) = store.closed_at {
            let WriterSettings { linger, keep_for, .. } = &self.settings;
            let is_expected = self.has_leader || !keep_for.is_empty();
            // A spool needs the run's id, which comes from the leader.
            let least = if store.has_spool() { 2 * START_GRACE } else { Duration::ZERO };
            let patience = if is_expected { least.max(*linger) + MARGIN } else { START_GRACE.min(*linger) };
            if let Some(error) = self.shut.take() {
                store.end_run(Err(error));
            } else if store.outcome.is_none() && out.is_due(closed_at + patience, now) {
                let outcome = match store.kept_steps() {
                    0 => Ok(None),
                    steps => Err(Error::Undelivered { readers: keep_for.clone(), steps }),
                };
                // The leader may have heard late of the close, and would take this rank for lost.
                if self.has_leader {
                    if let Some(report) = store.last_report(self.identity.rank == 0) {
                        out.tell_leader(Message::Report(report));
                    }
                    out.tell_leader(Message::Done(outcome.clone()));
                }
                store.end_run(outcome);
            }
        }
        // Rank 1 speaks for all that follow.
        if let Some(why) = self.obstacle.as_ref().filter(|_| !self.has_warned && self.identity.rank < 2)
            && (store.outcome.is_some() || out.is_due(2 * START_GRACE, now))
        {
            self.has_warned = true;
            let Identity { job, rank, .. } = &self.identity;
            warn!(
                "no reader can find job {job:?}{}: {why}",
                if *rank == 0 { "" } else { ", whose rank 0 is missing" }
            );
        }
        self.is_finished = store.closed_at.or(store.aborted_at).is_some() && store.outcome.is_some();
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}
