//! `slabwire submit`: copies the coupling file to each site, starts a hub there, and submits the jobs.

use std::path::Path;

use anyhow::Context;
use minijinja::context;
use slabwire_tools as tools;

use super::login::Login;
use super::plan::Plan;
use super::profile::Scheduler;
use super::queue;
use super::quoting::quote;
use super::script::{Job, PlanContext};
use super::templates::templates;

/// A hub takes a random port from this range, which lies below the ports that Linux hands out by itself.
const PORTS: std::ops::Range<u16> = 20000..32000;

/// A site's login node, once it has answered.
struct LoginNode {
    /// Its name for the compute nodes, followed by its address for other sites if it has one.
    names: Vec<String>,
    port: u16,
    folder: String,
}

pub fn submit(path: &Path, is_dry_run: bool) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    if !plan.coupling.exists() {
        eprintln!("{} {}", if is_dry_run { "Would write" } else { "Writing" }, plan.coupling.display());
        (!is_dry_run).then(|| tools::init(&plan.coupling, None, &[])).transpose()?;
    }
    let in_file = if plan.coupling.exists() { tools::settings_in(&plan.coupling)? } else { Vec::new() };
    let logins = Vec::from_iter(plan.sites.iter().map(|site| Login::new(site, is_dry_run)));
    let nodes =
        logins.iter().map(|login| prepare(&plan, login, is_dry_run)).collect::<anyhow::Result<Vec<_>>>()?;
    let pages = launch(&plan, &logins, &nodes, &in_file, is_dry_run).inspect_err(|_| {
        eprintln!("Withdrawing what was started.");
        queue::cancel_all(&logins)
            .unwrap_or_else(|error| eprintln!("slabwire: {error:#}; try `slabwire cancel`"));
    })?;
    let plan_name = quote(path.as_os_str().as_encoded_bytes());
    if logins.len() > 1
        && !logins
            .iter()
            .all(|login| is_dry_run || login.run("joined", context! {}).is_ok_and(|answer| answer == "yes"))
    {
        println!(
            "The sites' hubs have not reached each other, so the jobs will wait. Either set a site's `address` and `port` to one \
             that is open, or carry the traffic over this machine's ssh logins with: slabwire relay {plan_name}"
        );
    }
    pages.iter().for_each(|page| println!("{page}"));
    println!("To follow the jobs: slabwire status {plan_name}; or logs, or cancel.");
    Ok(())
}

/// Logs in at a site, makes its folder, and copies the coupling file there.
fn prepare(plan: &Plan, login: &Login, is_dry_run: bool) -> anyhow::Result<LoginNode> {
    let site = login.site;
    eprintln!("Preparing {}", site.name);
    let answer = if is_dry_run {
        login.run("prepare", context! {})? + "LOGIN-NODE ITS-ADDRESS FOLDER"
    } else {
        login.run("prepare", context! {})?
    };
    let [host, address, folder] = answer.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("{} answered {answer:?}; check what its login scripts print", site.name);
    };
    let read = |path: &Path| {
        if is_dry_run {
            Ok(Vec::new())
        } else {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        }
    };
    login.copy(&plan.file_name, &read(&plan.coupling)?, true)?;
    let tuned = plan.coupling.with_extension("tuned.toml");
    if tuned.exists() {
        login.copy(&tuned.file_name().unwrap_or_default().to_string_lossy(), &read(&tuned)?, true)?;
    }
    let inside = if site.profile.scheduler == Scheduler::None { "127.0.0.1" } else { host };
    let outside = site.address.as_deref().unwrap_or(if site.ssh.is_some() { address } else { "" });
    let names = [inside, outside].into_iter().filter(|name| !name.is_empty());
    let names =
        names.map(|name| if name.contains(':') { format!("[{name}]") } else { name.to_owned() }).collect();
    Ok(LoginNode {
        names,
        port: site.port.unwrap_or_else(|| fastrand::u16(PORTS)),
        folder: folder.to_owned(),
    })
}

