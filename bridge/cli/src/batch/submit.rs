//! `slabwire submit`: copies the coupling file to each site, starts a hub there, and submits the jobs.

use std::path::Path;

use anyhow::Context;
use minijinja::context;
use slabwire_tools as tools;

use super::login::Login;
use super::plan::{Plan, Site};
use super::profile::Scheduler;
use super::queue;
use super::quoting::quote;
use super::script::{Job, PlanContext};
use super::templates::templates;

/// A hub takes a random port from this range, which lies below the ports that Linux hands out by itself.
const PORTS: std::ops::Range<u16> = 20000..32000;

/// A plan whose sites are ready for its jobs. It has a login and a node for each site.
pub(super) struct Submission<'a> {
    plan: &'a Plan,
    pub logins: &'a mut [Login],
    nodes: Vec<LoginNode>,
    /// Whether the jobs are at several sites, and reach each other through their hubs.
    joins_hubs: bool,
    is_dry_run: bool,
}

/// A site's login node, once it has answered. Its addresses are those of its hub, each as `HOST:PORT`.
struct LoginNode {
    /// The first is the one for the site's other login nodes.
    inner: Vec<String>,
    /// Any of these may be the one that other sites can reach.
    outer: Vec<String>,
    port: u16,
    folder: String,
    /// The visualizer of the first release offers no page through a hub.
    has_first_release: bool,
}

pub fn submit(path: &Path, is_dry_run: bool) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    if !plan.coupling.exists() {
        eprintln!("{} {}", if is_dry_run { "Would write" } else { "Writing" }, plan.coupling.display());
        (!is_dry_run).then(|| tools::init(&plan.coupling, None, &[])).transpose()?;
    }
    let plan_name = quote(path.as_os_str().as_encoded_bytes());
    let mut logins = Vec::from_iter(plan.sites.iter().map(|site| Login::new(site, is_dry_run)));
    let mut submission = Submission::prepare(&plan, &mut logins, is_dry_run)?;
    let pages = submission.launch(&plan_name).inspect_err(|_| {
        eprintln!("Withdrawing what was started.");
        queue::cancel_all(submission.logins)
            .unwrap_or_else(|error| eprintln!("slabwire: {error:#}; try `slabwire cancel`"));
    })?;
    if !submission.are_hubs_joined() {
        println!(
            "The sites' hubs have not reached each other, so the jobs will wait. Either set a site's `address` and `port` to one \
             that is open, or carry the traffic over this machine's ssh logins with: slabwire relay {plan_name}"
        );
    }
    pages.iter().for_each(|page| println!("{page}"));
    println!("To follow the jobs: slabwire status {plan_name}; or logs, or cancel.");
    Ok(())
}

impl<'a> Submission<'a> {
    /// Logs in at each site, makes its folder, and copies the coupling file there.
    pub fn prepare(plan: &'a Plan, logins: &'a mut [Login], is_dry_run: bool) -> anyhow::Result<Self> {
        let uses_files = plan.uses_files()?;
        let nodes = logins
            .iter_mut()
            .map(|login| prepare(plan, login, is_dry_run))
            .collect::<anyhow::Result<Vec<_>>>()?;
        anyhow::ensure!(
            !uses_files
                || nodes.iter().all(|node| node.folder == nodes[0].folder)
                || !tools::exchange_of(&plan.coupling)?
                    .starts_with(plan.coupling.canonicalize()?.with_file_name(".slabwire")),
            "{} has transport = \"files\", but each site has a folder of its own; set `exchange` there to the whole path of one that they share",
            plan.coupling.display()
        );
        Ok(Self { plan, logins, joins_hubs: nodes.len() > 1 && !uses_files, nodes, is_dry_run })
    }

    /// The addresses at which a site's compute nodes may find its hub.
    pub fn hub_at(&self, place: usize) -> String {
        let LoginNode { inner, outer, .. } = &self.nodes[place];
        let mut addresses = [&inner[..], &outer[..outer.len().min(1)]].concat();
        addresses.dedup();
        addresses.join(",")
    }

