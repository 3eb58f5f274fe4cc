//! A writer's leader. In rounds, it reads the ledger, offers steps to readers, and tells the ranks what to keep.
//! It never touches array bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use slabwire_peer::{Contact, LinkError, LinkId, News};
use tracing::{info, warn};

use super::departures::Departures;
use super::follower::Follower;
use super::helm::Helm;
use super::ledger::Ledger;
use super::picker::Picker;
use super::subscription_list::SubscriptionList;
use crate::settings::WriterSettings;
use slabwire_data::{Error, Policy, Result};
use slabwire_job::Identity;
use slabwire_job::NOTICE;
use slabwire_job::some_ranks;
use slabwire_job::{Handled, Input, Leader, OUT_OF_TURN, Outbox, Time};
use slabwire_wire::message::{Keep, Message};
use slabwire_wire::status::{JobStatus, ReaderStatus, VariableStatus};

/// How long a short run waits for the directory, and for ranks that have not started, when it has no reader.
pub(super) const START_GRACE: Duration = Duration::from_secs(5);

/// How long the first steps wait for readers that were listed before the run. They look twice a second.
const READER_GRACE: Duration = Duration::from_secs(3);

/// A round costs a message to and from each rank. Spacing rounds by this much for each rank bounds the
/// leader's load, whatever the step rate.
const ROUND_PER_RANK: Duration = Duration::from_micros(20);
const SHORTEST_ROUND: Duration = Duration::from_micros(200);

/// Timers tick in milliseconds, so a few rounds may follow each other at once.
const ROUND_SLACK: Duration = Duration::from_millis(2);

pub struct WriterLeader {
    identity: Identity,
    settings: WriterSettings,
    members: Vec<Option<Member>>,
    /// Once every rank has joined.
    contacts: Option<Arc<Vec<Contact>>>,
    ledger: Ledger,
    picker: Picker,
    subscription_list: SubscriptionList,
    helm: Helm,
    keep: Arc<Keep>,
    followers: BTreeMap<LinkId, Follower>,
    /// For each link that is open, the number by which its other end knows it too.
    link_numbers: BTreeMap<LinkId, u64>,
    departures: Departures,
    /// Each `keep_for` reader's first unreleased step.
    kept: BTreeMap<String, u64>,
    /// The readers that have been told how the run ends.
    seen_off: BTreeSet<String>,
    /// Readers that were waiting before the run began, and have not attached yet; `None` until that is known.
    expected: Option<BTreeSet<String>>,
    expected_until: Option<Time>,
    /// When the first rank closed.
    closed_at: Option<Time>,
    /// The ranks that have lingered for as long as they may, and leave.
    overdue: BTreeSet<usize>,
    /// The epoch by which ranks that have not closed show that they are alive.
    roll_call: Option<u64>,
    wants_epoch: bool,
    has_news: bool,
    next_round: Time,
    /// When a round is due with no news.
    alarm: Option<Time>,
    has_given_notice: bool,
    is_over: bool,
    /// Set while a run that was lost as it started is still telling those who come.
    early_loss: Option<EarlyLoss>,
}

/// Readers that were waiting for the run would wait on in vain, and late ranks need the run's id for their spools.
struct EarlyLoss {
    error: Error,
    last_keep: Arc<Keep>,
}

struct Member {
    contact: Contact,
    told: u64,
    applied: u64,
    /// It has used up its turn to report, and gets another with the next [`Keep`].
    is_owed: bool,
}

impl WriterLeader {
    pub fn new(identity: &Identity, settings: &WriterSettings) -> Self {
        Self {
            identity: identity.clone(),
            settings: settings.clone(),
            members: (0..identity.size).map(|_| None).collect(),
            contacts: None,
            ledger: Ledger::new(identity.size),
            picker: Picker::default(),
            subscription_list: SubscriptionList::default(),
            helm: Helm::default(),
            keep: Arc::default(),
            followers: BTreeMap::new(),
            link_numbers: BTreeMap::new(),
            departures: Departures::default(),
            kept: match &settings.resumed {
                Some(resumed) => resumed.marks.clone(),
                None => settings.keep_for.iter().map(|job| (job.clone(), 0)).collect(),
            },
            seen_off: BTreeSet::new(),
            expected: None,
            expected_until: None,
            closed_at: None,
            overdue: BTreeSet::new(),
            roll_call: None,
            wants_epoch: false,
            has_news: true,
            next_round: Time::ZERO,
            alarm: None,
            has_given_notice: false,
            is_over: false,
            early_loss: None,
        }
    }

