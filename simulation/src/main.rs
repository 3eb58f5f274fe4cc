//! A Gray–Scott reaction–diffusion solver on MPI. [`simulate`] is the model of how to instrument a code.

mod domain;
mod progress;
mod solver;

use std::path::PathBuf;

use clap::Parser;
use domain::Domain;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use progress::Progress;
use slabwire::{Attribute, Block, FOREVER, Writer};
use solver::Solver;

/// Solves the Gray-Scott equations in a periodic cube, and publishes the fields u and v.
#[derive(Parser)]
#[command(name = "slabwire-sim", version)]
struct Arguments {
    /// The coupling file, from `slabwire init`
    file: PathBuf,
    /// Cells along each side
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=8192))]
    size: u16,
    /// Steps to publish
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// Iterations between two published steps
    #[arg(long, default_value_t = 10)]
    every: u64,
    /// The rate at which u is fed in
    #[arg(long, default_value_t = 0.022)]
    feed: f64,
    /// The rate at which v is taken out
    #[arg(long, default_value_t = 0.051)]
    kill: f64,
    /// This job's name in the coupling
    #[arg(long, default_value = "sim")]
    job: String,
}

fn main() {
    let arguments = Arguments::parse();
    // Slabwire has a thread of its own, which never calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI is started only here");
    // The visualizer may have been started on the same mpiexec line, and is then part of MPI's world too.
    let ranks = slabwire_mpi::ranks_of_job(&universe, &arguments.job);
    if let Err(error) = simulate(&arguments, &ranks) {
        eprintln!("slabwire-sim, rank {}: {error:#}", ranks.rank());
        // This skips MPI_Finalize, so that the launcher ends the ranks that wait for this one's halo.
        std::process::exit(1);
    }
}

fn simulate(arguments: &Arguments, world: &SimpleCommunicator) -> anyhow::Result<()> {
    let domain = Domain::new(arguments.size.into(), world.rank() as usize, world.size() as usize);
    let Domain { shape, start, count, padded, .. } = domain;
    let mut solver = Solver::new(domain, arguments.feed, arguments.kill)?;
    let mut progress = Progress::new(arguments.steps, world);

    let mut writer = Writer::open(&arguments.file, slabwire_mpi::options(&arguments.job, world))?;
    for name in ["u", "v"] {
        writer.describe(name, "units", "mol/L")?;
        writer.describe(name, "dims", Attribute::Texts(["z", "y", "x"].map(String::from).into()))?;
    }
    writer.declare("feed", arguments.feed, 0.0..=arguments.feed.max(0.1))?;
    writer.declare("kill", arguments.kill, 0.0..=arguments.kill.max(0.1))?;
    for step in 0..arguments.steps {
        // These two lines let a viewer change the rates, or pause the run. A code that is not steered leaves them out.
        slabwire_mpi::steer(&mut writer, world, FOREVER)?;
        solver.feed = writer.parameter("feed")?;
        solver.kill = writer.parameter("kill")?;
        progress.computing(|| solver.advance(arguments.every, world));
        writer.begin_step(solver.time)?;
        for (name, field) in [("u", &solver.u), ("v", &solver.v)] {
            // The field has one ghost cell on each side, which is left out.
            writer.put(name, Block::new(field, &count).inside(&padded, &[1, 1, 1]), &shape, &start)?;
        }
        writer.end_step()?;
        progress.show(step + 1);
    }
    progress.finish(world);
    writer.close()?;
    Ok(())
}
