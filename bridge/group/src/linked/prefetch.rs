//! On a graph, most of a node's time would go in cache misses, one after the other. So both sides take nodes in
//! batches, and ask for the memory of each some time before they touch it.
#![allow(unsafe_code, reason = "a measured kernel: see the `linked` benchmark")]

pub(super) const BATCH: usize = 128;

/// Memory is prefetched this many nodes or links ahead.
pub(super) const AHEAD: usize = 16;

#[inline(always)]
pub(super) fn prefetch(address: usize) {
    // SAFETY: a hint, which neither faults nor changes anything, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
}

#[inline(always)]
pub(super) fn prefetch_item<T>(items: &[T], place: usize) {
    prefetch(items.as_ptr().wrapping_add(place).addr());
}
