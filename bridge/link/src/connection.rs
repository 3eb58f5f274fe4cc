//! One authenticated hop.
//!
//! On QUIC each chunk has a stream of its own: a lost packet then holds up only that chunk, and no stream gathers
//! the 1,024 gaps at which quinn closes the connection. On TLS all share one stream, and control goes first.

mod event;
mod queue;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Buf, Bytes};
pub(crate) use event::{ConnectionEvent, ConnectionId, Reporter};
pub(crate) use queue::{ByteCount, QueuedPacket, SendQueues};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsStream;

use crate::hello::Hello;
use crate::packet::{CircuitSignal, Packet, Signal};
use crate::throttle::{self, Throttle};
use crate::{LinkError, Route, Transport};

/// How long a closing side waits for the other to confirm that it has read everything.
pub(crate) const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The priority of the QUIC stream that carries control. Chunks have 0, or 1 if they are urgent.
const CONTROL_PRIORITY: i32 = 2;

type Incoming = Box<dyn AsyncRead + Send + Unpin>;
type Outgoing = Box<dyn AsyncWrite + Send + Unpin>;

/// A connection whose peer holds the secret and speaks a common version. Dropping it closes it at once.
pub struct Connection {
    incoming: Incoming,
    outgoing: Outgoing,
    quic: Option<quinn::Connection>,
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
        let (incoming, outgoing) = stream.into_inner();
        Ok(Self {
            incoming: Box::new(incoming),
            outgoing: Box::new(outgoing),
            quic: Some(quic),
            own: own.clone(),
            peer: peer?,
            route,
        })
    }

    /// Exchanges hellos. A lane then drops its encryption, if both sides ask for that.
    pub(crate) async fn over_tls<S: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
        mut tls: TlsStream<S>,
        transport: Transport,
        address: SocketAddr,
        own: &Hello,
    ) -> Result<Self, LinkError> {
        let start = Instant::now();
        let address = canonical(address);
        let peer = own.exchange(&mut tls, address).await?;
        let route = one_hop(transport, address, start.elapsed());
        let is_clear_lane = (own.is_lane || peer.is_lane) && own.is_clear && peer.is_clear;
        let (incoming, outgoing) =
            if is_clear_lane { halves(drop_encryption(tls).await?) } else { halves(tls) };
        Ok(Self { incoming, outgoing, quic: None, own: own.clone(), peer, route })
    }

    /// The number that all lanes of one connection share. Only the hello of the side that dialled has it.
    pub(crate) fn bundle(&self) -> u64 {
        self.own.bundle | self.peer.bundle
    }

    /// Whether this is a further lane of an earlier connection.
    pub(crate) fn is_lane(&self) -> bool {
        self.own.is_lane || self.peer.is_lane
    }

    /// The largest UDP payload that has been found to pass so far.
    pub fn mtu(&self) -> Option<u16> {
        self.quic.as_ref().map(|quic| quic.stats().path.current_mtu)
    }

    /// Carries packets until it breaks, falls silent, or has sent all after its queues were closed.
    pub(crate) async fn run(
        self,
        SendQueues { mut control, mut chunks }: SendQueues,
        idle_timeout: Duration,
        throttle: &Throttle,
        reporter: &Reporter,
    ) -> LinkError {
        let is_lane = self.is_lane();
        let Self { mut incoming, mut outgoing, quic, .. } = self;
        // QUIC notices silence by itself.
        let patience = if quic.is_some() { Duration::MAX } else { idle_timeout };
        let read = async {
            loop {
                let packet = Packet::read(&mut incoming, patience).await?;
                // A lane may be in the clear, so nothing that steers a job is taken from one.
                if is_lane && !packet.is_chunk() && packet.signal != Signal::Ping {
                    return Err(LinkError::Protocol("control on a lane".into()));
                }
                reporter.report_packet(packet).await;
            }
        };
        let write = async {
            let mut sending = JoinSet::new();
            loop {
                let queued = tokio::select! {
                    biased;
                    queued = control.recv() => match queued {
                        Some(queued) if queued.packet.payload_len() > throttle::MAX_UNTHROTTLED => {
                            throttle.ready().await;
                            queued
                        }
                        Some(queued) => queued,
                        None => break,
                    },
                    Some(queued) = async { throttle.ready().await; chunks.recv().await } => match &quic {
                        Some(quic) => {
                            throttle.charge(queued.packet.payload_len());
                            while sending.try_join_next().is_some() {}
                            sending.spawn(send_chunk(quic.clone(), queued));
                            continue;
                        }
                        None => queued,
                    },
                    () = tokio::time::sleep(idle_timeout / 4), if quic.is_none() => {
                        QueuedPacket::uncounted(Signal::Ping.into())
                    }
                };
                throttle.charge(queued.packet.payload_len());
                if write(&mut outgoing, &queued.packet).await.is_err() {
                    // Whatever broke also ends the reading side, after the packets that it still has.
                    break;
                }
            }
            // The peer closes the connection when it has read to this end. Closing it from here could discard
            // packets that the peer has not read yet.
            let _ = outgoing.shutdown().await;
            tokio::time::sleep(FLUSH_TIMEOUT).await;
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
    Route { transport, address, hubs: 0, round_trip, window: 0, link_number: 0, reads_sections: false }
}

/// Turns the IPv6 form in which a dual-stack socket shows an IPv4 peer back into IPv4.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

fn halves(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> (Incoming, Outgoing) {
    let (incoming, outgoing) = tokio::io::split(stream);
    (Box::new(incoming), Box::new(outgoing))
}

/// Returns the stream under TLS. Since TLS reads ahead, neither side sends a plain byte until it knows that the other
/// has stopped reading through TLS.
async fn drop_encryption<S: AsyncRead + AsyncWrite + Unpin>(tls: TlsStream<S>) -> std::io::Result<S> {
    match tls {
        TlsStream::Server(mut tls) => {
            tls.write_u8(0).await?;
            tls.flush().await?;
            let mut plain = tls.into_inner().0;
            plain.read_u8().await.map(|_| plain)
        }
        TlsStream::Client(mut tls) => {
            tls.read_u8().await?;
            let mut plain = tls.into_inner().0;
            plain.write_u8(0).await.map(|()| plain)
        }
    }
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), packet: &Packet) -> std::io::Result<()> {
    let mut head = packet.head();
    match &packet.payload[..] {
        [whole] => stream.write_all_buf(&mut Buf::chain(&head[..], &whole[..])).await?,
        fragments => {
            for fragment in fragments {
                head.extend_from_slice(fragment);
            }
            stream.write_all(&head).await?;
        }
    }
    stream.flush().await
}

/// Sends a chunk on a stream of its own. The chunk counts as queued until the peer has every byte, since quinn holds
/// them that long.
async fn send_chunk(quic: quinn::Connection, queued: QueuedPacket) -> Option<()> {
    let packet = &queued.packet;
    let mut stream = quic.open_uni().await.ok()?;
    let urgent = matches!(packet.signal, Signal::Circuit(_, CircuitSignal::Chunk { urgent: true, .. }));
    stream.set_priority(urgent.into()).ok()?;
    stream.write_all_chunks(&mut [&[packet.head().into()], &packet.payload[..]].concat()).await.ok()?;
    stream.finish().ok()?;
    stream.stopped().await.ok().map(drop)
}

/// Reports the chunks that arrive on QUIC streams of their own. It returns only if one of them is faulty.
async fn receive_chunks(
    quic: Option<&quinn::Connection>,
    reporter: &Reporter,
) -> Result<Infallible, LinkError> {
    async fn receive(mut stream: quinn::RecvStream, reporter: Reporter) -> Result<(), LinkError> {
        let (signal, len) = Packet::read_head(&mut stream, Duration::MAX).await?;
        let mut packet = Packet::from(signal);
        let mut arrived = 0;
        let mut batch = vec![Bytes::new(); 64];
        while arrived <= len
            && let Some(count) = stream.read_chunks(&mut batch).await.map_err(std::io::Error::from)?
        {
            arrived += batch[..count].iter().map(Bytes::len).sum::<usize>();
            packet.payload.extend(batch[..count].iter_mut().map(std::mem::take));
        }
        // A sender that drops its stream also finishes it, so only the length tells a whole chunk.
        if arrived != len {
            return Err(LinkError::Broken(format!("a chunk of {len} bytes came with {arrived}")));
        }
        reporter.report_packet(packet).await;
        Ok(())
    }
    let Some(quic) = quic else { return std::future::pending().await };
    let mut receiving = JoinSet::new();
    loop {
        tokio::select! {
            Ok(stream) = quic.accept_uni() => {
                receiving.spawn(receive(stream, reporter.clone()));
            }
            Some(done) = receiving.join_next() => if let Ok(Err(fault)) = done && quic.close_reason().is_none() {
                return Err(fault);
            },
            else => std::future::pending().await,
        }
    }
}