    fn attach(&mut self, link: LinkId, job: String, policy: Policy, out: &mut Outbox) {
        // The directory has settled that the newcomer is the live one.
        if let Some((&old, _)) = self.followers.iter().find(|(_, follower)| follower.job == job) {
            self.dismiss(old, LinkError::Taken(job.clone()).into(), out);
        }
        info!("reader {job:?} has attached to {:?}", self.identity.job);
        let resume = self.kept.get(&job).copied();
        if resume.is_some() && policy == Policy::Latest {
            warn!(
                "steps are kept for {job:?}, but it skips them, since its policy is \"latest\"; use \"all\""
            );
        }
        let link_number = self.link_numbers.get(&link).copied().unwrap_or_default();
        let mut follower = Follower::new(
            job,
            policy,
            link,
            link_number,
            resume.unwrap_or(self.keep.floor),
            resume.is_some(),
        );
        if policy == Policy::All && resume.is_none() {
            (follower.starts_after, self.wants_epoch) = (Some(self.keep.epoch + 1), true);
        }
        self.followers.insert(link, follower);
    }

    fn dismiss(&mut self, link: LinkId, error: Error, out: &mut Outbox) {
        if let Some(follower) = self.followers.remove(&link).filter(|follower| !follower.is_done()) {
            self.departures.add(&follower, Err(error.clone()));
            out.send(link, Message::End(Err(error)));
        }
        self.hang_up(link, out);
    }

    fn hang_up(&mut self, link: LinkId, out: &mut Outbox) {
        self.link_numbers.remove(&link);
        out.close(link);
    }

    /// A reader whose link has timed out may only be frozen, and will then want to know what has happened.
    fn on_reader_silent(&mut self, reader: &Follower) {
        let job = &self.identity.job;
        let ending = match self.ending() {
            Some(ending) if reader.has_end && reader.has_all_offers() => ending,
            _ => Err(reader.overrun(job).unwrap_or_else(|| Error::PeerLost {
                job: job.clone(),
                rank: 0,
                step: self.ledger.ranks[0].next_index,
                cause: "it went on without this reader, which was silent for longer than peer_timeout".into(),
            })),
        };
        self.departures.add(reader, ending);
    }

    /// Whether readers that were waiting before the run began may still attach.
    fn is_expecting(&mut self, now: Time, out: &mut Outbox) -> bool {
        if let Some(expected) = &mut self.expected {
            let has_come = |job: &String| {
                self.seen_off.contains(job) || self.followers.values().any(|follower| follower.job == *job)
            };
            expected.retain(|job| !has_come(job));
        }
        self.expected.as_ref().is_none_or(|jobs| !jobs.is_empty())
            && !out.is_due(*self.expected_until.get_or_insert(now + START_GRACE), now)
    }

    fn round(&mut self, now: Time, out: &mut Outbox) {
        self.ledger.settle();
        if self.contacts.is_none() {
            let contacts = self.members.iter().map(|member| Some(member.as_ref()?.contact.clone()));
            self.contacts = contacts.collect::<Option<_>>().map(Arc::new);
        }
        let is_expecting = self.is_expecting(now, out);
        self.serve_followers(now, out);
        for (job, first) in &mut self.kept {
            let follower = self.followers.values().find(|follower| follower.job == *job);
            *first = self.ledger.past_aborted(follower.map_or(*first, Follower::mark));
        }
        match self.outcome(is_expecting, now, out) {
            Some(outcome) => drop(self.finish(outcome, out)),
            None => self.publish(is_expecting, now, out),
        }
    }

