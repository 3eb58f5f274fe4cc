//! The ranks of a visualizer that is built with MPI.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use bytemuck::Pod;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Root, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use slabwire::{Options, Reader, Step};

/// The most bytes in one message, since MPI counts in 32 bits.
const PIECE: usize = 1 << 30;

/// MPI's start cannot be given a timeout. After this long, the visualizer says what it may be waiting for.
const NOTICE_AFTER: Duration = Duration::from_secs(10);

/// All programs of the mpiexec line. Dropping it finalizes MPI, which waits for every one of them.
pub struct Launch {
    /// This field comes first, since its communicator must be freed before MPI is finalized.
    pub team: ViewerRanks,
    universe: Option<Universe>,
}

/// A lone process has no communicator, and never calls MPI.
pub struct ViewerRanks(Option<SimpleCommunicator>);

impl Launch {
    pub fn join(job: &str, uses_mpi: bool) -> Self {
        if !uses_mpi {
            return Self { team: ViewerRanks::alone(), universe: None };
        }
        // Dropping the sender ends the thread.
        let (_starting, started) = channel::<()>();
        std::thread::spawn(move || {
            if started.recv_timeout(NOTICE_AFTER) == Err(RecvTimeoutError::Timeout) {
                eprintln!(
                    "slabwire-view is waiting for the other programs of its mpiexec line. Each must start MPI and \
                    split the world, as slabwire_application_comm does. Beside programs without MPI, give --no-mpi."
                );
            }
        });
        let (universe, _) =
            mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI is started only here");
        Self { team: ViewerRanks(Some(slabwire_mpi::ranks_of_job(&universe, job))), universe: Some(universe) }
    }

    /// Returns whether other programs are on the same mpiexec line.
    pub fn is_shared(&self) -> bool {
        self.universe.as_ref().is_some_and(|universe| universe.world().size() as usize > self.team.size())
    }
}

impl ViewerRanks {
    pub fn alone() -> Self {
        Self(None)
    }

    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |ranks| ranks.rank() as usize)
    }

    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |ranks| ranks.size() as usize)
    }

    pub fn options(&self, job: &str) -> Options {
        match &self.0 {
            Some(ranks) => slabwire_mpi::options(job, ranks),
            None => Options::new(job).rank(0, 1),
        }
    }

    /// Waits for the next step. Either all ranks time out, or none does.
    pub fn next(&self, reader: &mut Reader, timeout: Duration) -> slabwire::Result<Option<Step>> {
        match &self.0 {
            Some(ranks) => slabwire_mpi::next(reader, ranks, timeout),
            None => reader.next(timeout),
        }
    }

    /// Returns whether `yes` is true on any rank.
    pub fn any(&self, yes: bool) -> bool {
        self.0.as_ref().map_or(yes, |ranks| slabwire_mpi::Communicator::maximum(ranks, yes.into()) > 0)
    }

    /// Returns rank 0's value on every rank.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: T) -> anyhow::Result<T> {
        let Some(ranks) = &self.0 else { return Ok(value) };
        let mut bytes = serde_json::to_vec(&value)?;
        let mut len = bytes.len();
        ranks.process_at_rank(0).broadcast_into(&mut len);
        bytes.resize(len, 0);
        ranks.process_at_rank(0).broadcast_into(&mut bytes[..]);
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub(super) fn send<T: Pod>(&self, values: &[T], to: usize) {
        let Some(ranks) = &self.0 else { return };
        let to = ranks.process_at_rank(to as i32);
        to.send(&values.len());
        bytemuck::cast_slice::<T, u8>(values).chunks(PIECE).for_each(|piece| to.send(piece));
    }

    pub(super) fn receive<T: Pod>(&self, from: usize) -> Vec<T> {
        let Some(ranks) = &self.0 else { return Vec::new() };
        let from = ranks.process_at_rank(from as i32);
        let mut values = vec![T::zeroed(); from.receive().0];
        bytemuck::cast_slice_mut::<T, u8>(&mut values)
            .chunks_mut(PIECE)
            .for_each(|piece| _ = from.receive_into(piece));
        values
    }
}
