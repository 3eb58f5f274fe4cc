//! Shows a running simulation in a browser, writes its frames as pictures, or records it.

mod bricks;
mod budget;
mod catalogue;
mod colours;
mod curved;
mod dates;
mod field;
mod files;
mod film;
mod film_options;
mod frame;
mod look;
mod memo;
mod meshes;
mod outlines;
mod part;
mod picture;
mod picture_folder;
mod raster;
#[cfg(feature = "hdf5")]
mod record;
mod reduced;
mod reopening;
mod rows;
mod ruler;
mod rulers;
mod scalars;
mod server;
mod sharpening;
mod source;
mod subject;
mod summary;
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
use files::{Files, WaitLimit};
use film::Film;
use film_options::FilmOptions;
use reopening::Reopening;
use server::{SharedState, State};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use slabwire::{Error, Policy, Reader};
use team::{AgreedError, Launch, ViewerRanks};
use watch::Renderer;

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
    /// Let another page, such as a notebook, show this one in a frame
    #[arg(long)]
    embeddable: bool,
    /// "latest" skips steps to stay live; "all" takes every step
    #[arg(long, default_value = "latest")]
    policy: Policy,
    /// The variable or mesh to show or record (may be repeated) [default: show the largest field, and record all]
    #[arg(long)]
    variable: Vec<String>,
    /// The appended variable that holds the particles' positions, if several could
    #[arg(long, value_name = "NAME")]
    positions: Option<String>,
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
    #[command(flatten)]
    film: FilmOptions,
    /// Write the steps to this VTKHDF file, and exit when the simulation ends
    #[arg(long, value_name = "FILE", help_heading = "Recording")]
    record: Option<PathBuf>,
    /// Record only this part, as in NumPy: "::2, 10:50, 7"
    #[arg(long, requires = "record", allow_hyphen_values = true, help_heading = "Recording")]
    region: Option<String>,
}

/// Why the visualizer has stopped watching.
enum StopReason {
    Done,
    /// The simulation has ended, and waits in `MPI_Finalize` for this program.
    LeavesLaunch,
}

/// Keeps the page up, once the visualizer has left a launch that it shared.
type PageThread = JoinHandle<anyhow::Result<StopReason>>;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    do_without_file_locks();
    // With a handler, a write beyond `ulimit -f` is an error that can be reported, and does not kill the process.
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
        // This path calls MPI_Finalize, so that the launcher lets a simulation on the same mpiexec line run to its
        // end.
        Err(error) if error.is::<AgreedError>() && launch.is_shared() => {
            if launch.team.rank() == 0 {
                report(&error)
            } else {
                ExitCode::FAILURE
            }
        }
        Err(error) => {
            // This path skips MPI_Finalize, so that the launcher ends the ranks that wait for this one.
            std::mem::forget(launch);
            report(&error)
        }
    }
}

/// Cray's DVS and some NFS mounts refuse locks, and HDF5 would then create no file. A recording has only one writer.
#[allow(unsafe_code)]
fn do_without_file_locks() {
    const LOCKING: &str = "HDF5_USE_FILE_LOCKING";
    if std::env::var_os(LOCKING).is_none() {
        // SAFETY: no other thread has started. Before version 1.10.7, HDF5 can be told in no other way.
        unsafe { std::env::set_var(LOCKING, "FALSE") };
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    // Standard error may go to the very disk that is full.
    _ = writeln!(std::io::stderr(), "slabwire-view: {error:#}");
    ExitCode::FAILURE
}

fn run(arguments: &Arguments, launch: &Launch) -> anyhow::Result<Option<PageThread>> {
    let team = &launch.team;
    let files = files(arguments, team)?;
    let is_stopped = Arc::<AtomicBool>::default();
    let reader = open(arguments, team)?;
    let address = arguments.http.as_deref().or((!files.are_wanted()).then_some("127.0.0.1:8080"));
    let state =
        State { source: arguments.source.clone(), is_read_only: arguments.read_only, ..State::default() };
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_stopped.clone())?;
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    let address = address.filter(|_| team.rank() == 0);
    let shared_state = address.map(|address| serve(arguments, address, state)).transpose()?;
    let variable = arguments.variable.first().cloned();
    let positions = arguments.positions.clone();
    let frame_id = getrandom::u32()?;
    let mut renderer =
        Renderer { team, shared_state, variable, positions, files, is_stopped, last_run: None, frame_id };
    match watch_runs(arguments, &mut renderer, reader, launch.is_shared())? {
        StopReason::LeavesLaunch if team.rank() == 0 => Ok(Some(keep_page_up(arguments.clone(), renderer))),
        _ => Ok(None),
    }
}

