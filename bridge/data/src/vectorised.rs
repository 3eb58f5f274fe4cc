//! Runs a kernel with the CPU's wider vectors, if it has them. The results are the same to the last bit.

/// Only what is inlined into `kernel` gains, so mark it and the functions that it calls with `#[inline(always)]`.
#[inline(always)]
#[allow(unsafe_code, reason = "AVX2 makes the reductions and the codec about a third faster")]
pub(crate) fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the CPU has those features.
        return unsafe { wide(kernel) };
    }
    kernel()
}
