//! One rank's part in one collective: its messages, and the ways in which they move within a team and between heads.

use std::time::{Duration, Instant};

use bytes::Bytes;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{ElementType, Error, Result};
use slabwire_wire::post::Channel;

use super::Collective;
use crate::mailbox::{Receive, Source};
use crate::members::Members;
use crate::raw::Raw;
use crate::request::note_blame;
use crate::{Arrival, Operation, Pending};

pub(super) struct Call<'a> {
    pub group: &'a Raw,
    pub members: &'a Members,
    pub collective: Collective,
    pub rank: usize,
    pub team: usize,
    /// The element type on the wire. If it is `None`, the first message that arrives sets it.
    pub element: Option<ElementType>,
    number: u64,
    start: Instant,
    timeout: Duration,
    sends: Vec<(usize, Pending)>,
}

impl<'a> Call<'a> {
    pub fn begin(group: &'a Raw, collective: Collective, timeout: Duration) -> Result<Self> {
        group.shared.check_process()?;
        let members = &*group.members;
        let rank = group.rank();
        let start = Instant::now();
        let number = group.shared.lock().begin_collective(members.id);
        let number = note_blame(&group.shared, number)?;
        let team = members.team_of[rank];
        Ok(Self {
            group,
            members,
            collective,
            rank,
            team,
            element: None,
            number,
            start,
            timeout,
            sends: Vec::new(),
        })
    }

    /// Waits for its sends. After a failure, others would wait for this rank in vain, so they are told.
    pub fn end<T>(mut self, outcome: Result<T>) -> Result<T> {
        let mut sends = std::mem::take(&mut self.sends);
        let outcome = outcome.and_then(|result| {
            sends.iter_mut().try_for_each(|(to, send)| self.wait(*to, send).map(drop)).map(|()| result)
        });
        if let Err(error) = &outcome {
            sends.into_iter().for_each(|(_, send)| send.cancel());
            let news = match error {
                Error::RankLost { .. } => self.group.shared.lock().passed_on(error),
                Error::Mismatch(_) => error.clone(),
                _ => Error::Usage(format!(
                    "{:?} failed on rank {} ({error}), which ends this group's collectives; go on in a new subgroup",
                    self.collective, self.rank
                )),
            };
            self.group.shared.lock().break_collectives(self.members.id, self.number, news);
            self.group.shared.wake_background();
        }
        outcome
    }

    pub fn element_size(&self) -> usize {
        self.element.as_ref().map_or(1, |element| element.size().max(1))
    }

    /// Returns the head of each team. The root, if there is one, is the head of its team.
    pub fn heads(&self, root: Option<usize>) -> Result<Vec<usize>> {
        let mut heads = Vec::from_iter(self.members.teams.iter().map(|team| team[0]));
        if let Some(root) = root {
            self.group.in_world(root)?;
            heads[self.members.team_of[root]] = root;
        }
        Ok(heads)
    }

