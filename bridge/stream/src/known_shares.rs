//! The lists of shares that one link has carried lately. Both its ends keep one of these, and change it by the same rule.
//! So a question can name a list that was sent before, and the other end is sure to have it.

use std::collections::VecDeque;

use slabwire_data::reduction::{Share, Shares};
use slabwire_peer::Contact;
use slabwire_slab::MAX_CUT_BYTES;

const MAX_LISTS: usize = 64;

/// Each entry has a list's digest, its footprint, and what this end keeps of it. The newest is last.
#[derive(Debug)]
pub(crate) struct KnownShares<T>(VecDeque<([u64; 2], usize, T)>);

impl<T> Default for KnownShares<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> KnownShares<T> {
    pub fn find(&self, digest: [u64; 2]) -> Option<&T> {
        self.0.iter().find(|(own, ..)| *own == digest).map(|(.., kept)| kept)
    }

    pub fn add(&mut self, digest: [u64; 2], footprint: usize, kept: T) {
        self.0.push_back((digest, footprint, kept));
        while self.0.len() > 1
            && (self.0.len() > MAX_LISTS
                || self.0.iter().map(|(_, own, _)| own).sum::<usize>() > MAX_CUT_BYTES / 4)
        {
            self.0.pop_front();
        }
    }
}

impl KnownShares<()> {
    /// Returns what a question that is sent now must carry of these shares. It fails if a rank has no contact.
    pub fn note_sent(
        &mut self,
        shares: &Shares,
        contact_of: impl Fn(usize) -> Option<Contact>,
    ) -> Option<Vec<(Share, Contact)>> {
        if self.find(shares.digest).is_some() {
            return Some(Vec::new());
        }
        let listed = shares
            .list
            .iter()
            .map(|share| Some((share.clone(), contact_of(share.rank)?)))
            .collect::<Option<_>>()?;
        self.add(shares.digest, shares.footprint(), ());
        Some(listed)
    }
}
