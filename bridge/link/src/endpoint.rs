//! A process's one port, for UDP and TCP, from which it dials and on which it accepts.

mod arrivals;
mod dial;
mod tunnel;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{TransportConfig, VarInt};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::congestion::Sharing;
use crate::hello::{Hello, VERSIONS};
use crate::throttle::Throttle;
use crate::{Contact, LinkError, MAX_CHUNKS_IN_FLIGHT, Secret, Transport, address, keys};
pub(crate) use arrivals::Arrivals;
pub use tunnel::pipe;
pub(crate) use tunnel::proxy_verdict;

/// Above 6,550, quinn's batch of ten segments no longer fits one UDP send, and the rate falls by half.
const MAX_MTU: u16 = 6500;

/// A connection that is silent for this long is given up. Its links look for another, so that costs little.
const IDLE: Duration = Duration::from_secs(5);

/// What an endpoint needs to know.
#[derive(Debug, Clone)]
pub struct Config {
    /// Who may link.
    pub secret: Secret,
    /// An interface's name or address; `None` for all of them.
    pub interface: Option<String>,
    /// 0 for any free port.
    pub port: u16,
    /// The silence after which a link is lost.
    pub peer_timeout: Duration,
    /// The bytes that a peer may have on their way to this side. The library drains links as fast as they
    /// fill, so this much is held only behind a lost packet.
    pub window: usize,
    /// What to dial with; `None` for whichever works.
    pub transport: Option<Transport>,
    /// With no `transport`, whether TCP is tried first.
    pub prefers_tcp: bool,
    /// The TCP connections over which chunks are spread, to a peer that this side dials.
    pub links: usize,
    /// Whether chunks may cross TCP unencrypted.
    pub is_clear: bool,
    /// In bytes a second.
    pub max_rate: Option<f64>,
    /// The ranks of this job, which together take no more of a crowded link than one flow would.
    pub flows: usize,
    /// For the links that this side opens.
    pub routing: Routing,
    /// Each as `HOST:PORT`.
    pub hubs: Vec<String>,
    /// The `HOST:PORT` of an HTTP proxy through which to reach hubs.
    pub proxy: Option<String>,
    /// A command that runs another on a hub's machine.
    pub via: Option<String>,
    /// Whether this process is a hub.
    pub is_hub: bool,
}

/// Which ways a link may take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Routing {
    /// Directly if it can, and else through hubs.
    #[default]
    Auto,
    /// From rank to rank, with either end dialling.
    Direct,
    /// Through hubs.
    Hub,
}

/// Dials and accepts connections. Clones share the sockets.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) config: Arc<Config>,
    pub(crate) throttle: Throttle,
    quic: quinn::Endpoint,
    tcp: Arc<TcpListener>,
    local: Option<Arc<UnixListener>>,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    ip: IpAddr,
    contact: Contact,
    hello: Hello,
}

impl Endpoint {
    /// Opens the sockets. Must be called within a tokio runtime.
    pub fn bind(config: Config) -> Result<Self, LinkError> {
        let (udp, tcp, addresses) = address::bind(config.interface.as_deref(), config.port)?;
        // 63 bits, because TOML's integers are signed; never 0, which stands for any hub.
        let contact = Contact { node: (u64::from_le_bytes(keys::random()?) >> 1).max(1), addresses };
        let set_up = || -> Result<Self, Box<dyn std::error::Error>> {
            let (client, server) = config.secret.tls()?;
            let transport = Arc::new(transport(&config));
            let mut dialling =
                quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(client.clone())?));
            dialling.transport_config(transport.clone());
            let mut accepting =
                quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server.clone())?));
            accepting
                .transport_config(transport)
                .max_incoming(4 * arrivals::MAX_HANDSHAKES)
                .incoming_buffer_size_total(1 << 20);
            let (mut shared, ip) = (quinn::EndpointConfig::default(), udp.local_addr()?.ip());
            shared.max_udp_payload_size(MAX_MTU)?;
            let mut quic = quinn::Endpoint::new(shared, Some(accepting), udp, Arc::new(quinn::TokioRuntime))?;
            quic.set_default_client_config(dialling);
            // Of several hubs of one coupling on one machine, the first takes `via`.
            let local = config
                .is_hub
                .then(|| tunnel::listen_locally(&config.secret.id()).ok())
                .flatten()
                .map(Arc::new);
            let hello = Hello {
                versions: VERSIONS,
                node: contact.node,
                is_hub: config.is_hub,
                is_clear: config.is_clear,
                is_lane: false,
                knows_notes: true,
                bundle: 0,
            };
            let throttle = Throttle::new(config.max_rate);
            let (tcp, connector, acceptor) =
                (TcpListener::from_std(tcp)?.into(), client.into(), server.into());
            Ok(Self {
                config: config.into(),
                throttle,
                quic,
                tcp,
                local,
                connector,
                acceptor,
                ip,
                contact,
                hello,
            })
        };
        set_up().map_err(|error| LinkError::Local(format!("cannot set up the sockets: {error}")))
    }

    /// How others reach this endpoint.
    pub fn contact(&self) -> &Contact {
        &self.contact
    }

    /// Whether its settings name a hub.
    pub fn has_hub(&self) -> bool {
        !self.config.hubs.is_empty() || self.config.via.is_some()
    }

    pub(crate) fn idle(&self) -> Duration {
        idle(&self.config)
    }

    /// Gives the last packets of closed connections a moment to leave.
    pub(crate) async fn finish(&self) {
        self.quic.close(VarInt::from_u32(0), b"");
        // Running out of time is the usual case: quinn goes on to wait three round trips for stragglers.
        let _ = tokio::time::timeout(Duration::from_millis(5), self.quic.wait_idle()).await;
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.contact.fmt(f)
    }
}

fn idle(config: &Config) -> Duration {
    IDLE.min(config.peer_timeout / 2)
}

/// With little unsent in the kernel, control that is queued later still goes early.
fn tune(stream: TcpStream) -> std::io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_tcp_notsent_lowat(256 << 10)?;
    Ok(stream)
}

fn transport(config: &Config) -> TransportConfig {
    let window = VarInt::try_from(config.window).unwrap_or(VarInt::MAX);
    let mut mtu = quinn::MtuDiscoveryConfig::default();
    mtu.upper_bound(MAX_MTU);
    let mut transport = TransportConfig::default();

    transport
        .max_idle_timeout(idle(config).try_into().ok())
        .keep_alive_interval(Some(idle(config) / 4))
        // The default of 333 ms makes a lost first packet cost a second.
        .initial_rtt(Duration::from_millis(100))
        .max_concurrent_bidi_streams(1u32.into())
        // Twice, because quinn grants streams back in batches.
        .max_concurrent_uni_streams((2 * MAX_CHUNKS_IN_FLIGHT as u32).into())
        .receive_window(window)
        .stream_receive_window(window)
        // Links keep chunks within their windows, so quinn need not, and control never waits for data.
        .send_window(u64::MAX / 2)
        // Finishing chunks one after the other finishes early steps first.
        .send_fairness(false)
        .congestion_controller_factory(Arc::new(Sharing(config.flows)))
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(Some(mtu));
    transport
}
