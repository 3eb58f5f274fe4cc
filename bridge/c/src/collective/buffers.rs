//! Runs a collective between the caller's buffers. The calls of `slabwire.h` and of `waitio_mpi.h` both use this.

use std::time::Duration;

use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Collective, Parts, Raw};
use slabwire::{ElementType, Error, Result};

use crate::arguments::Buffer;

/// Where in a buffer a collective's parts lie, in elements.
pub struct Span {
    buffer: Buffer,
    /// Each part has a start and a count.
    parts: Vec<(usize, usize)>,
}

/// One rank's buffers. Those that play no part on this rank are not looked at.
pub struct Buffers {
    pub element: ElementType,
    pub send: Span,
    pub receive: Span,
}

impl Span {
    /// Describes `parts` parts of `count` elements each, which lie end to end.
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

/// Describes the buffers of a call in which all ranks have the same count.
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

/// Describes the buffers of a call in which the counts may differ. One side is a `single` part. The other has a part
/// for each rank, and `spread` is asked for it only on the ranks that use it.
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
