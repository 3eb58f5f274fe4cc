//! The `slabwire` command.

mod batch;
mod bench;
mod status;
mod trial;
mod tune;
mod typemap;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use slabwire_tools as tools;

/// Couples jobs on different clusters.
#[derive(Parser)]
#[command(name = "slabwire", version)]
enum Command {
    /// Write a coupling file with a new secret. It is never overwritten.
    Init {
        /// The coupling file
        file: PathBuf,
        /// Where `slabwire hub` will run, for jobs that share no file system
        #[arg(long, value_name = "HOST:PORT")]
        hub: Option<String>,
        /// Keep every step for this reader, even before it starts (may be repeated)
        #[arg(long, value_name = "JOB")]
        keep_for: Vec<String>,
    },
    /// Run the hub, through which jobs find and reach each other.
    Hub {
        /// The coupling file
        file: PathBuf,
        /// Where to listen [default: the port of the `hub` setting]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
        /// Another hub to join, besides those of the `hub` setting (may be repeated)
        #[arg(long, value_name = "HOST:PORT")]
        join: Vec<String>,
    },
    /// Serve the steps in a spool as the run that wrote them, until its readers have had them.
    Replay {
        /// The coupling file
        file: PathBuf,
        /// The folder that `spool` named, or one run's folder in it
        spool: PathBuf,
        /// Also serve the steps that an earlier replay has served
        #[arg(long)]
        again: bool,
        /// Begin at the first step with this index or a higher one, and note no progress
        #[arg(long, value_name = "INDEX", conflicts_with = "again")]
        from: Option<u64>,
    },
    /// Try each hop from this machine, and say what works and what to change. Or check a plan at its sites.
    Doctor {
        /// The coupling file, or a plan
        file: PathBuf,
        /// With a plan, also run a job of one minute at each site, which tries the way out of a compute node
        #[arg(long)]
        job: bool,
        /// How long to wait for those jobs
        #[arg(long, value_name = "TIME", default_value = "15m", requires = "job")]
        wait: humantime::Duration,
    },
    /// Find the fastest settings between two sites, and save them. Run it at both; it takes under 30 s.
    Tune {
        /// The coupling file
        file: PathBuf,
        /// Which site this is
        side: trial::Side,
    },
    /// Measure messages, collectives and streams between two sites. Run it at both, on any number of ranks.
    Bench {
        /// The coupling file
        file: PathBuf,
        /// Which site this is
        side: trial::Side,
        /// The folder for the table, JSON and plots
        #[arg(long, value_name = "DIR", default_value = "slabwire-bench")]
        output: PathBuf,
    },
    /// List the site profiles, with what has been checked for each, and what has never been run.
    Sites,
    /// Print a job script for a site's queue.
    Script(batch::script::Arguments),
    /// Copy the coupling file to a plan's sites over ssh, start their hubs, and submit its jobs.
    Submit {
        /// The jobs and their sites
        plan: PathBuf,
        /// Show every command, and log in nowhere. Only `ssh -G` is run, to read your ssh settings
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the end of the output of a plan's jobs.
    Logs {
        /// The jobs and their sites
        plan: PathBuf,
        /// Only this job's, or with "hub" the hubs'
        job: Option<String>,
        /// How many lines
        #[arg(long, default_value_t = 40)]
        lines: u32,
    },
    /// Take a plan's jobs out of their queues, and stop its hubs.
    Cancel {
        /// The jobs and their sites
        plan: PathBuf,
    },
    /// Bring the page of a plan's visualizer to this machine, through its site's hub.
    Page {
        /// The jobs and their sites
        plan: PathBuf,
        /// The job that serves the page [default: the first that does]
        job: Option<String>,
        /// The port on this machine [default: the one that the job serves on]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Carry a plan's traffic over this machine's ssh logins, for sites that cannot reach each other.
    Relay {
        /// The jobs and their sites
        plan: PathBuf,
    },
    /// Join standard input and output to this machine's hub. The `via` setting runs this.
    Pipe {
        /// The coupling's id
        coupling: String,
    },
    /// Print the C descriptions of a header's structs, for records and linked structures.
    Typemap(typemap::Arguments),
    /// Show the coupling's jobs: variables, steps, lag, rates and routes.
    Status {
        /// The coupling file; or a plan, to see the queues too
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("slabwire: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Init { file, hub, keep_for } => {
            tools::init(&file, hub.as_deref(), &keep_for)?;
            eprintln!("Wrote {}. Give each job a copy, and keep it from everyone else.", file.display());
        }
        Command::Hub { file, listen, join } => {
            tools::hub(&file, listen.as_deref(), &join, |addresses| {
                let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
                eprintln!("The hub is listening on {}", addresses.join(", "));
            })?;
        }
        Command::Replay { file, spool, again, from } => {
            let unless_from = if again { tools::ReplayFrom::Again } else { tools::ReplayFrom::Unserved };
            tools::replay(&file, &spool, from.map_or(unless_from, tools::ReplayFrom::Index), |news| {
                eprintln!("{news}")
            })?
        }
        Command::Doctor { file, job, wait } if job || batch::is_plan(&file) => {
            batch::doctor::doctor(&file, job.then_some(*wait))?
        }
        Command::Doctor { file, .. } => {
            anyhow::ensure!(tools::doctor(&file, |line| println!("{line}"))?, "a hop is at fault; see above")
        }
        Command::Tune { file, side } => tune::tune(&file, side)?,
        Command::Bench { file, side, output } => bench::bench(&file, side, &output)?,
        Command::Pipe { coupling } => {
            tools::pipe(&coupling).context("no hub of this coupling answers here; start `slabwire hub`")?
        }
        Command::Typemap(arguments) => {
            std::io::stdout().write_all(typemap::typemap(&arguments)?.as_bytes())?
        }
        Command::Sites => std::io::stdout().write_all(batch::list_profiles()?.as_bytes())?,
        Command::Script(arguments) => {
            std::io::stdout().write_all(batch::script::script(&arguments)?.as_bytes())?
        }
        Command::Submit { plan, dry_run } => batch::submit::submit(&plan, dry_run)?,
        Command::Logs { plan, job, lines } => batch::queue::logs(&plan, job.as_deref(), lines)?,
        Command::Cancel { plan } => batch::queue::cancel(&plan)?,
        Command::Page { plan, job, port } => batch::tunnel::page(&plan, job.as_deref(), port)?,
        Command::Relay { plan } => batch::tunnel::relay(&plan)?,
        Command::Status { file, json } if batch::is_plan(&file) => batch::queue::status(&file, json)?,
        Command::Status { file, json } => status::show(&file, json)?,
    }
    Ok(())
}
