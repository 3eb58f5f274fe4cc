//! A writer's leader. In rounds, it reads the ledger, offers steps to readers, and tells the ranks what to keep.
//! It never touches array bytes.

mod attached_reader;
mod closing;
mod departures;
mod expected_readers;
mod latest_selector;
mod ledger;
mod pause_state;
mod ranks;
mod readers;
mod rounds;
mod subscription_list;

use std::collections::BTreeMap;
use std::sync::Arc;

use attached_reader::Round;
use closing::Closing;
use expected_readers::ExpectedReaders;
use latest_selector::LatestSelector;
use ledger::Ledger;
use pause_state::PauseState;
use ranks::Ranks;
use readers::Readers;
use rounds::RoundTimer;
use slabwire_data::{Error, Result};
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, Time, some_ranks};
use slabwire_peer::{Contact, LinkError, LinkId, News};
use slabwire_wire::message::{Keep, Message};
use slabwire_wire::status::{JobStatus, VariableStatus};
use subscription_list::SubscriptionList;

use crate::settings::{START_GRACE, WriterSettings};

pub struct WriterLeader {
    identity: Identity,
    settings: WriterSettings,
    timer: RoundTimer,
    ranks: Ranks,
    ledger: Ledger,
    readers: Readers,
    expected: ExpectedReaders,
    selector: LatestSelector,
    subscriptions: SubscriptionList,
    pause: PauseState,
    closing: Closing,
    is_over: bool,
    early_loss: Option<EarlyLoss>,
}

/// The leader of a run that was lost as it started stays on for a moment, to tell those who come late. Readers that were
/// waiting for the run would otherwise wait on in vain, and late ranks need the run's id for their spools.
struct EarlyLoss {
    error: Error,
    last_keep: Arc<Keep>,
}

impl WriterLeader {
    pub fn new(identity: &Identity, settings: &WriterSettings) -> Self {
        Self {
            identity: identity.clone(),
            settings: settings.clone(),
            timer: RoundTimer::new(identity.size),
            ranks: Ranks::new(identity.size),
            ledger: Ledger::new(identity.size),
            readers: Readers::new(&identity.job, settings),
            expected: ExpectedReaders::default(),
            selector: LatestSelector::default(),
            subscriptions: SubscriptionList::default(),
            pause: PauseState::default(),
            closing: Closing::new(&identity.job, settings),
            is_over: false,
            early_loss: None,
        }
    }

    fn round(&mut self, now: Time, out: &mut Outbox) {
        self.ledger.settle();
        self.ranks.gather_contacts();
        let is_expecting = self.expected.may_come(&self.readers, now, out);
        self.serve_readers(now, out);
        self.readers.advance_marks(&self.ledger);
        match self.closing.outcome(&self.ledger, &mut self.ranks, &self.readers, is_expecting, now, out) {
            Some(outcome) => drop(self.finish(outcome, out)),
            None => self.publish_keep(is_expecting, now, out),
        }
    }

    /// Readers hear nothing until every rank has joined.
    fn serve_readers(&mut self, now: Time, out: &mut Outbox) {
        let Some(contacts) = &self.ranks.contacts else { return };
        self.pause.resume_if_abandoned(|link| self.readers.attached.contains_key(&link), out);
        let applied_epoch = self.ranks.applied_epoch();
        let round = Round {
            now,
            run: self.run_id(),
            contacts,
            ledger: &self.ledger,
            applied_epoch,
            latest: self.selector.take_confirmed(&self.ledger, applied_epoch),
            is_paused: self.pause.is_paused(),
            ending: self.closing.ending(&self.ledger),
        };
        self.readers.serve(&round, out);
        if let Some(from) = self.readers.latest_wanted_from() {
            self.ranks.needs_epoch |= self.selector.seek(&self.ledger, from, self.ranks.next_epoch());
        }
    }

