//! Shows a running simulation in a browser, writes its frames as pictures, or records it.

mod album;
mod budget;
mod colours;
mod field;
mod files;
mod frame;
mod look;
mod picture;
#[cfg(feature = "hdf5")]
mod record;
mod reopening;
mod server;
mod source;
mod team;
mod view;
mod volume;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;

use clap::{ArgGroup, Parser};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use slabwire::{Error, Policy, Reader};

use album::Album;
use files::{Files, Film, Patience};
use look::Look;
use reopening::Reopening;
use server::State;
use team::{AgreedError, Launch, Team};
use view::View;
use watch::Studio;

/// Shows a running simulation in a browser, writes it as PNG files, or records it for ParaView.
#[derive(Clone, Parser)]
#[command(name = "slabwire-view", version, group = ArgGroup::new("files").args(["frames", "record"]).multiple(true))]
struct Arguments {
    /// The coupling file, from `slabwire init`
    file: PathBuf,
    /// Where to serve the page [default: 127.0.0.1:8080, and nowhere with --frames or --record]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Let no browser steer or pause the simulation
    #[arg(long)]
    read_only: bool,
    /// "latest" skips steps to stay live; "all" takes every step
    #[arg(long, default_value = "latest")]
    policy: Policy,
    /// The variable to show or record (may be repeated) [default: show the first with the most axes, and record all]
    #[arg(long)]
    variable: Vec<String>,
    /// With --frames or --record, pass over steps until the variables come, however long that takes
    #[arg(long)]
    late: bool,
    /// The job to watch
    #[arg(long, default_value = "sim")]
    source: String,
    /// This job's name in the coupling
    #[arg(long, default_value = "view")]
    job: String,
    /// Run as one process that never starts MPI, as beside programs without MPI on one mpiexec line
    #[arg(long)]
    no_mpi: bool,
    /// Replace an earlier recording, and earlier pictures
    #[arg(long, requires = "files")]
    overwrite: bool,
    /// Write one PNG for each step into this folder, and exit when the simulation ends
    #[arg(long, value_name = "DIR", help_heading = "Pictures")]
    frames: Option<PathBuf>,
    /// Draw them as the page with this address does
    #[arg(long, value_name = "URL", value_parser = look::from_address, requires = "frames", help_heading = "Pictures")]
    view: Option<(View, Look)>,
    /// Leave out the volume, so that only the slices cross the link
    #[arg(long, requires = "frames", help_heading = "Pictures")]
    no_volume: bool,
    /// Write the steps to this VTKHDF file, and exit when the simulation ends
    #[arg(long, value_name = "FILE", help_heading = "Recording")]
    record: Option<PathBuf>,
    /// Record only this part, as in NumPy: "::2, 10:50, 7"
    #[arg(long, requires = "record", allow_hyphen_values = true, help_heading = "Recording")]
    region: Option<String>,
}

/// Why the visualizer no longer watches.
enum Parting {
    Done,
    /// The simulation has ended, and waits in `MPI_Finalize` for this program.
    LeavesLaunch,
}

/// Keeps the page up, once the visualizer has left a launch that it shared.
type LonePage = JoinHandle<anyhow::Result<Parting>>;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // With a handler, a write beyond `ulimit -f` is an error that can be told, and does not kill the process.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).expect("SIGXFSZ may be handled");
    let launch = Launch::join(&arguments.job, !arguments.no_mpi);
    match run(&arguments, &launch) {
        Ok(page) => {
            drop(launch);
            match page.map(JoinHandle::join) {
                None | Some(Ok(Ok(_))) => ExitCode::SUCCESS,
                Some(Ok(Err(error))) => report(&error),
                // The panic has been printed.
                Some(Err(_)) => ExitCode::FAILURE,
            }
        }
        // With MPI_Finalize, so that the launcher lets a simulation on the same line run to its end.
        Err(error) if error.is::<AgreedError>() && launch.is_shared() => {
            if launch.team.rank() == 0 {
                report(&error)
            } else {
                ExitCode::FAILURE
            }
        }
        Err(error) => {
            // Without MPI_Finalize, so that the launcher ends the ranks that wait for this one.
            std::mem::forget(launch);
            report(&error)
        }
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    // Standard error may go to the very disk that is full.
    _ = writeln!(std::io::stderr(), "slabwire-view: {error:#}");
    ExitCode::FAILURE
}

