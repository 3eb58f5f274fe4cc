//! A reader's leader. It attaches to the writer, passes offers on to its ranks, and commits a step when every
//! rank holds it. So all ranks get the same steps.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use slabwire_data::steering::SteerCommand;
use slabwire_data::subscription::Subscription;
use slabwire_data::{Error, Policy, Result};
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, Time, Violation, some_ranks};
use slabwire_peer::{Contact, LinkError, LinkId, News, Route};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::message::{ALL_WINDOW, Demand, Message, Progress};
use slabwire_wire::status::JobStatus;
use slabwire_wire::v1;
use tracing::info;

use crate::settings::ReaderSettings;

/// The most offers that a `latest` reader may have unreleased. [`ALL_WINDOW`] is the same for the policy `all`.
const LATEST_WINDOW: u64 = 8;

/// A `latest` reader that keeps up has one step arriving while the next is asked for. Further steps would only
/// grow stale.
const LATEST_AHEAD: u64 = 2;

/// A step that has waited less than this, or than twice its own transfer, is not worth replacing.
const MIN_FRESH_FOR: Duration = Duration::from_millis(5);

/// When a rank loses a writer rank or a step, the writer's leader is given this long to name the true cause.
const FAULT_GRACE: Duration = Duration::from_millis(500);

/// When the link to the writer's leader ends without a word, the directory is given this long to bring its note.
const NOTE_GRACE: Duration = Duration::from_secs(1);

/// Rank 0 waits at least this long for the other ranks to close. A coupling with a spool may well set `linger` to 0
/// for its writer's sake, but reader ranks still end moments apart.
const MIN_LINGER: Duration = Duration::from_secs(10);

/// After this long without the writer, the log says so, once.
const NOTICE_AFTER: Duration = Duration::from_secs(2);

pub struct ReaderLeader {
    identity: Identity,
    source: String,
    policy: Policy,
    linger: Duration,
    ends_when_replaced: bool,
    /// The writer's leader that this job has followed to its end.
    after: Option<u64>,
    /// Each rank's progress, which is `None` until the rank has joined.
    ranks: Vec<Option<Progress>>,
    is_listed: bool,
    /// Why the directory has not led to the writer yet.
    obstacle: Option<String>,
    link: Option<LinkId>,
    route: Option<Route>,
    /// The number that both ends have for that link. It picks this reader's entry from the note that a writer leaves.
    link_number: Option<u64>,
    /// Whether it has looked for the writer before, so that another search counts as a retry.
    has_searched: bool,
    /// The number of ranks that the writer has, once it has described its run.
    writer_ranks: Option<usize>,
    /// The offers from `decided` on.
    pending: VecDeque<PendingOffer>,
    /// Offers below this are committed or dropped.
    decided: u64,
    /// One above the last offer that was committed.
    committed: u64,
    pace: Pace,
    /// The writer has a newer step than the last one offered.
    is_superseded: bool,
    /// The demand that was last sent to the writer.
    demand: Demand,
    /// The writer's numbers for the steps that are offered and not released.
    unreleased: VecDeque<u64>,
    /// The number of the first step that was released though some rank did not get it.
    first_missed: Option<u64>,
    /// Each rank's subscriptions, until they are sent to the writer.
    subscriptions: BTreeMap<usize, Vec<Subscription>>,
    /// The steering commands that the next poll sends to the writer.
    commands: Vec<SteerCommand>,
    /// How many steps have been committed.
    steps: u64,
    /// The writer's index of the last of them.
    newest: Option<u64>,
    /// One above the writer's index of the last offer, for errors to name.
    next_index: u64,
    /// How the writer ended the stream. After a good end, the ranks are told only once no offer is pending.
    ending: Option<Result<()>>,
    /// The loss of a writer rank or a step, and when it counts unless the writer names another cause.
    fault: Option<(Error, Time)>,
    /// The end that the ranks have been told of.
    end: Option<Result<()>>,
    /// When rank 0 closed its reader.
    left_at: Option<Time>,
    /// What the ranks were last told that they are waiting for.
    announced: String,
    has_given_notice: bool,
    is_finished: bool,
}

/// An offer that is neither committed nor dropped yet.
struct PendingOffer {
    index: u64,
    offered_at: Time,
    arrived_at: Option<Time>,
    is_gone: bool,
}

