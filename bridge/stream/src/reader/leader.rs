//! A reader's leader. It attaches to the writer, passes offers on to its ranks, and commits a step when every
//! rank holds it. So all ranks get the same steps.

mod offers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use offers::Offers;
use slabwire_data::subscription::Subscription;
use slabwire_data::{Error, Policy, Result};
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, Time, Violation};
use slabwire_peer::{LinkError, LinkId, News, Route};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::message::Message;
use slabwire_wire::report::{Progress, RankCount};
use slabwire_wire::status::JobStatus;
use slabwire_wire::v1;
use tracing::info;

use crate::settings::ReaderSettings;

/// When a rank loses a writer rank or a step, the writer's leader is given this long to name the true cause.
const FAULT_GRACE: Duration = Duration::from_millis(500);

/// When the link to the writer's leader ends without a word, the directory is given this long to bring its note.
const NOTE_GRACE: Duration = Duration::from_secs(1);

/// After this long without the writer, the log says so, once.
const NOTICE_AFTER: Duration = Duration::from_secs(2);

/// While the hub is full, the directory says so far more often than this.
const FULL_HUB_NEWS: Duration = Duration::from_secs(5);

pub struct ReaderLeader {
    identity: Identity,
    ends_when_replaced: bool,
    /// The ranks that have yet to join, and the progress of the others.
    absent: Option<RankCount>,
    ranks: Progress,
    is_listed: bool,
    writer: Source,
    offers: Offers,
    /// Each rank's subscriptions, until they are sent to the writer.
    subscriptions: BTreeMap<usize, Vec<Subscription>>,
    /// How the writer ended the stream. After a good end, the ranks are told only once no offer is pending.
    ending: Option<Result<()>>,
    /// The loss of a writer rank or a step, and when it counts unless the writer names another cause.
    fault: Option<(Error, Time)>,
    /// Whether the ranks have been told of the end.
    has_ended: bool,
    /// What the hub has last said of being full, and when that is no longer worth telling.
    full_hub: Option<(String, Time)>,
    /// What the ranks were last told that they are waiting for.
    announced: String,
    has_given_notice: bool,
    is_finished: bool,
}