    /// Works out which steps the ranks are to keep, and tells them.
    fn publish_keep(&mut self, is_expecting: bool, now: Time, out: &mut Outbox) {
        let mut all_pins = Vec::from_iter(self.selector.pins());
        for reader in self.readers.attached.values() {
            all_pins.extend(reader.pins(now, out));
        }
        let mut pins = BTreeMap::new();
        for (step, pin) in all_pins {
            pins.entry(step).and_modify(|strongest| *strongest = pin.max(*strongest)).or_insert(pin);
        }
        let keep = Keep {
            epoch: self.ranks.keep.epoch,
            floor: if is_expecting { 0 } else { self.ledger.newest().unwrap_or(self.ledger.judged) },
            queued_from: self.readers.queued_from(),
            pins,
            until: self.ledger.until(),
            ..self.keep_for_spool()
        };
        self.subscriptions.retain(|link| self.readers.attached.contains_key(&link));
        self.ranks.publish(keep, &mut self.subscriptions, out);
    }

    /// The part of a [`Keep`] that a rank needs for its spool, even after the run has ended.
    fn keep_for_spool(&self) -> Keep {
        let kept = self.readers.kept.clone();
        Keep { run: self.run_id(), kept, kept_from: self.readers.kept_from(), ..Keep::default() }
    }

    fn run_id(&self) -> u64 {
        self.settings.resumed.as_ref().map_or(self.ranks.leader_node(), |resumed| resumed.run)
    }

    /// Ends the run and returns the ranks' last [`Keep`], unless the run is over already.
    fn finish(&mut self, outcome: Result<()>, out: &mut Outbox) -> Option<Arc<Keep>> {
        if std::mem::replace(&mut self.is_over, true) {
            return None;
        }
        let ending = self.closing.ending(&self.ledger).unwrap_or(Ok(()));
        self.readers.dismiss_all(&outcome, ending, &self.ledger, out);
        let until = match &outcome {
            Err(Error::PeerLost { rank, .. }) => self.ledger.ranks.get(*rank).map(|record| record.ended),
            _ => None,
        };
        let last_keep = Arc::new(Keep { until, ..self.keep_for_spool() });
        let outcome = outcome.map(|()| self.ledger.first_void.clone());
        for rank in 0..self.identity.size {
            out.tell_rank(rank, Message::Keep(last_keep.clone()));
            out.tell_rank(rank, Message::Done(outcome.clone()));
        }
        Some(last_keep)
    }

    fn on_reader_message(&mut self, link: LinkId, message: Message, now: Time, out: &mut Outbox) -> Handled {
        match (self.readers.attached.get_mut(&link), message) {
            // This reader will look again, for the next run or for its own narrowed stream.
            (_, Message::Attach { job, after, .. })
                if (after == Some(self.ranks.leader_node()) && self.readers.told_of_end.contains(&job))
                    || self.settings.narrowed.contains(&job) =>
            {
                self.readers.hang_up(link, out)
            }
            (None, Message::Attach { job, policy, .. }) => {
                self.readers.attach(link, job, policy, &mut self.ranks, out)
            }
            (Some(reader), Message::Subscribe(rank, subscriptions)) => {
                let ids = subscriptions.iter().map(|subscription| subscription.id).collect();
                self.subscriptions.enter(link, rank, subscriptions)?;
                reader.on_subscriptions(self.subscriptions.edition, rank, ids);
            }
            (Some(reader), Message::Steer(command)) => {
                self.pause.apply(link, &reader.job, command, self.ledger.manifest.as_deref(), out)
            }
            (_, Message::Demand(demand)) => self.readers.on_demand(link, demand, &self.ledger, now)?,
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }
}

impl Leader for WriterLeader {
    fn on_news(&mut self, news: News, now: Time) {
        if let News::Listed(names) = news {
            self.timer.has_news |= self.expected.on_listed(self.identity.readers_among(&names), now);
        }
    }

    fn on_joined(&mut self, rank: usize, contact: Contact, out: &mut Outbox) {
        if let Some(EarlyLoss { error, last_keep }) = &self.early_loss {
            out.tell_rank(rank, Message::Keep(last_keep.clone()));
            out.tell_rank(rank, Message::Done(Err(error.clone())));
        }
        self.ranks.on_joined(rank, contact);
        self.timer.has_news = true;
    }

    fn on_rank(&mut self, rank: usize, message: Message, now: Time) -> Handled {
        match message {
            Message::Done(_) if self.ledger.ranks[rank].closed => {
                self.timer.has_news |= self.closing.overdue.insert(rank);
                Ok(())
            }
            Message::Report(report) => {
                self.ranks.on_report(rank, report.epoch)?;
                self.timer.has_news = true;
                if report.closed {
                    self.closing.closed_at.get_or_insert(now);
                }
                if report.needs_subscriptions {
                    self.subscriptions.add_recipient(rank);
                }
                self.ledger.enter(rank, report)
            }
            _ => OUT_OF_TURN,
        }
    }

