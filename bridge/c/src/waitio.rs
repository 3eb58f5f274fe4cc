//! The calls of `waitio.h`. Its callers keep no handle to a job, so one is kept here for the process.

mod environment;
mod errors;
mod fortran;
mod host_mpi;
mod mpi;
mod session;
mod spellings;

use std::ffi::{c_int, c_ulong};
use std::time::Duration;

use errors::{call, store_number};
use session::{Group, Request, Session};
use slabwire::{ElementType, Error, FOREVER};

use crate::arguments::{Buffer, List, Out, given};
use crate::group::{irecv, isend};

type Filter = Option<extern "C" fn(c_int, c_int) -> c_int>;

#[unsafe(no_mangle)]
extern "C" fn waitio_init(seconds: c_int) -> c_int {
    call(|| Session::open(if seconds > 0 { Duration::from_secs(seconds as u64) } else { FOREVER }))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_finalize() -> c_int {
    call(Session::finalize)
}

#[unsafe(no_mangle)]
extern "C" fn waitio_get_nprocs(counts: Buffer) -> c_int {
    call(|| {
        let sizes = Session::with(|session| Ok(session.sizes.clone()))?;
        let bytes = Vec::from_iter(sizes.iter().flat_map(|&size| (size as c_int).to_le_bytes()));
        counts.lend(sizes.len(), &ElementType::I32).map(|mut lent| lent.as_mut().copy_from_slice(&bytes))
    })
}

#[unsafe(no_mangle)]
extern "C" fn waitio_pb_size(size: Out<c_int>) -> c_int {
    store_number(size, || Session::with(|session| Ok(session.sizes.len())))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_pb_rank(rank: Out<c_int>) -> c_int {
    store_number(rank, || Session::with(|session| Ok(session.block)))
}

/// The filter that accepts every rank. Programs may define their own, so `deploy/install` makes this symbol weak.
#[unsafe(no_mangle)]
extern "C" fn truef(_block: c_int, _rank: c_int) -> c_int {
    1
}

#[unsafe(no_mangle)]
extern "C" fn waitio_create_group(id: c_int, filters: List<Filter>, order: List<c_int>) -> Group {
    let mut group = Group::NULL;
    call(|| {
        let filters = filters.get(Session::with(|session| Ok(session.sizes.len()))?, "list of filters")?;
        group = create_group(
            id,
            |block, rank| filters[block as usize].map_or(0, |filter| filter(block, rank)),
            order,
        )?;
        Ok(())
    });
    group
}

fn create_group(
    id: c_int,
    filter: impl Fn(c_int, c_int) -> c_int,
    order: List<c_int>,
) -> slabwire::Result<Group> {
    let order = order.get(Session::with(|session| Ok(session.sizes.len()))?, "order")?;
    Group::create(
        u64::from(id as u32),
        |block, rank| filter(block as c_int, rank as c_int) != 0,
        |block| order[block],
    )
}

#[unsafe(no_mangle)]
extern "C" fn waitio_group_rank(group: Group, rank: Out<c_int>) -> c_int {
    // As in MPI, a process that is not a member gets -1, and the call succeeds.
    store_number(rank, || group.entry().map(|(raw, _)| raw.map_or(usize::MAX, |raw| raw.rank())))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_group_size(group: Group, size: Out<c_int>) -> c_int {
    store_number(size, || group.entry().map(|(_, size)| size))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_group_ismember(group: Group) -> c_int {
    group.get().is_ok().into()
}

#[unsafe(no_mangle)]
extern "C" fn waitio_isend(
    group: Group,
    to: c_int,
    data: Buffer,
    bytes: usize,
    tag: c_ulong,
    request: Out<Request>,
) -> c_int {
    call(|| Request::start(request, || isend(&*group.get()?, data, bytes, &ElementType::U8, to, tag)))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_irecv(
    group: Group,
    from: c_int,
    data: Buffer,
    bytes: usize,
    tag: c_ulong,
    request: Out<Request>,
) -> c_int {
    call(|| Request::start(request, || irecv(&*group.get()?, data, bytes, &ElementType::U8, from, Some(tag))))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_wait(request: Option<&mut Request>) -> c_int {
    call(|| given(request, "request")?.wait(FOREVER).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_test(request: Option<&mut Request>) -> c_int {
    let mut is_pending = false;
    let status = call(|| match given(request, "request")?.wait(Duration::ZERO) {
        Err(Error::Timeout { .. }) => {
            is_pending = true;
            Ok(())
        }
        outcome => outcome.map(drop),
    });
    if is_pending { 1 } else { status }
}