/// Whether a `latest` reader comes back so soon that a step fetched ahead is still fresh. A slower one is
/// sent a step only when it asks, so that it gets the newest, and no bytes are wasted on it.
#[derive(Default)]
struct Pace {
    is_fast: bool,
    /// The reader counts as fast if it wants its next step by this time, when a step fetched ahead goes stale.
    back_by: Option<Time>,
}

impl ReaderLeader {
    pub fn new(
        identity: &Identity,
        source: &str,
        policy: Policy,
        after: Option<u64>,
        settings: &ReaderSettings,
    ) -> Self {
        Self {
            identity: identity.clone(),
            source: source.to_owned(),
            policy,
            linger: settings.linger.max(MIN_LINGER),
            ends_when_replaced: settings.ends_when_replaced,
            after,
            ranks: vec![None; identity.size],
            is_listed: false,
            obstacle: None,
            link: None,
            route: None,
            link_number: None,
            has_searched: false,
            writer_ranks: None,
            pending: VecDeque::new(),
            decided: 0,
            committed: 0,
            pace: Pace::default(),
            is_superseded: false,
            demand: Demand::default(),
            unreleased: VecDeque::new(),
            first_missed: None,
            subscriptions: BTreeMap::new(),
            commands: Vec::new(),
            steps: 0,
            newest: None,
            next_index: 0,
            ending: None,
            fault: None,
            end: None,
            left_at: None,
            announced: String::new(),
            has_given_notice: false,
            is_finished: false,
        }
    }

    /// The ranks that have joined and not left.
    fn present(&self) -> impl Iterator<Item = &Progress> + Clone {
        self.ranks.iter().flatten().filter(|rank| !rank.left)
    }

    fn offered(&self) -> u64 {
        self.decided + self.pending.len() as u64
    }

    /// Whether a rank is waiting for a step beyond those that are committed.
    fn is_wanted(&self) -> bool {
        self.present().any(|rank| rank.wants.is_some_and(|after| after >= self.committed))
    }

    fn tell_ranks(&self, message: &Message, out: &mut Outbox) {
        let present =
            self.ranks.iter().enumerate().filter(|(_, rank)| rank.as_ref().is_some_and(|rank| !rank.left));
        present.for_each(|(rank, _)| out.tell_rank(rank, message.clone()));
    }

    fn on_writer(&mut self, mut message: Message, now: Time, out: &mut Outbox) -> Handled {
        match (&mut message, self.writer_ranks) {
            _ if self.end.is_some() => return Ok(()),
            (Message::Run { contacts, .. }, None) => self.writer_ranks = Some(contacts.len()),
            (Message::Manifest(manifest), Some(ranks)) if manifest.is_sound(ranks) => {}
            (Message::Offer(offer), Some(_)) if self.offered() < self.demand.credit => {
                offer.age =
                    offer.age.saturating_add(self.route.map_or(Duration::ZERO, |route| route.round_trip / 2));
                self.unreleased.push_back(offer.step);
                self.pending.push_back(PendingOffer {
                    index: offer.index,
                    offered_at: now,
                    arrived_at: None,
                    is_gone: false,
                });
                self.is_superseded = false;
                self.next_index = offer.index.saturating_add(1);
            }
            (&mut Message::Granted(rank, _), _) => {
                out.tell_rank(rank, message);
                return Ok(());
            }
            (Message::Paused(_), _) => {}
            (Message::Newer, _) => {
                self.is_superseded = true;
                return Ok(());
            }
            (Message::End(ending), _) => {
                self.ending = Some(ending.clone());
                return Ok(());
            }
            _ => return OUT_OF_TURN,
        }
        self.tell_ranks(&message, out);
        Ok(())
    }

    fn on_writer_closed(&mut self, cause: LinkError, now: Time) {
        // A leader that hangs up before it has described its run is not the one to read from, and the search goes on.
        let was_attached =
            self.writer_ranks.is_some() || (self.route.is_some() && cause != LinkError::Finished);
        self.link = None;
        self.route = None;
        if cause.is_refusal() {
            self.ending = Some(Err(cause.into()));
        } else if was_attached && self.ending.is_none() {
            self.fault = Some((self.writer_lost(cause.to_string()), now + NOTE_GRACE));
        } else if let Some((_, due)) = &mut self.fault {
            *due = now + NOTE_GRACE;
        }
    }

