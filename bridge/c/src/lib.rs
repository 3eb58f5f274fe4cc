//! The functions of `slabwire.h` and `waitio.h`, which document them and state what their pointers must be.
//!
//! Pointers arrive as `Option` of a reference, or as the types of [`arguments`], so that NULL is an error.
// A language boundary: it exports symbols, and reads the caller's memory.
#![allow(unsafe_code)]

mod arguments;
mod array;
mod block;
mod collective;
mod constants;
mod distribution;
mod fortran_numbers;
mod group;
mod linked;
mod mesh;
mod options;
mod parameters;
mod reader;
mod record;
mod reduction;
mod selection;
mod status;
mod steering;
mod stopping;
mod variables;
mod waitio;
mod writer;
