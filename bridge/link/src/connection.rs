//! One authenticated hop, or a further lane of one. Where control and chunks share a stream, control goes first.

mod event;
mod framing;
mod queue;
mod quic_chunks;
mod sealing;
mod shared_memory;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

pub(crate) use event::{ConnectionEvent, ConnectionId, Reporter};
use framing::{Reading, Writing};
pub(crate) use queue::{ByteCount, QueuedPacket, SendQueues};
use quic_chunks::{receive_chunks, send_chunk};
pub(crate) use shared_memory::RING;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsStream;

use crate::hello::Hello;
use crate::packet::Signal;
use crate::stream::Stream;
use crate::throttle::{self, Throttle};
use crate::{Bulk, Config, LinkError, Route, Transport};

/// How long a closing side waits for the other to confirm that it has read everything.
pub(crate) const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The priority of the QUIC stream that carries control. Chunks have 0, or 1 if they are urgent.
const CONTROL_PRIORITY: i32 = 2;

/// A lane's reads are at least this long, so that a packet's head takes one system call.
const READ_AHEAD: usize = 512;

/// The byte by which the side that was dialled says that it has taken a lane on.
const WELCOME: u8 = 1;

/// A connection whose peer holds the secret and speaks a common version. Dropping it closes it at once.
pub struct Connection {
    stream: Box<dyn Stream>,
    reading: Reading,
    writing: Writing,
    pub(crate) quic: Option<quinn::Connection>,
    /// The hello that this side sent.
    pub(crate) own: Hello,
    /// The hello that the peer sent.
    pub(crate) peer: Hello,
    /// The way to its peer.
    pub route: Route,
}

impl Connection {
    /// Exchanges hellos on the stream that control will take.
    pub(crate) async fn over_quic(
        quic: quinn::Connection,
        (outgoing, incoming): (quinn::SendStream, quinn::RecvStream),
        own: &Hello,
    ) -> Result<Self, LinkError> {
        outgoing.set_priority(CONTROL_PRIORITY).map_err(std::io::Error::from)?;
        let mut stream = tokio::io::join(incoming, outgoing);
        let address = canonical(quic.remote_address());
        let peer = own.exchange(&mut stream, address).await;
        if peer.is_err() && quic.side().is_server() {
            // The peer needs this side's hello to name both versions.
            let _ = timeout(FLUSH_TIMEOUT, quic.closed()).await;
        }
        let route = one_hop(Transport::Quic, address, quic.rtt());
        Ok(Self {
            stream: Box::new(stream),
            reading: Reading::Plain,
            writing: Writing::Plain,
            quic: Some(quic),
            own: own.clone(),
            peer: peer?,
            route,
        })
    }

    /// Exchanges hellos. A lane that this side has dialled then waits until the peer has taken it on.
    pub(crate) async fn over_tls(
        mut tls: TlsStream<Box<dyn Stream>>,
        transport: Transport,
        address: SocketAddr,
        own: &Hello,
    ) -> Result<Self, LinkError> {
        let start = Instant::now();
        let address = canonical(address);
        let peer = own.exchange(&mut tls, address).await?;
        let (mut stream, reading, writing) = framing::agree(tls, own, &peer).await?;
        let route = one_hop(transport, address, start.elapsed());
        if own.is_lane && peer.knows_version_2 && stream.read_u8().await.ok() != Some(WELCOME) {
            return Err(LinkError::Broken("the peer has no room for it".into()));
        }
        Ok(Self { stream, reading, writing, quic: None, own: own.clone(), peer, route })
    }

    /// The number that all lanes of one connection share. Only the hello of the side that dialled has it.
    pub(crate) fn bundle(&self) -> u64 {
        self.own.bundle | self.peer.bundle
    }

    /// Whether this is a further lane of an earlier connection.
    pub(crate) fn is_lane(&self) -> bool {
        self.own.is_lane || self.peer.is_lane
    }

    /// Whether this is a lane on which the peer sends nothing until it runs on this side.
    pub(crate) fn awaits_welcome(&self) -> bool {
        self.peer.is_lane && self.peer.knows_version_2
    }

