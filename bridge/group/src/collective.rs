//! Collectives. Each job's members are a *team*, and only its *head* talks to other jobs. So a call crosses the slow
//! link at most once in each direction. Values are combined in an order that depends on the group alone.

mod call;
mod kind;

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use call::Call;
pub use kind::Collective;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{ElementType, Error, Result};

use crate::Operation;
use crate::raw::Raw;

/// An alltoall that would put more than this through one head goes from rank to rank.
const MAX_GATHERED: usize = 64 << 20;

/// Lists of elements, end to end.
#[derive(Debug)]
pub struct Parts {
    pub element: ElementType,
    pub bytes: Vec<u8>,
    pub counts: Vec<usize>,
}

impl Parts {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.counts.iter().map(move |count| rest.split_off(..count * self.element.size()).unwrap_or_default())
    }
}

impl Raw {
    /// Makes a collective call. The input is one part, or for the root of a scatter one part for each rank. A rank that
    /// only receives may give `None`, and then takes any type. An input that is an error fails the call on all ranks.
    ///
    /// A gather or an alltoall returns a part from each rank, and the other calls one part. A rank that gets no
    /// result has `None`.
    pub fn collective(
        &self,
        collective: Collective,
        input: Result<Option<Parts>>,
        timeout: Duration,
    ) -> Result<Option<Parts>> {
        let mut call = Call::begin(self, collective, timeout)?;
        let outcome = input.and_then(|input| call.run(input));
        call.end(outcome)
    }
}

