//! The library's own threads, which inherit as little as they can from the host's.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::floating_point::with_default_floating_point;
use super::signals::with_signals_blocked;
use crate::host::log;
use crate::{Error, Result};

/// What the library's code gets, whatever `ulimit -s` says.
const STACK: usize = 2 << 20;

/// A thread's own faults. If they were blocked, the host's crash handler would not see them.
const FAULTS: [Signal; 6] =
    [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGILL, Signal::SIGTRAP, Signal::SIGSYS];

/// Starts one of the library's threads on `cpus`, or with none where its caller may run.
///
/// The thread takes no signals. So those that are sent to the process reach the host's threads, and a write to a broken
/// connection or past `ulimit -f` is an error where it would have ended the process.
pub fn spawn(name: &str, cpus: &[usize], work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let (report, reported) = std::sync::mpsc::sync_channel(1);
    let wanted = cpus.to_vec();
    let begin = move || {
        // The log reads the environment, which the host may change once this call has returned.
        let _log = log::enter();
        let placed = run_on(&wanted);
        if report.send(placed).is_ok() && placed.is_ok() {
            work();
        }
    };
    let mut signals = SigSet::all();
    FAULTS.into_iter().for_each(|fault| signals.remove(fault));
    let builder = std::thread::Builder::new().name(name.into()).stack_size(stack_size());
    // A thread starts with the mask and the floating-point state of its parent.
    let thread = with_signals_blocked(signals, || with_default_floating_point(|| builder.spawn(begin)));
    let thread = thread.map_err(cannot_start)?;
    match reported.recv() {
        Ok(Err(_)) => Err(Error::Config(format!(
            "thread_cpus = {cpus:?} names no CPU that this job may use; choose from those that the scheduler gave it"
        ))),
        _ => Ok(thread),
    }
}

/// Fails if there is no room for one more thread.
pub(crate) fn check_room() -> Result<()> {
    let (report, reported) = std::sync::mpsc::sync_channel(1);
    let _ = spawn("slabwire-probe", &[], move || _ = report.send(nix::unistd::gettid()))?.join();
    // The kernel gives the thread's place back a moment after it can be joined, and has no way to wait for that.
    let start = Instant::now();
    let task = reported.recv().map(|id| format!("/proc/self/task/{id}")).unwrap_or_default();
    while Path::new(&task).exists() && start.elapsed() < Duration::from_secs(1) {
        std::thread::yield_now();
    }
    Ok(())
}

/// The C library takes the host's thread-local variables out of every stack, and a Fortran code's `threadprivate`
/// arrays can be larger than a whole one.
pub(crate) fn stack_size() -> usize {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _: usize, total: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library with this many headers, and passes on the pointer from below.
        let (headers, total) = unsafe {
            let headers = std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into());
            (headers, &mut *total.cast::<usize>())
        };
        let thread_local = headers.iter().filter(|header| header.p_type == libc::PT_TLS);
        *total += thread_local.map(|header| (header.p_memsz + header.p_align) as usize).sum::<usize>();
        0
    }
    let mut total = STACK;
    // SAFETY: `add` uses the pointer only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
    total
}

pub(crate) fn cannot_start(error: std::io::Error) -> Error {
    Error::Network(format!(
        "cannot start a background thread ({error}); check `ulimit -u`, `ulimit -n` and `ulimit -v`"
    ))
}

fn run_on(cpus: &[usize]) -> nix::Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    sched_setaffinity(Pid::from_raw(0), &set)
}
