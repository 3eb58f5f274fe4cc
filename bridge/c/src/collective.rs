//! The collective calls of `slabwire.h`.

pub mod buffers;

use std::ffi::c_int;

use buffers::{Span, even, run, uneven};
use slabwire::raw::Collective;
use slabwire::{Error, Operation, Result};

use crate::arguments::{Buffer, List, open, timeout};
use crate::constants::{SLABWIRE_MAX, SLABWIRE_MIN, SLABWIRE_PRODUCT, SLABWIRE_SUM, SLABWIRE_UINT8};
use crate::group::GroupHandle;
use crate::record::element_type;
use crate::status::call;

/// Turns a negative root into a huge one, which is then refused like any other that is out of range.
pub fn root_at(rank: c_int) -> usize {
    rank as u32 as usize
}

fn run_even(
    group: GroupHandle,
    collective: Result<Collective>,
    buffers: (Buffer, Buffer),
    count: usize,
    element: c_int,
    seconds: f64,
) -> c_int {
    call(|| {
        let group = &open(group, "group")?.raw;
        let named = collective.clone().unwrap_or(Collective::Barrier);
        let buffers =
            collective.and(element_type(element)).map(|element| even(group, named, buffers, count, element));
        run(group, named, buffers, timeout(seconds)?)
    })
}

fn run_uneven(
    group: GroupHandle,
    collective: Collective,
    single: Span,
    (all, counts, starts): (Buffer, List<usize>, List<usize>),
    element: c_int,
    seconds: f64,
) -> c_int {
    call(|| {
        let group = &open(group, "group")?.raw;
        let spread = || {
            Ok(Span::uneven(
                all,
                counts.get(group.size(), "list of counts")?,
                starts.optional(group.size(), "list of starts")?,
            ))
        };
        run(
            group,
            collective,
            element_type(element).and_then(|element| uneven(group, collective, single, spread, element)),
            timeout(seconds)?,
        )
    })
}

fn operation(code: c_int) -> Result<Operation> {
    match code {
        SLABWIRE_SUM => Ok(Operation::Sum),
        SLABWIRE_PRODUCT => Ok(Operation::Product),
        SLABWIRE_MIN => Ok(Operation::Min),
        SLABWIRE_MAX => Ok(Operation::Max),
        _ => Err(Error::Invalid(format!("there is no reduction {code}; use one such as SLABWIRE_SUM"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_barrier(group: GroupHandle, seconds: f64) -> c_int {
    run_even(group, Ok(Collective::Barrier), (Buffer::NULL, Buffer::NULL), 0, SLABWIRE_UINT8, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_broadcast(
    group: GroupHandle,
    data: Buffer,
    count: usize,
    element: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    run_even(group, Ok(Collective::Broadcast(root_at(root))), (data, data), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_reduce(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    reduction: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    let collective = operation(reduction).map(|operation| Collective::Reduce(operation, root_at(root)));
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_allreduce(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    reduction: c_int,
    seconds: f64,
) -> c_int {
    let collective = operation(reduction).map(Collective::Allreduce);
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_scan(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    reduction: c_int,
    seconds: f64,
) -> c_int {
    let collective = operation(reduction).map(Collective::Scan);
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_exscan(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    reduction: c_int,
    seconds: f64,
) -> c_int {
    let collective = operation(reduction).map(Collective::Exscan);
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_gather(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    let collective = Ok(Collective::Gather(root_at(root)));
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_allgather(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    seconds: f64,
) -> c_int {
    let collective = Ok(Collective::Allgather);
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_scatter(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    let collective = Ok(Collective::Scatter(root_at(root)));
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_alltoall(
    group: GroupHandle,
    send: Buffer,
    receive: Buffer,
    count: usize,
    element: c_int,
    seconds: f64,
) -> c_int {
    let collective = Ok(Collective::Alltoall);
    run_even(group, collective, (send, receive), count, element, seconds)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_gatherv(
    group: GroupHandle,
    send: Buffer,
    count: usize,
    receive: Buffer,
    counts: List<usize>,
    starts: List<usize>,
    element: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    run_uneven(
        group,
        Collective::Gather(root_at(root)),
        Span::even(send, count, 1),
        (receive, counts, starts),
        element,
        seconds,
    )
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_allgatherv(
    group: GroupHandle,
    send: Buffer,
    count: usize,
    receive: Buffer,
    counts: List<usize>,
    starts: List<usize>,
    element: c_int,
    seconds: f64,
) -> c_int {
    run_uneven(
        group,
        Collective::Allgather,
        Span::even(send, count, 1),
        (receive, counts, starts),
        element,
        seconds,
    )
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_scatterv(
    group: GroupHandle,
    send: Buffer,
    counts: List<usize>,
    starts: List<usize>,
    receive: Buffer,
    count: usize,
    element: c_int,
    root: c_int,
    seconds: f64,
) -> c_int {
    run_uneven(
        group,
        Collective::Scatter(root_at(root)),
        Span::even(receive, count, 1),
        (send, counts, starts),
        element,
        seconds,
    )
}
