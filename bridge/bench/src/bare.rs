//! Measures quinn with nothing on top. One stream carries the same bytes again and again, with large windows and
//! socket buffers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn::{ClientConfig, Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

const TIME: Duration = Duration::from_millis(1500);

#[derive(clap::Args)]
pub struct Arguments {
    /// The sender's address.
    address: SocketAddr,
    /// Where the sender leaves its certificate.
    certificate: PathBuf,
    #[arg(long)]
    send: bool,
}

pub fn run(Arguments { address, certificate, send }: Arguments) -> anyhow::Result<Value> {
    let mut transport = TransportConfig::default();
    transport.stream_receive_window((32u32 << 20).into()).send_window(32 << 20);
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(4 << 20)?;
    socket.set_send_buffer_size(4 << 20)?;
    socket.bind(&if send { address } else { ([0; 4], 0).into() }.into())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let endpoint = Endpoint::new(EndpointConfig::default(), None, socket.into(), Arc::new(TokioRuntime))?;
        if send {
            let own = rcgen::generate_simple_self_signed(["bare".to_owned()])?;
            std::fs::write(certificate, own.cert.der())?;
            let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
            let mut config = ServerConfig::with_single_cert(vec![own.cert.der().clone()], key.into())?;
            config.transport_config(transport.into());
            endpoint.set_server_config(Some(config));
            println!("listening");
            let mut stream = endpoint.accept().await.context("it was closed")?.await?.open_uni().await?;
            let bytes = bytes::Bytes::from(vec![1; 256 << 10]);
            while stream.write_chunk(bytes.clone()).await.is_ok() {}
            return Ok(json!({}));
        }
        let mut roots = RootCertStore::empty();
        roots.add(std::fs::read(certificate)?.into())?;
        let mut config = ClientConfig::with_root_certificates(roots.into())?;
        config.transport_config(transport.into());
        let connection = endpoint.connect_with(config, address, "bare")?.await?;
        let mut stream = connection.accept_uni().await?;
        let mut rate = 0.0;
        // The first turn warms up.
        for time in [TIME / 5, TIME] {
            let start = Instant::now();
            let mut bytes = 0;
            while start.elapsed() < time {
                bytes += stream.read_chunk(usize::MAX, false).await?.context("it ended")?.bytes.len();
            }
            rate = bytes as f64 / start.elapsed().as_secs_f64();
        }
        connection.close(0u32.into(), b"");
        endpoint.wait_idle().await;
        Ok(json!({ "rate": rate }))
    })
}