    fn writer_lost(&self, cause: String) -> Error {
        Error::PeerLost { job: self.source.clone(), rank: 0, step: self.next_index, cause }
    }

    /// Commits or drops the offers that have arrived on all ranks, as the policy says.
    fn decide(&mut self, now: Time, out: &mut Outbox) {
        let Some(arrived) = self.present().map(|rank| rank.arrived).min() else { return };
        let arrived = arrived.saturating_sub(self.decided) as usize;
        self.pending.iter_mut().take(arrived).for_each(|offer| _ = offer.arrived_at.get_or_insert(now));
        let gone_first = |pending: &VecDeque<PendingOffer>| {
            pending.front().is_some_and(|offer| offer.is_gone && offer.arrived_at.is_some())
        };
        if self.policy == Policy::All {
            self.commit(0, self.pending.iter().take(arrived).take_while(|offer| !offer.is_gone).count(), out);
            if gone_first(&self.pending) && self.fault.is_none() {
                let overrun = Error::Overrun { job: self.source.clone(), step: self.pending[0].index };
                self.fault = Some((overrun, now + FAULT_GRACE));
                out.poll_at(now + FAULT_GRACE);
            }
            return;
        }
        let is_failing = matches!(self.ending, Some(Err(_)));
        if self.is_wanted() || is_failing {
            if let Some(back_by) = self.pace.back_by.take() {
                self.pace.is_fast = now <= back_by;
            }
            if let Some(newest) = self.pending.iter().take(arrived).rposition(|offer| !offer.is_gone) {
                let PendingOffer { offered_at, arrived_at, .. } = self.pending[newest];
                let arrived_at = arrived_at.unwrap_or(now);
                let fresh_for = MIN_FRESH_FOR.max(2 * (arrived_at - offered_at));
                let has_successor = self.is_superseded || newest + 1 < self.pending.len();
                if has_successor && now > arrived_at + fresh_for && !is_failing {
                    self.commit(newest + 1, 0, out);
                } else {
                    self.pace.back_by = Some(now + fresh_for);
                    self.commit(newest, 1, out);
                }
            }
        }
        while gone_first(&self.pending) {
            self.commit(1, 0, out);
        }
    }

    /// Drops the first `dropped` undecided offers, and commits the `count` after them.
    fn commit(&mut self, dropped: usize, count: usize, out: &mut Outbox) {
        let Some(last) = self.pending.drain(..dropped + count).next_back() else { return };
        let first = self.decided + dropped as u64;
        self.decided = first + count as u64;
        if count > 0 {
            self.committed = self.decided;
            self.steps += count as u64;
            self.newest = Some(last.index);
        }
        self.tell_ranks(&Message::Commit(first..self.decided), out);
    }

    /// Sends the writer the subscriptions and commands that are waiting, and the demand if it has changed.
    fn send_demand(&mut self, out: &mut Outbox) {
        let Some(link) = self.link.filter(|_| self.writer_ranks.is_some()) else { return };
        std::mem::take(&mut self.subscriptions)
            .into_iter()
            .for_each(|(rank, subscriptions)| out.send(link, Message::Subscribe(rank, subscriptions)));
        self.commands.drain(..).for_each(|command| out.send(link, Message::Steer(command)));
        // Once all have left, a step counts as released only if every rank had taken it.
        let has_all_left = self.present().next().is_none();
        let released = self
            .ranks
            .iter()
            .flatten()
            .filter(|rank| has_all_left || !rank.left)
            .map(|rank| rank.released)
            .min();
        let released = released.unwrap_or_default().min(self.decided).max(self.demand.released);
        let arrived =
            self.decided + self.pending.iter().take_while(|offer| offer.arrived_at.is_some()).count() as u64;
        let credit = match self.policy {
            _ if has_all_left || self.end.is_some() || !self.present().all(|rank| rank.started) => 0,
            Policy::All => released + ALL_WINDOW,
            Policy::Latest if self.pace.is_fast => {
                (self.decided + LATEST_AHEAD).min(released + LATEST_WINDOW)
            }
            Policy::Latest => (self.decided + u64::from(self.is_wanted())).min(released + LATEST_WINDOW),
        };
        let missed = self.ranks.iter().flatten().filter_map(|rank| rank.first_missed).min();
        for (offer, step) in (self.demand.released..released)
            .zip(self.unreleased.drain(..(released - self.demand.released) as usize))
        {
            if missed.is_some_and(|missed| missed <= offer) {
                self.first_missed.get_or_insert(step);
            }
        }
        let acked = self.ranks.iter().flatten().filter_map(|rank| rank.acked).chain(self.first_missed).min();
        let demand = Demand { credit: credit.max(self.demand.credit), arrived, released, acked };
        if std::mem::replace(&mut self.demand, demand) != demand {
            out.send(link, Message::Demand(demand));
        }
    }

