//! Slabwire over an MPI communicator. These calls are collective, and run on the caller's thread.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::{CartesianCommunicator, Color, SimpleCommunicator};
use mpi::traits::{Communicator as _, CommunicatorCollectives, Root};
use slabwire::{Error, FOREVER, Options, Reader, Result, Step, Writer};

/// What Slabwire needs of a communicator. The `mpi` crate's communicators have it.
pub trait Communicator {
    /// Returns this process's rank, and the number of ranks.
    fn place(&self) -> (usize, usize);
    /// Overwrites `bytes` with rank 0's.
    fn broadcast(&self, bytes: &mut [u8]);
    /// Returns the largest of all ranks' values.
    fn maximum(&self, value: u64) -> u64;
}

/// The ranks of this application, on a line such as `mpiexec -n 8 A : -n 2 B`. Use it in place of the world.
///
/// It is one `MPI_Comm_split` of the world by `MPI_APPNUM`, so every program of the launch must call it, or make one
/// such split of its own. A program that is launched alone gets all ranks. Drop the result before `universe`.
pub fn application(universe: &Universe) -> SimpleCommunicator {
    split_world(universe, universe.appnum().unwrap_or(0) as i32)
}

/// As [`application`], but it gives all ranks that name this `job`, from however many parts of the line.
pub fn ranks_of_job(universe: &Universe, job: &str) -> SimpleCommunicator {
    // FNV-1a gives the same number in every build. The high bit keeps it apart from the numbers of applications.
    let hash =
        job.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    split_world(universe, (hash >> 2 | 1 << 30) as i32)
}

/// Options for a job that is made of the communicator's ranks. One broadcast gives them a launch id.
pub fn options(job: &str, communicator: &impl Communicator) -> Options {
    let (rank, size) = communicator.place();
    // The standard library seeds each hasher from the operating system.
    let mut launch = RandomState::new().hash_one(std::process::id()).to_le_bytes();
    communicator.broadcast(&mut launch);
    Options::new(job).rank(rank, size).launch(&format!("{:x}", u64::from_le_bytes(launch)))
}

/// As [`Reader::next`], but either all ranks time out or none does. So MPI calls can follow.
pub fn next(
    reader: &mut Reader,
    communicator: &impl Communicator,
    timeout: Duration,
) -> Result<Option<Step>> {
    let own = reader.next(timeout);
    let timed_out = matches!(own, Err(Error::Timeout { .. }));
    let has_come = communicator.maximum((!timed_out).into()) > 0;
    // A step that one rank has got is on its way to the others. If it never comes, `peer_timeout` ends the wait.
    if timed_out && has_come { reader.next(FOREVER) } else { own }
}

/// Calls [`Writer::steer`] over the communicator whose ranks make up the job.
pub fn steer(writer: &mut Writer, communicator: &impl Communicator, timeout: Duration) -> Result<()> {
    writer.steer(|bytes| communicator.broadcast(bytes), timeout)
}

fn split_world(universe: &Universe, colour: i32) -> SimpleCommunicator {
    let ranks = universe.world().split_by_color(Color::with_value(colour));
    ranks.expect("a rank that gives a colour gets a communicator")
}

macro_rules! communicators {
    ($($communicator:ty),*) => {$(
        impl Communicator for $communicator {
            fn place(&self) -> (usize, usize) {
                (self.rank() as usize, self.size() as usize)
            }

            fn broadcast(&self, bytes: &mut [u8]) {
                self.process_at_rank(0).broadcast_into(bytes);
            }

            fn maximum(&self, value: u64) -> u64 {
                let mut maximum = 0;
                self.all_reduce_into(&value, &mut maximum, SystemOperation::max());
                maximum
            }
        }
    )*};
}

communicators!(SimpleCommunicator, CartesianCommunicator);