    /// The addresses at which a site may find the hubs of the others.
    pub fn hubs_beyond(&self, place: usize) -> Vec<String> {
        let others = self.nodes.iter().enumerate().filter(|(other, _)| *other != place && self.joins_hubs);
        others.flat_map(|(_, node)| node.outer.clone()).collect()
    }

    /// Starts the program that stays on each login node. It runs a hub where one `is_needed`, and replays spools.
    pub fn start_hubs(&mut self, is_needed: impl Fn(&Site) -> bool) -> anyhow::Result<()> {
        let plan = self.plan;
        let memory = format!("{} MiB", plan.hub_memory()?.div_ceil(1 << 20));
        let has_ipv6 = self.nodes.iter().flat_map(|node| &node.outer).any(|address| address.starts_with('['));
        for (place, site) in plan.sites.iter().enumerate() {
            if !is_needed(site) && plan.keep_for.is_empty() {
                continue;
            }
            let node = &self.nodes[place];
            let listen = is_needed(site)
                .then(|| format!("{}:{}", if has_ipv6 { "[::]" } else { "0.0.0.0" }, node.port));
            let hub = self.hub_for_jobs(place);
            // Each hub dials the others, since either site may be the one that lets nothing in.
            let joins = self.hubs_beyond(place);
            let variables = context! { coupling => plan.file_name, hub, listen, joins, memory, jobs => site.jobs, scheduler => site.profile.scheduler };
            let login = &mut self.logins[place];
            login.copy("hub.slabwire.sh", &templates()?.get_template("hub")?.render(variables)?)?;
            login.run("hub", context! { hub, listen, inner => node.inner[0] })?;
            if listen.is_some() {
                eprintln!("The hub at {} listens on port {}", site.name, node.port);
            }
        }
        Ok(())
    }

    pub fn submit_jobs(&mut self) -> anyhow::Result<()> {
        let plan = self.plan;
        let in_file = if plan.coupling.exists() { tools::settings_in(&plan.coupling)? } else { Vec::new() };
        for job in &plan.jobs {
            let place = plan.site_index(job);
            let site = &plan.sites[place];
            let page_hub = if has_far_page(job, site) { self.hub_at(place) } else { String::new() };
            let planned = PlanContext {
                hub: &self.hub_for_jobs(place),
                page_hub: &page_hub,
                prefix: site.prefix.as_deref(),
                keep_for: &plan.keep_for,
            };
            let login = &mut self.logins[place];
            login.copy(
                &format!("{}.slabwire.sh", job.name),
                &job.script(&site.profile, &in_file, Some(planned))?,
            )?;
            let id = login
                .run("submit", context! { job => job.name })
                .with_context(|| format!("job {:?} was not taken", job.name))?;
            if !self.is_dry_run {
                println!("Submitted {} at {} as {id}, in {}", job.name, site.name, self.nodes[place].folder);
            }
        }
        Ok(())
    }

    /// Waits a little for the hubs to reach each other, if there are several.
    pub fn are_hubs_joined(&mut self) -> bool {
        let is_joined =
            |login: &mut Login| login.run("joined", context! {}).is_ok_and(|answer| answer == "yes");
        self.is_dry_run || !self.joins_hubs || self.logins.iter_mut().all(is_joined)
    }

    /// Starts the hubs and submits the jobs. Returns the instructions for reaching each visualizer's page.
    fn launch(&mut self, plan_name: &str) -> anyhow::Result<Vec<String>> {
        let plan = self.plan;
        let joins_hubs = self.joins_hubs;
        self.start_hubs(|site| joins_hubs || plan.jobs.iter().any(|job| has_far_page(job, site)))?;
        let mut pages = Vec::new();
        for (job, page) in plan.jobs.iter().filter_map(|job| Some((job, job.page()?))) {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes)?;
            let token = if self.is_dry_run { "TOKEN".into() } else { hex::encode(bytes) };
            let login = &mut self.logins[plan.site_index(job)];
            login.copy_as(&plan.token_file(&page), token.as_bytes(), "(a new token)\n", false)?;
            let name = &job.name;
            let node = &self.nodes[plan.site_index(job)];
            let how = match has_far_page(job, &login.site) {
                true if node.has_first_release => format!(
                    "Once {name} runs, start this tunnel and open its page:\n  {}",
                    tunnel_by_ssh(job, page.port, &login.site, node)
                ),
                true => format!(
                    "To see the page of {name}, run this command, and open the address:\n  slabwire page {plan_name} {name}"
                ),
                false => format!("Once {name} runs open its page:"),
            };
            pages.push(format!("{how}\n  http://127.0.0.1:{}/?token={token}", page.port));
        }
        self.submit_jobs()?;
        Ok(pages)
    }

    /// Jobs that meet in a folder have none.
    fn hub_for_jobs(&self, place: usize) -> String {
        if self.joins_hubs { self.hub_at(place) } else { String::new() }
    }
}

