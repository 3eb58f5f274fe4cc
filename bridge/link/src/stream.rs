//! The byte streams that carry connections.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite, Join};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsStream;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    /// Has the calling thread's runtime watch the stream from now on. If the stream cannot move, it still works, but
    /// its first runtime has to wake this one.
    fn move_here(self: Box<Self>) -> io::Result<Box<dyn Stream>>;

    /// The stream's Unix socket, if the process at its other end is on this node and belongs to the same user.
    fn as_local(&self) -> Option<&UnixStream> {
        None
    }
}

/// Implements [`Stream`] for a type that stays with its runtime.
macro_rules! unmoved_stream {
    ($stream:ty) => {
        impl $crate::stream::Stream for $stream {
            fn move_here(self: Box<Self>) -> std::io::Result<Box<dyn $crate::stream::Stream>> {
                Ok(self)
            }
        }
    };
}

pub(crate) use unmoved_stream;

unmoved_stream!(TlsStream<Box<dyn Stream>>);
unmoved_stream!(Join<quinn::RecvStream, quinn::SendStream>);
#[cfg(test)]
unmoved_stream!(tokio::io::DuplexStream);

impl Stream for TcpStream {
    fn move_here(self: Box<Self>) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(Self::from_std(self.into_std()?)?))
    }
}

impl Stream for UnixStream {
    fn move_here(self: Box<Self>) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(Self::from_std(self.into_std()?)?))
    }

    /// Another user's process might pass the TLS handshake on to the true peer, and then be given the shared memory.
    fn as_local(&self) -> Option<&UnixStream> {
        let user = self.peer_cred().ok()?.uid();
        (user == nix::unistd::geteuid().as_raw()).then_some(self)
    }
}
