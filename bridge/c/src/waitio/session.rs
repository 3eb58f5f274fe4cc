//! The process's one WaitIO job, with its groups and requests.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Pending, Raw};
use slabwire::{Error, FOREVER, Result, Status};

use super::environment::Environment;
use super::errors::call;
use crate::arguments::{Out, given};

/// How long a program that has failed waits for its messages to arrive. It should not keep its launcher from noticing.
const CLOSE_TIMEOUT_AFTER_FAILURE: Duration = Duration::from_secs(2);

static SESSION: Mutex<Option<Session>> = Mutex::new(None);

pub struct Session {
    world: Raw,
    /// The parallel block that this process belongs to.
    pub block: usize,
    /// The number of ranks in each block.
    pub sizes: Vec<usize>,
    /// Each group, with its size. The group is `None` if this rank is not a member.
    groups: Vec<(Option<Arc<Raw>>, usize)>,
    requests: HashMap<u64, Pending>,
    last_request: u64,
}

/// A group's number, counted from 1. C holds it as a pointer, and Fortran as an integer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Group(pub usize);

/// A `waitio_req_t`, which Fortran aligns as integers. It starts with the request's number, or 0 once it has ended.
#[repr(C)]
pub struct Request([u8; 8], std::mem::MaybeUninit<[u8; 80]>);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

impl Session {
    pub fn open(timeout: Duration) -> Result<()> {
        let mut session = lock();
        if session.is_some() {
            return Ok(());
        }
        let Environment { file, jobs, block, options } = Environment::read()?;
        let world = slabwire::raw::open_group(
            &file,
            &Vec::from_iter(jobs.iter().map(String::as_str)),
            &options,
            timeout,
        )?;
        let sizes =
            jobs.iter().map(|job| world.ranks_of(job).map(|ranks| ranks.len())).collect::<Result<_>>()?;
        *session =
            Some(Self { world, block, sizes, groups: Vec::new(), requests: HashMap::new(), last_request: 0 });
        static HANDLER: Once = Once::new();
        // SAFETY: the handler takes no argument, and this library is never unloaded.
        HANDLER.call_once(|| _ = unsafe { on_exit(close_at_exit, std::ptr::null_mut()) });
        Ok(())
    }

    /// Rank 0 serves its job's other ranks until it exits, since they may be waiting for it in an MPI call.
    pub fn finalize() -> Result<()> {
        Self::with(|session| {
            session.cancel_requests();
            session.world.leave(FOREVER)
        })
    }

    /// Cancels the requests that nobody has waited for, since their buffers may be gone.
    fn cancel_requests(&mut self) {
        self.requests.drain().for_each(|(_, pending)| pending.cancel());
    }

    pub fn with<T>(body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        body(lock().as_mut().ok_or_else(|| Error::Usage("WaitIO is not open; call waitio_init".into()))?)
    }
}

impl Group {
    pub const NULL: Self = Self(0);

    /// The blocks go in the order of their keys. The filter is the caller's code, and runs with no lock held.
    pub fn create(
        id: u64,
        is_member: impl Fn(usize, usize) -> bool,
        key: impl Fn(usize) -> c_int,
    ) -> Result<Self> {
        let sizes = Session::with(|session| Ok(session.sizes.clone()))?;
        let mut blocks = Vec::from_iter(0..sizes.len());
        let mut ranks = Vec::new();
        blocks.sort_by_key(|&block| key(block));
        for block in blocks {
            let first: usize = sizes[..block].iter().sum();
            ranks.extend((0..sizes[block]).filter(|&rank| is_member(block, rank)).map(|rank| first + rank));
        }
        Session::with(|session| {
            session.groups.push((session.world.subgroup(id, &ranks)?.map(Arc::new), ranks.len()));
            Ok(Self(session.groups.len()))
        })
    }

    /// Adds the group of all ranks. It is the one that Slabwire's own calls open, so another job may use those instead.
    pub fn universe() -> Result<Self> {
        Session::with(|session| {
            session.groups.push((Some(session.world.alias().into()), session.world.size()));
            Ok(Self(session.groups.len()))
        })
    }

    pub fn entry(self) -> Result<(Option<Arc<Raw>>, usize)> {
        let unknown =
            || Error::Invalid(format!("there is no group {}; use one that WaitIO has created", self.0));
        Session::with(|session| session.groups.get(self.0.wrapping_sub(1)).cloned().ok_or_else(unknown))
    }

    pub fn get(self) -> Result<Arc<Raw>> {
        self.entry()?.0.ok_or_else(|| {
            Error::Invalid("this rank is not in the group; waitio_group_rank gives -1 for such ranks".into())
        })
    }
}

impl Request {
    pub fn start(out: Out<Self>, start: impl FnOnce() -> Result<Pending>) -> Result<()> {
        let out = given(out, "request")?.write(Self([0; 8], std::mem::MaybeUninit::zeroed()));
        Session::with(|session| allocation::reserve_entry(&mut session.requests, Purpose::Message))?;
        let pending = start()?;
        Session::with(|session| {
            session.last_request += 1;
            session.requests.insert(session.last_request, pending);
            out.0 = session.last_request.to_le_bytes();
            Ok(())
        })
    }

    /// Returns `None` if the request had already ended.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Status>> {
        let number = u64::from_le_bytes(self.0);
        let Some(mut pending) = Session::with(|session| Ok(session.requests.remove(&number)))? else {
            return (number == 0).then_some(None).ok_or_else(|| {
                Error::Invalid("the request was never started; give one from a send or a receive".into())
            });
        };
        let outcome = pending.wait(timeout);
        match outcome {
            Err(Error::Timeout { .. }) => {
                Session::with(|session| Ok(session.requests.insert(number, pending))).map(drop)?
            }
            _ => self.0 = [0; 8],
        }
        outcome.map(Some)
    }
}

fn lock() -> MutexGuard<'static, Option<Session>> {
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn close_at_exit(status: c_int, _: *mut c_void) {
    let Some(mut session) = SESSION.try_lock().ok().and_then(|mut session| session.take()) else { return };
    session.cancel_requests();
    call(|| match session.world.close(if status == 0 { FOREVER } else { CLOSE_TIMEOUT_AFTER_FAILURE }) {
        // A forked child has nothing to close.
        Err(Error::Usage(_)) => Ok(()),
        outcome => outcome,
    });
}
