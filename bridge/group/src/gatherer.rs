//! A group's gatherer. It collects its ranks' addresses and notices for the leader, and passes the leader's words down.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rangemap::RangeSet;
use slabwire_data::Error;
use slabwire_job::{Gatherer, Handled, Identity, OUT_OF_TURN, Outbox, Time};
use slabwire_peer::Contact;
use slabwire_wire::message::Message;
use slabwire_wire::post::Notice;
use slabwire_wire::report::Contacts;

/// Notices go to every rank, so they are collected between rounds, for this long per rank that a round speaks for.
pub(crate) const NOTICE_INTERVAL_PER_RANK: Duration = Duration::from_micros(50);

pub struct GroupGatherer {
    identity: Identity,
    /// The ranks that each child speaks for.
    ranks: Vec<Range<usize>>,
    /// The addresses that have come, until all have.
    contacts: Contacts,
    /// The world rank of the job's rank 0, once the jobs have met.
    first_in_world: Option<usize>,
    /// The world ranks below it that have left or are lost.
    gone: RangeSet<usize>,
    /// The notices that wait for the next round.
    notices: Vec<Notice>,
    next_round: Time,
    /// The last `Waiting` or `End`, which a child is told when it joins.
    last_word: Option<Message>,
}

impl GroupGatherer {
    pub fn new(identity: &Identity) -> Self {
        Self {
            identity: identity.clone(),
            ranks: identity.tree().children(),
            contacts: Vec::new(),
            first_in_world: None,
            gone: RangeSet::new(),
            notices: Vec::new(),
            next_round: Time::ZERO,
            last_word: None,
        }
    }

    fn add_contacts(&mut self, contacts: impl IntoIterator<Item = (usize, Contact)>, out: &mut Outbox) {
        self.contacts.extend(contacts);
        if self.contacts.len() == self.identity.tree().ranks().len() {
            out.tell_parent(Message::Contacts(Arc::new(std::mem::take(&mut self.contacts))));
        }
    }

    fn send_notices(&mut self, out: &mut Outbox) {
        if !self.notices.is_empty() {
            out.tell_parent(Message::Notices(take_merged(&mut self.notices)));
        }
    }
}

impl Gatherer for GroupGatherer {
    fn on_joined(&mut self, child: usize, contact: Contact, out: &mut Outbox) {
        self.last_word.iter().for_each(|word| out.tell_child(child, word.clone()));
        // Any other child sends its address along with those of the ranks below it.
        if child == 0 {
            self.add_contacts([(self.identity.rank, contact)], out);
        }
    }

    fn on_child(&mut self, _: usize, message: Message, _: Time, out: &mut Outbox) -> Handled {
        match message {
            Message::Contacts(contacts) => self.add_contacts(Arc::unwrap_or_clone(contacts), out),
            Message::Notices(notices) => {
                for notice in &notices {
                    if let Notice::Left(ranks) | Notice::Lost(ranks, _) = notice
                        && !ranks.is_empty()
                    {
                        self.gone.insert(ranks.clone());
                    }
                }
                self.notices.extend(notices);
            }
            Message::End(Err(_)) => out.tell_parent(message),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_child_gone(&mut self, child: usize, cause: String, _: Time, out: &mut Outbox) {
        let Range { start: rank, end } = self.ranks[child];
        let Some(first) = self.first_in_world else {
            return out.tell_parent(Message::End(Err(Error::RankLost {
                job: self.identity.job.clone(),
                rank,
                cause,
            })));
        };
        // The ranks below a lost one are cut off from the leader, and so they are lost too.
        let ranks = first + rank..first + end;
        if self.gone.gaps(&ranks).next().is_some() {
            self.gone.insert(ranks.clone());
            self.notices.push(Notice::Lost(ranks, cause));
        }
        if child == 0 {
            self.send_notices(out);
        }
        if rank == 0 {
            out.tell_parent(Message::End(Ok(())));
        }
    }

    fn on_parent(&mut self, message: Message, out: &mut Outbox) -> Handled {
        match &message {
            Message::World(world) => {
                let own = world.parties.iter().position(|party| party.job == self.identity.job);
                self.first_in_world = own.map(|own| world.ranks(own).start);
            }
            Message::Waiting(_) | Message::End(_) => self.last_word = Some(message.clone()),
            _ => {}
        }
        out.tell_children(self.ranks.len(), &message);
        Ok(())
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if !self.notices.is_empty() && out.is_due(self.next_round, now) {
            // On rank 0, the leader spaces the rounds.
            let ranks = if self.identity.rank == 0 { 0 } else { self.identity.tree().ranks().len() - 1 };
            self.next_round = now + NOTICE_INTERVAL_PER_RANK * ranks as u32;
            self.send_notices(out);
        }
    }

    /// Its rank stays by itself until the ranks below it have gone.
    fn is_finished(&self) -> bool {
        true
    }
}

/// Takes the notices out of a queue, and merges those of neighbouring ranks that have left.
pub(crate) fn take_merged(notices: &mut Vec<Notice>) -> Vec<Notice> {
    let mut left = RangeSet::new();
    let mut rest = Vec::new();
    for notice in notices.drain(..) {
        match notice {
            Notice::Left(ranks) if !ranks.is_empty() => left.insert(ranks),
            other => rest.push(other),
        }
    }
    Vec::from_iter(left.into_iter().map(Notice::Left).chain(rest))
}
