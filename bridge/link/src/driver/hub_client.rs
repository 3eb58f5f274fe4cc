//! A member's dealings with its hub's directory. The hub may restart and forget, so each new connection to it is
//! told this process's listing, topics and note again.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::connection::ConnectionId;
use crate::packet::Signal;
use crate::pool::ConnectionPool;
use crate::topic::Topic;
use crate::{Endpoint, LinkError, Listing};

/// The pause before a hub whose connection has ended is dialled again. It is short, since the hub may be back at once.
const REDIAL_PAUSE: Duration = Duration::from_millis(50);

/// A member that is turned away waits this long, and twice as long each further time, up to eight times as long.
const FIRST_PAUSE_WHEN_FULL: Duration = Duration::from_secs(1);

/// A hub counts as full for this long after it has last said so. That is longer than the pauses of those who wait.
const FULL_FOR: Duration = Duration::from_secs(30);

/// What this process knows of its hub.
#[derive(Debug, Default)]
pub(crate) struct HubView {
    /// Why the hub cannot be asked at present.
    pub failure: Option<LinkError>,
    /// The listings that the hub has told of, by their nodes.
    listings: BTreeMap<u64, Listing>,
    /// The topics whose listings are all there.
    known: HashSet<Topic>,
    /// A hub of the first release tells of all its listings.
    knows_all: bool,
    /// What the hub has said of being full, and when.
    full: Option<(LinkError, Instant)>,
}

pub(super) struct HubClient {
    connection: Option<ConnectionId>,
    /// The hub has taken this process on, over the present connection.
    is_welcome: bool,
    /// The dials that have failed or been turned away since then.
    failures: u32,
    /// This process's listing. Probes are answered by it, whether or not there is a hub.
    own_listing: Option<Listing>,
    topics: HashSet<Topic>,
    /// The signal that leaves this process's latest note.
    own_note: Option<Signal>,
    /// Where to send the hub's answer to the latest question about a note.
    note_answer: Option<oneshot::Sender<Vec<u8>>>,
    view: watch::Sender<HubView>,
}

impl HubView {
    /// The listings in a topic, or why they cannot be had. It is `None` until the hub has answered or failed.
    pub fn listings(&self, topic: &Topic) -> Option<Result<Vec<Listing>, LinkError>> {
        let listings = self.listings.values().filter(|listing| topic.includes(&listing.name));
        let is_known = self.knows_all || self.known.contains(topic);
        self.failure.clone().map(Err).or_else(|| is_known.then(|| Ok(listings.cloned().collect())))
    }

    #[cfg(test)]
    pub fn heard_of(&self) -> usize {
        self.listings.len()
    }

    /// The error that says why the hub is full, if it has lately turned anybody away.
    pub fn fullness(&self) -> Option<LinkError> {
        self.full.clone().filter(|(_, said_at)| said_at.elapsed() < FULL_FOR).map(|(error, _)| error)
    }
}

impl HubClient {
    pub fn new(view: watch::Sender<HubView>) -> Self {
        Self {
            connection: None,
            is_welcome: false,
            failures: 0,
            own_listing: None,
            topics: HashSet::new(),
            own_note: None,
            note_answer: None,
            view,
        }
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        self.connection
    }

    pub fn is_listed_as(&self, name: &str) -> bool {
        self.own_listing.as_ref().is_some_and(|own| own.name == name)
    }

