//! QUIC's UDP port, with more room for arriving packets than the kernel grants one socket.
//!
//! A stock kernel's buffer holds 2 ms at 1 Gbit/s, and a thread often waits longer than that for a core. The limit applies
//! to each socket. So once packets come quickly, more sockets join the same port, and the kernel deals the packets among
//! them at random. They are put back in order by their times of arrival, since QUIC takes disorder for loss.
//! Neither the peer nor a firewall sees any of this.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, MultiHeaders, RecvMsg, SockaddrStorage, recvmmsg, setsockopt, sockopt,
};
use quinn::udp::{EcnCodepoint, RecvMeta, Transmit, UdpSocketState};
use quinn::{AsyncUdpSocket, UdpPoller};
use socket2::{SockRef, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tracing::info;

use super::streams::BoxFuture;
use crate::address::{SOCKET_BUFFER, descriptors_to_spare, granted_buffer, new_socket};

/// The most sockets on one port. A stock kernel needs this many to make up [`SOCKET_BUFFER`].
const MAX_SOCKETS: usize = 20;

/// More sockets are added once this many bytes have arrived within a second. A stock buffer holds about as many.
const BUSY_BYTES: usize = 256 << 10;

/// The most reads from one socket in one pass. They empty a full buffer, and a flood cannot make a pass endless.
const MAX_READS: usize = 16;

/// The sockets that have been added to all ports of this process.
static ADDED: AtomicUsize = AtomicUsize::new(0);

/// The sockets that a port needs, if the kernel grants each a buffer of this size.
pub fn sockets_for(granted: usize) -> usize {
    SOCKET_BUFFER.div_ceil(granted.max(1)).min(MAX_SOCKETS)
}

#[derive(Debug)]
pub(super) struct UdpPort {
    /// All packets are sent from this socket.
    first: UdpSocket,
    state: UdpSocketState,
    receiving: Mutex<Receiving>,
}

#[derive(Debug)]
enum Receiving {
    /// One socket does, so far. It has had this many bytes since that time.
    Watching(usize, Instant),
    /// One socket does for good, because its buffer is large or because the system allows no more.
    Single,
    Spread(Spread),
}

#[derive(Debug)]
struct Spread {
    others: Vec<UdpSocket>,
    /// What has been read and not handed on, oldest first.
    arrivals: VecDeque<Arrival>,
    /// How many of `arrivals` are older than anything that is still in a socket.
    settled: usize,
}

#[derive(Debug)]
struct Arrival {
    time: Duration,
    meta: RecvMeta,
    bytes: Vec<u8>,
}

/// Tells one connection when the port can send again.
struct Writability {
    port: Arc<UdpPort>,
    waiting: Mutex<Option<BoxFuture<'static, io::Result<()>>>>,
}

impl UdpPort {
    pub fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        Ok(Self {
            state: UdpSocketState::new((&socket).into())?,
            first: UdpSocket::from_std(socket)?,
            receiving: Receiving::Watching(0, Instant::now()).into(),
        })
    }

    fn receive_on_first(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.first.poll_recv_ready(context))?;
            let receive = || self.state.recv((&self.first).into(), buffers, metas);
            if let Ok(count) = self.first.try_io(Interest::READABLE, receive) {
                return Poll::Ready(Ok(count));
            }
        }
    }

    /// Adds as many sockets as the kernel's limit calls for.
    fn spread(&self) -> Receiving {
        let granted = granted_buffer(SockRef::from(&self.first));
        let room = descriptors_to_spare().saturating_sub(ADDED.load(Ordering::Relaxed));
        let count = sockets_for(granted).min(1 + room);
        if count == 1 {
            return Receiving::Single;
        }
        match Spread::new(&self.first, count, granted) {
            Ok(spread) => {
                info!("receiving on {count} UDP sockets, since each may hold only {granted} bytes");
                Receiving::Spread(spread)
            }
            Err(error) => {
                info!("receiving on one UDP socket of {granted} bytes, since no more can be added: {error}");
                Receiving::Single
            }
        }
    }
}