    fn end_with(&mut self, mut end: Result<()>, out: &mut Outbox) {
        if self.end.is_none() {
            // The writer knows only which steps had arrived when it last heard of this reader.
            if let Err(Error::Overrun { step, .. }) = &mut end {
                *step = self.pending.front().map_or(self.next_index.max(*step), |offer| offer.index);
            }
            self.tell_ranks(&Message::End(end.clone()), out);
            self.end = Some(end);
        }
    }

    fn waiting_for(&self) -> String {
        let job = &self.identity.job;
        let source = &self.source;
        let ranks = |test: fn(&Option<Progress>) -> bool| {
            some_ranks((0..self.ranks.len()).filter(|&rank| test(&self.ranks[rank])))
        };
        if let Some(absent) = ranks(Option::is_none) {
            format!("{absent} of job {job:?} to open its reader")
        } else if self.route.is_none() {
            format!(
                "job {source:?}{}",
                self.obstacle.as_ref().map(|why| format!(": {why}")).unwrap_or_default()
            )
        } else if self.writer_ranks.is_none() {
            format!("all ranks of job {source:?} to open their writers")
        } else if self.ranks.len() > 1
            && self.present().any(|rank| rank.started)
            && let Some(idle) = ranks(|rank| rank.as_ref().is_some_and(|rank| !rank.started && !rank.left))
        {
            format!("{idle} of job {job:?} to call next")
        } else {
            format!("a step from job {source:?}")
        }
    }
}

impl Leader for ReaderLeader {
    fn on_news(&mut self, news: News, _: Time) {
        match news {
            News::Listed(_) => self.is_listed = true,
            News::Waiting(why) => self.obstacle = Some(why),
            News::Trouble(trouble) => self.obstacle = Some(trouble.to_string()),
            // A reader that has heard of a good end may still be dropped before its last steps arrive.
            News::Note(note) if !matches!(self.ending, Some(Err(_))) => {
                let endings = v1::DepartureNote::decode(&note).map_or(Vec::new(), |note| note.endings);
                let own = endings.into_iter().find(|(link_number, _)| Some(*link_number) == self.link_number);
                self.ending = own.map(|(_, ending)| ending).or(self.ending.take());
            }
            _ if self.ending.is_some() => {}
            News::Unanswered(addresses) if self.route.is_none() => {
                let cause = format!(
                    "it listed itself at {addresses:?}, and never answered; see its log, or if it still runs try `slabwire doctor`"
                );
                self.ending = Some(Err(self.writer_lost(cause)));
            }
            News::Replaced if self.ends_when_replaced => {
                self.ending =
                    Some(Err(self.writer_lost("it is silent, and a new run has taken its name".into())));
            }
            News::Unanswered(_) | News::Replaced | News::Note(_) => {}
        }
    }

    fn on_joined(&mut self, rank: usize, _: Contact, out: &mut Outbox) {
        self.ranks[rank] = Some(Progress::default());
        out.tell_rank(rank, Message::Waiting(self.waiting_for()));
    }

    fn on_rank(&mut self, rank: usize, message: Message, now: Time) -> Handled {
        let progress = match message {
            Message::Progress(progress) => progress,
            Message::Steer(command) => {
                self.commands.extend(self.link.map(|_| command));
                return Ok(());
            }
            Message::Subscribe(_, subscriptions) => {
                self.subscriptions.insert(rank, subscriptions);
                return Ok(());
            }
            _ => return OUT_OF_TURN,
        };
        if progress.arrived > self.offered() {
            return Err(Violation("progress on steps that were not offered"));
        }
        for number in &progress.gone {
            if let Some(offer) =
                number.checked_sub(self.decided).and_then(|place| self.pending.get_mut(place as usize))
            {
                offer.is_gone = true;
            }
        }
        if let (Some(fault), None) = (&progress.fault, &self.fault) {
            let grace = if self.link.is_some() { FAULT_GRACE } else { NOTE_GRACE };
            self.fault = Some((fault.clone(), now + grace));
        }
        if rank == 0 && progress.left {
            self.left_at.get_or_insert(now);
        }
        self.ranks[rank] = Some(progress);
        Ok(())
    }

