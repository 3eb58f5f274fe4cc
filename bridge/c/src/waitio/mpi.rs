//! The calls of `waitio_mpi.h`, each under its C names and its Fortran name.

use std::ffi::c_int;

use slabwire::raw::Collective;
use slabwire::{ElementType, Error, FOREVER, Operation, Result, Status};

use super::errors::call;
use super::session::{Group, Request, Session};
use super::spellings::export_spellings;
use crate::arguments::{Buffer, List, Out, given};
use crate::collective::buffers::{Span, even, run, uneven};
use crate::collective::root_at;
use crate::constants::*;
use crate::group::{irecv, isend, non_negative, wildcard};

/// The id of the group of each block's rank 0. It is above every id that a caller can give.
const HEADS_ID: u64 = 1 << 32;

/// A buffer, with a count of a type.
type TypedBuffer = (Buffer, c_int, c_int);

/// A buffer, with each rank's count and start, and their type.
type PartedBuffer = (Buffer, List<c_int>, List<c_int>, c_int);

export_spellings! {
    waitio_mpi_isend WAITIO_MPI_Isend waitio_mpi_isend_ (data: Buffer, count: c_int, kind: c_int, to: c_int, tag: c_int, group: Group, request: Out<Request>) {
        Request::start(request, || isend(&*group.get()?, data, bytes(count, kind)?, &ElementType::U8, to, non_negative(tag, "tag")?))
    }
    waitio_mpi_irecv WAITIO_MPI_Irecv waitio_mpi_irecv_ (data: Buffer, count: c_int, kind: c_int, from: c_int, tag: c_int, group: Group, request: Out<Request>) {
        Request::start(request, || irecv(&*group.get()?, data, bytes(count, kind)?, &ElementType::U8, from, wildcard(tag, "tag")?))
    }
    waitio_mpi_send WAITIO_MPI_Send waitio_mpi_send_ (data: Buffer, count: c_int, kind: c_int, to: c_int, tag: c_int, group: Group) {
        isend(&*group.get()?, data, bytes(count, kind)?, &ElementType::U8, to, non_negative(tag, "tag")?)?.wait(FOREVER).map(drop)
    }
    waitio_mpi_recv WAITIO_MPI_Recv waitio_mpi_recv_ (data: Buffer, count: c_int, kind: c_int, from: c_int, tag: c_int, group: Group) {
        irecv(&*group.get()?, data, bytes(count, kind)?, &ElementType::U8, from, wildcard(tag, "tag")?)?.wait(FOREVER).map(drop)
    }
    waitio_mpi_type_size WAITIO_MPI_Type_size waitio_mpi_type_size_ (kind: c_int, size: Out<c_int>) {
        given(size, "place for the size")?.write(element(kind)?.size() as c_int);
        Ok(())
    }
    waitio_mpi_barrier WAITIO_MPI_Barrier waitio_mpi_barrier_ (group: Group) {
        run_even(group, Ok(Collective::Barrier), (Buffer::NULL, 0, WAITIO_MPI_CHAR), Buffer::NULL)
    }
    waitio_mpi_bcast WAITIO_MPI_Bcast waitio_mpi_bcast_ (data: Buffer, count: c_int, kind: c_int, root: c_int, group: Group) {
        run_even(group, Ok(Collective::Broadcast(root_at(root))), (data, count, kind), data)
    }
    waitio_mpi_reduce WAITIO_MPI_Reduce waitio_mpi_reduce_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, code: c_int, root: c_int, group: Group) {
        run_even(group, operation(code).map(|operation| Collective::Reduce(operation, root_at(root))), (send, count, kind), receive)
    }
    waitio_mpi_allreduce WAITIO_MPI_Allreduce waitio_mpi_allreduce_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, code: c_int, group: Group) {
        run_even(group, operation(code).map(Collective::Allreduce), (send, count, kind), receive)
    }
    waitio_mpi_scan WAITIO_MPI_Scan waitio_mpi_scan_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, code: c_int, group: Group) {
        run_even(group, operation(code).map(Collective::Scan), (send, count, kind), receive)
    }
    waitio_mpi_exscan WAITIO_MPI_Exscan waitio_mpi_exscan_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, code: c_int, group: Group) {
        run_even(group, operation(code).map(Collective::Exscan), (send, count, kind), receive)
    }
    waitio_mpi_gather WAITIO_MPI_Gather waitio_mpi_gather_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, root: c_int, group: Group) {
        run_even(group, Ok(Collective::Gather(root_at(root))), (send, count, kind), receive)
    }
    waitio_mpi_allgather WAITIO_MPI_Allgather waitio_mpi_allgather_ (send: Buffer, receive: Buffer, count: c_int, kind: c_int, group: Group) {
        run_even(group, Ok(Collective::Allgather), (send, count, kind), receive)
    }
    waitio_mpi_scatter WAITIO_MPI_Scatter waitio_mpi_scatter_ (send: Buffer, sent: c_int, sent_kind: c_int, receive: Buffer, count: c_int, kind: c_int, root: c_int, group: Group) {
        let is_root = group.get()?.rank() == root_at(root);
        let checked = if is_root { check_same((sent, sent_kind), (count, kind)) } else { Ok(()) };
        run_even(group, checked.map(|()| Collective::Scatter(root_at(root))), (send, count, kind), receive)
    }
    waitio_mpi_alltoall WAITIO_MPI_Alltoall waitio_mpi_alltoall_ (send: Buffer, sent: c_int, sent_kind: c_int, receive: Buffer, count: c_int, kind: c_int, group: Group) {
        run_even(group, check_same((sent, sent_kind), (count, kind)).map(|()| Collective::Alltoall), (send, count, kind), receive)
    }
    waitio_mpi_scatterv WAITIO_MPI_Scatterv waitio_mpi_scatterv_ (send: Buffer, counts: List<c_int>, starts: List<c_int>, sent_kind: c_int, receive: Buffer, count: c_int, kind: c_int, root: c_int, group: Group) {
        run_uneven(group, Collective::Scatter(root_at(root)), (receive, count, kind), (send, counts, starts, sent_kind))
    }
    waitio_mpi_gatherv WAITIO_MPI_Gatherv waitio_mpi_gatherv_ (send: Buffer, count: c_int, sent_kind: c_int, receive: Buffer, counts: List<c_int>, starts: List<c_int>, kind: c_int, root: c_int, group: Group) {
        run_uneven(group, Collective::Gather(root_at(root)), (send, count, sent_kind), (receive, counts, starts, kind))
    }
    waitio_mpi_allgatherv WAITIO_MPI_Allgatherv waitio_mpi_allgatherv_ (send: Buffer, count: c_int, sent_kind: c_int, receive: Buffer, counts: List<c_int>, starts: List<c_int>, kind: c_int, group: Group) {
        run_uneven(group, Collective::Allgather, (send, count, sent_kind), (receive, counts, starts, kind))
    }
}