    /// Returns each other team's index, with its head.
    pub fn other_heads<'h>(&self, heads: &'h [usize]) -> impl Iterator<Item = (usize, usize)> + use<'h> {
        let own = self.team;
        heads.iter().copied().enumerate().filter(move |(team, _)| *team != own)
    }

    /// Combines the team's values along a binomial tree. Its first member gets the result.
    pub fn reduce_in_team(&mut self, bytes: Vec<u8>, operation: Operation) -> Result<Option<Bytes>> {
        let (parent, children) = self.tree(self.members.teams[self.team][0]);
        let len = bytes.len();
        let mut sum = Some(bytes);
        // Refuses a type that has no such operation before anything is sent.
        self.accumulate(&mut None, &[], operation)?;
        for child in children {
            let part = self.receive(child)?;
            self.check_len(child, part.len(), len)?;
            self.accumulate(&mut sum, &part, operation)?;
        }
        let sum = Bytes::from(sum.unwrap_or_default());
        parent.map_or(Ok(Some(sum.clone())), |parent| self.send(parent, sum).map(|()| None))
    }

    /// Spreads the head's parts through the team: `count` of them, or with `None` a single one.
    pub fn broadcast_in_team(
        &mut self,
        head: usize,
        mut parts: Vec<Bytes>,
        count: Option<usize>,
    ) -> Result<Vec<Bytes>> {
        let (parent, children) = self.tree(head);
        if let Some(parent) = parent {
            parts = match count {
                Some(count) => self.receive_parts(parent, count)?,
                None => vec![self.receive(parent)?],
            };
        }
        for &child in children.iter().rev() {
            if count.is_some() {
                self.send_parts(child, &parts)
            } else {
                self.send(child, parts[0].clone())
            }?;
        }
        Ok(parts)
    }

    /// The head gets each member's bytes.
    pub fn gather_in_team(&mut self, head: usize, bytes: Bytes) -> Result<Option<Vec<Bytes>>> {
        if self.rank != head {
            return self.send(head, bytes).map(|()| None);
        }
        let team = self.members.teams[self.team].iter();
        team.map(|&rank| if rank == head { Ok(bytes.clone()) } else { self.receive(rank) })
            .collect::<Result<_>>()
            .map(Some)
    }

    /// The head gives each member its part, and returns its own.
    pub fn scatter_in_team(&mut self, parts: Vec<Bytes>) -> Result<Bytes> {
        let mut own = Bytes::new();
        for (&rank, part) in self.members.teams[self.team].iter().zip(parts) {
            if rank == self.rank { own = part } else { self.send(rank, part)? }
        }
        Ok(own)
    }

    /// Each head sends each team its `parts`, and gets a `count` of parts from each.
    pub fn exchange(
        &mut self,
        heads: &[usize],
        parts: impl Fn(usize) -> Result<Vec<Bytes>>,
        count: impl Fn(usize) -> usize,
    ) -> Result<Vec<Vec<Bytes>>> {
        self.other_heads(heads).try_for_each(|(team, head)| self.send_parts(head, &parts(team)?))?;
        (0..heads.len())
            .map(
                |team| {
                    if team == self.team { parts(team) } else { self.receive_parts(heads[team], count(team)) }
                },
            )
            .collect()
    }

    pub fn accumulate(&self, sum: &mut Option<Vec<u8>>, part: &[u8], operation: Operation) -> Result<()> {
        let kernel = operation.kernel(self.element.as_ref().unwrap_or(&ElementType::U8))?;
        match sum {
            Some(sum) => kernel(sum, part),
            None => *sum = Some(allocation::copy(part, Purpose::Collective)?),
        }
        Ok(())
    }

    pub fn check_len(&self, from: usize, theirs: usize, ours: usize) -> Result<()> {
        let theirs = theirs / self.element_size();
        let ours = ours / self.element_size();
        if theirs == ours {
            return Ok(());
        }
        let collective = self.collective;
        let rank = self.rank;
        Err(Error::Mismatch(format!(
            "in {collective:?}, rank {from} has {theirs} elements, but rank {rank} has {ours}; make them agree"
        )))
    }

    pub fn send(&mut self, to: usize, bytes: Bytes) -> Result<()> {
        self.send_as(self.element.clone().unwrap_or(ElementType::U8), to, bytes)
    }

    pub fn receive(&mut self, from: usize) -> Result<Bytes> {
        let Arrival { element, bytes, .. } = self.arrival(from)?;
        let ours = self.element.get_or_insert_with(|| element.clone());
        let collective = self.collective;
        let rank = self.rank;
        element.check_same(ours).map_err(|error| {
            Error::Mismatch(format!("in {collective:?}, from rank {from} to rank {rank}, {error}"))
        })?;
        Ok(bytes.into())
    }

    /// Sends several parts as one message. Their counts go just ahead of it, in a message of their own.
    pub fn send_parts(&mut self, to: usize, parts: &[Bytes]) -> Result<()> {
        let counts =
            parts.iter().flat_map(|part| ((part.len() / self.element_size()) as u64).to_le_bytes()).collect();
        let joined = allocation::concat(parts, Purpose::Collective)?;
        self.send_as(ElementType::U64, to, counts)?;
        self.send(to, joined.into())
    }

    pub fn receive_parts(&mut self, from: usize, count: usize) -> Result<Vec<Bytes>> {
        let counts = self.arrival(from)?.bytes;
        let mut bytes = self.receive(from)?;
        let lens = counts
            .as_chunks()
            .0
            .iter()
            .map(|count| usize::from_le_bytes(*count).saturating_mul(self.element_size()));
        let parts: Option<Vec<_>> =
            lens.map(|len| (len <= bytes.len()).then(|| bytes.split_to(len))).collect();
        parts.filter(|parts| parts.len() == count).ok_or_else(|| self.different_call_error(from))
    }

    fn send_as(&mut self, element: ElementType, to: usize, bytes: Bytes) -> Result<()> {
        self.sends
            .push((to, self.group.post(Channel::Collective, element, Source::Owned(bytes), to, self.tag())?));
        Ok(())
    }

    fn arrival(&self, from: usize) -> Result<Arrival> {
        let filter = self.group.filter(Channel::Collective, Some(from), None)?;
        let arrival = self.wait(
            from,
            &mut self.group.start_receive(
                Receive { filter, element: None, at_most: usize::MAX, sink: None },
                Some(from),
            )?,
        )?;
        if arrival.status.tag == self.tag() { Ok(arrival) } else { Err(self.different_call_error(from)) }
    }

    fn wait(&self, peer: usize, pending: &mut Pending) -> Result<Arrival> {
        let left = self.timeout.saturating_sub(self.start.elapsed());
        match pending.wait_unless(left, |mailbox| mailbox.collective_error(self.members.id, self.number)) {
            Err(Error::Timeout { .. }) => Err(Error::Timeout {
                waiting_for: format!("rank {peer} in {:?}", self.collective),
                after: self.timeout,
            }),
            outcome => outcome.and_then(|_| pending.take()),
        }
    }

    fn different_call_error(&self, from: usize) -> Error {
        let collective = self.collective;
        let rank = self.rank;
        Error::Mismatch(format!(
            "rank {rank} is in {collective:?}, but rank {from} is not; make the same calls, in the same order, with the same root"
        ))
    }

    /// Returns the tag of this call's messages, by which a rank notices that another is in a different call. It is part
    /// of the wire format.
    fn tag(&self) -> u64 {
        let (code, operation, root) = match self.collective {
            Collective::Barrier => (0, None, 0),
            Collective::Broadcast(root) => (1, None, root),
            Collective::Reduce(operation, root) => (2, Some(operation), root),
            Collective::Allreduce(operation) => (3, Some(operation), 0),
            Collective::Scan(operation) => (4, Some(operation), 0),
            Collective::Exscan(operation) => (5, Some(operation), 0),
            Collective::Gather(root) => (6, None, root),
            Collective::Allgather => (7, None, 0),
            Collective::Scatter(root) => (8, None, root),
            Collective::Alltoall => (9, None, 0),
        };
        self.number << 40 | (root as u64) << 8 | operation.map_or(0, |operation| operation as u64) << 4 | code
    }

    /// Returns this rank's parent and its children, nearest first, in the team's binomial tree from `head`.
    fn tree(&self, head: usize) -> (Option<usize>, Vec<usize>) {
        let team = &self.members.teams[self.team];
        let first = team.partition_point(|&member| member < head);
        let own = team.partition_point(|&member| member < self.rank);
        let place = (own + team.len() - first) % team.len();
        let at = |place| team[(first + place) % team.len()];
        let children =
            (0..place.trailing_zeros()).map(|bit| place + (1 << bit)).take_while(|&child| child < team.len());
        ((place > 0).then(|| at(place & (place - 1))), children.map(at).collect())
    }
}