/// Whether the job serves a page at this site, and on another machine than this.
fn has_far_page(job: &Job, site: &Site) -> bool {
    job.site == site.name
        && job.page().is_some()
        && (site.ssh.is_some() || site.profile.scheduler != Scheduler::None)
}

/// Returns a command that forwards a port from the job's first node. The site must allow ssh to its compute nodes.
fn tunnel_by_ssh(job: &Job, port: u16, site: &Site, node: &LoginNode) -> String {
    let hop = node.port + 1;
    let compute_node = format!("`cat {}`", quote(format!("{}/{}.node", node.folder, job.name).as_bytes()));
    match site.ssh.as_ref().map(|host| quote(host.as_bytes())) {
        None => format!("ssh -N -L {port}:127.0.0.1:{port} {compute_node}"),
        Some(host) if site.profile.scheduler == Scheduler::None => {
            format!("ssh -N -L {port}:127.0.0.1:{port} {host}")
        }
        Some(host) => {
            let onward = format!("ssh -N -L {hop}:127.0.0.1:{port} {compute_node}");
            format!("ssh -t -L {port}:127.0.0.1:{hop} {host} {}", quote(onward.as_bytes()))
        }
    }
}

fn prepare(plan: &Plan, login: &mut Login, is_dry_run: bool) -> anyhow::Result<LoginNode> {
    let site = login.site.clone();
    eprintln!("Preparing {}", site.name);
    let answer = login.run("prepare", context! { interface => site.profile.interface })?;
    let answer = if is_dry_run { "LOGIN-NODE\n\nITS-ADDRESS\n\nFOLDER" } else { &answer };
    let [host, on_interface, reached_at, release, folder] = answer.splitn(5, '\n').collect::<Vec<_>>()[..]
    else {
        anyhow::bail!("{} answered {answer:?}; check what its commands print", site.name);
    };
    let tuned = plan.coupling.with_extension("tuned.toml");
    for path in [&plan.coupling].into_iter().chain(tuned.exists().then_some(&tuned)) {
        let read = if is_dry_run { Ok(Vec::new()) } else { std::fs::read(path) };
        let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        login.copy_as(&name, &bytes, &format!("(the bytes of {name})\n"), true)?;
    }
    let port = site.port.unwrap_or_else(|| fastrand::u16(PORTS));
    let with_port = |hosts: &[&str]| {
        let hosts = hosts.iter().filter(|host| !host.is_empty());
        let mut addresses = Vec::from_iter(hosts.map(|host| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        }));
        addresses.dedup();
        addresses
    };
    // A node's name may stand for another network than the one that its jobs are told to use.
    let inner =
        if site.profile.scheduler == Scheduler::None { ["127.0.0.1", ""] } else { [host, on_interface] };
    // Behind a NAT or a load balancer, the node does not know the address that was dialled.
    let outer = match (&site.address, &login.dialled_host) {
        (Some(address), _) => [&**address, ""],
        (None, Some(dialled)) => [reached_at, dialled],
        (None, None) => ["", ""],
    };
    anyhow::ensure!(
        !inner[0].is_empty(),
        "the login node at {} has no name; check `uname -n` there",
        site.name
    );
    Ok(LoginNode {
        inner: with_port(&inner),
        outer: with_port(&outer),
        port,
        folder: folder.to_owned(),
        has_first_release: release == "first",
    })
}