#[unsafe(no_mangle)]
extern "C" fn waitio_create_universe(group: Out<Group>) -> c_int {
    call(|| given(group, "communicator").and_then(|out| universe(false).map(|group| _ = out.write(group))))
}

#[unsafe(no_mangle)]
extern "C" fn waitio_create_universe_pbhead(group: Out<Group>) -> c_int {
    call(|| given(group, "communicator").and_then(|out| universe(true).map(|group| _ = out.write(group))))
}

/// In C a status is one integer: the request's own result.
#[unsafe(no_mangle)]
extern "C" fn waitio_mpi_waitall(count: c_int, requests: List<Request>, statuses: Buffer) -> c_int {
    wait_all(count, requests, statuses, |code, _| [code])
}

#[unsafe(no_mangle)]
extern "C" fn WAITIO_MPI_Waitall(count: c_int, requests: List<Request>, statuses: Buffer) -> c_int {
    waitio_mpi_waitall(count, requests, statuses)
}

pub(super) fn universe(heads_only: bool) -> Result<Group> {
    Session::open(FOREVER)?;
    if heads_only { Group::create(HEADS_ID, |_, rank| rank == 0, |_| 0) } else { Group::universe() }
}

/// Waits for all, and returns the first failure. `statuses` may be NULL.
pub(super) fn wait_all<const N: usize>(
    count: c_int,
    requests: List<Request>,
    statuses: Buffer,
    status: fn(c_int, Option<Status>) -> [c_int; N],
) -> c_int {
    let mut first_failure = 0;
    let argument_status = call(|| {
        let count = requests.get(non_negative(count, "count")?, "list of requests")?.len();
        let mut statuses = statuses.lend(N * count, &ElementType::I32).ok();
        for place in 0..count {
            // SAFETY: the header asks for `count` requests, which the call may change.
            let request = unsafe { &mut *requests.0.cast_mut().add(place) };
            let mut ended = None;
            let code = call(|| request.wait(FOREVER).map(|status| ended = status));
            first_failure = if first_failure == 0 { code } else { first_failure };
            if let Some(statuses) = &mut statuses {
                let written = status(code, ended).map(c_int::to_le_bytes);
                let written = written.as_flattened();
                statuses.as_mut()[place * written.len()..][..written.len()].copy_from_slice(written);
            }
        }
        Ok(())
    });
    if argument_status == 0 { first_failure } else { argument_status }
}

