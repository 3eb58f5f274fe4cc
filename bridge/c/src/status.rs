//! Status codes, and each thread's message.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use slabwire::raw::with_default_floating_point;
use slabwire::{Error, Result};

use crate::arguments::{Text, c_string};
use crate::constants::*;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of a call. No panic leaves it, and the host's floating-point traps and flags do not reach it.
pub fn call(body: impl FnOnce() -> Result<()>) -> c_int {
    with_default_floating_point(|| {
        let outcome = catch_unwind(AssertUnwindSafe(body));
        match outcome.unwrap_or_else(|_| Err(Error::Internal("a call panicked".into()))) {
            Ok(()) => SLABWIRE_OK,
            Err(error) => fail(code(&error), &error.to_string()),
        }
    })
}

pub fn fail(code: c_int, message: &str) -> c_int {
    // An exit handler may run after this thread's storage has gone.
    let _ = MESSAGE.try_with(|slot| slot.replace(c_string(message)));
    code
}

fn code(error: &Error) -> c_int {
    match error {
        Error::Timeout { .. } => SLABWIRE_TIMEOUT,
        Error::Config(_) => SLABWIRE_CONFIG,
        Error::Invalid(_) => SLABWIRE_INVALID,
        Error::Usage(_) => SLABWIRE_USAGE,
        Error::UnknownVariable { .. } => SLABWIRE_UNKNOWN_VARIABLE,
        Error::TooLarge { .. } => SLABWIRE_TOO_LARGE,
        Error::Full { .. } => SLABWIRE_FULL,
        Error::StepGone { .. } => SLABWIRE_STEP_GONE,
        Error::StepVoid { .. } => SLABWIRE_STEP_VOID,
        Error::Overrun { .. } => SLABWIRE_OVERRUN,
        Error::PeerLost { .. } | Error::RankLost { .. } => SLABWIRE_PEER_LOST,
        Error::Undelivered { .. } => SLABWIRE_UNDELIVERED,
        Error::Duplicate(_) => SLABWIRE_DUPLICATE,
        Error::Refused(_) => SLABWIRE_REFUSED,
        Error::Network(_) => SLABWIRE_NETWORK,
        Error::Spool(_) => SLABWIRE_SPOOL,
        Error::Mismatch(_) => SLABWIRE_MISMATCH,
        Error::Interrupted => SLABWIRE_STOPPED,
        _ => SLABWIRE_INTERNAL,
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Lets the Fortran module report the failures of its own checks as the library does.
#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_fail(code: c_int, message: Text) -> c_int {
    fail(code, message.get("message").unwrap_or_default())
}
