//! Which connection leads to which node, and the listings that come with the nodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::Listing;
use crate::address::MAX_ADDRESSES;
use crate::connection::ConnectionId;

/// These two limits, on the number of jobs and on the bytes in a name, keep the listings within one packet.
const MAX_JOBS: usize = 100;
const MAX_NAME: usize = 160;

/// A connection that leads to some node.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct NextHop {
    pub connection: ConnectionId,
    /// The number of other hubs between this one and the node.
    pub hops: u8,
    /// The node's listing, as it was told over this connection.
    pub listing: Option<Listing>,
}

#[derive(Debug, Default)]
pub(super) struct Routes {
    next_hops: HashMap<u64, Vec<NextHop>>,
    /// For each node, the listing that came with its best route.
    listings: BTreeMap<u64, Listing>,
}

/// What a call of [`Routes::set`] has changed.
pub(super) struct Changed {
    pub best_route: bool,
    pub listings: bool,
}

impl Routes {
    /// The shortest route to a node. Of equally short ones it is the newest, since an older connection may be dead.
    pub fn best(&self, node: u64) -> Option<&NextHop> {
        self.next_hops.get(&node)?.iter().min_by_key(|next| (next.hops, Reverse(next.connection)))
    }

    pub fn nodes(&self) -> Vec<u64> {
        self.next_hops.keys().copied().collect()
    }

    pub fn listings(&self) -> Vec<Listing> {
        let fits = |listing: &&Listing| {
            listing.name.len() <= MAX_NAME && listing.contact.addresses.len() <= MAX_ADDRESSES
        };
        self.listings.values().filter(fits).take(MAX_JOBS).cloned().collect()
    }

    /// Sets the route to `node` that starts with `connection`, or with `None` withdraws it.
    pub fn set(&mut self, node: u64, connection: ConnectionId, next: Option<NextHop>) -> Changed {
        let old_best = self.best(node).cloned();
        let next_hops = self.next_hops.entry(node).or_default();
        next_hops.retain(|other| other.connection != connection);
        next_hops.extend(next);
        if next_hops.is_empty() {
            self.next_hops.remove(&node);
        }
        let best = self.best(node).cloned();
        let listing = best.as_ref().and_then(|next| next.listing.clone());
        let old_listing = match listing.clone() {
            Some(listing) => self.listings.insert(node, listing),
            None => self.listings.remove(&node),
        };
        Changed { best_route: best != old_best, listings: listing != old_listing }
    }
}
