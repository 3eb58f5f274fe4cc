//! A member's dealings with its hub's directory. The hub may restart and forget, so each new connection to it is
//! told this process's listing and note again.

use tokio::sync::{oneshot, watch};

use crate::connection::ConnectionId;
use crate::packet::Signal;
use crate::pool::ConnectionPool;
use crate::{LinkError, Listing};

/// What the hub lists, or why that is not known. It is `None` until the first attempt to reach the hub has ended.
pub(crate) type HubListings = Option<Result<Vec<Listing>, LinkError>>;

pub(super) struct HubClient {
    connection: Option<ConnectionId>,
    /// The dials that have failed since the hub was last reached.
    failures: u32,
    /// This process's listing. Probes are answered by it, whether or not there is a hub.
    own_listing: Option<Listing>,
    /// The signal that leaves this process's latest note.
    own_note: Option<Signal>,
    /// Where to send the hub's answer to the latest question about a note.
    note_answer: Option<oneshot::Sender<Vec<u8>>>,
    listings: watch::Sender<HubListings>,
}

impl HubClient {
    pub fn new(listings: watch::Sender<HubListings>) -> Self {
        Self { connection: None, failures: 0, own_listing: None, own_note: None, note_answer: None, listings }
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        self.connection
    }

    pub fn is_listed_as(&self, name: &str) -> bool {
        self.own_listing.as_ref().is_some_and(|own| own.name == name)
    }

    /// Sends a signal to the hub, if it is connected.
    pub fn send(&self, pool: &mut ConnectionPool, signal: Signal) {
        if let Some(hub) = self.connection {
            pool.send(hub, signal);
        }
    }

    pub fn set_listing(&mut self, pool: &mut ConnectionPool, listing: Option<Listing>) {
        self.own_listing.clone_from(&listing);
        self.send(pool, Signal::List(listing));
    }

    pub fn leave_note(&mut self, pool: &mut ConnectionPool, name: String, bytes: Vec<u8>) {
        self.own_note = Some(Signal::Note { name, bytes, hops: 0 });
        self.send_own_note(pool);
    }

    /// If there is no hub to ask, `answer` is dropped, which tells the asker so.
    pub fn ask_for_note(
        &mut self,
        pool: &mut ConnectionPool,
        name: String,
        answer: oneshot::Sender<Vec<u8>>,
    ) {
        if self.hub_knows_notes(pool) {
            self.note_answer = Some(answer);
            self.send(pool, Signal::AskNote(name));
        }
    }

    pub fn on_connected(&mut self, pool: &mut ConnectionPool, connection: ConnectionId) {
        self.connection = Some(connection);
        self.failures = 0;
        self.send(pool, Signal::List(self.own_listing.clone()));
        self.send_own_note(pool);
    }

    pub fn on_disconnected(&mut self) {
        self.connection = None;
        self.listings.send_replace(Some(Err(LinkError::Broken("it is being dialled again".into()))));
    }

    /// Returns how many dials in a row had failed before this one.
    pub fn on_dial_failed(&mut self, cause: LinkError) -> u32 {
        self.listings.send_replace(Some(Err(cause)));
        let earlier_failures = self.failures;
        self.failures = earlier_failures.saturating_add(1);
        earlier_failures
    }

    pub fn on_listings(&mut self, listings: Vec<Listing>) {
        self.listings.send_replace(Some(Ok(listings)));
    }

    pub fn on_note(&mut self, bytes: Vec<u8>) {
        if let Some(answer) = self.note_answer.take() {
            // The asker may have stopped waiting.
            let _ = answer.send(bytes);
        }
    }

    fn hub_knows_notes(&self, pool: &ConnectionPool) -> bool {
        self.connection.and_then(|hub| pool.get(hub)).is_some_and(|hub| hub.peer.knows_notes)
    }

    fn send_own_note(&self, pool: &mut ConnectionPool) {
        if let Some(note) = &self.own_note
            && self.hub_knows_notes(pool)
        {
            self.send(pool, note.clone());
        }
    }
}
