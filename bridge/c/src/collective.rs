//! Collectives between the caller's buffers.

use std::ffi::c_int;
use std::time::Duration;

use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Collective, Parts, Raw};
use slabwire::{ElementType, Error, Operation, Result};

use crate::arguments::{Buffer, List, open, timeout};
use crate::group::GroupHandle;
use crate::record::element_type;
use crate::status::call;

/// Where in a buffer a collective's parts lie, in elements.
pub struct Span {
    buffer: Buffer,
    /// The start and count of each.
    parts: Vec<(usize, usize)>,
}

/// One rank's buffers. Those that play no part on this rank are not looked at.
pub struct Buffers {
    pub element: ElementType,
    pub send: Span,
    pub receive: Span,
}

impl Span {
    /// This many `parts` of `count` elements each.
    pub fn even(buffer: Buffer, count: usize, parts: usize) -> Self {
        Self { buffer, parts: (0..parts).map(|part| (part.saturating_mul(count), count)).collect() }
    }

    /// With no `starts`, the parts lie end to end.
    pub fn uneven(buffer: Buffer, counts: &[usize], starts: Option<&[usize]>) -> Self {
        let packed =
            counts.iter().scan(0usize, |end, &count| Some(std::mem::replace(end, end.saturating_add(count))));
        let starts = starts.map_or_else(|| packed.collect(), <[usize]>::to_vec);
        Self { buffer, parts: starts.into_iter().zip(counts.iter().copied()).collect() }
    }

    fn extent(&self) -> usize {
        self.parts.iter().map(|(start, count)| start.saturating_add(*count)).max().unwrap_or_default()
    }

    fn gather(&self, element: &ElementType) -> Result<Parts> {
        let lent = self.buffer.lend(self.extent(), element)?;
        let size = element.size();
        let parts = Vec::from_iter(
            self.parts.iter().map(|(start, count)| &lent.as_ref()[start * size..][..count * size]),
        );
        let bytes = allocation::concat(&parts, Purpose::Collective)?;
        Ok(Parts {
            element: element.clone(),
            bytes,
            counts: self.parts.iter().map(|(_, count)| *count).collect(),
        })
    }

    fn scatter(&self, result: &Parts, collective: Collective) -> Result<()> {
        let mut lent = self.buffer.lend(self.extent(), &result.element)?;
        let element = &result.element;
        let conversion = slabwire::raw::Conversion::new(element, element)?;
        for (place, (&(start, count), part)) in self.parts.iter().zip(result.iter()).enumerate() {
            if result.counts[place] != count {
                let sent = result.counts[place];
                let from = if self.parts.len() > 1 { format!(" from rank {place}") } else { String::new() };
                return Err(Error::Mismatch(format!(
                    "in {collective:?}, {sent} elements came{from}, but this rank expects {count}; make the counts agree"
                )));
            }
            conversion.apply(part, &mut lent.as_mut()[start * element.size()..]);
        }
        Ok(())
    }
}

/// Bad arguments fail the call on every rank. The send buffer is copied first, so it may be the receive buffer too.
pub fn run(group: &Raw, collective: Collective, buffers: Result<Buffers>, timeout: Duration) -> Result<()> {
    let is_idle =
        matches!(collective, Collective::Broadcast(root) | Collective::Scatter(root) if root != group.rank());
    let input = buffers.as_ref().map_err(Error::clone).and_then(|Buffers { element, send, .. }| {
        if is_idle { Span::even(send.buffer, 0, 0).gather(element) } else { send.gather(element) }
    });
    let result = group.collective(collective, input.map(Some), timeout)?;
    // The root of a broadcast may hold its values in memory that cannot be written.
    result
        .filter(|_| collective != Collective::Broadcast(group.rank()))
        .map_or(Ok(()), |result| buffers?.receive.scatter(&result, collective))
}

/// The spans of the calls whose ranks all have the same count.
pub fn even(
    group: &Raw,
    collective: Collective,
    (send, receive): (Buffer, Buffer),
    count: usize,
    element: ElementType,
) -> Buffers {
    let size = group.size();
    let (sent, received) = match collective {
        Collective::Gather(_) | Collective::Allgather => (1, size),
        Collective::Scatter(_) => (size, 1),
        Collective::Alltoall => (size, size),
        _ => (1, 1),
    };
    Buffers { element, send: Span::even(send, count, sent), receive: Span::even(receive, count, received) }
}

/// The spans of the others: one side is a single part, and the other is `spread` where this rank has one.
pub fn uneven(
    group: &Raw,
    collective: Collective,
    single: Span,
    spread: impl FnOnce() -> Result<Span>,
    element: ElementType,
) -> Result<Buffers> {
    let is_spread =
        !matches!(collective, Collective::Gather(root) | Collective::Scatter(root) if root != group.rank());
    let spread = if is_spread { spread()? } else { Span::even(single.buffer, 0, 0) };
    let (send, receive) =
        if let Collective::Scatter(_) = collective { (spread, single) } else { (single, spread) };
    Ok(Buffers { element, send, receive })
}

/// A negative rank is out of range like any other.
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
    let known = [Operation::Sum, Operation::Product, Operation::Min, Operation::Max]
        .into_iter()
        .zip(1..)
        .find(|(_, known)| *known == code);
    known
        .map(|(operation, _)| operation)
        .ok_or_else(|| Error::Invalid(format!("there is no reduction {code}; use one such as SLABWIRE_SUM")))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_barrier(group: GroupHandle, seconds: f64) -> c_int {
    run_even(group, Ok(Collective::Barrier), (Buffer::NULL, Buffer::NULL), 0, 6, seconds)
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
