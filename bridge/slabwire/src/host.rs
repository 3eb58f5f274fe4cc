//! How the library behaves as a guest in someone else's process. The host may be written in any language, and may have
//! set or limited anything: signals, floating-point traps, stacks and standard streams.
#![allow(unsafe_code, reason = "a language boundary: it calls the C library, on the host's own state")]

pub(crate) mod exit;
pub(crate) mod floating_point;
pub(crate) mod log;
mod signals;
pub(crate) mod standard_streams;
pub(crate) mod threads;
pub(crate) mod workers;
