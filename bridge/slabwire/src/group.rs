//! Messages between jobs, in the manner of MPI.

pub(crate) mod opening;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Record, Result};
use slabwire_group::linked::rust::Node;
use slabwire_group::linked::rust::heap::RustHeap;
use slabwire_group::{Collective, Operation, Parts, Raw, Status};

use crate::{Options, Request};

/// Ranks of one or more jobs that exchange messages. They are numbered from 0.
///
/// Messages from one rank to another that match the same receive arrive in the order they were sent. They move in
/// the background. Dropping the group that [`open`](Self::open) returned, without closing it, counts as this
/// rank's death.
///
/// All members make the same collective calls in the same order. If one fails or times out on any rank, it and all
/// later ones of that group fail on the others too.
#[derive(Debug)]
pub struct Group(Raw);

impl Group {
    /// Waits until every rank of all `jobs` has opened it, with the same list. Ranks are numbered job after job.
    pub fn open(
        coupling_file: impl AsRef<Path>,
        jobs: &[&str],
        options: Options,
        timeout: Duration,
    ) -> Result<Self> {
        opening::open_group(coupling_file.as_ref(), jobs, &options, timeout).map(Self)
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// The ranks that belong to a job, ascending.
    pub fn ranks_of(&self, job: &str) -> Result<Vec<usize>> {
        self.0.ranks_of(job)
    }

    /// The group of these `ranks`, in this order, or `None` if this rank is not among them. It does not communicate.
    /// Members give the same `id` and ranks; groups that differ in either never see each other's messages.
    pub fn subgroup(&self, id: u64, ranks: &[usize]) -> Result<Option<Self>> {
        Ok(self.0.subgroup(id, ranks)?.map(Self))
    }

    /// Starts to send a copy of the values.
    pub fn isend<T: Record>(&self, values: &[T], to: usize, tag: u64) -> Result<Request<T>> {
        let bytes = T::pack_all(values, Purpose::Message)?;
        self.0.isend(&T::element_type()?, bytes, to, tag).map(Request::new)
    }

    /// Starts to receive a message of `at_most` values. `None` matches any rank, or any tag.
    pub fn irecv<T: Record>(
        &self,
        at_most: usize,
        from: Option<usize>,
        tag: Option<u64>,
    ) -> Result<Request<T>> {
        self.0.irecv(Some(&T::element_type()?), at_most, None, from, tag).map(Request::new)
    }

    /// Returns at once if the receiver has room for the message, and else when it is being received. After a timeout
    /// the message is still on its way.
    pub fn send<T: Record>(&self, values: &[T], to: usize, tag: u64, timeout: Duration) -> Result<()> {
        self.isend(values, to, tag)?.wait(timeout).map(drop)
    }

    /// Receives a message of any length. The timeout limits only the wait for the message to begin, and consumes
    /// nothing.
    pub fn recv<T: Record>(
        &self,
        from: Option<usize>,
        tag: Option<u64>,
        timeout: Duration,
    ) -> Result<(Vec<T>, Status)> {
        let arrival =
            self.0.irecv(Some(&T::element_type()?), usize::MAX, None, from, tag)?.receive(timeout)?;
        Ok((T::unpack_all(&arrival.bytes, Purpose::Message)?, arrival.status))
    }

    /// Waits for a message, and returns its status without receiving it.
    pub fn probe(&self, from: Option<usize>, tag: Option<u64>, timeout: Duration) -> Result<Status> {
        self.0.probe(from, tag, timeout)
    }

    /// Sends every node that can be reached from `root`.
    pub fn send_linked<N: Node>(
        &self,
        root: &Rc<RefCell<N>>,
        to: usize,
        tag: u64,
        timeout: Duration,
    ) -> Result<()> {
        RustHeap::new()?.lend(root, |heap, root| self.0.send_linked(heap, root, to, tag, timeout))
    }

    /// Rebuilds such a structure, with its sharing and its cycles. Returns its root, which is `None` only if C has
    /// sent NULL. The count in the status is that of the nodes.
    pub fn recv_linked<N: Node>(
        &self,
        from: Option<usize>,
        tag: Option<u64>,
        timeout: Duration,
    ) -> Result<(Option<Rc<RefCell<N>>>, Status)> {
        RustHeap::new()?.adopt(|heap| self.0.recv_linked(heap, from, tag, timeout))
    }

    /// Waits until every member has called it.
    pub fn barrier(&self, timeout: Duration) -> Result<()> {
        self.collective_joined::<u8>(Collective::Barrier, &[], timeout).map(drop)
    }

    /// Returns the root's values. Those of other ranks are not looked at.
    pub fn broadcast<T: Record>(&self, values: &[T], root: usize, timeout: Duration) -> Result<Vec<T>> {
        self.collective_joined(Collective::Broadcast(root), values, timeout)
    }

    /// Combines all ranks' values, place by place. The result is empty on all but the root. The same values in the
    /// same group always give the same bits.
    pub fn reduce<T: Record>(
        &self,
        values: &[T],
        operation: Operation,
        root: usize,
        timeout: Duration,
    ) -> Result<Vec<T>> {
        self.collective_joined(Collective::Reduce(operation, root), values, timeout)
    }

    /// As [`reduce`](Self::reduce), with the result on every rank.
    pub fn allreduce<T: Record>(
        &self,
        values: &[T],
        operation: Operation,
        timeout: Duration,
    ) -> Result<Vec<T>> {
        self.collective_joined(Collective::Allreduce(operation), values, timeout)
    }

    /// Combines the values of the ranks up to and including this one.
    pub fn scan<T: Record>(&self, values: &[T], operation: Operation, timeout: Duration) -> Result<Vec<T>> {
        self.collective_joined(Collective::Scan(operation), values, timeout)
    }

    /// Combines the values of the ranks below this one. The result is empty on rank 0.
    pub fn exscan<T: Record>(&self, values: &[T], operation: Operation, timeout: Duration) -> Result<Vec<T>> {
        self.collective_joined(Collective::Exscan(operation), values, timeout)
    }

    /// Collects each rank's values, which may differ in number. The result is empty on all but the root.
    pub fn gather<T: Record>(&self, values: &[T], root: usize, timeout: Duration) -> Result<Vec<Vec<T>>> {
        self.collective_in_parts(Collective::Gather(root), &[values], timeout)
    }

    /// As [`gather`](Self::gather), with the result on every rank.
    pub fn allgather<T: Record>(&self, values: &[T], timeout: Duration) -> Result<Vec<Vec<T>>> {
        self.collective_in_parts(Collective::Allgather, &[values], timeout)
    }

    /// The root gives one part for each rank, and each gets its own. The parts of other ranks are not looked at.
    pub fn scatter<T: Record>(&self, parts: &[&[T]], root: usize, timeout: Duration) -> Result<Vec<T>> {
        Ok(self.collective_in_parts(Collective::Scatter(root), parts, timeout)?.pop().unwrap_or_default())
    }

    /// The values are one equal part for each rank. The result is the part that each rank had for this one.
    pub fn alltoall<T: Record>(&self, values: &[T], timeout: Duration) -> Result<Vec<T>> {
        self.collective_joined(Collective::Alltoall, values, timeout)
    }

    /// Waits until this rank's messages have arrived, or their receivers have closed.
    /// A job's rank 0 also waits until its other ranks have closed.
    /// It ends all subgroups. For a subgroup it does nothing.
    pub fn close(self, timeout: Duration) -> Result<()> {
        self.0.close(timeout)
    }

    fn collective_joined<T: Record>(
        &self,
        call: Collective,
        values: &[T],
        timeout: Duration,
    ) -> Result<Vec<T>> {
        let result = self.collective(call, &[values], timeout)?;
        T::unpack_all(&result.map(|parts| parts.bytes).unwrap_or_default(), Purpose::Collective)
    }

    fn collective_in_parts<T: Record>(
        &self,
        call: Collective,
        parts: &[&[T]],
        timeout: Duration,
    ) -> Result<Vec<Vec<T>>> {
        let result = self.collective(call, parts, timeout)?;
        result.iter().flat_map(Parts::iter).map(|part| T::unpack_all(part, Purpose::Collective)).collect()
    }

    fn collective<T: Record>(
        &self,
        call: Collective,
        parts: &[&[T]],
        timeout: Duration,
    ) -> Result<Option<Parts>> {
        self.0.collective(call, pack_parts(parts).map(Some), timeout)
    }
}

fn pack_parts<T: Record>(parts: &[&[T]]) -> Result<Parts> {
    let counts = Vec::from_iter(parts.iter().map(|part| part.len()));
    let len = counts.iter().map(|count| count * T::SIZE).fold(0, usize::saturating_add);
    let mut bytes = allocation::with_capacity(len, Purpose::Collective)?;
    parts.iter().for_each(|part| T::pack_each(part, &mut bytes));
    Ok(Parts { element: T::element_type()?, bytes, counts })
}
