//! Dials the other hubs that this one was told to join, and dials them again whenever they are lost.

use std::time::Duration;

use tokio::task::JoinSet;
use tracing::info;

use crate::connection::ConnectionId;
use crate::{Connection, Endpoint, LinkError};

/// The pause before a hub whose connection has ended is dialled again. It is short, since the hub may be back at once.
const REJOIN_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Joins {
    endpoint: Endpoint,
    hubs: Vec<OtherHub>,
    /// Each dial yields the index of its hub in `hubs`.
    dials: JoinSet<(usize, Result<Connection, LinkError>)>,
}

struct OtherHub {
    /// Its `HOST:PORT`, or `None` for the hub behind the `via` command.
    address: Option<String>,
    /// The latest connection to it.
    connection: Option<ConnectionId>,
    /// The dials that have failed since it was last reached.
    failures: u32,
}

impl Joins {
    /// Joins the hubs at `addresses`, and those that the endpoint's settings name.
    pub fn new(endpoint: &Endpoint, addresses: &[String]) -> Self {
        let mut addresses: Vec<_> =
            addresses.iter().chain(&endpoint.config.hubs).cloned().map(Some).collect();
        if endpoint.config.via.is_some() {
            addresses.push(None);
        }
        let hubs = addresses.into_iter().map(|address| OtherHub { address, connection: None, failures: 0 });
        Self { endpoint: endpoint.clone(), hubs: hubs.collect(), dials: JoinSet::new() }
    }

    pub fn dial_all(&mut self) {
        for index in 0..self.hubs.len() {
            self.dial(index, Duration::ZERO);
        }
    }

    /// Waits until a dial succeeds, and returns its hub's index for [`on_connected`](Self::on_connected).
    /// Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> (usize, Connection) {
        while let Some(done) = self.dials.join_next().await {
            match done {
                // An address that turns out to be this hub's own is not dialled again.
                Ok((index, Ok(connection))) if connection.peer.node != self.endpoint.contact().node => {
                    return (index, connection);
                }
                Ok((index, Err(cause))) => self.on_dial_failed(index, &cause),
                _ => {}
            }
        }
        std::future::pending().await
    }

    pub fn on_connected(&mut self, index: usize, connection: ConnectionId) {
        self.hubs[index].connection = Some(connection);
        self.hubs[index].failures = 0;
    }

    pub fn on_connection_down(&mut self, connection: ConnectionId) {
        if let Some(index) = self.hubs.iter().position(|hub| hub.connection == Some(connection)) {
            self.dial(index, REJOIN_PAUSE);
        }
    }

    fn on_dial_failed(&mut self, index: usize, cause: &LinkError) {
        let hub = &mut self.hubs[index];
        if hub.failures == 0 {
            info!("cannot join the hub {} yet: {cause}", hub.address.as_deref().unwrap_or("behind `via`"));
        }
        let pause = Endpoint::redial_pause(hub.failures, hub.address.is_none());
        hub.failures = hub.failures.saturating_add(1);
        self.dial(index, pause);
    }

    fn dial(&mut self, index: usize, pause: Duration) {
        let endpoint = self.endpoint.clone();
        let address = self.hubs[index].address.clone();
        self.dials.spawn(async move {
            tokio::time::sleep(pause).await;
            (index, endpoint.dial_hub(address.as_deref(), endpoint.config.transport).await)
        });
    }
}
