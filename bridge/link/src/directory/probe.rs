//! Telling a live job from a listing that a crash has left behind.

use std::time::Duration;

use tokio::time::timeout;

use crate::{Contact, LinksHandle, Listing};

/// A listed job that does not answer in this time is taken for dead, and its name is free.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A probe takes three round trips. Where files are the last resort, sockets are tried before that.
pub(super) const PROBE_ROUND_TRIPS: u32 = 4;

/// Whether the listed process answers in time, and still holds its name.
pub(super) async fn answers(links: &LinksHandle, listing: &Listing, within: Duration) -> bool {
    matches!(
        timeout(within + links.endpoint.config.allowance(PROBE_ROUND_TRIPS), links.probe(listing)).await,
        Ok(Ok(_))
    )
}

/// Whether a process answers in time, whatever name it holds.
pub(super) async fn process_answers(links: &LinksHandle, contact: &Contact, within: Duration) -> bool {
    answers(links, &Listing { name: String::new(), contact: contact.clone() }, within).await
}
