//! The numbers that the C headers define, under the same names. `tests/headers.rs` checks that the two agree.

use std::ffi::c_int;

// A call returns one of these.
pub const SLABWIRE_OK: c_int = 0;
pub const SLABWIRE_END: c_int = 1;
pub const SLABWIRE_TIMEOUT: c_int = 2;
pub const SLABWIRE_CONFIG: c_int = 3;
pub const SLABWIRE_INVALID: c_int = 4;
pub const SLABWIRE_USAGE: c_int = 5;
pub const SLABWIRE_UNKNOWN_VARIABLE: c_int = 6;
pub const SLABWIRE_TOO_LARGE: c_int = 7;
pub const SLABWIRE_FULL: c_int = 8;
pub const SLABWIRE_STEP_GONE: c_int = 9;
pub const SLABWIRE_STEP_VOID: c_int = 10;
pub const SLABWIRE_OVERRUN: c_int = 11;
pub const SLABWIRE_PEER_LOST: c_int = 12;
pub const SLABWIRE_UNDELIVERED: c_int = 13;
pub const SLABWIRE_DUPLICATE: c_int = 14;
pub const SLABWIRE_REFUSED: c_int = 15;
pub const SLABWIRE_NETWORK: c_int = 16;
pub const SLABWIRE_INTERNAL: c_int = 17;
pub const SLABWIRE_SPOOL: c_int = 18;
pub const SLABWIRE_MISMATCH: c_int = 19;
pub const SLABWIRE_STOPPED: c_int = 20;

// These are the plain element types.
pub const SLABWIRE_BOOL: c_int = 1;
pub const SLABWIRE_INT8: c_int = 2;
pub const SLABWIRE_INT16: c_int = 3;
pub const SLABWIRE_INT32: c_int = 4;
pub const SLABWIRE_INT64: c_int = 5;
pub const SLABWIRE_UINT8: c_int = 6;
pub const SLABWIRE_UINT16: c_int = 7;
pub const SLABWIRE_UINT32: c_int = 8;
pub const SLABWIRE_UINT64: c_int = 9;
pub const SLABWIRE_FLOAT: c_int = 10;
pub const SLABWIRE_DOUBLE: c_int = 11;
pub const SLABWIRE_FLOAT_COMPLEX: c_int = 12;
pub const SLABWIRE_DOUBLE_COMPLEX: c_int = 13;

// These are the forms of a record's field.
pub const SLABWIRE_VALUE: c_int = 0;
pub const SLABWIRE_LINK: c_int = 1;
pub const SLABWIRE_TEXT: c_int = 2;
pub const SLABWIRE_LIST: c_int = 3;
pub const SLABWIRE_LINKS: c_int = 4;

// The macros of these names put these numbers in the `kind` of a `slabwire_axis`.
pub const SLABWIRE_INDEX: c_int = 1;
pub const SLABWIRE_SLICE: c_int = 2;
pub const SLABWIRE_SLAB: c_int = 3;
pub const SLABWIRE_SHARE: c_int = 4;
pub const SLABWIRE_ELLIPSIS: c_int = 5;

// These operations combine two selections.
pub const SLABWIRE_UNION: c_int = 1;
pub const SLABWIRE_INTERSECTION: c_int = 2;
pub const SLABWIRE_DIFFERENCE: c_int = 3;
pub const SLABWIRE_SYMMETRIC_DIFFERENCE: c_int = 4;

// These are a reader's policies.
pub const SLABWIRE_POLICY_LATEST: c_int = 0;
pub const SLABWIRE_POLICY_ALL: c_int = 1;

// These are the operations of a reduction.
pub const SLABWIRE_SUM: c_int = 1;
pub const SLABWIRE_PRODUCT: c_int = 2;
pub const SLABWIRE_MIN: c_int = 3;
pub const SLABWIRE_MAX: c_int = 4;

/// In place of a block size, it asks for one block for each process.
pub const SLABWIRE_BLOCK: usize = 0;
/// It matches any rank, or any tag.
pub const SLABWIRE_ANY: i64 = -1;

// These are WaitIO's element types.
pub const WAITIO_MPI_INT: c_int = 524_289;
pub const WAITIO_MPI_LONG: c_int = 524_290;
pub const WAITIO_MPI_CHAR: c_int = 524_291;
pub const WAITIO_MPI_FLOAT: c_int = 524_292;
pub const WAITIO_MPI_DOUBLE: c_int = 524_293;

// These are the operations of WaitIO's reductions.
pub const WAITIO_MPI_SUM: c_int = 524_289;
pub const WAITIO_MPI_MAX: c_int = 524_290;
pub const WAITIO_MPI_MIN: c_int = 524_291;