    fn serve_followers(&mut self, now: Time, out: &mut Outbox) {
        let (Some(contacts), run) = (&self.contacts, self.run()) else { return };
        let (ledger, applied, until, ending) = (&self.ledger, self.applied(), self.until(), self.ending());
        let sure = self.picker.settle(ledger, applied, until);
        let (mut overrun, is_paused) =
            (Vec::new(), self.helm.review(|link| self.followers.contains_key(&link), out));
        for (&link, follower) in self.followers.iter_mut().filter(|(_, follower)| !follower.has_end) {
            if !std::mem::replace(&mut follower.knows_run, true) {
                out.send(link, Message::Run { id: run, contacts: contacts.clone() });
            }
            follower.greet(ledger, is_paused, out);
            if follower.starts_after.take_if(|epoch| *epoch <= applied).is_some() {
                follower.pass_over(ledger.unbroken_from());
            }
            match follower.policy {
                Policy::All if follower.starts_after.is_some() => continue,
                Policy::All => {
                    if let Err(step) = follower.offer_all(ledger, now, out) {
                        overrun.push((link, follower.job.clone(), step));
                        continue;
                    }
                }
                Policy::Latest => follower.offer_latest(sure, ledger, now, out),
            }
            // An error ends a reader at once, so it waits until the reader has what there is.
            if let Some(ending) = &ending
                && !follower.has_more(ledger)
                && (ending.is_ok() || follower.has_had_everything())
            {
                follower.pass_over(ledger.judged);
                follower.has_end = true;
                self.seen_off.insert(follower.job.clone());
                out.send(link, Message::End(ending.clone()));
            }
        }
        if let Some(from) = self
            .followers
            .values()
            .filter(|follower| follower.is_hungry())
            .map(|follower| follower.next)
            .min()
        {
            self.wants_epoch |= self.picker.seek(ledger, from, until, self.keep.epoch + 1);
        }
        for (link, reader, step) in overrun {
            warn!("reader {reader:?} has fallen too far behind, and is dropped at step {step}");
            self.dismiss(link, Error::Overrun { job: self.identity.job.clone(), step }, out);
        }
    }

    /// Sends the ranks their [`Keep`]. A rank that has not answered the last one is not sent another.
    fn publish(&mut self, is_expecting: bool, now: Time, out: &mut Outbox) {
        let mut pins = BTreeMap::new();
        let held: Vec<_> = self
            .followers
            .values()
            .flat_map(|follower| follower.pins(now, out).collect::<Vec<_>>())
            .collect();
        for (step, pin) in held.into_iter().chain(self.picker.pins()) {
            pins.entry(step).and_modify(|held| *held = pin.max(*held)).or_insert(pin);
        }
        let queueing =
            self.followers.values().filter(|follower| follower.policy == Policy::All && !follower.is_kept);
        let keep = Keep {
            epoch: self.keep.epoch,
            floor: if is_expecting { 0 } else { self.ledger.newest().unwrap_or(self.ledger.judged) },
            queued_from: queueing.map(Follower::first_unarrived).min(),
            kept_from: self.kept.values().copied().min(),
            pins,
            until: self.until(),
            run: self.run(),
            kept: self.kept.clone(),
        };
        self.subscription_list.keep(|link| self.followers.contains_key(&link));
        let mut wanted = None;
        if std::mem::take(&mut self.wants_epoch) | self.subscription_list.take_news() || keep != *self.keep {
            self.keep = Arc::new(Keep { epoch: keep.epoch + 1, ..keep });
        }
        for (rank, member) in self.members.iter_mut().enumerate() {
            if let Some(member) = member
                && (member.is_owed || (member.told < self.keep.epoch && member.applied == member.told))
            {
                (member.is_owed, member.told) = (false, self.keep.epoch);
                self.subscription_list.tell(rank, &mut wanted, out);
                out.tell_rank(rank, Message::Keep(self.keep.clone()));
            }
        }
    }

    fn node(&self) -> u64 {
        self.members[0].as_ref().map_or(0, |member| member.contact.node)
    }

    fn run(&self) -> u64 {
        self.settings.resumed.as_ref().map_or(self.node(), |resumed| resumed.run)
    }

