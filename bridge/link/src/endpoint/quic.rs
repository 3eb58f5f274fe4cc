//! How quinn is set up.

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{TransportConfig, VarInt};

use super::udp::UdpPort;
use crate::config::MAX_HANDSHAKES;
use crate::congestion::WindowFactory;
use crate::{Config, MAX_CHUNKS_IN_FLIGHT};

/// Above 6,550, quinn's batch of ten segments no longer fits one UDP send, and the rate falls by half.
const MAX_MTU: u16 = 6500;

/// Starts a QUIC endpoint that both dials and accepts on `udp`.
pub(super) fn start(
    udp: UdpSocket,
    config: &Config,
    client: Arc<rustls::ClientConfig>,
    server: Arc<rustls::ServerConfig>,
) -> Result<quinn::Endpoint, Box<dyn std::error::Error>> {
    let transport = Arc::new(transport_config(config));
    let mut dialling = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?));
    dialling.transport_config(transport.clone());
    let mut accepting = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
    accepting
        .transport_config(transport)
        .max_incoming(4 * MAX_HANDSHAKES)
        .incoming_buffer_size_total(1 << 20);
    let mut shared = quinn::EndpointConfig::default();
    shared.max_udp_payload_size(MAX_MTU)?;
    let port = Arc::new(UdpPort::new(udp)?);
    let mut endpoint = quinn::Endpoint::new_with_abstract_socket(
        shared,
        Some(accepting),
        port,
        Arc::new(quinn::TokioRuntime),
    )?;
    endpoint.set_default_client_config(dialling);
    Ok(endpoint)
}

fn transport_config(config: &Config) -> TransportConfig {
    let window = VarInt::try_from(config.window).unwrap_or(VarInt::MAX);
    let mut mtu = quinn::MtuDiscoveryConfig::default();
    mtu.upper_bound(MAX_MTU);
    let mut transport = TransportConfig::default();
    transport
        .max_idle_timeout(config.idle_timeout().try_into().ok())
        .keep_alive_interval(Some(config.idle_timeout() / 4))
        // The default of 333 ms makes a lost first packet cost a second.
        .initial_rtt(Duration::from_millis(100))
        .max_concurrent_bidi_streams(1u32.into())
        // Each chunk has a stream. The limit is twice their number, because quinn grants streams back in batches.
        .max_concurrent_uni_streams((2 * MAX_CHUNKS_IN_FLIGHT as u32).into())
        .receive_window(window)
        .stream_receive_window(window)
        // Links keep chunks within their windows, so quinn need not, and control never waits for data.
        .send_window(u64::MAX / 2)
        // Finishing chunks one after the other finishes early steps first.
        .send_fairness(false)
        .congestion_controller_factory(Arc::new(WindowFactory { flows: config.flows }))
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(Some(mtu));
    transport
}
