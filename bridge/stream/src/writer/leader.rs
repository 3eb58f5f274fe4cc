//! A writer's leader. In rounds, it reads the ledger, offers steps to readers, and tells the ranks what to keep.
//! It never touches array bytes.

mod attached_reader;
mod briefing;
mod closing;
mod departures;
mod expected_readers;
mod latest_selector;
mod ledger;
mod pause_state;
mod readers;
mod subscription_list;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use attached_reader::Round;
use closing::Closing;
use expected_readers::ExpectedReaders;
use latest_selector::LatestSelector;
use ledger::Ledger;
use pause_state::PauseState;
use readers::Readers;
use slabwire_data::{Error, Result};
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, RoundTimer, Time};
use slabwire_peer::{Contact, LinkError, LinkId, News};
use slabwire_wire::message::Message;
use slabwire_wire::report::{Keep, RankCount};
use slabwire_wire::status::{JobStatus, VariableStatus};
use subscription_list::SubscriptionList;

use crate::settings::{START_GRACE, WriterSettings};

/// The least time between two rounds.
const ROUND_SPACING: Duration = Duration::from_micros(200);

pub struct WriterLeader {
    identity: Identity,
    settings: WriterSettings,
    timer: RoundTimer,
    ledger: Ledger,
    readers: Readers,
    expected: ExpectedReaders,
    selector: LatestSelector,
    subscriptions: SubscriptionList,
    pause: PauseState,
    closing: Closing,
    is_over: bool,
    /// The leader of a run that was lost as it started stays on for a moment, to tell those who come late. Readers that
    /// were waiting for the run would otherwise wait on in vain, and late ranks need the run's id for their spools.
    early_loss: Option<Error>,
}