    /// The epoch that every rank that has joined has applied.
    fn applied(&self) -> u64 {
        self.members.iter().flatten().map(|member| member.applied).min().unwrap_or_default()
    }

    fn until(&self) -> Option<u64> {
        self.ledger.first_closed().map(|(_, ended)| ended)
    }

    /// How the stream ends, once no more steps can become whole.
    fn ending(&self) -> Option<Result<()>> {
        let (first, steps) = self.ledger.first_closed().filter(|&(_, steps)| self.ledger.judged >= steps)?;
        if let Some(rank) = self.ledger.ranks.iter().position(|account| account.ended > steps) {
            let job = &self.identity.job;
            return Some(Err(Error::Usage(format!(
                "rank {first} of job {job:?} closed after {steps} steps, but rank {rank} went on; every rank must end every step"
            ))));
        }
        let ending = self.settings.resumed.as_ref().and_then(|resumed| resumed.ending.clone());
        self.ledger.ranks.iter().all(|account| account.closed).then_some(ending.map_or(Ok(()), Err))
    }

    /// How the run ends, if it is time.
    fn outcome(&mut self, is_expecting: bool, now: Time, out: &mut Outbox) -> Option<Result<()>> {
        let (closed_at, until) = self.closed_at.zip(self.until())?;
        let behind = self.kept.iter().filter(|(_, first)| **first < until);
        let undelivered = behind.clone().map(|(_, first)| until - first).max();
        // Ranks that start late still need the run's id for their spools.
        let is_gathering = self.contacts.is_none() && self.settings.has_spool;
        let linger = self.settings.linger.max(START_GRACE * u32::from(is_gathering));
        if !self.overdue.is_empty() || out.is_due(closed_at + linger, now) {
            if let Some(rank) = self.members.iter().position(Option::is_none)
                && !(self.followers.is_empty() && self.kept.is_empty())
            {
                let (job, cause) = (self.identity.job.clone(), "it never reached rank 0".to_owned());
                return Some(Err(Error::PeerLost { job, rank, step: 0, cause }));
            }
            return Some(match undelivered {
                Some(steps) => {
                    Err(Error::Undelivered { readers: behind.map(|(job, _)| job.clone()).collect(), steps })
                }
                None => self.ending().unwrap_or(Ok(())),
            });
        }
        if is_expecting || undelivered.is_some() || !self.followers.values().all(Follower::may_be_left) {
            if !self.has_given_notice
                && self.settings.resumed.is_none()
                && out.is_due(closed_at + START_GRACE, now)
            {
                self.has_given_notice = true;
                let attached = self.followers.values().map(|follower| &follower.job);
                let readers: BTreeSet<_> = attached.chain(behind.map(|(job, _)| job)).collect();
                let (job, linger) = (&self.identity.job, self.settings.linger);
                info!(target: NOTICE, "{job} waits for {readers:?} to take its last steps, for at most linger = {linger:?}");
            }
            return None;
        }
        if self.ledger.ranks.iter().all(|account| account.closed) {
            return self.ending();
        }
        // Nobody reads, so the first rank to close need not wait for the last, only learn that it is alive.
        if !out.is_due(closed_at + START_GRACE, now) {
            return None;
        }
        self.wants_epoch |= self.roll_call.is_none();
        let roll_call = *self.roll_call.get_or_insert(self.keep.epoch + 1);
        (self.applied() >= roll_call).then(|| self.ending().unwrap_or(Ok(())))
    }

