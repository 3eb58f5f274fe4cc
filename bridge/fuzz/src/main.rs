//! `bridge/fuzz/run` builds this with coverage, and runs it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| slabwire_fuzz::decode_any(bytes));