impl WriterLeader {
    pub fn new(identity: &Identity, contact: Contact, settings: &WriterSettings) -> Self {
        // A replay does not look through its spool. Its last step alone stands for the run.
        let seen = settings.resumed.as_ref().map_or(0, |resumed| resumed.steps.end.saturating_sub(1));
        Self {
            identity: identity.clone(),
            settings: settings.clone(),
            timer: RoundTimer::new(ROUND_SPACING),
            ledger: Ledger::new(identity.size, contact, seen),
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
        let is_expecting = self.expected.may_come(&self.readers, now, out);
        // Readers hear nothing until every rank has joined.
        if self.ledger.absent.is_none() {
            self.serve_readers(now, out);
        }
        self.readers.advance_marks(&self.ledger);
        match self.closing.outcome(&mut self.ledger, &self.readers, is_expecting, now, out) {
            Some(outcome) => self.finish(outcome, None, out),
            None => self.publish_keep(is_expecting, now, out),
        }
    }

    fn serve_readers(&mut self, now: Time, out: &mut Outbox) {
        self.pause.resume_if_abandoned(|link| self.readers.attached.contains_key(&link), out);
        let round = Round {
            now,
            run: self.run_id(),
            ledger: &self.ledger,
            latest: self.selector.take_confirmed(&self.ledger),
            is_paused: self.pause.is_paused(),
            ending: self.closing.ending(&self.ledger),
        };
        self.readers.serve(&round, out);
        if let Some(from) = self.readers.latest_wanted_from() {
            self.ledger.needs_epoch |= self.selector.seek(&self.ledger, from);
        }
    }

    /// Works out which steps the ranks are to keep and to describe, and tells them.
    fn publish_keep(&mut self, is_expecting: bool, now: Time, out: &mut Outbox) {
        let mut all_pins = Vec::from_iter(self.selector.pins());
        let mut described = Vec::from_iter(all_pins.iter().map(|&(step, _)| step..step + 1));
        described.extend(self.readers.steps_to_describe().chain(self.ledger.steps_to_describe()));
        for reader in self.readers.attached.values() {
            all_pins.extend(reader.pins(now, out));
        }
        let mut pins = BTreeMap::new();
        for (step, pin) in all_pins {
            pins.entry(step).and_modify(|strongest| *strongest = pin.max(*strongest)).or_insert(pin);
        }
        let keep = Keep {
            epoch: self.ledger.keep.epoch,
            floor: if is_expecting { 0 } else { self.ledger.floor() },
            queued_from: self.readers.queued_from(),
            pins,
            until: self.ledger.until(),
            described,
            is_flat: self.readers.attached.values().any(|reader| reader.needs_flat()),
            ..self.keep_for_spool()
        };
        self.subscriptions.retain(|link| self.readers.attached.contains_key(&link));
        if self.ledger.needs_subscriptions() {
            self.ledger.needs_epoch |= self.subscriptions.update_list();
        }
        self.ledger.publish(keep, self.subscriptions.list(), out);
    }

    /// The part of a [`Keep`] that a rank needs for its spool, even after the run has ended.
    fn keep_for_spool(&self) -> Keep {
        let kept = self.readers.kept.clone();
        Keep { run: self.run_id(), kept, kept_from: self.readers.kept_from(), ..Keep::default() }
    }

    fn run_id(&self) -> u64 {
        self.settings.resumed.as_ref().map_or(self.ledger.leader_node(), |resumed| resumed.run)
    }

    /// Ends the run, unless it is over already. If a rank is lost, `until` is the number of steps that it had ended.
    fn finish(&mut self, outcome: Result<()>, until: Option<u64>, out: &mut Outbox) {
        if std::mem::replace(&mut self.is_over, true) {
            return;
        }
        let ending = self.closing.ending(&self.ledger).unwrap_or(Ok(()));
        self.readers.dismiss_all(&outcome, ending, &self.ledger, out);
        let until = until.or(matches!(outcome, Err(Error::PeerLost { .. })).then(|| self.ledger.ended()));
        out.tell_ranks(Message::Keep(Arc::new(self.keep_for_spool().at_end(until))));
        out.tell_ranks(Message::Done(outcome.map(|()| self.ledger.first_void.clone())));
    }

    fn on_reader_message(&mut self, link: LinkId, message: Message, now: Time, out: &mut Outbox) -> Handled {
        match (self.readers.attached.get_mut(&link), message) {
            // This reader will look again, for the next run or for its own narrowed stream.
            (_, Message::Attach { job, after, .. })
                if (after == Some(self.ledger.leader_node()) && self.readers.told_of_end.contains(&job))
                    || self.settings.narrowed.contains(&job) =>
            {
                self.readers.hang_up(link, out)
            }
            (None, Message::Attach { job, policy, .. }) => {
                self.readers.attach(link, job, policy, &mut self.ledger, out)
            }
            (Some(reader), Message::Subscribe(rank, subscriptions)) => {
                let ids = subscriptions.iter().map(|subscription| subscription.id).collect();
                match self.subscriptions.enter(link, rank, subscriptions)? {
                    Ok(()) => reader.on_subscriptions(self.subscriptions.edition, rank, ids),
                    Err(refusal) => self.readers.dismiss(link, refusal, out),
                }
            }
            (Some(reader), Message::Steer(command)) => {
                let controls = self.ledger.newest_outline().map(|outline| outline.controls.clone());
                self.pause.apply(link, &reader.job, command, &controls.unwrap_or_default(), out)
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

    fn on_absent(&mut self, ranks: Option<RankCount>) {
        self.ledger.absent = ranks;
        if ranks.is_none() {
            self.readers.on_all_joined(&mut self.ledger);
        }
        self.timer.has_news = true;
    }

    fn on_ranks(&mut self, message: Message, now: Time, out: &mut Outbox) -> Handled {
        self.timer.has_news = true;
        match message {
            Message::Report(report) => {
                if report.holdings.first_closed.is_some() {
                    self.closing.closed_at.get_or_insert(now);
                }
                self.ledger.enter(*report)?;
            }
            Message::Done(_) => self.closing.is_overdue = true,
            Message::Lost { .. } if self.is_over => {}
            Message::Lost { error, ended } => {
                self.finish(Err(error.clone()), Some(ended), out);
                self.early_loss = Some(error);
            }
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled {
        self.timer.has_news = true;
        match input {
            Input::Opened(link, route) => self.readers.on_opened(link, route),
            Input::Message(link, message) if self.is_over => {
                // A reader that has been told already is looking for the next run, and is not told again.
                if let (Message::Attach { job, .. }, Some(loss)) = (message, &self.early_loss)
                    && self.readers.told_of_end.insert(job)
                {
                    out.send(link, Message::End(Err(loss.clone())));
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
        self.finish(Err(error), None, out);
        self.early_loss = None;
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.timer.is_wanted(now, out) && !self.is_over && self.timer.try_begin(now, out) {
            self.timer.alarm = out.alarm_of(|out| self.round(now, out));
        }
        self.readers.departures.publish(out);
        if self.early_loss.is_some() {
            let lacks_ranks = self.settings.has_spool && self.ledger.absent.is_some();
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
        let mut state = match self.ledger.absent {
            Some(ranks) => format!("waiting for {ranks} to join"),
            None if self.closing.closed_at.is_some() => "closed, and lingering for its readers".to_owned(),
            None if self.pause.is_paused() => "paused by a reader".to_owned(),
            None => "running".to_owned(),
        };
        state.extend(self.ledger.first_void.iter().map(|void| format!("; {void}")));
        JobStatus {
            steps: self.ledger.ended(),
            newest: self.ledger.holdings().next_index.checked_sub(1),
            variables: self
                .ledger
                .newest_outline()
                .map(|outline| VariableStatus::list(outline))
                .unwrap_or_default(),
            readers: self.readers.status(&self.ledger),
            ..self.identity.status(state)
        }
    }
}
