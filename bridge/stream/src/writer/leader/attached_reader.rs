//! An attached reader, as the writer's leader sees it.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use slabwire_data::{Error, Policy, Result};
use slabwire_job::{Handled, MemoryCap, Outbox, Time, Violation};
use slabwire_peer::{LinkId, Route};
use slabwire_wire::message::{ALL_WINDOW, Demand, Message, Offer};
use slabwire_wire::report::Pin;

use super::briefing::Briefing;
use super::ledger::Ledger;
use crate::writer::descriptions::Description;

/// How long a `latest` reader's transfer is shielded from other readers' needs, at first. This doubles
/// whenever a step is taken back, so a frozen reader yields soon, and a slow one still gets through.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

/// Why a reader cannot be served any longer.
pub(super) enum Dismissal {
    /// It has the policy `all`, and has missed the steps from this index on.
    Overrun(u64),
    Refusal(Error),
}

/// What the leader knows in one round, which is the same for every reader.
pub(super) struct Round<'a> {
    pub now: Time,
    pub run: u64,
    pub ledger: &'a Ledger,
    /// A step that every rank has just confirmed it holds for `latest` readers.
    pub latest: Option<u64>,
    pub is_paused: bool,
    /// How the stream ends, once no more steps can become whole.
    pub ending: Option<Result<()>>,
}

#[derive(Debug)]
pub(super) struct AttachedReader {
    pub job: String,
    pub policy: Policy,
    /// It is named in `keep_for`.
    pub is_kept: bool,
    link: LinkId,
    /// The number by which the reader knows that link too.
    pub link_number: u64,
    /// The first step that has been neither offered nor passed over.
    pub next: u64,
    /// The step at which it attached.
    first: u64,
    /// How many steps have been passed over since the last offer.
    passed: u64,
    /// An `all` reader's first step is settled once every rank has applied this epoch.
    pub starts_after: Option<u64>,
    demand: Demand,
    /// The steps that are offered and not released.
    offers: VecDeque<Offered>,
    /// The sum of their `description_bytes`.
    description_bytes: usize,
    next_index: u64,
    briefing: Briefing,
    ungranted: VecDeque<Ungranted>,
    /// Steps that were copied for earlier editions lack what it first subscribed to.
    first_edition: u64,
    knows_of_newer: bool,
    knows_of_pause: bool,
    pub knows_end: bool,
    /// When the oldest unfinished transfer became the oldest.
    sending_since: Time,
    /// How long that transfer is shielded.
    patience: Duration,
}

#[derive(Debug, Clone, Copy)]
struct Offered {
    step: u64,
    index: u64,
    /// What its outline takes at each of the reader's ranks, if it came with a new one.
    description_bytes: usize,
}

/// The subscriptions of one reader rank, which wait for a step that was copied with this edition or a later one.
#[derive(Debug)]
struct Ungranted {
    edition: u64,
    rank: usize,
    ids: Vec<u64>,
}

impl AttachedReader {
    pub fn new(job: String, policy: Policy, link: LinkId, route: &Route, next: u64, is_kept: bool) -> Self {
        Self {
            job,
            policy,
            is_kept,
            link,
            link_number: route.link_number,
            next,
            first: next,
            passed: 0,
            starts_after: None,
            demand: Demand::default(),
            offers: VecDeque::new(),
            next_index: next,
            description_bytes: 0,
            briefing: Briefing::new(link, !route.reads_sections),
            ungranted: VecDeque::new(),
            first_edition: 0,
            knows_of_newer: false,
            knows_of_pause: false,
            knows_end: false,
            sending_since: Time::ZERO,
            patience: FIRST_PATIENCE,
        }
    }

    pub fn on_demand(&mut self, demand: Demand, ledger: &Ledger, now: Time) -> Handled {
        let is_sound = (self.demand.released..=demand.arrived).contains(&demand.released)
            && (self.demand.arrived..=self.offered()).contains(&demand.arrived)
            && demand.credit <= demand.released + ALL_WINDOW;
        if !is_sound {
            return Err(Violation("a demand that does not fit the offers"));
        }
        if demand.arrived > self.demand.arrived {
            let was_taken_back =
                self.unarrived().next().is_some_and(|offer| !ledger.holdings().holds(offer.step));
            if was_taken_back && now >= self.sending_since + self.patience {
                self.patience = self.patience.saturating_mul(2).min(Duration::from_secs(86_400));
            }
            self.sending_since = now;
        }
        // A reader that acknowledges by hand sets `acked` from the start. Any other sets it only after it has missed a step.
        if self.is_kept
            && self.demand.credit > 0
            && self.demand.acked.is_none()
            && let Some(Offered { index, .. }) =
                self.offers.iter().find(|offer| Some(offer.step) == demand.acked)
        {
            let job = &self.job;
            tracing::warn!(
                "reader {job:?} did not get step {index} on every rank, so the steps from there on stay kept until it is opened again"
            );
        }
        let released = self.offers.drain(..(demand.released - self.demand.released) as usize);
        self.description_bytes -= released.map(|offer| offer.description_bytes).sum::<usize>();
        self.demand = demand;
        Ok(())
    }

