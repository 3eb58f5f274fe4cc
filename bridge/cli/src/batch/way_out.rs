//! Tries the way out of a compute node, with a plan of one short job at each site. It has a folder and a secret of its own.

use std::time::{Duration, Instant};

use minijinja::context;

use super::login::Login;
use super::plan::Plan;
use super::queue;
use super::submit::Submission;

const JOB: &str = "doctor";

/// Sites ask that their queues be read seldom, so the pauses grow up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the job at one site has found.
pub struct Outcome {
    /// The way that works. Or else what fails, and the remedy.
    pub verdict: Result<&'static str, (&'static str, String)>,
    pub details: String,
}

/// Returns each site's name with its outcome. Nothing stays in a queue or on a login node.
pub fn try_jobs(plan: &Plan, logins: &mut [Login], wait: Duration) -> anyhow::Result<Vec<(String, Outcome)>> {
    let folder = tempfile::tempdir()?;
    let mut trial = Plan {
        coupling: folder.path().join("run.toml"),
        file_name: "run.toml".into(),
        keep_for: Vec::new(),
        sites: Vec::new(),
        jobs: Vec::new(),
    };
    slabwire_tools::init(&trial.coupling, None, &[])?;
    for login in logins.iter_mut() {
        let like = plan.jobs.iter().find(|job| job.site == login.site.name);
        trial.jobs.extend(like.map(|job| job.shortened(JOB, &["bash", "way-out.sh"])));
        login.site.folder += "/slabwire-doctor";
        login.site.jobs = vec![JOB.to_owned()];
        trial.sites.push(login.site.clone());
    }
    let outcomes = run(&trial, logins, wait);
    for login in logins.iter_mut() {
        if let Err(error) = login.run("cancel", context! {}).and_then(|_| login.run("remove", context! {})) {
            eprintln!("slabwire: the folder slabwire-doctor may be left at {}: {error:#}", login.site.name);
        }
    }
    outcomes
}

fn run(trial: &Plan, logins: &mut [Login], wait: Duration) -> anyhow::Result<Vec<(String, Outcome)>> {
    let mut submission = Submission::prepare(trial, logins, false)?;
    for place in 0..trial.sites.len() {
        let variables =
            context! { own => submission.hub_at(place), others => submission.hubs_beyond(place).join(",") };
        let script = super::templates::templates()?.get_template("way-out")?.render(variables)?;
        submission.logins[place].copy("way-out.sh", &script)?;
    }
    submission.start_hubs(|_| true)?;
    submission.submit_jobs()?;
    let are_joined = submission.are_hubs_joined();
    let deadline = Instant::now() + wait;
    let outcomes =
        logins.iter_mut().map(|login| Ok((login.site.name.clone(), wait_for(login, deadline, are_joined)?)));
    outcomes.collect()
}

fn wait_for(login: &mut Login, deadline: Instant, are_joined: bool) -> anyhow::Result<Outcome> {
    let mut pause = Duration::from_secs(1);
    let state = loop {
        let state = login.run("states", context! {})?;
        if queue::is_over(state.splitn(3, ' ').last().unwrap_or_default()) || Instant::now() > deadline {
            break state;
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 5 / 4);
    };
    let log = login.run("log", context! { job => JOB, lines => 200 })?;
    // What comes earlier is from the user's own scripts, so it stays out of the report.
    let details = log.split_once("The job has started.\n").map(|(_, details)| details.to_owned());
    let has_started = details.is_some();
    let details = details.unwrap_or_default();
    let has = |line: &str| details.lines().any(|own| own == line);
    let site = &login.site.name;
    let verdict = if !has_started && state.contains("ended") {
        println!("The job at {site} printed:\n{log}");
        Err(("the job", format!("Change `launcher`, `modules` or `setup` in the profile of [site.{site}].")))
    } else if !has_started {
        Err((
            "the job",
            format!(
                "It has not run yet ({state}). Raise --wait, or change `queue` of the first job at {site}."
            ),
        ))
    } else if !has("Its own hub is reached.") {
        Err((
            "the way to the hub on the login node",
            format!("Change `interface` in the profile, or `port` in [site.{site}]."),
        ))
    } else if !are_joined {
        Err((
            "the way between the sites' hubs",
            format!("Set `address` and `port` in [site.{site}] to an open port, or use `slabwire relay`."),
        ))
    } else if has("Another site is reached.") {
        Ok("the way out, which is direct")
    } else {
        Ok("the way out, as far as the hub on the login node, which is all that a job needs")
    };
    Ok(Outcome { verdict, details })
}