    pub fn fullness(&self) -> Option<LinkError> {
        self.view.borrow().fullness()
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

    pub fn watch(&mut self, pool: &mut ConnectionPool, topic: Topic) {
        if self.topics.insert(topic.clone()) && self.hub_knows_version_2(pool) {
            self.send(pool, Signal::Watch(topic));
        }
    }

    pub fn leave_note(&mut self, pool: &mut ConnectionPool, name: String, bytes: Vec<u8>) {
        let note = self.own_note.insert(Signal::Note { name, bytes, hops: 0 }).clone();
        if self.hub_knows_version_2(pool) {
            self.send(pool, note);
        }
    }

    /// If there is no hub to ask, `answer` is dropped, which tells the asker so.
    pub fn ask_for_note(
        &mut self,
        pool: &mut ConnectionPool,
        name: String,
        answer: oneshot::Sender<Vec<u8>>,
    ) {
        if self.hub_knows_version_2(pool) {
            self.note_answer = Some(answer);
            self.send(pool, Signal::AskNote(name));
        }
    }

    pub fn on_connected(&mut self, pool: &mut ConnectionPool, connection: ConnectionId) {
        self.connection = Some(connection);
        self.send(pool, Signal::List(self.own_listing.clone()));
        if self.hub_knows_version_2(pool) {
            let topics = self.topics.iter().cloned().map(Signal::Watch);
            topics.chain(self.own_note.clone()).for_each(|signal| self.send(pool, signal));
        }
    }

    /// Returns how long to wait before the hub is dialled again.
    pub fn on_disconnected(&mut self, endpoint: &Endpoint) -> Duration {
        self.connection = None;
        if std::mem::take(&mut self.is_welcome) {
            self.fail(LinkError::Broken("it is being dialled again".into()));
            return REDIAL_PAUSE;
        }
        // A hub of the first release gives no reason.
        let guess =
            || LinkError::Broken("it hangs up at once, as a full hub does; raise its `memory`".into());
        let failures = self.fail(self.fullness().unwrap_or_else(guess));
        let pause = FIRST_PAUSE_WHEN_FULL * (1 << failures.min(3));
        // Members that were turned away together come back apart.
        pause
            .mul_f64(0.75 + fastrand::f64() / 2.0)
            .max(Endpoint::redial_pause(failures, endpoint.config.via.is_some()))
    }

    /// Returns how long to wait before the hub is dialled again.
    pub fn on_dial_failed(&mut self, endpoint: &Endpoint, cause: LinkError) -> Duration {
        Endpoint::redial_pause(self.fail(cause), endpoint.config.via.is_some())
    }

    /// Forgets the connection and the topics, since this process has no more need of the hub. Returns the connection.
    pub fn leave(&mut self) -> Option<ConnectionId> {
        self.is_welcome = false;
        self.topics.clear();
        self.view.send_replace(HubView::default());
        self.connection.take()
    }

    /// Takes one of the signals by which a hub speaks of its directory or of itself.
    pub fn on_signal(&mut self, pool: &ConnectionPool, signal: Signal) {
        match signal {
            Signal::Listings(listings) => {
                self.is_welcome = true;
                self.failures = 0;
                let listings = listings.into_iter().map(|listing| (listing.contact.node, listing)).collect();
                let knows_all = !self.hub_knows_version_2(pool);
                self.view.send_replace(HubView { listings, knows_all, ..HubView::default() });
            }
            Signal::Listed { node, listing } => self.view.send_modify(|view| {
                view.listings.remove(&node);
                view.listings.extend(listing.map(|listing| (node, listing)));
            }),
            Signal::Watching(topic) => self.view.send_modify(|view| _ = view.known.insert(topic)),
            Signal::Full(reason) => {
                let error = LinkError::HubFull { hub: pool.endpoint.config.hub_name(), reason };
                self.view.send_modify(|view| view.full = Some((error, Instant::now())));
            }
            // The asker may have stopped waiting.
            Signal::Note { bytes, .. } => drop(self.note_answer.take().map(|answer| answer.send(bytes))),
            _ => {}
        }
    }

    /// Returns how many tries in a row had failed before this one.
    fn fail(&mut self, cause: LinkError) -> u32 {
        self.view.send_modify(|view| view.failure = Some(cause));
        let earlier_failures = self.failures;
        self.failures = earlier_failures.saturating_add(1);
        earlier_failures
    }

    fn hub_knows_version_2(&self, pool: &ConnectionPool) -> bool {
        self.connection.and_then(|hub| pool.get(hub)).is_some_and(|hub| hub.peer.knows_version_2)
    }
}
