//! The kinds of collective call.

use crate::Operation;

/// Which call, with its operation and its root.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Collective {
    Barrier,
    Broadcast(usize),
    Reduce(Operation, usize),
    Allreduce(Operation),
    Scan(Operation),
    Exscan(Operation),
    Gather(usize),
    Allgather,
    Scatter(usize),
    Alltoall,
}
