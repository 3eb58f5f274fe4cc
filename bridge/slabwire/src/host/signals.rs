//! Keeps signals away from the library's code.

use nix::sys::signal::{SigSet, SigmaskHow};

/// Runs `work` with these signals held back from the calling thread.
pub(super) fn with_signals_blocked<T>(signals: SigSet, work: impl FnOnce() -> T) -> T {
    // Setting a mask fails only for arguments that these types cannot hold.
    let before = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = work();
    let _ = before.and_then(|before| before.thread_set_mask());
    result
}
