//! The commands for a submitted plan: `status`, `logs`, `cancel` and `relay`. They learn its state from the sites'
//! folders.

use std::io::Write;
use std::net::TcpListener;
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
    for login in plan.sites.iter().map(|site| Login::new(site, false)) {
        let states = login.run("states", context! {}).unwrap_or_else(|error| {
            outcome = Err(error);
            login.site.jobs.iter().map(|job| format!("{job} - not known\n")).collect()
        });
        for row in states.lines().filter_map(|line| line.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()) {
            let [job, id, state]: [&str; 3] = row;
            if !["ended", "left", "not"].iter().any(|over| state.starts_with(over)) {
                active = Some(login.site);
            }
            rows.push([job, &login.site.name, id, state].map(str::to_owned));
        }
    }
    let ask = |site| {
        Login::new(site, false).run("status", context! { coupling => plan.file_name, json => as_json })
    };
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
        let names = site.jobs.iter().map(String::as_str).chain((job == Some("hub")).then_some("hub"));
        for name in names.filter(|name| job.is_none_or(|job| job == *name)) {
            let log = Login::new(site, false).run("log", context! { job => name, lines })?;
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
    cancel_all(&Vec::from_iter(plan.sites.iter().map(|site| Login::new(site, false))))
}

/// Cancels the jobs at every site, even if that fails at some of them.
pub(super) fn cancel_all(logins: &[Login]) -> anyhow::Result<()> {
    let cancel = |login: &Login| {
        let cancelled = login.run("cancel", context! {})?;
        cancelled.lines().for_each(|job| println!("Cancelled {job} at {}", login.site.name));
        Ok(())
    };
    Vec::from_iter(logins.iter().map(cancel)).into_iter().collect()
}

/// Runs a hub here that joins every site's through ssh, until it is ended.
pub fn relay(path: &Path) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let mut joins = Vec::new();
    let mut tunnels = Vec::new();
    for login in plan.sites.iter().map(|site| Login::new(site, false)) {
        let addresses = login.run("hub_address", context! {})?;
        let hub = addresses.split(',').next().unwrap_or_default();
        let near = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        match login.ssh(&["-T", "-oExitOnForwardFailure=yes", "-L", &format!("{near}:{hub}")]) {
            // `cat` ends when this process does, and the tunnel with it.
            Some(mut ssh) => {
                tunnels.push(ssh.arg("cat").stdin(std::process::Stdio::piped()).spawn()?);
                joins.push(near.to_string());
            }
            None => joins.push(hub.to_owned()),
        }
    }
    let Err(error) = slabwire_tools::relay(&plan.coupling, &joins, plan.hub_memory()?, |_| {
        eprintln!("Relaying between the sites until you press Ctrl-C.")
    });
    Err(error.into())
}