    fn on_rank_lost(&mut self, rank: usize, cause: String, out: &mut Outbox) {
        if self.ranks[rank].as_ref().is_some_and(|rank| !rank.left) {
            // What it had not released stays unreleased, for the next run of a `keep_for` reader.
            self.send_demand(out);
            let is_done = self.end.is_some()
                && self.ranks[rank].as_ref().is_some_and(|rank| rank.released >= self.committed);
            self.ranks[rank].iter_mut().for_each(|rank| rank.left = true);
            if rank == 0 || !is_done {
                self.fail(
                    Error::PeerLost { job: self.identity.job.clone(), rank, step: self.next_index, cause },
                    out,
                );
            }
        }
    }

    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled {
        match input {
            Input::Message(link, message) if Some(link) == self.link => {
                return self.on_writer(message, now, out);
            }
            Input::Message(..) if !self.is_finished => return OUT_OF_TURN,
            Input::Opened(link, route) | Input::Rerouted(link, route) if Some(link) == self.link => {
                self.route = Some(route);
                self.link_number = Some(route.link_number);
            }
            Input::Closed(link, cause) if Some(link) == self.link => self.on_writer_closed(cause, now),
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, error: Error, out: &mut Outbox) {
        self.end_with(Err(error), out);
        self.link.take().into_iter().for_each(|link| out.close(link));
        self.is_finished = true;
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.is_finished {
            return;
        }
        if self.link.is_none()
            && self.ending.is_none()
            && self.fault.is_none()
            && self.is_listed
            && self.ranks.iter().all(Option::is_some)
        {
            let names = vec![format!("{}+{}", self.source, self.identity.job), self.source.clone()];
            let link = out.find_source(names, std::mem::replace(&mut self.has_searched, true));
            out.send(
                link,
                Message::Attach { job: self.identity.job.clone(), policy: self.policy, after: self.after },
            );
            self.link = Some(link);
        }
        if self.end.is_none() {
            if let Some((fault, _)) = self.fault.take_if(|(_, due)| out.is_due(*due, now))
                && !matches!(self.ending, Some(Err(_)))
            {
                self.ending = Some(Err(fault));
            }
            self.decide(now, out);
            if let Some(ending) =
                self.ending.clone().filter(|ending| ending.is_err() || self.pending.is_empty())
            {
                self.end_with(ending, out);
            }
            let waiting_for = self.waiting_for();
            if self.writer_ranks.is_none() && !self.has_given_notice && out.is_due(NOTICE_AFTER, now) {
                self.has_given_notice = true;
                info!(target: slabwire_job::NOTICE, "{} is waiting for {waiting_for}", self.identity.job);
            }
            if waiting_for != self.announced {
                self.tell_ranks(&Message::Waiting(waiting_for.clone()), out);
                self.announced = waiting_for;
            }
        }
        self.send_demand(out);
        // A rank that acknowledges by hand may yet do so, until it closes.
        let is_drained = self.end.is_some()
            && self.present().all(|rank| rank.released >= self.committed && rank.acked.is_none());
        if is_drained || (self.left_at.is_some() && self.present().next().is_none()) {
            self.fail(Error::Usage("the reader is closed".into()), out);
        } else if self.left_at.is_some_and(|left_at| out.is_due(left_at + self.linger, now)) {
            let job = self.identity.job.clone();
            let cause = "it closed its reader, and `linger` ran out".to_owned();
            self.fail(Error::PeerLost { job, rank: 0, step: self.next_index, cause }, out);
        }
    }

    fn is_live(&self) -> bool {
        self.end.is_none()
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn status(&self) -> JobStatus {
        let state =
            if self.steps > 0 { "reading".to_owned() } else { format!("waiting for {}", self.waiting_for()) };
        JobStatus {
            steps: self.steps,
            newest: self.newest,
            bytes: self.ranks.iter().flatten().map(|rank| rank.bytes).fold(0, u64::saturating_add),
            route: self.route.map(Into::into),
            ..self.identity.status(state)
        }
    }
}