    pub(crate) fn has_shared_memory(&self) -> bool {
        matches!(self.writing, Writing::SharedMemory(_))
    }

    /// The largest UDP payload that has been found to pass so far.
    pub fn mtu(&self) -> Option<u16> {
        self.quic.as_ref().map(|quic| quic.stats().path.current_mtu)
    }

    /// Carries packets until it breaks, falls silent, or has sent all after its queues were closed.
    pub(crate) async fn run(
        self,
        SendQueues { mut control, mut chunks }: SendQueues,
        config: &Config,
        throttle: &Throttle,
        reporter: &Reporter,
    ) -> LinkError {
        let idle_timeout = config.idle_timeout();
        let is_lane = self.is_lane();
        let awaits_welcome = self.awaits_welcome();
        let Self { stream, mut reading, mut writing, quic, .. } = self;
        let (incoming, mut outgoing) = match stream.move_here() {
            Ok(stream) => tokio::io::split(stream),
            Err(error) => return error.into(),
        };
        let mut incoming = BufReader::with_capacity(READ_AHEAD, incoming);
        // QUIC notices silence by itself.
        let patience = if quic.is_some() { Duration::MAX } else { idle_timeout };
        let read = async {
            loop {
                let packet = reading.read(&mut incoming, patience).await?;
                // A lane may be in the clear, so nothing that steers a job is taken from one.
                if is_lane && !packet.is_chunk() && packet.signal != Signal::Ping {
                    return Err(LinkError::Protocol("control on a lane".into()));
                }
                reporter.report_packet(packet).await;
            }
        };
        let write = async {
            let mut sending = JoinSet::new();
            if awaits_welcome {
                outgoing.write_u8(WELCOME).await?;
            }
            loop {
                let next_chunk = async {
                    throttle.ready().await;
                    chunks.recv().await
                };
                let mut queued = tokio::select! {
                    biased;
                    queued = control.recv() => match queued {
                        Some(queued) if queued.packet.payload_len() > throttle::MAX_UNTHROTTLED => {
                            throttle.ready().await;
                            queued
                        }
                        Some(queued) => queued,
                        None => break,
                    },
                    Some(queued) = writing.next(next_chunk) => queued,
                    () = tokio::time::sleep(idle_timeout / 4), if quic.is_none() => {
                        QueuedPacket::uncounted(Signal::Ping.into())
                    }
                };
                throttle.charge(queued.packet.payload_len());
                if !matches!(writing, Writing::Sealed(_)) {
                    sealing::unseal(&mut queued.packet)?;
                }
                if let Some(quic) = quic.as_ref().filter(|_| queued.packet.is_chunk()) {
                    while sending.try_join_next().is_some() {}
                    sending.spawn(send_chunk(quic.clone(), queued));
                } else if writing.write(&mut outgoing, &queued.packet).await.is_err() {
                    // Whatever broke also ends the reading side, after the packets that it still has.
                    break;
                }
            }
            // The peer closes the connection when it has read to this end. Closing it from here could discard
            // packets that the peer has not read yet.
            let _ = outgoing.shutdown().await;
            tokio::time::sleep(FLUSH_TIMEOUT + config.allowance(1)).await;
            Err(LinkError::Finished)
        };
        let outcome: Result<Infallible, LinkError> = tokio::select! {
            outcome = read => outcome,
            outcome = write => outcome,
            outcome = receive_chunks(quic.as_ref(), reporter) => outcome,
        };
        if let Some(quic) = quic {
            quic.close(0u32.into(), b"");
        }
        let Err(cause) = outcome;
        cause
    }
}

/// The route over a connection, with nothing known yet of any link that takes it.
fn one_hop(transport: Transport, address: SocketAddr, round_trip: Duration) -> Route {
    Route {
        transport,
        address,
        hubs: 0,
        round_trip,
        window: 0,
        link_number: 0,
        reads_sections: false,
        bulk: Bulk::TooLittle,
    }
}

/// Turns the IPv6 form in which a dual-stack socket shows an IPv4 peer back into IPv4.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
