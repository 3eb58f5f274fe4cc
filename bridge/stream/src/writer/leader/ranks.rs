//! The job's ranks, as the leader sees them: which have joined, and which [`Keep`] each has been sent and has applied.
//!
//! Each new `Keep` has the next *epoch*, and a rank's report names the last epoch that it has applied. So the leader
//! learns that all ranks have heard something by waiting for the epoch that carried it.

use std::sync::Arc;

use slabwire_job::{Handled, OUT_OF_TURN, Outbox};
use slabwire_peer::Contact;
use slabwire_wire::message::{Keep, Message};

use super::subscription_list::SubscriptionList;

pub(super) struct Ranks {
    members: Vec<Option<Member>>,
    /// Every rank's address, once all have joined.
    pub contacts: Option<Arc<Vec<Contact>>>,
    /// The newest `Keep`.
    pub keep: Arc<Keep>,
    /// The next round begins an epoch even if its `Keep` is the same as the last.
    pub needs_epoch: bool,
}

struct Member {
    contact: Contact,
    sent_epoch: u64,
    applied_epoch: u64,
    /// It has used up its turn to report, and gets another with the next [`Keep`].
    awaits_keep: bool,
}

impl Ranks {
    pub fn new(size: usize) -> Self {
        let members = (0..size).map(|_| None).collect();
        Self { members, contacts: None, keep: Arc::default(), needs_epoch: false }
    }

    pub fn on_joined(&mut self, rank: usize, contact: Contact) {
        self.members[rank] = Some(Member { contact, sent_epoch: 0, applied_epoch: 0, awaits_keep: true });
    }

    pub fn on_report(&mut self, rank: usize, epoch: u64) -> Handled {
        let Some(member) = &mut self.members[rank] else { return OUT_OF_TURN };
        member.applied_epoch = epoch;
        member.awaits_keep = true;
        Ok(())
    }

    pub fn gather_contacts(&mut self) {
        if self.contacts.is_none() {
            let contacts = self.members.iter().map(|member| Some(member.as_ref()?.contact.clone()));
            self.contacts = contacts.collect::<Option<_>>().map(Arc::new);
        }
    }

    /// The ranks that have not joined.
    pub fn absent(&self) -> impl Iterator<Item = usize> {
        self.members.iter().enumerate().filter(|(_, member)| member.is_none()).map(|(rank, _)| rank)
    }

    /// The id of rank 0's process, or 0 until it has joined.
    pub fn leader_node(&self) -> u64 {
        self.members[0].as_ref().map_or(0, |member| member.contact.node)
    }

    /// The epoch that every rank that has joined has applied.
    pub fn applied_epoch(&self) -> u64 {
        self.members.iter().flatten().map(|member| member.applied_epoch).min().unwrap_or_default()
    }

    pub fn next_epoch(&self) -> u64 {
        self.keep.epoch + 1
    }

    /// Has the next round begin an epoch, and returns that epoch.
    pub fn request_epoch(&mut self) -> u64 {
        self.needs_epoch = true;
        self.next_epoch()
    }

    /// Sends the ranks `keep`, which comes with the present epoch and gets the next if anything has changed. A rank
    /// that has not answered the last one is not sent another.
    pub fn publish(&mut self, keep: Keep, subscriptions: &mut SubscriptionList, out: &mut Outbox) {
        self.needs_epoch |= subscriptions.take_news();
        if std::mem::take(&mut self.needs_epoch) || keep != *self.keep {
            self.keep = Arc::new(Keep { epoch: self.next_epoch(), ..keep });
        }
        let mut wanted = None;
        for (rank, member) in self.members.iter_mut().enumerate() {
            let Some(member) = member else { continue };
            let has_answered = member.applied_epoch == member.sent_epoch;
            if member.awaits_keep || (has_answered && member.sent_epoch < self.keep.epoch) {
                member.awaits_keep = false;
                member.sent_epoch = self.keep.epoch;
                subscriptions.tell(rank, &mut wanted, out);
                out.tell_rank(rank, Message::Keep(self.keep.clone()));
            }
        }
    }
}
