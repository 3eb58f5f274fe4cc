//! A writer's gatherer. In rounds, it merges its children's reports into one, and it passes the leader's [`Keep`] down.

mod merging;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use merging::Merger;
use slabwire_data::Error;
use slabwire_data::subscription::Wanted;
use slabwire_job::{Gatherer, Handled, Identity, OUT_OF_TURN, Outbox, RoundTimer, Time};
use slabwire_peer::{Contact, LinkId};
use slabwire_wire::message::{Found, Lookup, Message};
use slabwire_wire::report::{Contacts, Content, Holdings, Keep, Report, Span};

use super::child::Child;
use super::descriptions::DescriptionSender;
use super::lookups::{check_axes, send_found};
use crate::settings::{LEADER_MARGIN, START_GRACE, WriterSettings};

pub struct WriterGatherer {
    identity: Identity,
    /// The ranks that each child speaks for.
    ranks: Vec<Range<usize>>,
    children: Vec<Child>,
    joined: BTreeSet<usize>,
    /// The children whose `linger` has run out, and which may leave.
    overdue: BTreeSet<usize>,
    timer: RoundTimer,
    merger: Merger,
    sender: DescriptionSender,
    addresses: Addresses,
    /// The last word from above. There is no `Keep` until the gatherer's first turn.
    keep: Option<Arc<Keep>>,
    wanted: Option<Arc<Wanted>>,
    may_report: bool,
    /// The last report, without its spans and contacts.
    reported: Option<Report>,
    /// The `Done` that has ended the run. Children that join late get it too.
    done: Option<Message>,
    /// When it stops waiting for the leader to end the run, once its own rank has left.
    leaves_at: Option<Time>,
    /// Children that are late need the run's id for their spools, so it stays a while for them even if the run is over.
    waits_for_children: bool,
    is_finished: bool,
}

/// Where the children are, and the ranks that their outlines name.
#[derive(Default)]
struct Addresses {
    known: BTreeMap<usize, Contact>,
    /// The ranks whose addresses the parent has been sent.
    sent: HashSet<usize>,
}

impl WriterGatherer {
    pub fn new(identity: &Identity, settings: &WriterSettings) -> Self {
        let ranks = identity.tree().children();
        let siblings = identity.tree().parent().map_or(1, |parent| parent.children().len());
        Self {
            identity: identity.clone(),
            children: ranks.iter().map(|ranks| Child::new(ranks.start)).collect(),
            joined: BTreeSet::new(),
            overdue: BTreeSet::new(),
            timer: RoundTimer::for_children(ranks.len()),
            merger: Merger::new(ranks.clone()),
            sender: DescriptionSender::new(settings.memory.for_descriptions() / siblings),
            addresses: Addresses::default(),
            keep: None,
            wanted: None,
            may_report: false,
            reported: None,
            done: None,
            leaves_at: None,
            waits_for_children: settings.has_spool,
            is_finished: false,
            ranks,
        }
    }

    /// Tells the parent what has changed, if anything has.
    fn report(&mut self, out: &mut Outbox) {
        let keep = self.keep.clone().unwrap_or_default();
        let mut holdings: Holdings = self.children[0].holdings.clone();
        self.children[1..].iter().for_each(|child| holdings.add(&child.holdings));
        let spans = self
            .sender
            .fill(&keep, &holdings, |steps| self.merger.describe(&self.children, steps, keep.is_flat));
        let contacts = self.addresses.take_unsent(&spans, keep.is_flat);
        let applied_epochs = self.joined.iter().map(|&child| self.children[child].applied_epoch);
        let state = Report {
            epoch: keep.epoch,
            applied_epoch: applied_epochs.min().unwrap_or_default(),
            holdings,
            spans: Vec::new(),
            contacts: Vec::new(),
            needs_subscriptions: self.children.iter().any(|child| child.needs_subscriptions),
        };
        if !spans.is_empty() || !contacts.is_empty() || self.reported.as_ref() != Some(&state) {
            self.reported = Some(state.clone());
            self.may_report = false;
            out.tell_parent(Message::Report(Box::new(Report { spans, contacts, ..state })));
        }
    }

    fn publish(&mut self, out: &mut Outbox) {
        let Some(keep) = &self.keep else { return };
        for &child in &self.joined {
            self.children[child]
                .publish(keep, self.wanted.as_ref(), |message| out.tell_child(child, message));
        }
    }

    /// The leader's last `Keep` goes ahead of `done`, whether or not it is the child's turn.
    fn tell_end(&self, child: usize, out: &mut Outbox) {
        let last_words = self.keep.clone().map(Message::Keep).into_iter().chain(self.done.clone());
        last_words.for_each(|message| out.tell_child(child, message));
    }

    fn end(&mut self, done: Message, out: &mut Outbox) {
        if self.done.is_none() {
            self.done = Some(done);
            self.is_finished = true;
            self.joined.iter().for_each(|&child| self.tell_end(child, out));
        }
    }

    /// Sends what the leader must know before it hears that the run ends, and then that.
    fn report_end(&mut self, end: Message, out: &mut Outbox) {
        if self.done.is_none() {
            self.report(out);
            out.tell_parent(end);
        }
    }
}

impl Gatherer for WriterGatherer {
    fn on_joined(&mut self, child: usize, contact: Contact, out: &mut Outbox) {
        self.joined.insert(child);
        self.addresses.known.insert(self.ranks[child].start, contact);
        self.timer.has_news = true;
        if self.done.is_some() {
            self.tell_end(child, out);
        }
    }

