//! A reader rank's links to the writer's ranks. There is one only to each rank that it has needed.

use std::collections::HashMap;

use slabwire_data::reduction::{Share, Shares};
use slabwire_job::Outbox;
use slabwire_peer::{Contact, LinkId};
use slabwire_wire::message::Message;

use crate::known_shares::KnownShares;

#[derive(Debug, Default)]
pub(super) struct WriterLinks {
    /// Where the ranks are that it has been told of.
    pub contacts: HashMap<usize, Contact>,
    links: HashMap<usize, LinkId>,
    ranks: HashMap<LinkId, usize>,
    known_shares: HashMap<usize, KnownShares<()>>,
    /// The writer ranks whose links have ended, each with the cause.
    lost: HashMap<usize, String>,
}

impl WriterLinks {
    /// Why this rank cannot be asked for anything, if it cannot.
    pub fn obstacle(&self, rank: usize) -> Option<String> {
        let is_unknown = !self.contacts.contains_key(&rank);
        self.lost
            .get(&rank)
            .cloned()
            .or_else(|| is_unknown.then(|| "its job has not said where it is".to_owned()))
    }

    pub fn send(&mut self, rank: usize, message: Message, out: &mut Outbox) {
        let Some(contact) = self.contacts.get(&rank) else { return };
        let link = *self.links.entry(rank).or_insert_with(|| {
            let link = out.dial(contact.clone(), false);
            self.ranks.insert(link, rank);
            link
        });
        out.send(link, message);
    }

    /// Returns what the next question to the first rank of these shares must carry of them.
    pub fn shares_to_send(&mut self, shares: &Shares) -> Option<Vec<(Share, Contact)>> {
        self.known_shares
            .entry(shares.list.first()?.rank)
            .or_default()
            .note_sent(shares, |rank| self.contacts.get(&rank).cloned())
    }

    pub fn rank_on(&self, link: LinkId) -> Option<usize> {
        self.ranks.get(&link).copied()
    }

    /// Returns the writer rank that was on this link.
    pub fn on_closed(&mut self, link: LinkId, cause: &str) -> Option<usize> {
        self.ranks.remove(&link).inspect(|&rank| drop(self.lost.insert(rank, cause.to_owned())))
    }
}
