//! Prints this process's place in its own application: `mpiexec -n 2 application a : -n 3 application b`.

use slabwire_mpi::Communicator;

fn main() {
    let universe = mpi::initialize().expect("MPI is started only here");
    let ranks = slabwire_mpi::application(&universe);
    let (rank, size) = ranks.place();
    println!("{} {rank} of {size}", std::env::args().nth(1).unwrap_or_default());
}
