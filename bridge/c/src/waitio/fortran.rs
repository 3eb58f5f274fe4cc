//! WaitIO's external subroutines. Fortran passes every argument by its address, and has `ierr` last.

use std::ffi::{c_int, c_ulong};

use slabwire::{Error, Status};

use super::errors::{call, store_number};
use super::mpi::{universe, wait_all};
use super::session::{Group, Request};
use crate::arguments::{Buffer, List, Out};

/// Fortran has no arrays of functions, so one filter serves all blocks.
type Filter = extern "C" fn(&c_int, &c_int) -> c_int;

/// Exports subroutines whose bodies give `ierr`.
macro_rules! subroutines {
    ($($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type,)* ierr: Out<c_int>) {
            let status = $body;
            ierr.map(|ierr| ierr.write(status));
        }
    )*};
}

subroutines! {
    waitio_init_(seconds: &c_int) { super::waitio_init(*seconds) }
    waitio_finalize_() { super::waitio_finalize() }
    waitio_get_nprocs_(counts: Buffer) { super::waitio_get_nprocs(counts) }
    waitio_pb_size_(size: Out<c_int>) { super::waitio_pb_size(size) }
    waitio_pb_rank_(rank: Out<c_int>) { super::waitio_pb_rank(rank) }
    waitio_group_rank_(group: &c_int, rank: Out<c_int>) { super::waitio_group_rank(Group(*group as usize), rank) }
    waitio_group_size_(group: &c_int, size: Out<c_int>) { super::waitio_group_size(Group(*group as usize), size) }
    waitio_group_ismember_(group: &c_int, is_member: Out<c_int>) {
        store_number(is_member, || Ok(super::waitio_group_ismember(Group(*group as usize)) as usize))
    }
    waitio_create_group_(id: &c_int, filter: Filter, order: List<c_int>, group: Out<c_int>) {
        store_number(group, || super::create_group(*id, |block, rank| filter(&block, &rank), order).map(|group| group.0))
    }
    waitio_isend_(group: &c_int, to: &c_int, data: Buffer, bytes: &c_int, tag: &c_int, request: Out<Request>) {
        with_sizes(*bytes, *tag, |bytes, tag| super::waitio_isend(Group(*group as usize), *to, data, bytes, tag, request))
    }
    waitio_irecv_(group: &c_int, from: &c_int, data: Buffer, bytes: &c_int, tag: &c_int, request: Out<Request>) {
        with_sizes(*bytes, *tag, |bytes, tag| super::waitio_irecv(Group(*group as usize), *from, data, bytes, tag, request))
    }
    waitio_wait_(request: Option<&mut Request>) { super::waitio_wait(request) }
    waitio_test_(request: Option<&mut Request>) { super::waitio_test(request) }
    waitio_create_universe_(group: Out<c_int>) { store_number(group, || universe(false).map(|group| group.0)) }
    waitio_create_universe_pbhead_(group: Out<c_int>) { store_number(group, || universe(true).map(|group| group.0)) }
    waitio_mpi_waitall_(count: &c_int, requests: List<Request>, statuses: Buffer) { wait_all(*count, requests, statuses, status) }
}

/// Fortran's integers are signed, and those of the C calls are not.
fn with_sizes(bytes: c_int, tag: c_int, start: impl FnOnce(usize, c_ulong) -> c_int) -> c_int {
    match (bytes.try_into(), tag.try_into()) {
        (Ok(bytes), Ok(tag)) => start(bytes, tag),
        _ => call(|| {
            Err(Error::Invalid(format!(
                "the message has {bytes} bytes and the tag {tag}; neither may be negative"
            )))
        }),
    }
}

/// A status in Fortran holds the result, the other rank, the tag and the number of bytes.
fn status(code: c_int, status: Option<Status>) -> [c_int; 4] {
    status.map_or([code, 0, 0, 0], |status| {
        [code, status.rank as c_int, status.tag as c_int, status.count as c_int]
    })
}
