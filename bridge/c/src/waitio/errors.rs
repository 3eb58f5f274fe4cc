//! How WaitIO's calls report their results and failures.

use std::ffi::c_int;
use std::io::Write;

use slabwire::Result;

use crate::arguments::{Out, given};
use crate::status;

/// WaitIO's callers have no way to ask what went wrong, so it is printed. Failures are negative, since
/// `waitio_test` gives 1 a meaning.
pub fn call(body: impl FnOnce() -> Result<()>) -> c_int {
    -status::call(|| {
        body().inspect_err(|error| drop(writeln!(slabwire::raw::StandardError, "WaitIO (Slabwire): {error}")))
    })
}

/// Runs a call whose result is one number, and stores that in `out`.
pub fn store_number(out: Out<c_int>, number: impl FnOnce() -> Result<usize>) -> c_int {
    call(|| {
        given(out, "place for the result")
            .and_then(|out| number().map(|number| _ = out.write(number as c_int)))
    })
}
