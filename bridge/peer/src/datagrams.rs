//! Datagrams that a user's own thread sends and receives, with no background thread between it and the network.

use std::net::SocketAddr;
use std::time::Duration;

/// The most bytes in a datagram. With its encryption and its headers, it fits the least packet that IPv6 allows.
pub const MAX_DATAGRAM: usize = 1200;

/// The key with which datagrams to one process are encrypted. That process draws it at random.
pub type DatagramKey = [u8; 16];

/// A socket for datagrams. They may be lost, repeated or reordered, but not read or forged by those who lack the key.
pub trait Datagrams: std::fmt::Debug + Send + Sync {
    /// The port and the key that others need to send to this socket.
    fn port_and_key(&self) -> (u16, DatagramKey);

    /// Sends at most [`MAX_DATAGRAM`] bytes, without waiting.
    fn send(&self, to: SocketAddr, key: &DatagramKey, bytes: &[u8]);

    /// Returns a datagram that has arrived, without waiting.
    fn receive(&self) -> Option<Vec<u8>>;

    /// Waits until a datagram may have arrived, or for an interruption, but no longer than `timeout`.
    fn wait(&self, timeout: Duration);

    /// Ends the wait that is under way, or else the next one.
    fn interrupt(&self);
}