/// The job that is read from, and the way to its leader.
#[derive(Default)]
struct Source {
    job: String,
    /// The leader that this job has followed to its end.
    after: Option<u64>,
    /// Why the directory has not led to the writer yet.
    obstacle: Option<String>,
    link: Option<LinkId>,
    route: Option<Route>,
    /// The number that both ends have for that link. It picks this reader's entry from the note that a writer leaves.
    link_number: Option<u64>,
    /// Whether it has been looked for before, so that another search counts as a retry.
    was_sought: bool,
    /// The number of its ranks, once it has described its run.
    ranks: Option<usize>,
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
            ends_when_replaced: settings.ends_when_replaced,
            absent: RankCount::of(1..identity.size),
            ranks: Progress::at_start(0..1),
            is_listed: false,
            writer: Source { job: source.to_owned(), after, ..Source::default() },
            offers: Offers::new(policy),
            subscriptions: BTreeMap::new(),
            ending: None,
            fault: None,
            has_ended: false,
            full_hub: None,
            announced: String::new(),
            has_given_notice: false,
            is_finished: false,
        }
    }

    fn on_writer(&mut self, mut message: Message, now: Time, out: &mut Outbox) -> Handled {
        match (&mut message, self.writer.ranks) {
            _ if self.has_ended => return Ok(()),
            (Message::Start { ranks, .. }, None) => self.writer.ranks = Some(*ranks),
            (Message::Run { id, contacts }, None) => {
                self.on_writer(Message::Start { run: *id, ranks: contacts.len() }, now, out)?;
                message = Message::Contacts(Arc::new(contacts.iter().cloned().enumerate().collect()));
            }
            (Message::Outline(change), Some(ranks)) if change.is_sound(ranks) => {}
            (Message::Manifest(manifest), Some(ranks)) if manifest.is_sound(ranks) => {}
            (Message::Offer(offer), Some(_)) if self.offers.has_credit() => {
                let on_the_way = self.writer.route.map_or(Duration::ZERO, |route| route.round_trip / 2);
                offer.age = offer.age.saturating_add(on_the_way);
                self.offers.add(offer, now);
            }
            (Message::Contacts(_) | Message::Granted(..) | Message::Paused(_), _) => {}
            (Message::Newer, _) => {
                self.offers.is_superseded = true;
                return Ok(());
            }
            (Message::End(ending), _) => {
                self.ending = Some(ending.clone());
                return Ok(());
            }
            _ => return OUT_OF_TURN,
        }
        out.tell_ranks(message);
        Ok(())
    }

    fn on_writer_closed(&mut self, cause: LinkError, now: Time) {
        let Source { link, route, ranks, .. } = &mut self.writer;
        // A leader that hangs up before it has described its run is not the one to read from, and the search goes on.
        let was_attached = ranks.is_some() || (route.is_some() && cause != LinkError::Finished);
        *link = None;
        *route = None;
        if cause.is_refusal() {
            self.ending = Some(Err(cause.into()));
        } else if was_attached && self.ending.is_none() {
            self.fault = Some((self.writer_lost(cause.to_string()), now + NOTE_GRACE));
        } else if let Some((_, due)) = &mut self.fault {
            *due = now + NOTE_GRACE;
        }
    }

    fn writer_lost(&self, cause: String) -> Error {
        Error::PeerLost { job: self.writer.job.clone(), rank: 0, step: self.offers.next_index, cause }
    }

    fn on_progress(&mut self, mut progress: Progress, now: Time, out: &mut Outbox) -> Handled {
        if progress.present.is_some_and(|present| present.arrived > self.offers.count()) {
            return Err(Violation("progress on steps that were not offered"));
        }
        progress.gone.drain(..).for_each(|offer| self.offers.on_gone(offer));
        progress.damaged.drain(..).for_each(|(offer, reason)| out.tell_ranks(Message::Void(offer, reason)));
        if let (Some(fault), None) = (&progress.fault, &self.fault) {
            let grace = if self.writer.link.is_some() { FAULT_GRACE } else { NOTE_GRACE };
            self.fault = Some((fault.clone(), now + grace));
        }
        self.ranks = progress;
        Ok(())
    }

    fn seek_writer(&mut self, out: &mut Outbox) {
        let Source { job: source, after, link, was_sought, .. } = &mut self.writer;
        let job = self.identity.job.clone();
        let names = vec![format!("{source}+{job}"), source.clone()];
        let link = *link.insert(out.find_source(names, std::mem::replace(was_sought, true)));
        out.send(link, Message::Attach { job, policy: self.offers.policy, after: *after });
    }

    /// Sends the writer the subscriptions that are waiting, and the demand if it has changed.
    fn send_demand(&mut self, out: &mut Outbox) {
        let Some(link) = self.writer.link.filter(|_| self.writer.ranks.is_some()) else { return };
        std::mem::take(&mut self.subscriptions)
            .into_iter()
            .for_each(|(rank, subscriptions)| out.send(link, Message::Subscribe(rank, subscriptions)));
        if let Some(demand) = self.offers.update_demand(&self.ranks, self.has_ended) {
            out.send(link, Message::Demand(demand));
        }
    }

    /// Decides on the offers that have arrived, and ends the stream if it is time.
    fn advance(&mut self, now: Time, out: &mut Outbox) {
        if let Some((fault, _)) = self.fault.take_if(|(_, due)| out.is_due(*due, now))
            && !matches!(self.ending, Some(Err(_)))
        {
            self.ending = Some(Err(fault));
        }
        let is_failing = matches!(self.ending, Some(Err(_)));
        if let (Some(step), None) = (self.offers.decide(&self.ranks, is_failing, now, out), &self.fault) {
            self.fault = Some((Error::Overrun { job: self.writer.job.clone(), step }, now + FAULT_GRACE));
            out.poll_at(now + FAULT_GRACE);
        }
        if let Some(ending) =
            self.ending.clone().filter(|_| is_failing || self.offers.first_pending().is_none())
        {
            self.end_with(ending, out);
        }
    }

    fn end_with(&mut self, mut end: Result<()>, out: &mut Outbox) {
        if !std::mem::replace(&mut self.has_ended, true) {
            // The writer knows only which steps had arrived when it last heard of this reader.
            if let Err(Error::Overrun { step, .. }) = &mut end {
                *step = self.offers.first_pending().unwrap_or(self.offers.next_index.max(*step));
            }
            out.tell_ranks(Message::End(end));
        }
    }

    /// Tells the ranks what the job waits for, if that has changed.
    fn announce(&mut self, now: Time, out: &mut Outbox) {
        self.full_hub.take_if(|(_, until)| out.is_due(*until, now));
        let waiting_for = self.waiting_for();
        if self.writer.ranks.is_none() && !self.has_given_notice && out.is_due(NOTICE_AFTER, now) {
            self.has_given_notice = true;
            info!(target: slabwire_job::NOTICE, "{} is waiting for {waiting_for}", self.identity.job);
        }
        if waiting_for != self.announced {
            out.tell_ranks(Message::Waiting(waiting_for.clone()));
            self.announced = waiting_for;
        }
    }

    fn waiting_for(&self) -> String {
        let full_hub = self.full_hub.as_ref().map(|(full, _)| format!("; {full}"));
        self.awaited() + &full_hub.unwrap_or_default()
    }

    fn awaited(&self) -> String {
        let job = &self.identity.job;
        let Source { job: source, obstacle, route, ranks, .. } = &self.writer;
        if let Some(absent) = self.absent {
            format!("{absent} of job {job:?} to open its reader")
        } else if route.is_none() {
            format!("job {source:?}{}", obstacle.as_ref().map(|why| format!(": {why}")).unwrap_or_default())
        } else if ranks.is_none() {
            format!("all ranks of job {source:?} to open their writers")
        } else if let Some(idle) =
            self.ranks.present.filter(|present| present.has_started).and_then(|present| present.idle)
        {
            format!("{idle} of job {job:?} to call next")
        } else {
            format!("a step from job {source:?}")
        }
    }
}