    pub fn on_subscriptions(&mut self, edition: u64, rank: usize, ids: Vec<u64>) {
        if self.demand.credit == 0 {
            self.first_edition = edition;
        }
        // A rank's new list replaces its last. But the one that is next in line stays, or a reader that changes its
        // subscriptions all the time would never be granted any.
        let mut own = self.ungranted.iter().enumerate().filter(|(_, list)| list.rank == rank);
        if let Some((place, _)) = own.nth(1) {
            self.ungranted.remove(place);
        }
        self.ungranted.push_back(Ungranted { edition, rank, ids });
    }

    /// Sends the reader what is new in this round.
    pub fn serve(&mut self, round: &Round, out: &mut Outbox) -> Result<(), Dismissal> {
        let Round { now, ledger, .. } = *round;
        if !self.briefing.introduce(round.run, ledger, out) {
            return Ok(());
        }
        if std::mem::replace(&mut self.knows_of_pause, round.is_paused) != round.is_paused {
            out.send(self.link, Message::Paused(round.is_paused));
        }
        if self.starts_after.take_if(|epoch| *epoch <= ledger.applied_epoch()).is_some() {
            self.pass_over(ledger.unbroken_from());
        }
        match self.policy {
            Policy::All if self.starts_after.is_some() => return Ok(()),
            Policy::All => self.offer_all(ledger, now, out)?,
            Policy::Latest => self.offer_latest(round.latest, ledger, now, out)?,
        }
        // An error ends a reader at once, so it is held back until the reader has what there is.
        if let Some(ending) = &round.ending
            && !self.may_have_more(ledger)
            && (ending.is_ok() || self.has_had_everything())
        {
            self.pass_over(ledger.ended());
            self.knows_end = true;
            out.send(self.link, Message::End(ending.clone()));
        }
        Ok(())
    }

    /// Whether it is a `latest` reader for which a whole step has to be found.
    pub fn needs_latest(&self) -> bool {
        !self.knows_end
            && self.policy == Policy::Latest
            && (self.has_room() || !self.briefing.knows_variables())
    }

    pub fn needs_flat(&self) -> bool {
        self.briefing.needs_flat
    }

    /// The steps whose blocks it may yet look up, and those that are to be offered next.
    pub fn steps_to_describe(&self) -> Vec<Range<u64>> {
        match self.policy {
            Policy::All => vec![self.first_unreleased()..self.next, self.next..self.next + ALL_WINDOW],
            Policy::Latest => self.offers.iter().map(|offer| offer.step..offer.step + 1).collect(),
        }
    }

    pub fn first_unreleased(&self) -> u64 {
        self.offers.front().map_or(self.next, |offer| offer.step)
    }

    /// Where it would carry on if it were restarted.
    pub fn mark(&self) -> u64 {
        self.first_unreleased().min(self.demand.acked.map_or(u64::MAX, |acked| acked.max(self.first)))
    }

    pub fn first_unarrived(&self) -> u64 {
        self.unarrived().next().map_or(self.next, |offer| offer.step)
    }

    /// The error for an `all` reader that is dropped now. There is none if its steps are kept, or it may skip them.
    pub fn overrun(&self, writer: &str) -> Option<Error> {
        let step = self.unarrived().next().map_or(self.next_index, |offer| offer.index);
        (self.policy == Policy::All && !self.is_kept).then(|| Error::Overrun { job: writer.to_owned(), step })
    }

    pub fn has_all_offers(&self) -> bool {
        self.demand.arrived == self.offered()
    }

    pub fn is_done(&self) -> bool {
        self.knows_end && self.offers.is_empty()
    }

    /// Whether the writer may close while this reader is still attached. Most readers hang up when they hear of the end,
    /// and the writer waits for that, since a cut may delay the news. Only one that acknowledges by hand stays on.
    pub fn may_be_left(&self) -> bool {
        self.is_done() && self.demand.acked.is_some()
    }

    /// The single steps that are held for it.
    pub fn pins(&self, now: Time, out: &mut Outbox) -> impl Iterator<Item = (u64, Pin)> {
        let arrived = (self.demand.arrived - self.demand.released) as usize;
        let is_shielded = self.policy == Policy::Latest
            && !self.has_all_offers()
            && !out.is_due(self.sending_since + self.patience, now);
        // What a `keep_for` reader needs, and what an `all` reader has yet to get, is held as a range.
        let pinned = match self.policy {
            _ if self.is_kept => 0,
            Policy::All => arrived,
            Policy::Latest => self.offers.len(),
        };
        self.offers.iter().take(pinned).enumerate().map(move |(place, &Offered { step, .. })| {
            match place.cmp(&arrived) {
                std::cmp::Ordering::Equal if is_shielded => (step, Pin::Sending),
                std::cmp::Ordering::Greater if is_shielded => (step, Pin::Queued),
                _ => (step, Pin::Delivered),
            }
        })
    }

