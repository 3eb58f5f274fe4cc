//! Status codes, and each thread's message.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use slabwire::raw::with_default_floating_point;
use slabwire::{Error, Result};

use crate::arguments::{Text, c_string};

pub const END: c_int = 1;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of a call. No panic leaves it, and the host's floating-point traps and flags do not reach it.
pub fn call(body: impl FnOnce() -> Result<()>) -> c_int {
    with_default_floating_point(|| {
        let outcome = catch_unwind(AssertUnwindSafe(body));
        match outcome.unwrap_or_else(|_| Err(Error::Internal("a call panicked".into()))) {
            Ok(()) => 0,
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
        Error::Timeout { .. } => 2,
        Error::Config(_) => 3,
        Error::Invalid(_) => 4,
        Error::Usage(_) => 5,
        Error::UnknownVariable { .. } => 6,
        Error::TooLarge { .. } => 7,
        Error::Full { .. } => 8,
        Error::StepGone { .. } => 9,
        Error::StepVoid { .. } => 10,
        Error::Overrun { .. } => 11,
        Error::PeerLost { .. } | Error::RankLost { .. } => 12,
        Error::Undelivered { .. } => 13,
        Error::Duplicate(_) => 14,
        Error::Refused(_) => 15,
        Error::Network(_) => 16,
        Error::Spool(_) => 18,
        Error::Mismatch(_) => 19,
        Error::Interrupted => 20,
        _ => 17,
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// For the Fortran module, whose own checks report as the library's do.
#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_fail(code: c_int, message: Text) -> c_int {
    fail(code, message.get("message").unwrap_or_default())
}
