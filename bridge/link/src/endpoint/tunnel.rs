//! Ways to a hub that are not a plain socket: an HTTP proxy, and a command's standard input and output.

use std::ffi::CString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{UnixListener, UnixStream};

use crate::LinkError;
use crate::stream::unmoved_stream;

/// Stands for the peer of a connection that a command carries, which has no address.
pub(super) const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// A proxy's answer is a few short lines. This bounds what something that is no proxy can make this side hold.
const MAX_PROXY_ANSWER: usize = 8 << 10;

/// A TLS server begins with an alert or a handshake. Their first bytes are control characters that no text has.
const TLS_BEGINNINGS: [u8; 2] = [21, 22];

/// A running command. Dropping it ends the command.
pub(super) struct TunnelCommand {
    stream: UnixStream,
    child: Pid,
    /// Whether the hub has been heard. What comes before that is from the login scripts.
    has_begun: bool,
}

/// Asks the proxy to connect the stream to `target`.
pub(super) async fn through_proxy(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    target: &str,
) -> Result<(), LinkError> {
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes()).await?;
    let mut answer = Vec::new();
    loop {
        // The answer is read byte by byte, since what follows it belongs to TLS.
        answer.push(stream.read_u8().await?);
        if answer.ends_with(b"\n") || answer.len() > MAX_PROXY_ANSWER {
            match parse_proxy_answer(&answer) {
                Some(Ok(())) => return Ok(()),
                Some(Err(refusal)) => {
                    let remedy = "check that the hub runs, on a port that the proxy allows (often only 443)";
                    return Err(LinkError::Local(format!(
                        "the proxy will not connect to {target} ({refusal}); {remedy}"
                    )));
                }
                None => {}
            }
        }
    }
}

/// Whether the proxy has agreed, or else its reason. Returns `None` until the answer is whole.
pub(crate) fn parse_proxy_answer(answer: &[u8]) -> Option<Result<(), String>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match response.parse(answer) {
        _ if answer.len() > MAX_PROXY_ANSWER => Some(Err("its answer is longer than 8 KiB".into())),
        Ok(httparse::Status::Partial) => None,
        Ok(_) if matches!(response.code, Some(200..300)) => Some(Ok(())),
        Ok(_) => Some(Err(format!("{} {}", response.code?, response.reason?))),
        Err(error) => Some(Err(format!("its answer is not HTTP: {error}"))),
    }
}

/// The name of an abstract socket. Such a socket opens no port and leaves no file, and only processes of the same machine
/// and network namespace find it. A hub takes `slabwire pipe` on the one that has its coupling's id as `purpose`.
pub(super) fn local_name(purpose: &str) -> String {
    format!("slabwire-{purpose}")
}

fn local_address(purpose: &str) -> io::Result<net::SocketAddr> {
    net::SocketAddr::from_abstract_name(local_name(purpose))
}

pub(super) fn listen_locally(purpose: &str) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind_addr(&local_address(purpose)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Joins this process's standard input and output to the hub of that coupling on this machine, until either ends.
pub fn pipe(coupling: &str) -> io::Result<()> {
    let mut from_hub = net::UnixStream::connect_addr(&local_address(coupling)?)?;
    let mut to_hub = from_hub.try_clone()?;
    // Writing through `stdout()` would hold bytes back until a line ends.
    let mut output = std::fs::File::from(std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned()?);
    std::thread::spawn(move || {
        let _ = pass_on(&mut std::io::stdin(), &mut to_hub);
        to_hub.shutdown(std::net::Shutdown::Write)
    });
    pass_on(&mut from_hub, &mut output)
}

/// Copies until `from` ends. The arguments are trait objects because with concrete types `copy` would use `splice`,
/// which locks the pipe against its other end while it waits.
fn pass_on(from: &mut dyn std::io::Read, to: &mut dyn std::io::Write) -> io::Result<()> {
    std::io::copy(from, to).map(drop)
}

impl TunnelCommand {
    /// Runs `slabwire pipe` through the `via` command.
    ///
    /// It calls `posix_spawn` itself. tokio's `Command` may install a signal handler. The standard library's would let
    /// the child inherit this thread's signal mask, and so be deaf to Ctrl-C and to the scheduler.
    pub fn start(via: &str, coupling: &str) -> io::Result<Self> {
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let stream = UnixStream::from_std(ours)?;
        let mut streams = PosixSpawnFileActions::init()?;
        streams.add_dup2(theirs.as_raw_fd(), nix::libc::STDIN_FILENO)?;
        streams.add_dup2(theirs.as_raw_fd(), nix::libc::STDOUT_FILENO)?;
        let mut signals = PosixSpawnAttr::init()?;
        signals.set_sigmask(&SigSet::empty())?;
        signals.set_sigdefault(&Signal::SIGPIPE.into())?;
        signals
            .set_flags(PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
        let script = CString::new(format!("exec {} slabwire pipe {coupling}", for_any_shell(via)))?;
        let environment = std::env::vars_os()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
            .collect::<Result<Vec<_>, _>>()?;
        let child =
            posix_spawnp(c"sh", &streams, &signals, &[c"slabwire via", c"-c", &script], &environment)?;
        Ok(Self { stream, child, has_begun: false })
    }
}

/// A last word such as `PATH=/opt/bin` is meant for the login shell, but csh would take it for a command.
fn for_any_shell(via: &str) -> String {
    match via.rsplit_once(' ') {
        Some((login, last)) if last.starts_with("PATH=") && !last.ends_with([';', '\'', '"']) => {
            format!("{login} env {last}")
        }
        _ => via.to_owned(),
    }
}

unmoved_stream!(TunnelCommand);

impl Drop for TunnelCommand {
    fn drop(&mut self) {
        // The host may have reaped it, and then its id may be another process's.
        if waitpid(self.child, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
            let _ = kill(self.child, Signal::SIGKILL).and_then(|()| waitpid(self.child, None));
        }
    }
}

impl AsyncRead for TunnelCommand {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        loop {
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let new = &mut buffer.filled_mut()[start..];
            if self.has_begun || new.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let greeting = new.iter().position(|byte| TLS_BEGINNINGS.contains(byte)).unwrap_or(new.len());
            let rest = new.len() - greeting;
            new.copy_within(greeting.., 0);
            buffer.set_filled(start + rest);
            if rest > 0 {
                self.has_begun = true;
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for TunnelCommand {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