    /// Offers every step that the reader has room for.
    fn offer_all(&mut self, ledger: &Ledger, now: Time, out: &mut Outbox) -> Result<(), Dismissal> {
        if let Some(offer) = self.unarrived().next().filter(|offer| !ledger.holdings().holds(offer.step)) {
            return Err(Dismissal::Overrun(offer.index));
        }
        loop {
            self.pass_over(ledger.past_aborted(self.next));
            if self.next < ledger.ended() && !ledger.holdings().holds(self.next) {
                return Err(Dismissal::Overrun(self.next_index));
            }
            if !(self.has_room() && self.offer(self.next, ledger, now, out)?) {
                return Ok(());
            }
        }
    }

    /// Offers the step that the selector has confirmed, and says so if there is a newer one than the reader has.
    fn offer_latest(
        &mut self,
        confirmed: Option<u64>,
        ledger: &Ledger,
        now: Time,
        out: &mut Outbox,
    ) -> Result<(), Dismissal> {
        if let Some(step) = confirmed.filter(|&step| step >= self.next && self.has_room()) {
            self.offer(step, ledger, now, out)?;
        }
        if !self.knows_of_newer && !self.offers.is_empty() && self.has_more(ledger) {
            self.knows_of_newer = true;
            out.send(self.link, Message::Newer);
        }
        Ok(())
    }

    /// Whether there is a whole step that it has not been offered.
    fn has_more(&self, ledger: &Ledger) -> bool {
        ledger.newest().is_some_and(|newest| newest >= self.next)
    }

    /// Whether there is one, or may be one among the steps that have not been described.
    fn may_have_more(&self, ledger: &Ledger) -> bool {
        match self.policy {
            Policy::All => self.next < ledger.ended(),
            Policy::Latest => {
                self.has_more(ledger) || (self.next < ledger.ended() && ledger.first_unseen().is_some())
            }
        }
    }

    fn pass_over(&mut self, to: u64) {
        self.passed += to.saturating_sub(self.next);
        self.next = self.next.max(to);
    }

    /// Whether it needs no more of the steps that it was offered. A `keep_for` reader may `get` from each until it has
    /// released it, and has no other chance.
    fn has_had_everything(&self) -> bool {
        if self.is_kept { self.offers.is_empty() } else { self.has_all_offers() }
    }

    fn offered(&self) -> u64 {
        self.demand.released + self.offers.len() as u64
    }

    /// Two offers may always be open, so that one is on its way while the reader works on the other.
    fn has_room(&self) -> bool {
        self.offered() < self.demand.credit
            && (self.offers.len() < 2 || self.description_bytes < MemoryCap::default().for_descriptions())
    }

    fn unarrived(&self) -> impl Iterator<Item = &Offered> {
        self.offers.iter().skip((self.demand.arrived - self.demand.released) as usize)
    }

    /// Returns false if the step is not whole yet.
    fn offer(&mut self, step: u64, ledger: &Ledger, now: Time, out: &mut Outbox) -> Result<bool, Dismissal> {
        let Some((verdict, stamp)) = ledger.verdict(step) else { return Ok(false) };
        let mut description_bytes = 0;
        if let Description::Whole(outline) = verdict {
            let outline = &outline.0;
            if outline.edition.is_some_and(|edition| edition < self.first_edition) {
                self.pass_over(step + 1);
                return Ok(true);
            }
            if !self.briefing.can_read(outline).map_err(Dismissal::Refusal)? {
                return Ok(false);
            }
            description_bytes = self.briefing.send_outline(outline, ledger, out);
            let granted = self.ungranted.partition_point(|list| outline.edition >= Some(list.edition));
            for Ungranted { rank, ids, .. } in self.ungranted.drain(..granted) {
                out.send(self.link, Message::Granted(rank, ids));
            }
        }
        let void = if let Description::Void(reason) = verdict { Some(reason.to_string()) } else { None };
        self.pass_over(step);
        let age = now.saturating_sub(stamp.ended_at);
        let passed = std::mem::take(&mut self.passed);
        out.send(
            self.link,
            Message::Offer(Offer { step, index: stamp.index, time: stamp.time, age, passed, void }),
        );
        if self.has_all_offers() {
            self.sending_since = now;
        }
        self.offers.push_back(Offered { step, index: stamp.index, description_bytes });
        self.description_bytes += description_bytes;
        self.next = step + 1;
        self.next_index = stamp.index + 1;
        self.knows_of_newer = false;
        Ok(true)
    }
}