    /// Ends the run, unless it is over already. Returns the last [`Keep`] of the ranks.
    fn finish(&mut self, outcome: Result<()>, out: &mut Outbox) -> Option<Arc<Keep>> {
        if std::mem::replace(&mut self.is_over, true) {
            return None;
        }
        if matches!(outcome, Ok(()) | Err(Error::Undelivered { .. })) {
            self.departures.on_closed(self.ledger.judged);
        }
        while let Some((&link, follower)) = self.followers.first_key_value() {
            self.seen_off.insert(follower.job.clone());
            let steps = self.ledger.judged.saturating_sub(follower.first_unreleased());
            let late = match self.ledger.ranks.iter().position(|account| !account.closed) {
                Some(rank) => Error::PeerLost {
                    job: self.identity.job.clone(),
                    rank,
                    step: self.ledger.ranks[rank].next_index,
                    cause: "another rank closed, and `linger` ran out before this one did".to_owned(),
                },
                None => Error::Undelivered { readers: vec![follower.job.clone()], steps },
            };
            match &outcome {
                Err(lost @ (Error::PeerLost { .. } | Error::Duplicate(_))) => {
                    self.dismiss(link, lost.clone(), out)
                }
                _ if follower.has_end && follower.has_all_offers() => {
                    self.departures.add(follower, self.ending().unwrap_or(Ok(())));
                    self.followers.remove(&link);
                    self.hang_up(link, out);
                }
                _ => {
                    warn!("{late}");
                    let overrun = follower.overrun(&self.identity.job);
                    let error = overrun.filter(|_| matches!(late, Error::Undelivered { .. })).unwrap_or(late);
                    self.dismiss(link, error, out);
                }
            }
        }
        self.departures.publish(out);
        let until = match &outcome {
            Err(Error::PeerLost { rank, .. }) => self.ledger.ranks.get(*rank).map(|account| account.ended),
            _ => None,
        };
        let outcome = outcome.map(|()| self.ledger.first_void.clone());
        let (run, kept, kept_from) = (self.run(), self.kept.clone(), self.kept.values().copied().min());
        let last = Arc::new(Keep { run, kept, kept_from, until, ..Keep::default() });
        for rank in 0..self.members.len() {
            out.tell_rank(rank, Message::Keep(last.clone()));
            out.tell_rank(rank, Message::Done(outcome.clone()));
        }
        Some(last)
    }
}

impl Leader for WriterLeader {
    fn on_news(&mut self, news: News, now: Time) {
        if let (News::Listed(names), None) = (news, &self.expected) {
            let readers = self.identity.readers_among(&names).map(str::to_owned);
            (self.expected, self.has_news) = (Some(readers.collect()), true);
            self.expected_until = Some(now + READER_GRACE);
        }
    }

    fn on_joined(&mut self, rank: usize, contact: Contact, out: &mut Outbox) {
        if let Some(EarlyLoss { error, last_keep }) = &self.early_loss {
            out.tell_rank(rank, Message::Keep(last_keep.clone()));
            out.tell_rank(rank, Message::Done(Err(error.clone())));
        }
        self.members[rank] = Some(Member { contact, told: 0, applied: 0, is_owed: true });
        self.has_news = true;
    }

    fn on_rank(&mut self, rank: usize, message: Message, now: Time) -> Handled {
        if matches!(message, Message::Done(_)) && self.ledger.ranks[rank].closed {
            self.has_news |= self.overdue.insert(rank);
            return Ok(());
        }
        let (Message::Report(report), Some(member)) = (message, &mut self.members[rank]) else {
            return OUT_OF_TURN;
        };
        (member.applied, member.is_owed, self.has_news) = (report.epoch, true, true);
        if report.closed {
            self.closed_at.get_or_insert(now);
        }
        if report.is_curious {
            self.subscription_list.add_curious(rank);
        }
        self.ledger.enter(rank, report)
    }