/// Only reductions look at the values, so the other calls move bytes, and their two sides may differ in type.
fn run_even(
    group: Group,
    collective: Result<Collective>,
    (send, count, kind): TypedBuffer,
    receive: Buffer,
) -> Result<()> {
    use Collective::{Allreduce, Barrier, Exscan, Reduce, Scan};
    let group = group.get()?;
    let named = collective.clone().unwrap_or(Barrier);
    let buffers = collective.and_then(|_| match named {
        Reduce(..) | Allreduce(_) | Scan(_) | Exscan(_) => {
            Ok((non_negative(count, "count")?, element(kind)?))
        }
        _ => Ok((bytes(count, kind)?, ElementType::U8)),
    });
    run(
        &group,
        named,
        buffers.map(|(count, element)| even(&group, named, (send, receive), count, element)),
        FOREVER,
    )
}

fn run_uneven(
    group: Group,
    collective: Collective,
    (own, count, own_kind): TypedBuffer,
    (all, counts, starts, kind): PartedBuffer,
) -> Result<()> {
    let group = group.get()?;
    let in_bytes = |list: &List<c_int>, what| {
        list.get(group.size(), what)?.iter().map(|&count| bytes(count, kind)).collect::<Result<Vec<_>>>()
    };
    let spread = || {
        Ok(Span::uneven(
            all,
            &in_bytes(&counts, "list of counts")?,
            Some(&in_bytes(&starts, "list of displacements")?),
        ))
    };
    let buffers = bytes(count, own_kind)
        .and_then(|len| uneven(&group, collective, Span::even(own, len, 1), spread, ElementType::U8));
    run(&group, collective, buffers, FOREVER)
}

fn element(kind: c_int) -> Result<ElementType> {
    match kind {
        WAITIO_MPI_INT => Ok(ElementType::I32),
        WAITIO_MPI_LONG => Ok(ElementType::I64),
        WAITIO_MPI_CHAR => Ok(ElementType::I8),
        WAITIO_MPI_FLOAT => Ok(ElementType::F32),
        WAITIO_MPI_DOUBLE => Ok(ElementType::F64),
        _ => Err(Error::Invalid(format!(
            "there is no type {kind}; use one such as WAITIO_MPI_DOUBLE, and not MPI's own"
        ))),
    }
}

fn operation(code: c_int) -> Result<Operation> {
    match code {
        WAITIO_MPI_SUM => Ok(Operation::Sum),
        WAITIO_MPI_MAX => Ok(Operation::Max),
        WAITIO_MPI_MIN => Ok(Operation::Min),
        _ => Err(Error::Invalid(format!(
            "there is no operation {code}; use WAITIO_MPI_SUM, WAITIO_MPI_MAX or WAITIO_MPI_MIN"
        ))),
    }
}

fn bytes(count: c_int, kind: c_int) -> Result<usize> {
    Ok(non_negative::<_, usize>(count, "count")? * element(kind)?.size())
}

fn check_same(sent: (c_int, c_int), received: (c_int, c_int)) -> Result<()> {
    let sent = bytes(sent.0, sent.1)?;
    let received = bytes(received.0, received.1)?;
    (sent == received).then_some(()).ok_or_else(|| {
        Error::Invalid(format!(
            "{sent} bytes go to each rank, but {received} are received; make the counts agree"
        ))
    })
}