impl AsyncUdpSocket for UdpPort {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Writability { port: self, waiting: None.into() })
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.first.try_io(Interest::WRITABLE, || self.state.send((&self.first).into(), transmit))
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut receiving = self.receiving.lock().unwrap_or_else(PoisonError::into_inner);
        if let Receiving::Spread(spread) = &mut *receiving {
            return spread.receive(&self.first, context, buffers, metas);
        }
        let count = ready!(self.receive_on_first(context, buffers, metas))?;
        if let Receiving::Watching(bytes, since) = &mut *receiving {
            if since.elapsed() > Duration::from_secs(1) {
                *bytes = 0;
                *since = Instant::now();
            }
            *bytes += metas[..count].iter().map(|meta| meta.len).sum::<usize>();
            if *bytes >= BUSY_BYTES {
                *receiving = self.spread();
            }
        }
        Poll::Ready(Ok(count))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.first.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.state.gro_segments()
    }

    fn may_fragment(&self) -> bool {
        self.state.may_fragment()
    }
}

impl Spread {
    fn new(first: &UdpSocket, count: usize, buffer: usize) -> io::Result<Self> {
        let address = first.local_addr()?;
        // Only the same user's sockets can join a port in this way, and only if they ask to.
        SockRef::from(first).set_reuse_port(true)?;
        let mut others = Vec::new();
        for _ in 1..count {
            let socket = new_socket(address, Type::DGRAM)?;
            socket.set_reuse_port(true)?;
            socket.set_recv_buffer_size(buffer)?;
            setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
            // This gives the socket the options that the first has.
            UdpSocketState::new((&socket).into())?;
            socket.bind(&address.into())?;
            others.push(UdpSocket::from_std(socket.into())?);
        }
        deal_at_random(first, count)?;
        // This comes last, because quinn's own way to receive has no room for a time stamp.
        setsockopt(first, sockopt::ReceiveTimestampns, &true)?;
        ADDED.fetch_add(others.len(), Ordering::Relaxed);
        Ok(Self { others, arrivals: VecDeque::new(), settled: 0 })
    }

    fn receive(
        &mut self,
        first: &UdpSocket,
        context: &mut Context,
        buffers: &mut [IoSliceMut],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let sockets = || std::iter::once(first).chain(&self.others);
        while self.settled == 0 {
            let earlier = self.arrivals.len();
            if earlier == 0 && !sockets().any(|socket| socket.poll_recv_ready(context).is_ready()) {
                return Poll::Pending;
            }
            // tokio learns of packets only between tasks, on this thread. So the kernel is asked which sockets have any,
            // and whatever comes later is news to tokio.
            let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let mut states =
                Vec::from_iter(sockets().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN)));
            let _ = poll(&mut states, PollTimeout::ZERO);
            for (socket, state) in sockets().zip(states) {
                let mut reads =
                    (0..MAX_READS).map(|_| read(socket, buffers, &mut self.arrivals) < buffers.len());
                if state.any() == Some(false) || reads.any(|is_emptied| is_emptied) {
                    let _ =
                        socket.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
                }
            }
            self.arrivals.make_contiguous().sort_by_key(|arrival| arrival.time);
            // What came during this pass waits for the next, since a socket that was read before may have had something
            // earlier. It waits no longer than that, even if the clock is set back.
            self.settled = self.arrivals.partition_point(|arrival| arrival.time <= began).max(earlier);
        }
        let count = self.settled.min(buffers.len());
        self.settled -= count;
        for ((arrival, buffer), meta) in self.arrivals.drain(..count).zip(buffers).zip(metas) {
            buffer[..arrival.bytes.len()].copy_from_slice(&arrival.bytes);
            *meta = arrival.meta;
        }
        Poll::Ready(Ok(count))
    }
}

impl Drop for Spread {
    fn drop(&mut self) {
        ADDED.fetch_sub(self.others.len(), Ordering::Relaxed);
    }
}

/// Has the kernel choose among a port's sockets at random. By itself it would give all of one peer's packets to one.
fn deal_at_random(socket: &UdpSocket, count: usize) -> nix::Result<()> {
    let instruction = |code: u32, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let mut program = [
        instruction(
            libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
            (libc::SKF_AD_OFF + libc::SKF_AD_RANDOM) as u32,
        ),
        instruction(libc::BPF_ALU | libc::BPF_MOD | libc::BPF_K, count as u32),
        instruction(libc::BPF_RET | libc::BPF_A, 0),
    ];
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    setsockopt(socket, sockopt::AttachReusePortCbpf, &program)
}