fn run(arguments: &Arguments, launch: &Launch) -> anyhow::Result<Option<LonePage>> {
    let team = &launch.team;
    let files = files(arguments, team)?;
    let is_stopped = Arc::<AtomicBool>::default();
    let reader = open(arguments, team)?;
    let address = arguments.http.as_deref().or((!files.are_wanted()).then_some("127.0.0.1:8080"));
    let state =
        State { source: arguments.source.clone(), is_read_only: arguments.read_only, ..State::default() };
    let token_file = arguments.file.with_extension(format!("{}.token", arguments.job));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_stopped.clone())?;
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    let address = address.filter(|_| team.rank() == 0);
    let board = address.map(|address| server::start(address, &token_file, state)).transpose()?;
    let variable = arguments.variable.first().cloned();
    let frames_cut = getrandom::u32()?;
    let mut studio = Studio { team, board, variable, files, is_stopped, last_run: None, frames_cut };
    match watch_runs(arguments, &mut studio, reader, launch.is_shared())? {
        Parting::LeavesLaunch if team.rank() == 0 => Ok(Some(go_on_alone(arguments.clone(), studio))),
        _ => Ok(None),
    }
}

fn open(arguments: &Arguments, team: &Team) -> slabwire::Result<Reader> {
    Reader::open(&arguments.file, &arguments.source, arguments.policy, team.options(&arguments.job))
}

/// Files are made from one reader. The page opens another after each run.
fn watch_runs(
    arguments: &Arguments,
    studio: &mut Studio,
    mut reader: Reader,
    is_launch_shared: bool,
) -> anyhow::Result<Parting> {
    let team = studio.team;
    let mut reopening = Reopening::new();
    // A page that goes on alone has told of the last run's end already.
    let mut told = studio.last_run.map(|run| (Some(run), Ok(())));
    loop {
        let run_before = studio.last_run;
        let (spent, outcome) = studio.watch(reader)?;
        if outcome == Err(Error::Interrupted) {
            spent.close()?;
            return Ok(Parting::Done);
        }
        let news = (studio.last_run, outcome.clone());
        let is_told = team.rank() == 0 && told.replace(news.clone()) != Some(news);
        if is_told && outcome.is_ok() {
            eprintln!("Job {:?} has ended.", arguments.source);
        }
        if studio.files.are_wanted() {
            let closed = spent.close();
            team.agree(closed.and(outcome).map_err(Into::into).and_then(|()| studio.files.finish()))?;
            return Ok(Parting::Done);
        }
        if is_told {
            if let Err(error) = &outcome {
                eprintln!("slabwire-view: {error}");
            }
            eprintln!("The page stays up for its next run, until you press Ctrl-C.");
        }
        match outcome {
            Ok(()) if is_launch_shared => {
                spent.close()?;
                return Ok(Parting::LeavesLaunch);
            }
            Ok(()) => reopening.after_end(spent)?,
            Err(_) => reopening.after_loss(spent, studio.last_run != run_before)?,
        }
        reader = open(arguments, team)?;
    }
}

/// The page goes on without MPI, on a thread of its own, since `MPI_Finalize` may wait long for the other programs.
fn go_on_alone(arguments: Arguments, studio: Studio) -> LonePage {
    let Studio { board, variable, files, is_stopped, last_run, frames_cut, .. } = studio;
    std::thread::spawn(move || {
        let team = &Team::alone();
        let mut studio = Studio { team, board, variable, files, is_stopped, last_run, frames_cut };
        watch_runs(&arguments, &mut studio, open(&arguments, team)?, false)
    })
}

fn files(arguments: &Arguments, team: &Team) -> anyhow::Result<Files> {
    let film = |folder: &PathBuf| {
        let (view, look) = arguments.view.clone().unwrap_or_default();
        let view = View { variable: arguments.variable.first().cloned().or(view.variable), cells: 0, ..view };
        let album = (team.rank() == 0).then(|| Album::new(folder, arguments.overwrite)).transpose()?;
        anyhow::Ok(Film { view, look, has_volume: !arguments.no_volume, policy: arguments.policy, album })
    };
    anyhow::ensure!(
        cfg!(feature = "hdf5") || arguments.record.is_none(),
        "this slabwire-view was built without HDF5, so it cannot --record; load or install HDF5, and build it again"
    );
    let film = arguments.frames.as_ref().map(film).transpose()?;
    let recorded = arguments.variable.iter().filter(|_| arguments.record.is_some()).cloned();
    Ok(Files {
        awaited: recorded.chain(film.as_ref().and_then(|film| film.view.variable.clone())).collect(),
        patience: match arguments.policy {
            _ if arguments.late => Patience::Endless,
            Policy::All => Patience::None,
            _ => Patience::Some,
        },
        waited: None,
        film,
        #[cfg(feature = "hdf5")]
        recorder: (arguments.record.as_ref())
            .map(|path| {
                record::Recorder::new(
                    path,
                    &arguments.variable,
                    arguments.region.as_deref(),
                    arguments.overwrite,
                    arguments.policy,
                    team,
                )
            })
            .transpose()?,
    })
}
