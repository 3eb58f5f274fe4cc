//! Lets one thread stop a reader or a group that another thread is using.
//!
//! The other thread has the handle to itself, and may even be closing it. So the flags are found by the handle's
//! address, and the handle is never touched.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use slabwire::{Error, Result};

use crate::arguments::{Out, given};
use crate::status::call;

static FLAGS: Mutex<BTreeMap<usize, Weak<AtomicBool>>> = Mutex::new(BTreeMap::new());

/// Stores a new handle, or NULL if it cannot be made. Other threads can stop it with the flag that `make` is given.
pub fn create_stoppable<T>(
    out: Out<Option<Box<T>>>,
    make: impl FnOnce(&Arc<AtomicBool>) -> Result<T>,
) -> Result<()> {
    let out = given(out, "place for the result")?.write(None);
    let stop = Arc::default();
    register::<T>(out.insert(Box::new(make(&stop)?)), &stop);
    Ok(())
}

/// Notes that this flag stops the handle. The entry lapses with the handle's last use of the flag.
fn register<T>(handle: &T, stop: &Arc<AtomicBool>) {
    let mut flags = FLAGS.lock().unwrap_or_else(PoisonError::into_inner);
    flags.retain(|_, flag| flag.strong_count() > 0);
    flags.insert(std::ptr::from_ref(handle).addr(), Arc::downgrade(stop));
}

fn stop(handle: *const c_void, what: &str) -> c_int {
    call(|| {
        let flag =
            FLAGS.lock().unwrap_or_else(PoisonError::into_inner).get(&handle.addr()).and_then(Weak::upgrade);
        let closed =
            || Error::Usage(format!("the {what} is closed or was never opened, so there is nothing to stop"));
        flag.map(|flag| flag.store(true, Relaxed)).ok_or_else(closed)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_reader_stop(reader: *const c_void) -> c_int {
    stop(reader, "reader")
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_stop(group: *const c_void) -> c_int {
    stop(group, "group")
}