/// Reads a socket once, by way of `buffers`. Returns how many of them were filled.
fn read(socket: &UdpSocket, buffers: &mut [IoSliceMut], arrivals: &mut VecDeque<Arrival>) -> usize {
    // The headers are made anew, because the kernel shortens their room for control messages.
    let room = nix::cmsg_space!(libc::timespec, libc::in6_pktinfo, libc::c_int, libc::c_int);
    let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(buffers.len(), Some(room));
    let mut slices = Vec::from_iter(buffers.iter_mut().map(|buffer| [IoSliceMut::new(buffer)]));
    let Ok(messages) = recvmmsg(socket.as_raw_fd(), &mut headers, &mut slices, MsgFlags::MSG_DONTWAIT, None)
    else {
        return 0;
    };
    messages.map(|message| arrivals.extend(arrival_of(&message))).count()
}

fn arrival_of(message: &RecvMsg<SockaddrStorage>) -> Option<Arrival> {
    let sender = message.address.as_ref()?;
    let ipv4 = sender.as_sockaddr_in().map(|address| SocketAddr::from(*address));
    let addr = ipv4.or(sender.as_sockaddr_in6().map(|address| SocketAddr::from(*address)))?;
    let bytes = message.iovs().next()?.to_vec();
    let mut meta = RecvMeta { addr, len: bytes.len(), stride: bytes.len(), ecn: None, dst_ip: None };
    let mut time = Duration::ZERO;
    for control in message.cmsgs().ok()? {
        match control {
            ControlMessageOwned::ScmTimestampns(stamp) => time = stamp.into(),
            ControlMessageOwned::UdpGroSegments(stride) => meta.stride = stride as usize,
            ControlMessageOwned::Ipv4Tos(bits) => meta.ecn = EcnCodepoint::from_bits(bits),
            ControlMessageOwned::Ipv6TClass(bits) => meta.ecn = EcnCodepoint::from_bits(bits as u8),
            ControlMessageOwned::Ipv4PacketInfo(info) => {
                meta.dst_ip = Some(Ipv4Addr::from(info.ipi_addr.s_addr.to_ne_bytes()).into())
            }
            ControlMessageOwned::Ipv6PacketInfo(info) => {
                meta.dst_ip = Some(IpAddr::from(info.ipi6_addr.s6_addr))
            }
            _ => {}
        }
    }
    Some(Arrival { time, meta, bytes })
}

impl UdpPoller for Writability {
    fn poll_writable(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { port, waiting } = self.get_mut();
        let waiting = waiting.get_mut().unwrap_or_else(PoisonError::into_inner);
        let writable = waiting.get_or_insert_with(|| {
            let port = port.clone();
            Box::pin(async move { port.first.writable().await })
        });
        let outcome = ready!(writable.as_mut().poll(context));
        *waiting = None;
        Poll::Ready(outcome)
    }
}

impl std::fmt::Debug for Writability {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.port.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    const STOCK: usize = 212_992;

    /// Returns the numbers that the next packets begin with, until the port has been silent for a while.
    async fn drain(port: &UdpPort, sender: SocketAddr) -> Vec<u32> {
        let mut storage = vec![[0; 2000]; 32];
        let mut numbers = Vec::new();
        loop {
            let mut buffers = Vec::from_iter(storage.iter_mut().map(|buffer| IoSliceMut::new(buffer)));
            let mut metas = [RecvMeta::default(); 32];
            let receive = poll_fn(|context| port.poll_recv(context, &mut buffers, &mut metas));
            let Ok(count) = tokio::time::timeout(Duration::from_millis(100), receive).await else {
                return numbers;
            };
            for (buffer, meta) in buffers.iter().zip(&metas).take(count.unwrap()) {
                assert_eq!((meta.addr.port(), meta.len, meta.stride), (sender.port(), 1400, 1400));
                assert_eq!(meta.dst_ip, Some(sender.ip()));
                numbers.push(u32::from_le_bytes(buffer[..4].try_into().unwrap()));
            }
        }
    }

    #[tokio::test]
    async fn a_burst_that_overflows_a_stock_buffer_arrives_whole_and_in_order_once_the_port_is_busy() {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        SockRef::from(&socket).set_recv_buffer_size(STOCK).unwrap();
        let port = UdpPort::new(socket).unwrap();
        let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let burst = async || {
            for number in 0..1500u32 {
                sender.send_to(&number.to_le_bytes().repeat(350), port.local_addr().unwrap()).unwrap();
            }
            drain(&port, sender.local_addr().unwrap()).await
        };
        assert!(burst().await.len() < 500);
        // Within one second of this, the port has had enough to count as busy.
        burst().await;
        burst().await;
        assert_eq!(burst().await, Vec::from_iter(0..1500));
    }
}
