//! The commands for a submitted plan: `status`, `logs` and `cancel`. They learn its state from the sites' folders.

use std::io::Write;
use std::path::Path;

use minijinja::context;
use serde_json::json;

use super::login::Login;
use super::plan::Plan;

/// Prints the state of the plan's jobs. If one site cannot be asked, the others are still shown.
pub fn status(path: &Path, as_json: bool) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let mut out = std::io::stdout();
    let mut rows = Vec::new();
    let mut active = None;
    let mut outcome = Ok(());
    for site in &plan.sites {
        let mut login = Login::new(site, false);
        let mut is_active = false;
        let states = login.run("states", context! {}).unwrap_or_else(|error| {
            outcome = Err(error);
            site.jobs.iter().map(|job| format!("{job} - not known\n")).collect()
        });
        for row in states.lines().filter_map(|line| line.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()) {
            let [job, id, state]: [&str; 3] = row;
            is_active |= !is_over(state);
            rows.push([job, &site.name, id, state].map(str::to_owned));
        }
        active = is_active.then_some(login).or(active);
    }
    let ask =
        |mut login: Login| login.run("status", context! { coupling => plan.file_name, json => as_json });
    let coupled = active.map(ask).transpose().unwrap_or_else(|error| {
        outcome = Err(error);
        None
    });
    if as_json {
        let queue = Vec::from_iter(
            rows.iter()
                .map(|[job, site, id, state]| json!({ "job": job, "site": site, "id": id, "state": state })),
        );
        let coupled: serde_json::Value =
            serde_json::from_str(coupled.as_deref().unwrap_or(r#"{"jobs": []}"#))?;
        writeln!(out, "{:#}", json!({ "queue": queue, "jobs": coupled["jobs"] }))?;
    } else {
        rows.iter()
            .try_for_each(|[job, site, id, state]| writeln!(out, "{job:12} {site:18} {id:>10}  {state}"))?;
        coupled.iter().try_for_each(|coupled| writeln!(out, "\n{coupled}"))?;
    }
    outcome
}

/// Prints the last lines of one job's output, or of every job's.
pub fn logs(path: &Path, job: Option<&str>, lines: u32) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let mut shown = 0;
    for site in &plan.sites {
        let mut login = Login::new(site, false);
        let names = site.jobs.iter().map(String::as_str).chain((job == Some("hub")).then_some("hub"));
        for name in names.filter(|name| job.is_none_or(|job| job == *name)) {
            let log = login.run("log", context! { job => name, lines })?;
            writeln!(std::io::stdout(), "==> {name} at {} <==\n{log}", site.name)?;
            shown += 1;
        }
    }
    let names = Vec::from_iter(plan.jobs.iter().map(|job| &job.name));
    anyhow::ensure!(
        shown > 0,
        "the plan has no job {:?}; choose one of {names:?}, or hub",
        job.unwrap_or_default()
    );
    Ok(())
}

pub fn cancel(path: &Path) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    cancel_all(&mut Vec::from_iter(plan.sites.iter().map(|site| Login::new(site, false))))
}

/// Cancels the jobs at every site, even if that fails at some of them.
pub(super) fn cancel_all(logins: &mut [Login]) -> anyhow::Result<()> {
    let cancel = |login: &mut Login| {
        let cancelled = login.run("cancel", context! {})?;
        cancelled.lines().for_each(|job| println!("Cancelled {job} at {}", login.site.name));
        Ok(())
    };
    Vec::from_iter(logins.iter_mut().map(cancel)).into_iter().collect()
}

/// Whether a job in this state will not run any more.
pub(super) fn is_over(state: &str) -> bool {
    ["ended", "left", "not"].iter().any(|over| state.starts_with(over))
}