    fn on_rank_lost(&mut self, rank: usize, cause: String, out: &mut Outbox) {
        // An overdue rank has only left. The next round ends the run, with the true reason.
        if self.closing.overdue.contains(&rank) {
            return;
        }
        let step = self.ledger.ranks[rank].next_index;
        let error = Error::PeerLost { job: self.identity.job.clone(), rank, step, cause };
        if let Some(last_keep) = self.finish(Err(error.clone()), out) {
            self.early_loss = Some(EarlyLoss { error, last_keep });
        }
    }

    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled {
        self.timer.has_news = true;
        match input {
            Input::Opened(link, route) => self.readers.on_opened(link, route.link_number),
            Input::Message(link, message) if self.is_over => {
                // A reader that has been told already is looking for the next run, and is not told again.
                if let (Message::Attach { job, .. }, Some(loss)) = (message, &self.early_loss)
                    && self.readers.told_of_end.insert(job)
                {
                    out.send(link, Message::End(Err(loss.error.clone())));
                }
                self.readers.hang_up(link, out)
            }
            Input::Message(link, message) => self.on_reader_message(link, message, now, out)?,
            Input::Closed(link, cause) => {
                if let Some(reader) = self.readers.on_closed(link)
                    && cause == LinkError::Silent
                {
                    self.readers.on_silent(&reader, self.closing.ending(&self.ledger), &self.ledger);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, error: Error, out: &mut Outbox) {
        self.finish(Err(error), out);
        self.early_loss = None;
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.timer.is_wanted(now, out) && !self.is_over && self.timer.try_begin(now, out) {
            self.timer.alarm = out.alarm_of(|out| self.round(now, out));
        }
        self.readers.departures.publish(out);
        if self.early_loss.is_some() {
            let lacks_ranks = self.settings.has_spool && self.ranks.absent().next().is_some();
            if !self.expected.may_come(&self.readers, now, out)
                && (!lacks_ranks || out.is_due(START_GRACE, now))
            {
                self.early_loss = None;
            }
        }
    }

    fn is_live(&self) -> bool {
        !self.is_finished()
    }

    fn is_finished(&self) -> bool {
        self.is_over && self.early_loss.is_none()
    }

    fn status(&self) -> JobStatus {
        let mut state = match some_ranks(self.ranks.absent()) {
            Some(ranks) => format!("waiting for {ranks} to join"),
            None if self.closing.closed_at.is_some() => "closed, and lingering for its readers".to_owned(),
            None if self.pause.is_paused() => "paused by a reader".to_owned(),
            None => "running".to_owned(),
        };
        state.extend(self.ledger.first_void.iter().map(|void| format!("; {void}")));
        let next_index = self.ledger.ranks.iter().map(|record| record.next_index).min();
        JobStatus {
            steps: self.ledger.judged,
            newest: next_index.and_then(|next| next.checked_sub(1)),
            variables: self.ledger.manifest.as_deref().map(VariableStatus::list).unwrap_or_default(),
            readers: self.readers.status(&self.ledger),
            ..self.identity.status(state)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writer::store::Store;

    #[test]
    fn a_rank_whose_linger_ran_out_is_not_lost_and_hides_no_other_loss() {
        let identity = Identity { job: "sim".into(), source: None, launch: String::new(), rank: 0, size: 3 };
        let mut leader = WriterLeader::new(&identity, &WriterSettings::for_tests());
        let out = &mut Outbox::default();
        (0..3).for_each(|rank| leader.on_joined(rank, Contact { node: 1, addresses: Vec::new() }, out));
        let mut store = Store::new(WriterSettings::for_tests());
        store.close(Time::ZERO);
        for message in [Message::Report(store.last_report(false).unwrap()), Message::Done(Ok(None))] {
            leader.on_rank(1, message, Time::ZERO).unwrap();
        }
        leader.on_rank_lost(1, String::new(), out);
        assert!(!leader.is_over);
        leader.on_rank_lost(2, String::new(), out);
        assert!(leader.is_over);
    }
}
