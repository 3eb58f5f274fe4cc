//! Jobs and hubs on the network in memory, and ways to say when something happened.

use std::path::Path;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::network::{Host, Network, address_of};
use crate::{
    Config, Contact, Directory, Endpoint, Event, Hub, LinkError, LinkId, Links, Route, Routing, Secret,
    Transport,
};

pub const A: Host = 1;
pub const B: Host = 2;
pub const HUB: Host = 101;
pub const OTHER_HUB: Host = 102;

pub const PEER_TIMEOUT: Duration = Duration::from_secs(60);
pub const WINDOW: usize = 1 << 20;
pub const AMPLE_MEMORY: usize = 64 << 20;

/// The driver looks at its timers this often, so whatever it does on a timer may be this late.
pub const TICK: Duration = ms(50);

/// The pause between a link's tries to find a circuit.
pub const RETRY: Duration = ms(250);

/// A test fails if it waits this long for anything.
pub const NEVER: Duration = Duration::from_secs(300);

/// The first link that a process opens.
pub const LINK: LinkId = LinkId(1);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Asserts that at least `least` has passed since `start`, and at most `slack` more.
#[track_caller]
pub fn assert_elapsed(start: Instant, least: Duration, slack: Duration) {
    let elapsed = start.elapsed();
    assert!((least..=least + slack).contains(&elapsed), "it took {elapsed:?}, not {least:?} + {slack:?}");
}

/// Lets connections to hubs come up, and routes spread among them.
pub async fn settle() {
    sleep(ms(500)).await;
}

/// The settings of a process that has no hub.
pub fn config() -> Config {
    Config {
        secret: Secret::from_hex(&"5a".repeat(32)).unwrap(),
        interface: None,
        port: 0,
        peer_timeout: PEER_TIMEOUT,
        window: WINDOW,
        transport: Some(Transport::Tcp),
        exchange: None,
        stack_size: 2 << 20,
        prefers_tcp: true,
        links: 1,
        is_clear: false,
        max_rate: None,
        flows: 1,
        routing: Routing::Auto,
        hubs: Vec::new(),
        proxy: None,
        via: None,
        is_hub: false,
        has_gateway: false,
    }
}

/// The settings of a process whose links go through the hub on this host.
pub fn member_of(hub: Host) -> Config {
    Config { hubs: vec![address_of(hub).to_string()], routing: Routing::Hub, ..config() }
}

/// Starts a hub that joins other hubs. Dropping the result kills it.
pub fn start_hub(network: &Network, host: Host, join: &[Host], memory: usize) -> impl Sized + use<> {
    let endpoint = network.bind(host, Config { is_hub: true, ..config() });
    let join: Vec<_> = join.iter().map(|hub| address_of(*hub).to_string()).collect();
    let mut task = JoinSet::new();
    task.spawn(Hub::new(&endpoint, &join, memory).serve());
    task
}

/// One rank of a job. Dropping it kills it.
pub struct Process {
    pub links: Links,
    endpoint: Endpoint,
}

impl Process {
    pub fn start(network: &Network, host: Host, config: Config) -> Self {
        Self::on(network.bind(host, config))
    }

    pub fn on(endpoint: Endpoint) -> Self {
        Self { links: Links::new(&endpoint), endpoint }
    }

    pub fn contact(&self) -> Contact {
        self.endpoint.contact().clone()
    }

    /// The directory at its hub.
    pub fn directory(&self) -> Directory {
        Directory::new(self.links.handle(), Path::new("unused.toml"))
    }

    pub fn open(&mut self, id: LinkId, peer: Contact) {
        self.links.open(id, false, std::future::ready(Ok(peer)));
    }

    /// Opens a link, and waits until both ends have it. Returns the peer's id for it, and this end's route.
    pub async fn link_to(&mut self, id: LinkId, peer: &mut Self) -> (LinkId, Route) {
        self.open(id, peer.contact());
        let (accepted, _) = peer.opened().await;
        (accepted, self.opened().await.1)
    }

    pub async fn next(&mut self) -> (LinkId, Event) {
        timeout(NEVER, self.links.next()).await.expect("no event came")
    }

    pub async fn opened(&mut self) -> (LinkId, Route) {
        match self.next().await {
            (id, Event::Opened(route)) => (id, route),
            other => panic!("expected Opened, got {other:?}"),
        }
    }

    pub async fn rerouted(&mut self) -> Route {
        match self.next().await {
            (_, Event::Rerouted(route)) => route,
            other => panic!("expected Rerouted, got {other:?}"),
        }
    }

    pub async fn frame(&mut self) -> Vec<u8> {
        match self.next().await {
            (_, Event::Frame(frame)) => frame,
            other => panic!("expected Frame, got {other:?}"),
        }
    }

    pub async fn closed(&mut self) -> LinkError {
        match self.next().await {
            (_, Event::Closed(cause)) => cause,
            other => panic!("expected Closed, got {other:?}"),
        }
    }

    pub async fn assert_no_event_for(&mut self, duration: Duration) {
        let event = timeout(duration, self.links.next()).await;
        assert!(event.is_err(), "expected nothing, got {event:?}");
    }
}