    fn on_rank_lost(&mut self, rank: usize, cause: String, out: &mut Outbox) {
        // The next round ends the run, with the true reason.
        if self.overdue.contains(&rank) {
            return;
        }
        let step = self.ledger.ranks[rank].next_index;
        let error = Error::PeerLost { job: self.identity.job.clone(), rank, step, cause };
        if let Some(last_keep) = self.finish(Err(error.clone()), out) {
            self.early_loss = Some(EarlyLoss { error, last_keep });
        }
    }

    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled {
        self.has_news = true;
        match input {
            Input::Opened(link, route) => drop(self.link_numbers.insert(link, route.link_number)),
            Input::Message(link, message) if self.is_over => {
                // One that has been told already is looking for the next run.
                if let (Message::Attach { job, .. }, Some(loss)) = (message, &self.early_loss)
                    && self.seen_off.insert(job)
                {
                    out.send(link, Message::End(Err(loss.error.clone())));
                }
                self.hang_up(link, out)
            }
            // That reader looks again: for its own narrowed stream, or for the next run.
            Input::Message(link, Message::Attach { job, after, .. })
                if (after == Some(self.node()) && self.seen_off.contains(&job))
                    || self.settings.narrowed.contains(&job) =>
            {
                self.hang_up(link, out)
            }
            Input::Message(link, message) => match (self.followers.get_mut(&link), message) {
                (None, Message::Attach { job, policy, .. }) => self.attach(link, job, policy, out),
                (Some(follower), Message::Subscribe(rank, subscriptions)) => {
                    let ids = subscriptions.iter().map(|subscription| subscription.id).collect();
                    self.subscription_list.enter(link, rank, subscriptions)?;
                    follower.on_subscriptions(self.subscription_list.edition, rank, ids);
                }
                (Some(follower), Message::Steer(order)) => {
                    self.helm.obey((link, &follower.job), order, self.ledger.manifest.as_deref(), out)
                }
                (Some(follower), Message::Demand(demand)) => {
                    follower.on_demand(demand, &self.ledger, now)?;
                    if let Some(first) = self.kept.get_mut(&follower.job) {
                        *first = follower.mark();
                    }
                }
                _ => return OUT_OF_TURN,
            },
            Input::Closed(link, cause) => {
                self.link_numbers.remove(&link);
                if let Some(follower) = self.followers.remove(&link) {
                    info!("reader {:?} has left {:?}", follower.job, self.identity.job);
                    if cause == LinkError::Silent {
                        self.on_reader_silent(&follower);
                    }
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
        let is_wanted = self.has_news || self.alarm.is_some_and(|alarm| out.is_due(alarm, now));
        if !self.is_over && is_wanted && out.is_due(self.next_round, now) {
            self.has_news = false;
            self.next_round = self.next_round.max(now.saturating_sub(ROUND_SLACK))
                + SHORTEST_ROUND.max(ROUND_PER_RANK * self.members.len() as u32);
            self.alarm = out.alarm_of(|out| self.round(now, out));
        }
        self.departures.publish(out);
        if self.early_loss.is_some() {
            let lacks_ranks = self.settings.has_spool && self.members.iter().any(Option::is_none);
            if !self.is_expecting(now, out) && (!lacks_ranks || out.is_due(START_GRACE, now)) {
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
        let absent = some_ranks(
            self.members.iter().enumerate().filter(|(_, member)| member.is_none()).map(|(rank, _)| rank),
        );
        let mut state = match absent {
            Some(ranks) => format!("waiting for {ranks} to join"),
            None if self.closed_at.is_some() => "closed, and lingering for its readers".to_owned(),
            None if self.helm.is_paused() => "paused by a reader".to_owned(),
            None => "running".to_owned(),
        };
        state.extend(self.ledger.first_void.iter().map(|void| format!("; {void}")));
        let lag = |from: u64| self.ledger.judged.saturating_sub(from);
        let attached = self.followers.values().map(|f| ReaderStatus {
            job: f.job.clone(),
            policy: Some(f.policy),
            lag: lag(f.first_unarrived()),
        });
        let awaited =
            self.kept.iter().filter(|(job, _)| self.followers.values().all(|follower| follower.job != **job));
        let awaited =
            awaited.map(|(job, first)| ReaderStatus { job: job.clone(), policy: None, lag: lag(*first) });
        JobStatus {
            steps: self.ledger.judged,
            newest: self
                .ledger
                .ranks
                .iter()
                .map(|account| account.next_index)
                .min()
                .and_then(|next| next.checked_sub(1)),
            variables: self.ledger.manifest.as_deref().map(VariableStatus::list).unwrap_or_default(),
            readers: attached.chain(awaited).collect(),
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
        let (mut leader, out) =
            (WriterLeader::new(&identity, &WriterSettings::for_tests()), &mut Outbox::default());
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
