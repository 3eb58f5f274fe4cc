//! The operating system's socket for [`Datagrams`]. On the wire, each is a nonce and then its bytes under AES-128-GCM.

use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce};
use slabwire_peer::{DatagramKey, Datagrams, MAX_DATAGRAM};

use crate::{LinkError, address, keys};

/// The bytes that encryption adds: the nonce and the tag.
const OVERHEAD: usize = NONCE_LEN + 16;

/// One call passes over at most this many datagrams from strangers, so that a flood cannot hold the caller.
const MAX_FORGED: usize = 64;

/// A UDP socket on a free port.
#[derive(Debug)]
pub struct DatagramSocket {
    socket: UdpSocket,
    port: u16,
    interruption: EventFd,
    key: DatagramKey,
    cipher: LessSafeKey,
    /// All of a process's peers use the same key. So each counts its nonces from a random start.
    first_nonce: u128,
    sent: AtomicU64,
}

impl DatagramSocket {
    /// Opens one on `interface` (a name or an address), or on all interfaces.
    pub fn bind(interface: Option<&str>) -> Result<Self, LinkError> {
        let socket = address::bind_udp(SocketAddr::new(address::own_ip(interface)?, 0))?;
        socket.set_nonblocking(true)?;
        let key = keys::random()?;
        Ok(Self {
            port: socket.local_addr()?.port(),
            socket,
            interruption: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
                .map_err(std::io::Error::from)?,
            cipher: keys::cipher(&key),
            key,
            first_nonce: u128::from_le_bytes(keys::random()?),
            sent: AtomicU64::new(0),
        })
    }
}

impl Datagrams for DatagramSocket {
    fn port_and_key(&self) -> (u16, DatagramKey) {
        (self.port, self.key)
    }

    fn send(&self, to: SocketAddr, key: &DatagramKey, bytes: &[u8]) {
        let number = self.first_nonce.wrapping_add(self.sent.fetch_add(1, Ordering::Relaxed).into());
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(&number.to_le_bytes()[..NONCE_LEN]);
        let mut datagram = Vec::with_capacity(bytes.len() + OVERHEAD);
        datagram.extend(nonce);
        datagram.extend(bytes);
        let nonce = Nonce::assume_unique_for_key(nonce);
        if let Ok(tag) =
            keys::cipher(key).seal_in_place_separate_tag(nonce, Aad::empty(), &mut datagram[NONCE_LEN..])
        {
            datagram.extend(tag.as_ref());
            // One that cannot be sent is lost, as any may be.
            let _ = self.socket.send_to(&datagram, to);
        }
    }

    fn receive(&self) -> Option<Vec<u8>> {
        let mut datagram = [0; MAX_DATAGRAM + OVERHEAD];
        for _ in 0..MAX_FORGED {
            let len = self.socket.recv(&mut datagram).ok()?;
            if let Some((nonce, sealed)) = datagram[..len].split_first_chunk_mut()
                && let Ok(bytes) =
                    self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed)
            {
                return Some(bytes.to_vec());
            }
        }
        None
    }

    fn wait(&self, timeout: Duration) {
        let milliseconds = PollTimeout::try_from(timeout.as_nanos().div_ceil(1_000_000));
        let mut sources = [self.socket.as_fd(), self.interruption.as_fd()]
            .map(|source| PollFd::new(source, PollFlags::POLLIN));
        // A signal ends the wait early, which callers allow for.
        let _ = poll(&mut sources, milliseconds.unwrap_or(PollTimeout::MAX));
        if sources[1].any() == Some(true) {
            let _ = self.interruption.read();
        }
    }

    fn interrupt(&self) {
        // This fails only if more interruptions are waiting than can be counted.
        let _ = self.interruption.write(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_datagrams_under_the_right_key_arrive_and_their_bytes_are_hidden() {
        let [sender, receiver] = [(); 2].map(|()| DatagramSocket::bind(Some("127.0.0.1")).unwrap());
        let (port, key) = receiver.port_and_key();
        let to = SocketAddr::from(([127, 0, 0, 1], port));
        let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
        let longest = [7; MAX_DATAGRAM];
        sender.send(stranger.local_addr().unwrap(), &key, &longest);
        let mut seen = [0; MAX_DATAGRAM + OVERHEAD];
        assert_eq!(stranger.recv(&mut seen).unwrap(), seen.len());
        assert!(!seen.windows(8).any(|window| window == [7; 8]));
        seen[100] ^= 1;
        for forged in [&seen[..], &[], &[0; 20]] {
            stranger.send_to(forged, to).unwrap();
        }
        sender.send(to, &[0; 16], b"under another key");
        sender.send(to, &key, &longest);
        let arrived = (0..100).find_map(|_| {
            receiver.wait(Duration::from_millis(100));
            receiver.receive()
        });
        assert_eq!(arrived.unwrap(), longest);
        assert_eq!(receiver.receive(), None);
        receiver.interrupt();
        receiver.wait(Duration::MAX);
    }
}