impl Leader for ReaderLeader {
    fn on_news(&mut self, news: News, now: Time) {
        match news {
            News::Trouble(full @ LinkError::HubFull { .. }) => {
                self.full_hub = Some((full.to_string(), now + FULL_HUB_NEWS))
            }
            News::Listed(_) => self.is_listed = true,
            News::Waiting(why) => self.writer.obstacle = Some(why),
            News::Trouble(trouble) => self.writer.obstacle = Some(trouble.to_string()),
            // A reader that has heard of a good end may still be dropped before its last steps arrive.
            News::Note(note) if !matches!(self.ending, Some(Err(_))) => {
                let endings = v1::DepartureNote::decode(&note).map_or(Vec::new(), |note| note.endings);
                let own = endings
                    .into_iter()
                    .find(|(link_number, _)| Some(*link_number) == self.writer.link_number);
                self.ending = own.map(|(_, ending)| ending).or(self.ending.take());
            }
            _ if self.ending.is_some() => {}
            News::Unanswered(addresses) if self.writer.route.is_none() => {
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

    fn on_absent(&mut self, ranks: Option<RankCount>) {
        self.absent = ranks;
    }

    fn on_ranks(&mut self, message: Message, now: Time, out: &mut Outbox) -> Handled {
        match message {
            Message::Progress(progress) => return self.on_progress(*progress, now, out),
            Message::Steer(_) => self
                .writer
                .link
                .filter(|_| self.writer.ranks.is_some())
                .into_iter()
                .for_each(|link| out.send(link, message.clone())),
            Message::Subscribe(rank, subscriptions) => drop(self.subscriptions.insert(rank, subscriptions)),
            Message::End(Err(error)) => {
                self.send_demand(out);
                self.fail(error, out);
            }
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled {
        match input {
            Input::Message(link, message) if Some(link) == self.writer.link => {
                return self.on_writer(message, now, out);
            }
            Input::Message(..) if !self.is_finished => return OUT_OF_TURN,
            Input::Opened(link, route) | Input::Rerouted(link, route) if Some(link) == self.writer.link => {
                self.writer.route = Some(route);
                self.writer.link_number = Some(route.link_number);
            }
            Input::Closed(link, cause) if Some(link) == self.writer.link => self.on_writer_closed(cause, now),
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, error: Error, out: &mut Outbox) {
        self.end_with(Err(error), out);
        self.writer.link.take().into_iter().for_each(|link| out.close(link));
        self.is_finished = true;
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.is_finished {
            return;
        }
        let is_ready = self.is_listed && self.absent.is_none();
        if is_ready && self.writer.link.is_none() && self.ending.is_none() && self.fault.is_none() {
            self.seek_writer(out);
        }
        if !self.has_ended {
            self.advance(now, out);
            self.announce(now, out);
        }
        self.send_demand(out);
        if self.ranks.present.is_none() || (self.has_ended && self.ranks.is_drained(self.offers.committed)) {
            self.fail(Error::Usage("the reader is closed".into()), out);
        }
    }

    fn is_live(&self) -> bool {
        !self.has_ended
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn status(&self) -> JobStatus {
        let Offers { steps, newest, .. } = self.offers;
        let state =
            if steps > 0 { "reading".to_owned() } else { format!("waiting for {}", self.waiting_for()) };
        JobStatus {
            steps,
            newest,
            bytes: self.ranks.bytes,
            route: self.writer.route.map(Into::into),
            ..self.identity.status(state)
        }
    }
}
