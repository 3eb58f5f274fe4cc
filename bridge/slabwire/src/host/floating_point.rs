//! Solvers often trap floating-point faults, flush small numbers to zero, or round in another direction. The library's
//! arithmetic needs the defaults, and must leave no trace in the host's flags.

use std::ffi::c_int;
use std::marker::PhantomData;

/// Room for a `fenv_t`, which has at most 32 bytes on the CPUs that Linux supports.
type Environment = [u64; 8];

/// `FE_DFL_ENV`, as glibc and musl define it.
const DEFAULT: *const Environment = std::ptr::without_provenance(usize::MAX);

#[link(name = "m")]
unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// The host's modes and flags, which are put back on their thread when this is dropped.
struct Saved(Environment, PhantomData<*const ()>);

/// Runs `work` with no traps and the default rounding. The thread's own state is then as it was.
pub fn with_default_floating_point<T>(work: impl FnOnce() -> T) -> T {
    /// A function of its own keeps the compiler from moving arithmetic out of the guarded stretch.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let mut saved = Saved([0; 8], PhantomData);
    // SAFETY: the first call has room to write, and the second takes the C library's own constant.
    unsafe {
        fegetenv(&mut saved.0);
        fesetenv(DEFAULT);
    }
    apart(std::hint::black_box(work))
}

impl Drop for Saved {
    fn drop(&mut self) {
        // SAFETY: `fegetenv` has written it.
        unsafe { fesetenv(&self.0) };
    }
}
