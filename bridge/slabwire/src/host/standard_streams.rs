//! The host's standard streams may be closed, or lead to a pipe that nobody reads any more.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd};

use nix::libc;
use nix::sys::signal::{SigSet, Signal};

use super::signals::with_signals_blocked;

/// Standard error, where a failed write is only an error and raises no signal.
#[derive(Debug)]
pub struct StandardError;

/// Fills the places of closed standard streams. A socket or a spool file would get such a place otherwise, and with it
/// all that the host prints. Printing still fails, and programs that the host starts find the places empty, as before.
pub(crate) fn occupy_closed() {
    while let Ok(nothing) = std::fs::File::open("/dev/null")
        && nothing.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _stays_open = nothing.into_raw_fd();
    }
}

impl Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        with_signals_blocked(Signal::SIGPIPE | Signal::SIGXFSZ, || {
            io::stderr().write(bytes).inspect_err(|error| match error.raw_os_error() {
                Some(libc::EPIPE) => discard_pending(Signal::SIGPIPE),
                Some(libc::EFBIG) => discard_pending(Signal::SIGXFSZ),
                _ => {}
            })
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn discard_pending(signal: Signal) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time outlive the call, which takes NULL for what it would report.
    unsafe { libc::sigtimedwait(SigSet::from(signal).as_ref(), std::ptr::null_mut(), &at_once) };
}