/// Serves the page. The script of a plan names a hub, through which `slabwire page` then reaches it.
fn serve(arguments: &Arguments, address: &str, state: State) -> anyhow::Result<Arc<SharedState>> {
    let token_file = arguments.file.with_extension(format!("{}.token", arguments.job));
    let (shared_state, address) = server::start(address, &token_file, arguments.embeddable, state)?;
    if let Ok(hub) = std::env::var("SLABWIRE_PAGE_HUB") {
        let Arguments { file, job, .. } = arguments.clone();
        std::thread::Builder::new().name("page-offer".into()).spawn(move || {
            let Err(error) = slabwire_tools::offer_page(&file, &job, &hub, address);
            eprintln!("slabwire-view: the page cannot be offered through the hub: {error}");
        })?;
    }
    Ok(shared_state)
}

fn open(arguments: &Arguments, team: &ViewerRanks) -> slabwire::Result<Reader> {
    let mut options = team.options(&arguments.job);
    // Files need every step that a silent run may yet send. The page has more use for the run that replaces it.
    if arguments.record.is_none() && arguments.frames.is_none() {
        options = options.ending_when_replaced();
    }
    Reader::open(&arguments.file, &arguments.source, arguments.policy, options)
}

/// Watches one run if files are wanted. For the page alone, it opens a new reader after each run.
fn watch_runs(
    arguments: &Arguments,
    renderer: &mut Renderer,
    mut reader: Reader,
    is_launch_shared: bool,
) -> anyhow::Result<StopReason> {
    let team = renderer.team;
    let mut reopening = Reopening::new();
    // A page that goes on alone has already reported the end of the last run.
    let mut reported = renderer.last_run.map(|run| (Some(run), Ok(())));
    loop {
        let run_before = renderer.last_run;
        let (old_reader, outcome) = renderer.watch(reader)?;
        if outcome == Err(Error::Interrupted) {
            old_reader.close()?;
            return Ok(StopReason::Done);
        }
        let news = (renderer.last_run, outcome.clone());
        let should_report = team.rank() == 0 && reported.replace(news.clone()) != Some(news);
        if should_report && outcome.is_ok() {
            eprintln!("Job {:?} has ended.", arguments.source);
        }
        if renderer.files.are_wanted() {
            let closed = old_reader.close();
            team.agree(closed.and(outcome).map_err(Into::into).and_then(|()| renderer.files.finish()))?;
            return Ok(StopReason::Done);
        }
        if should_report {
            if let Err(error) = &outcome {
                eprintln!("slabwire-view: {error}");
            }
            eprintln!("The page stays up for its next run, until you press Ctrl-C.");
        }
        match outcome {
            Ok(()) if is_launch_shared => {
                old_reader.close()?;
                return Ok(StopReason::LeavesLaunch);
            }
            Ok(()) => reopening.after_end(old_reader)?,
            Err(_) => reopening.after_loss(old_reader, renderer.last_run != run_before)?,
        }
        reader = open(arguments, team)?;
    }
}

/// Keeps the page up without MPI, on a thread of its own, since `MPI_Finalize` may wait long for the other programs.
fn keep_page_up(arguments: Arguments, renderer: Renderer) -> PageThread {
    let Renderer { shared_state, variable, positions, files, is_stopped, last_run, frame_id, .. } = renderer;
    std::thread::spawn(move || {
        let team = &ViewerRanks::alone();
        let mut renderer =
            Renderer { team, shared_state, variable, positions, files, is_stopped, last_run, frame_id };
        watch_runs(&arguments, &mut renderer, open(&arguments, team)?, false)
    })
}

fn files(arguments: &Arguments, team: &ViewerRanks) -> anyhow::Result<Files> {
    anyhow::ensure!(
        cfg!(feature = "hdf5") || arguments.record.is_none(),
        "this slabwire-view was built without HDF5, so it cannot --record; load or install HDF5, and build it again"
    );
    let films = arguments.frames.as_ref().map(|folder| {
        let Arguments { film, variable, policy, overwrite, record, .. } = arguments;
        Film::for_each(variable, folder, film, *policy, *overwrite, record.is_some(), team)
    });
    let films = films.transpose()?.unwrap_or_default();
    if let [first, others @ ..] = &arguments.variable[..]
        && !others.is_empty()
        && films.is_empty()
        && arguments.record.is_none()
        && team.rank() == 0
    {
        eprintln!("The page opens with {first:?}. Choose {others:?} from its list.");
    }
    let recorded = arguments.variable.iter().filter(|_| arguments.record.is_some());
    Ok(Files {
        awaited: recorded.chain(films.iter().filter_map(Film::variable)).cloned().collect(),
        wait_limit: match arguments.policy {
            _ if arguments.late => WaitLimit::Endless,
            Policy::All => WaitLimit::Zero,
            _ => WaitLimit::Brief,
        },
        waited: None,
        films,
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