/// Starts the hubs and submits the jobs. Returns the instructions for reaching each visualizer's page.
fn launch(
    plan: &Plan,
    logins: &[Login],
    nodes: &[LoginNode],
    in_file: &[String],
    is_dry_run: bool,
) -> anyhow::Result<Vec<String>> {
    let at = |node: &LoginNode, name: &String| format!("{name}:{}", node.port);
    let hubs = Vec::from_iter(nodes.iter().map(|node| match nodes.len() {
        1 => String::new(),
        _ => Vec::from_iter(node.names.iter().map(|name| at(node, name))).join(","),
    }));
    let memory = format!("{} MiB", plan.hub_memory()?.div_ceil(1 << 20));
    for (place, login) in logins.iter().enumerate().filter(|_| nodes.len() > 1 || !plan.keep_for.is_empty()) {
        // Each hub dials the others, since either site may be the one that lets nothing in.
        let others = nodes.iter().enumerate().filter(|(other, _)| *other != place).map(|(_, node)| node);
        let joins = Vec::from_iter(others.flat_map(|node| node.names.get(1).map(|name| at(node, name))));
        let any = if nodes.iter().any(|node| node.names.iter().any(|name| name.starts_with('['))) {
            "[::]"
        } else {
            "0.0.0.0"
        };
        let listen = format!("{any}:{}", nodes[place].port);
        let site = login.site;
        let variables = context! { coupling => plan.file_name, hub => hubs[place], listen, joins, memory, jobs => site.jobs, scheduler => site.profile.scheduler };
        login.copy(
            "hub.slabwire.sh",
            templates()?.get_template("hub")?.render(variables)?.as_bytes(),
            false,
        )?;
        login.run("hub", context! { hub => hubs[place] })?;
        if nodes.len() > 1 {
            eprintln!("The hub at {} listens on port {}", site.name, nodes[place].port);
        }
    }
    let mut pages = Vec::new();
    for job in &plan.jobs {
        let place = plan.site_index(job);
        let login = &logins[place];
        let site = &plan.sites[place];
        let planned =
            PlanContext { hub: &hubs[place], prefix: site.prefix.as_deref(), keep_for: &plan.keep_for };
        login.copy(
            &format!("{}.slabwire.sh", job.name),
            job.script(&site.profile, in_file, Some(planned))?.as_bytes(),
            false,
        )?;
        pages.extend(page(plan, job, login, &nodes[place], is_dry_run)?);
        let id = login
            .run("submit", context! { job => job.name })
            .with_context(|| format!("job {:?} was not taken", job.name))?;
        if !is_dry_run {
            println!("Submitted {} at {} as {id}, in {}", job.name, site.name, nodes[place].folder);
        }
    }
    Ok(pages)
}

/// If the job serves a page, this gives it a token and returns the instructions for reaching the page.
fn page(
    plan: &Plan,
    job: &Job,
    login: &Login,
    node: &LoginNode,
    is_dry_run: bool,
) -> anyhow::Result<Option<String>> {
    let option = |name| job.option(name);
    let address =
        option("--http").or((option("--frames").or(option("--record"))).is_none().then_some(":8080"));
    let port = address.and_then(|address| address.rsplit_once(':')?.1.parse::<std::num::NonZeroU16>().ok());
    let Some((port, viewer)) = port.zip(job.viewer_name()) else {
        return Ok(None);
    };
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    let token = if is_dry_run { "TOKEN".into() } else { hex::encode(bytes) };
    let file = format!("{viewer}.token");
    let file = Path::new(&plan.file_name).with_extension(file);
    login.run_with(
        "copy",
        context! { name => file.to_string_lossy(), is_kept => false },
        token.as_bytes(),
        "(a new token)\n",
    )?;
    let name = &job.name;
    let hop = node.port + 1;
    let compute_node = format!("`cat {}`", quote(format!("{}/{name}.node", node.folder).as_bytes()));
    let tunnel = match &login.site.ssh {
        None if login.site.profile.scheduler == Scheduler::None => String::new(),
        None => format!("\n  ssh -N -L {port}:127.0.0.1:{port} {compute_node}"),
        Some(host) if login.site.profile.scheduler == Scheduler::None => {
            format!("\n  ssh -N -L {port}:127.0.0.1:{port} {}", quote(host.as_bytes()))
        }
        Some(host) => {
            let onward = format!("ssh -N -L {hop}:127.0.0.1:{port} {compute_node}");
            format!(
                "\n  ssh -t -L {port}:127.0.0.1:{hop} {} {}",
                quote(host.as_bytes()),
                quote(onward.as_bytes())
            )
        }
    };
    let when = if tunnel.is_empty() { "" } else { ", start this tunnel and" };
    Ok(Some(format!(
        "Once {name} runs{when} open its page:{tunnel}\n  http://127.0.0.1:{port}/?token={token}"
    )))
}
