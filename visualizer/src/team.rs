//! The visualizer's ranks: MPI's, or a lone process without MPI.

use std::ops::Range;

#[cfg(not(feature = "mpi"))]
pub use alone::{Launch, Team};
use bytemuck::Pod;
#[cfg(feature = "mpi")]
pub use together::{Launch, Team};

/// An error that all ranks have met together, so that none is left waiting for another.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct AgreedError {
    text: String,
    /// The original error, if it came from Slabwire.
    pub cause: Option<slabwire::Error>,
}

impl std::fmt::Display for AgreedError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for AgreedError {}

impl Team {
    /// Returns this rank's even share of `count` items.
    pub fn share(&self, count: usize) -> Range<usize> {
        count * self.rank() / self.size()..count * (self.rank() + 1) / self.size()
    }

    /// Returns all ranks' values on rank 0, in rank order. The other ranks get an empty list.
    pub fn gather<T: Pod>(&self, mut values: Vec<T>) -> Vec<T> {
        if self.rank() > 0 {
            self.send(&values, 0);
            return Vec::new();
        }
        (1..self.size()).for_each(|rank| values.append(&mut self.receive(rank)));
        values
    }

    /// Folds the ranks' values into rank 0's, place by place, in rounds of neighbouring pairs.
    pub fn merge<T: Pod>(&self, mut values: Vec<T>, fold: impl Fn(&mut T, T)) -> Vec<T> {
        for gap in (0..usize::BITS).map(|round| 1 << round).take_while(|&gap| gap < self.size()) {
            if self.rank() & gap != 0 {
                self.send(&values, self.rank() - gap);
                return Vec::new();
            }
            if self.rank() + gap < self.size() {
                values
                    .iter_mut()
                    .zip(self.receive(self.rank() + gap))
                    .for_each(|(lower, higher)| fold(lower, higher));
            }
        }
        values
    }

    /// Fails on all ranks if it does on any, with the lowest such rank's words in an [`AgreedError`].
    pub fn agree<T>(&self, own: Result<T, impl Into<anyhow::Error>>) -> anyhow::Result<T> {
        let own = own.map_err(Into::into);
        if !self.any(own.is_err()) {
            return own;
        }
        let error =
            own.err().map(|error| AgreedError { text: format!("{error:#}"), cause: error.downcast().ok() });
        let all = self.gather(error.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default());
        let lowest =
            serde_json::Deserializer::from_slice(&all).into_iter::<AgreedError>().next().transpose()?;
        Err(self.broadcast(lowest)?.expect("some rank has failed").into())
    }
}

#[cfg(feature = "mpi")]
mod together {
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
        pub team: Team,
        universe: Option<Universe>,
    }

    /// A lone process has no communicator, and never calls MPI.
    pub struct Team(Option<SimpleCommunicator>);

    impl Launch {
        pub fn join(job: &str, uses_mpi: bool) -> Self {
            if !uses_mpi {
                return Self { team: Team::alone(), universe: None };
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
            Self { team: Team(Some(slabwire_mpi::ranks_of_job(&universe, job))), universe: Some(universe) }
        }

        /// Whether other programs are on the same mpiexec line.
        pub fn is_shared(&self) -> bool {
            self.universe.as_ref().is_some_and(|universe| universe.world().size() as usize > self.team.size())
        }
    }

    impl Team {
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

        /// Whether any rank says yes.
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
}

#[cfg(not(feature = "mpi"))]
mod alone {
    use std::time::Duration;

    use slabwire::{Options, Reader, Step};

    pub struct Launch {
        pub team: Team,
    }

    pub struct Team;

    impl Drop for Launch {
        /// As with MPI, dropping the launch leaves it.
        fn drop(&mut self) {}
    }

    impl Launch {
        pub fn join(_: &str, _: bool) -> Self {
            Self { team: Team }
        }

        pub fn is_shared(&self) -> bool {
            false
        }
    }

    impl Team {
        pub fn alone() -> Self {
            Self
        }

        pub fn rank(&self) -> usize {
            0
        }

        pub fn size(&self) -> usize {
            1
        }

        pub fn options(&self, job: &str) -> Options {
            Options::new(job).rank(0, 1)
        }

        pub fn next(&self, reader: &mut Reader, timeout: Duration) -> slabwire::Result<Option<Step>> {
            reader.next(timeout)
        }

        pub fn any(&self, yes: bool) -> bool {
            yes
        }

        pub fn broadcast<T>(&self, value: T) -> anyhow::Result<T> {
            Ok(value)
        }

        /// There is no other rank, so neither is ever called.
        pub(super) fn send<T>(&self, _: &[T], _: usize) {}

        pub(super) fn receive<T>(&self, _: usize) -> Vec<T> {
            Vec::new()
        }
    }
}
