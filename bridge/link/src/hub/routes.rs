//! Which connection leads to which node, and the listings that come with the nodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::Listing;
use crate::address::MAX_ADDRESSES;
use crate::connection::ConnectionId;
use crate::topic::is_within_job;

/// A member of the first release is sent all listings in one packet, which has room for this many.
const MAX_JOBS_AT_ONCE: usize = 100;

/// A listing with a longer name than this is ignored. No job has one.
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
    behind: HashMap<ConnectionId, HashSet<u64>>,
    /// For each node, the listing that came with its best route.
    listings: BTreeMap<u64, Listing>,
}

impl Routes {
    /// The shortest route to a node. Of equally short ones it is the newest, since an older connection may be dead.
    pub fn best(&self, node: u64) -> Option<&NextHop> {
        self.next_hops.get(&node)?.iter().min_by_key(|next| (next.hops, Reverse(next.connection)))
    }

    pub fn nodes(&self) -> Vec<u64> {
        self.next_hops.keys().copied().collect()
    }

    pub fn len(&self) -> usize {
        self.next_hops.len()
    }

    /// The nodes that this connection leads to.
    pub fn nodes_behind(&self, connection: ConnectionId) -> Vec<u64> {
        self.behind.get(&connection).into_iter().flatten().copied().collect()
    }

    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        self.listings.values()
    }

    /// The listings for a member of the first release.
    pub fn first_listings(&self) -> Vec<Listing> {
        self.listings()
            .filter(|listing| !is_within_job(&listing.name))
            .take(MAX_JOBS_AT_ONCE)
            .cloned()
            .collect()
    }

    /// Sets the route to `node` that starts with `connection`, or with `None` withdraws it.
    pub fn set(&mut self, node: u64, connection: ConnectionId, mut next: Option<NextHop>) {
        let behind = self.behind.entry(connection).or_default();
        if let Some(next) = &mut next {
            next.listing
                .take_if(|own| own.name.len() > MAX_NAME || own.contact.addresses.len() > MAX_ADDRESSES);
            behind.insert(node);
        } else {
            behind.remove(&node);
        }
        if behind.is_empty() {
            self.behind.remove(&connection);
        }
        let next_hops = self.next_hops.entry(node).or_default();
        next_hops.retain(|other| other.connection != connection);
        next_hops.extend(next);
        if next_hops.is_empty() {
            self.next_hops.remove(&node);
        }
        match self.best(node).and_then(|next| next.listing.clone()) {
            Some(listing) => self.listings.insert(node, listing),
            None => self.listings.remove(&node),
        };
    }
}
