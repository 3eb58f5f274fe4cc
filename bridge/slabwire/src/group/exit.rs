//! A program that exits on hearing of a rank's death, and leaves its group open, still tells the others why it ends.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::mailbox::Mailbox;
use crate::shared::Shared;

/// The groups whose user has been told of a death.
static TOLD: Mutex<Vec<Weak<Shared<Mailbox>>>> = Mutex::new(Vec::new());

/// Unlike a handler from `atexit`, this runs after all of the program's own, which may still close the group.
#[allow(unsafe_code, reason = "the section holds functions of this type, which the C library calls at exit")]
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = abort_groups;

/// If the process exits while the group's last word to its user is a death, the group is aborted.
pub(super) fn watch(mailbox: &Arc<Shared<Mailbox>>) {
    // A static link takes only the objects that something refers to.
    std::hint::black_box(&AT_EXIT);
    let mut told = TOLD.lock();
    told.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(mailbox));
    told.push(Arc::downgrade(mailbox));
}

extern "C" fn abort_groups() {
    // In a forked child, the thread that holds the lock may not exist.
    let told = TOLD.try_lock().map(|mut told| std::mem::take(&mut *told)).unwrap_or_default();
    for shared in told.iter().filter_map(Weak::upgrade) {
        if shared.check_process().is_ok() && shared.lock().has_blame() {
            shared.lock().abort();
            shared.wake_background();
            // As for any abort, the background thread gives its last frames a few seconds at most.
            shared.wait_until(|_| shared.is_stopped().then_some(()));
        }
    }
}
