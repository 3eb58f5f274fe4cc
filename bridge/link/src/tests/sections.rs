//! How the two ends of a link agree on whether they read frames that are made of sections.

use tokio::time::timeout;

use super::network::{Host, Network, address_of};
use super::process::*;
use crate::connection::{ConnectionEvent, ConnectionId};
use crate::packet::{CircuitSignal, Open, Packet, Purpose, Signal};
use crate::pool::ConnectionPool;
use crate::{Config, Contact, Listing};

/// Where `B` is a member, if anywhere, and the hubs that are then between `A` and it.
const PLACES: [(Option<Host>, u8); 3] = [(None, 0), (Some(HUB), 1), (Some(OTHER_HUB), 2)];

/// A peer on `B` that says on its circuits just what the first release says.
struct ReleasedPeer {
    pool: ConnectionPool,
}

impl ReleasedPeer {
    async fn connect_to(&mut self, contact: &Contact) -> ConnectionId {
        let endpoint = &self.pool.endpoint;
        let connection = endpoint.dial(contact, endpoint.config.transport).await.unwrap();
        let (id, peer) = self.pool.adopt(connection);
        if peer.is_hub {
            self.pool.send(id, Signal::List(None));
        }
        id
    }

    async fn next_circuit_signal(&mut self) -> (ConnectionId, u64, CircuitSignal) {
        loop {
            let event = timeout(NEVER, self.pool.next()).await.expect("no signal came");
            if let ConnectionEvent::Packet(id, Packet { signal: Signal::Circuit(circuit, signal), .. }) =
                event
            {
                return (id, circuit, signal);
            }
        }
    }
}

/// Starts two joined hubs, which run until the first result is dropped, and a process on `A`.
fn start_site(network: &Network, has_hub: bool) -> (impl Sized + use<>, Process) {
    let hubs =
        [start_hub(network, HUB, &[], AMPLE_MEMORY), start_hub(network, OTHER_HUB, &[HUB], AMPLE_MEMORY)];
    (hubs, Process::start(network, A, if has_hub { member_of(HUB) } else { config() }))
}

/// Starts a released peer that is connected to `hub`, or else to `process`.
async fn start_released(
    network: &Network,
    hub: Option<Host>,
    process: &Process,
) -> (ReleasedPeer, ConnectionId) {
    let mut released = ReleasedPeer { pool: ConnectionPool::new(&network.bind(B, config()), WINDOW) };
    let first_hop =
        hub.map_or(process.contact(), |hub| Contact { node: 0, addresses: vec![address_of(hub)] });
    let connection = released.connect_to(&first_hop).await;
    settle().await;
    (released, connection)
}

#[tokio::test(start_paused = true)]
async fn two_current_peers_both_know_that_the_other_reads_sections_also_after_a_cut() {
    for (hub, hubs) in PLACES {
        let network = Network::default();
        let (_hubs, mut a) = start_site(&network, hub.is_some());
        let config: Config = hub.map_or(config(), member_of);
        let mut b = Process::start(&network, B, config);
        settle().await;

        a.open(LINK, b.contact());
        for route in [a.opened().await.1, b.opened().await.1] {
            assert_eq!((route.reads_sections, route.hubs), (true, hubs));
        }
        network.cut(B, hub.unwrap_or(A));
        network.restore(B, hub.unwrap_or(A));
        for route in [a.rerouted().await, b.rerouted().await] {
            assert_eq!((route.reads_sections, route.hubs), (true, hubs));
        }
        let probed = a.links.handle().probe(&Listing { name: String::new(), contact: b.contact() }).await;
        assert!(probed.unwrap().reads_sections);
    }
}

#[tokio::test(start_paused = true)]
async fn a_released_opener_does_not_read_sections_and_is_told_the_plain_number_of_hubs() {
    for (hub, hubs) in PLACES {
        let network = Network::default();
        let (_hubs, mut a) = start_site(&network, hub.is_some());
        let (mut released, connection) = start_released(&network, hub, &a).await;

        let open =
            Open { to: a.contact().node, link: 5, attempt: 1, purpose: Purpose::Start, window: 9, hops: 0 };
        released.pool.send(connection, Packet::on_circuit(7, CircuitSignal::Open(open)));
        let (_, route) = a.opened().await;
        assert_eq!((route.reads_sections, route.hubs), (false, hubs));
        let accept = CircuitSignal::Accept { window: WINDOW, hops: hubs };
        assert_eq!(released.next_circuit_signal().await, (connection, 7, accept));
    }
}

#[tokio::test(start_paused = true)]
async fn a_released_acceptor_does_not_read_sections_and_sees_attempts_rise() {
    for (hub, hubs) in PLACES {
        let network = Network::default();
        let (_hubs, mut a) = start_site(&network, hub.is_some());
        let (mut released, _) = start_released(&network, hub, &a).await;

        a.open(LINK, released.pool.endpoint.contact().clone());
        let mut last_attempt = 0;
        for purpose in [Purpose::Start, Purpose::Resume] {
            let (connection, circuit, signal) = released.next_circuit_signal().await;
            let CircuitSignal::Open(open) = signal else { panic!("{signal:?}") };
            assert_eq!(open.purpose, purpose);
            assert!(open.attempt > last_attempt);
            last_attempt = open.attempt;
            let accept = CircuitSignal::Accept { window: 9, hops: open.hops };
            released.pool.send(connection, Packet::on_circuit(circuit, accept));
            let route = if purpose == Purpose::Start { a.opened().await.1 } else { a.rerouted().await };
            assert_eq!((route.reads_sections, route.hubs), (false, hubs));
            released
                .pool
                .send(connection, Packet::on_circuit(circuit, CircuitSignal::Shut { is_final: false }));
        }
    }
}