impl Call<'_> {
    fn run(&mut self, input: Option<Parts>) -> Result<Option<Parts>> {
        let wanted = input.as_ref().map(|input| input.element.clone());
        let rank = self.rank;
        self.element = wanted.as_ref().map(ElementType::on_wire);
        let (bytes, counts) = match input {
            Some(Parts { element, bytes, counts }) => match element.to_wire(&bytes)? {
                Cow::Owned(wire) => (wire, counts),
                Cow::Borrowed(_) => (bytes, counts),
            },
            None if matches!(self.collective, Collective::Broadcast(root) | Collective::Scatter(root) if root != rank) => {
                Default::default()
            }
            None => {
                return Err(Error::Invalid(format!(
                    "rank {rank} has no values for {:?}; give some",
                    self.collective
                )));
            }
        };
        let results = match self.collective {
            Collective::Barrier => self.allreduce(bytes, Operation::Sum).map(|_| None)?,
            Collective::Broadcast(root) => Some(vec![self.broadcast(bytes.into(), root)?]),
            Collective::Reduce(operation, root) => {
                self.reduce(bytes, operation, root)?.map(|total| vec![total])
            }
            Collective::Allreduce(operation) => Some(vec![self.allreduce(bytes, operation)?]),
            Collective::Scan(operation) => Some(vec![self.scan(bytes.into(), operation, true)?]),
            Collective::Exscan(operation) => {
                Some(vec![self.scan(bytes.into(), operation, false)?]).filter(|_| rank > 0)
            }
            Collective::Gather(root) => self.gather(bytes.into(), root)?,
            Collective::Allgather => Some(self.allgather(bytes.into())?),
            Collective::Scatter(root) => Some(vec![self.scatter(bytes.into(), &counts, root)?]),
            Collective::Alltoall => Some(self.alltoall(bytes.into())?),
        };
        let Some((mut parts, element)) = results.zip(wanted.or(self.element.clone())) else {
            return Ok(None);
        };
        let counts = parts.iter().map(|part| part.len() / self.element_size()).collect();
        let wire = match parts.len() {
            1 => allocation::into_vec(parts.remove(0), Purpose::Collective)?,
            _ => allocation::concat(&parts, Purpose::Collective)?,
        };
        Ok(Some(Parts { bytes: element.off_wire(wire)?, element, counts }))
    }

    fn broadcast(&mut self, mut bytes: Bytes, root: usize) -> Result<Bytes> {
        let heads = self.heads(Some(root))?;
        if self.rank == root {
            heads
                .iter()
                .filter(|&&head| head != root)
                .try_for_each(|&head| self.send(head, bytes.clone()))?;
        } else if self.rank == heads[self.team] {
            bytes = self.receive(root)?;
        }
        Ok(self.broadcast_in_team(heads[self.team], vec![bytes], None)?.remove(0))
    }

    fn reduce(&mut self, bytes: Vec<u8>, operation: Operation, root: usize) -> Result<Option<Bytes>> {
        self.group.in_world(root)?;
        let len = bytes.len();
        let own = self.reduce_in_team(bytes, operation)?;
        if self.rank == root {
            return self.combine_teams(own, len, operation).map(Some);
        }
        own.into_iter().try_for_each(|own| self.send(root, own)).map(|()| None)
    }

    fn allreduce(&mut self, bytes: Vec<u8>, operation: Operation) -> Result<Bytes> {
        let heads = self.heads(None)?;
        let mut total = Bytes::new();
        if let Some(own) = self.reduce_in_team(bytes, operation)? {
            self.other_heads(&heads).try_for_each(|(_, head)| self.send(head, own.clone()))?;
            total = self.combine_teams(Some(own.clone()), own.len(), operation)?;
        }
        Ok(self.broadcast_in_team(heads[self.team], vec![total], None)?.remove(0))
    }

    /// Combines the sums of all teams, in the teams' order. If this rank is a head, `own` is its team's sum.
    fn combine_teams(&mut self, own: Option<Bytes>, len: usize, operation: Operation) -> Result<Bytes> {
        let mut total = None;
        for head in self.heads(None)? {
            let part = own.clone().filter(|_| head == self.rank).map_or_else(|| self.receive(head), Ok)?;
            self.check_len(head, part.len(), len)?;
            self.accumulate(&mut total, &part, operation)?;
        }
        Ok(total.unwrap_or_default().into())
    }

    /// A *run* is consecutive ranks of one team. Heads exchange only their runs' sums.
    fn scan(&mut self, bytes: Bytes, operation: Operation, is_inclusive: bool) -> Result<Bytes> {
        let heads = self.heads(None)?;
        let len = bytes.len();
        let members = self.members;
        self.accumulate(&mut None, &[], operation)?;
        let Some(values) = self.gather_in_team(heads[self.team], bytes)? else {
            return self.receive(heads[self.team]);
        };
        let team = &members.teams[self.team];
        let mut sums = Vec::<Option<Vec<u8>>>::new();
        let starts_run = |rank: usize| rank == 0 || members.team_of[rank - 1] != members.team_of[rank];
        for (&rank, value) in team.iter().zip(&values) {
            self.check_len(rank, value.len(), len)?;
            sums.extend(starts_run(rank).then_some(None));
            sums.last_mut().map_or(Ok(()), |sum| self.accumulate(sum, value, operation))?;
        }
        let runs = |team: usize| members.teams[team].iter().filter(|&&rank| starts_run(rank)).count();
        let sums = Vec::from_iter(sums.into_iter().flatten().map(Bytes::from));
        let sums = self.exchange(&heads, |_| Ok(sums.clone()), runs)?;
        let copy = |sum: &Option<Vec<u8>>| {
            sum.as_deref().map(|sum| allocation::copy(sum, Purpose::Collective)).transpose()
        };
        let mut sums = Vec::from_iter(sums.into_iter().map(Vec::into_iter));
        let mut values = values.into_iter();
        let mut before = None;
        let mut running = None;
        let mut results = Vec::new();
        for (rank, &team) in members.team_of.iter().enumerate() {
            if starts_run(rank) {
                let sum = sums[team].next().unwrap_or_default();
                self.check_len(rank, sum.len(), len)?;
                running = copy(&before)?;
                self.accumulate(&mut before, &sum, operation)?;
            }
            if team == self.team {
                let below = if is_inclusive { None } else { copy(&running)? };
                self.accumulate(&mut running, &values.next().unwrap_or_default(), operation)?;
                let result = if is_inclusive { copy(&running)? } else { below };
                results.push(result.unwrap_or_default().into());
            }
        }
        self.scatter_in_team(results)
    }

    fn gather(&mut self, bytes: Bytes, root: usize) -> Result<Option<Vec<Bytes>>> {
        let heads = self.heads(Some(root))?;
        let Some(own) = self.gather_in_team(heads[self.team], bytes)? else { return Ok(None) };
        if self.rank != root {
            return self.send_parts(root, &own).map(|()| None);
        }
        let mut teams = vec![own; heads.len()];
        for (team, head) in self.other_heads(&heads) {
            teams[team] = self.receive_parts(head, self.members.teams[team].len())?;
        }
        Ok(Some(self.in_rank_order(teams)))
    }

    fn allgather(&mut self, bytes: Bytes) -> Result<Vec<Bytes>> {
        let heads = self.heads(None)?;
        let members = self.members;
        let mut all = Vec::new();
        if let Some(own) = self.gather_in_team(heads[self.team], bytes)? {
            let teams = self.exchange(&heads, |_| Ok(own.clone()), |team| members.teams[team].len())?;
            all = self.in_rank_order(teams);
        }
        self.broadcast_in_team(heads[self.team], all, Some(self.group.size()))
    }

    fn scatter(&mut self, mut bytes: Bytes, counts: &[usize], root: usize) -> Result<Bytes> {
        let heads = self.heads(Some(root))?;
        let teams = &self.members.teams;
        let size = self.group.size();
        if self.rank != heads[self.team] {
            return self.receive(heads[self.team]);
        }
        if self.rank != root {
            return self
                .receive_parts(root, teams[self.team].len())
                .and_then(|parts| self.scatter_in_team(parts));
        }
        if counts.len() != size {
            return Err(Error::Invalid(format!(
                "a scatter has {} parts for {size} ranks; give one for each",
                counts.len()
            )));
        }
        let parts = Vec::from_iter(counts.iter().map(|count| bytes.split_to(count * self.element_size())));
        let of = |team: usize| Vec::from_iter(teams[team].iter().map(|&rank| parts[rank].clone()));
        self.other_heads(&heads).try_for_each(|(team, head)| self.send_parts(head, &of(team)))?;
        self.scatter_in_team(of(self.team))
    }

    fn alltoall(&mut self, bytes: Bytes) -> Result<Vec<Bytes>> {
        let heads = self.heads(None)?;
        let teams = &self.members.teams;
        let size = self.group.size();
        let count = bytes.len() / self.element_size();
        if !count.is_multiple_of(size) {
            return Err(Error::Invalid(format!(
                "an alltoall has {count} elements for {size} ranks; give the same number for each"
            )));
        }
        let len = bytes.len();
        let each = bytes.len() / size;
        let part = |row: &Bytes, rank: usize| row.slice(rank * each..(rank + 1) * each);
        if teams.iter().any(|team| team.len().saturating_mul(len) > MAX_GATHERED) {
            (0..size).try_for_each(|rank| self.send(rank, part(&bytes, rank)))?;
            return (0..size)
                .map(|rank| {
                    self.receive(rank).and_then(|part| self.check_len(rank, part.len(), each).map(|()| part))
                })
                .collect();
        }
        let own = &teams[self.team];
        let head = heads[self.team];
        let result = match self.gather_in_team(head, bytes)? {
            None => self.receive(head)?,
            Some(rows) => {
                own.iter().zip(&rows).try_for_each(|(&rank, row)| self.check_len(rank, row.len(), len))?;
                let row_for =
                    |row: &Bytes, team: usize| join(teams[team].iter().map(|&rank| part(row, rank)));
                let rows = self.exchange(
                    &heads,
                    |team| rows.iter().map(|row| row_for(row, team)).collect(),
                    |team| teams[team].len(),
                )?;
                let rows = self.in_rank_order(rows);
                (0..size).try_for_each(|rank| self.check_len(rank, rows[rank].len() / own.len(), each))?;
                let columns = (0..own.len()).map(|place| join(rows.iter().map(|row| part(row, place))));
                self.scatter_in_team(columns.collect::<Result<_>>()?)?
            }
        };
        self.check_len(head, result.len(), len)?;
        Ok((0..size).map(|rank| part(&result, rank)).collect())
    }

    /// Turns a list of parts for each team into one list in the order of the ranks.
    fn in_rank_order(&self, teams: Vec<Vec<Bytes>>) -> Vec<Bytes> {
        let mut teams = Vec::from_iter(teams.into_iter().map(Vec::into_iter));
        self.members.team_of.iter().filter_map(|&team| teams[team].next()).collect()
    }
}

fn join(parts: impl Iterator<Item = Bytes>) -> Result<Bytes> {
    allocation::concat(&Vec::from_iter(parts), Purpose::Collective).map(Bytes::from)
}