    fn on_child(&mut self, child: usize, message: Message, _: Time, out: &mut Outbox) -> Handled {
        match message {
            Message::Report(mut report) => {
                self.timer.has_news = true;
                self.addresses.known.extend(std::mem::take(&mut report.contacts));
                if self.children.len() > 1 {
                    self.merger.share_attributes(&mut report);
                }
                return self.children[child].on_report(*report, self.identity.size);
            }
            Message::Done(_) if self.children[child].holdings.first_closed.is_some() => {
                self.overdue.insert(child);
                self.report_end(message, out);
            }
            Message::Lost { .. } => self.report_end(message, out),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_child_gone(&mut self, child: usize, cause: String, now: Time, out: &mut Outbox) {
        // An overdue rank has only left. The leader ends the run, with the true reason.
        if self.overdue.contains(&child) {
            if child == 0 {
                self.leaves_at = Some(now + LEADER_MARGIN * u32::from(self.joined.len() > 1));
            }
            return;
        }
        let Holdings { ended, next_index, .. } = self.children[child].holdings;
        let job = self.identity.job.clone();
        let error = Error::PeerLost { job, rank: self.ranks[child].start, step: next_index, cause };
        self.report_end(Message::Lost { error: error.clone(), ended }, out);
        // This process will not stay for the leader's answer.
        if child == 0 && self.identity.rank > 0 && self.done.is_none() {
            if let Some(keep) = &mut self.keep {
                *keep = Arc::new(keep.at_end(Some(ended)));
            }
            self.end(Message::Done(Err(error)), out);
        }
    }

    fn on_parent(&mut self, message: Message, out: &mut Outbox) -> Handled {
        match message {
            _ if self.done.is_some() => {}
            Message::Keep(keep) => {
                self.sender.on_keep(&keep);
                self.keep = Some(keep);
                self.may_report = true;
                self.timer.has_news = true;
                self.publish(out);
            }
            Message::Wanted(wanted) => self.wanted = Some(wanted),
            Message::Steer(_) => out.tell_child(0, message),
            Message::Done(_) => self.end(message, out),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_lookup(&mut self, link: LinkId, lookup: Lookup, out: &mut Outbox) -> Handled {
        let Lookup { ticket, step, variable, within, .. } = lookup;
        let Some(mut array) = merging::arrangement(&self.children, step, &variable) else {
            out.send(link, Message::Gone(vec![ticket]));
            return Ok(());
        };
        check_axes(&within, &array)?;
        array.blocks.retain(|block| block.region.meets(&within));
        array.branches.retain(|branch| branch.bounds.meets(&within));
        let contacts = self.addresses.of(BTreeSet::from_iter(array.ranks()));
        let found =
            Found { ticket, blocks: array.blocks, branches: array.branches, contacts, has_more: false };
        send_found(link, found, out);
        Ok(())
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.is_finished |= self.leaves_at.is_some_and(|time| out.is_due(time, now));
        self.waits_for_children =
            self.waits_for_children && self.joined.len() < self.ranks.len() && !out.is_due(START_GRACE, now);
        if self.may_report && self.timer.has_news && !self.is_finished && self.timer.try_begin(now, out) {
            self.report(out);
            // Otherwise the children get their turns with the answer to that report.
            if self.may_report {
                self.publish(out);
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.is_finished && !self.waits_for_children
    }
}

impl Addresses {
    fn of(&self, ranks: impl IntoIterator<Item = usize>) -> Contacts {
        ranks.into_iter().filter_map(|rank| Some((rank, self.known.get(&rank)?.clone()))).collect()
    }

    /// The addresses that the parent lacks: those that the spans name, or all.
    fn take_unsent(&mut self, spans: &[Span], needs_all: bool) -> Contacts {
        let mut ranks = Vec::new();
        for span in spans {
            if let Content::Changed(change) = &span.content {
                ranks.extend(change.ranks().filter(|rank| self.sent.insert(*rank)));
            }
        }
        if needs_all && self.sent.len() < self.known.len() {
            ranks.extend(self.known.keys().filter(|rank| self.sent.insert(**rank)));
        }
        self.of(ranks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_whose_linger_ran_out_is_not_lost_and_hides_no_other_loss() {
        let identity =
            Identity { job: "sim".into(), source: None, launch: String::new(), rank: 0, size: 3, radix: 64 };
        let mut gatherer = WriterGatherer::new(&identity, &WriterSettings::for_tests());
        let out = &mut Outbox::default();
        (0..3).for_each(|child| gatherer.on_joined(child, Contact { node: 1, addresses: Vec::new() }, out));
        gatherer.on_parent(Message::Keep(Arc::default()), out).unwrap();
        gatherer.children[1].holdings.first_closed = Some((1, 0));
        gatherer.on_child(1, Message::Done(Ok(None)), Time::ZERO, out).unwrap();
        (1..3).for_each(|child| gatherer.on_child_gone(child, String::new(), Time::ZERO, out));
        let lost = out.within_job().filter_map(|message| match message {
            Message::Lost { error: Error::PeerLost { rank, .. }, .. } => Some(*rank),
            _ => None,
        });
        assert_eq!(Vec::from_iter(lost), [2]);
    }
}
