//! A plan: the jobs of a coupling, and their sites. `docs/sites.md` describes the keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::profile::{self, Profile};
use super::quoting::{quote, quote_path};
use super::script::{Job, Page};
use super::templates::templates;
use super::toml_file;

pub struct Plan {
    pub coupling: PathBuf,
    /// The name of the coupling file, which is the same here and at every site.
    pub file_name: String,
    pub keep_for: Vec<String>,
    /// The sites that have at least one job.
    pub sites: Vec<Site>,
    /// The jobs, in the order in which they are submitted.
    pub jobs: Vec<Job>,
}

#[derive(Clone)]
pub struct Site {
    pub name: String,
    pub profile: Profile,
    /// The host to log in to, or `None` if the site is this machine.
    pub ssh: Option<String>,
    /// The folder in which the jobs run, quoted as one word for bash.
    pub folder: String,
    /// The plan's absolute path. The folder records it, so that two plans do not share a folder by accident.
    pub owner: String,
    pub prefix: Option<String>,
    pub address: Option<String>,
    pub port: Option<u16>,
    pub jobs: Vec<String>,
}

/// A plan as the user wrote it, before it is checked and its defaults are filled in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    coupling: Option<PathBuf>,
    #[serde(default)]
    keep_for: Vec<String>,
    #[serde(default)]
    site: BTreeMap<String, SiteEntry>,
    job: Vec<Job>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SiteEntry {
    profile: Option<String>,
    ssh: Option<String>,
    folder: Option<String>,
    prefix: Option<String>,
    account: Option<String>,
    address: Option<String>,
    port: Option<u16>,
}

/// Returns whether a command was given a plan, and not a coupling file.
pub fn is_plan(path: &Path) -> bool {
    toml_file::read("plan", path)
        .is_ok_and(|table: toml::Table| table.contains_key("job") || table.contains_key("site"))
}

impl Plan {
    /// Reads a plan, and checks everything that can be checked without logging in.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let PlanFile { coupling, keep_for, site: mut written, job: mut jobs } =
            toml_file::read("plan", path)?;
        let base = std::path::absolute(path)?.with_file_name("");
        let mut sites = Vec::<Site>::new();
        let canonical = path.canonicalize()?;
        ensure!(!jobs.is_empty(), "{} has no job; add a [[job]]", path.display());
        for job in &mut jobs {
            ensure!(
                sites.iter().all(|site| !site.jobs.contains(&job.name)),
                "two jobs are named {:?}; rename one",
                job.name
            );
            if let Some(name) = job.viewer_name().filter(|name| *name != job.name) {
                let own = &job.name;
                ensure!(
                    !keep_for.iter().any(|entry| entry.split(' ').next() == Some(own)),
                    "steps would be kept for {own:?}, but that job joins the coupling as {name:?}; add --job {own} to its command"
                );
            }
            let own = written.entry(job.site.clone()).or_default();
            job.account = job.account.take().or(own.account.clone());
            if sites.iter().all(|site| site.name != job.site) {
                sites.push(
                    Site::new(job, own, &base, &canonical)
                        .with_context(|| format!("at the site {:?} of job {:?}", job.site, job.name))?,
                );
            }
            for site in sites.iter_mut().filter(|site| site.name == job.site) {
                job.script(&site.profile, &[], None)?;
                site.jobs.push(job.name.clone());
            }
        }
        let coupling = base.join(coupling.unwrap_or("run.toml".into()));
        let file_name = coupling.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { coupling, file_name, keep_for, sites, jobs })
    }

    /// The memory for each of the plan's hubs, which may have to relay between any of its jobs.
    pub fn hub_memory(&self) -> slabwire::Result<usize> {
        let sizes = Vec::from_iter(self.jobs.iter().map(|job| job.ranks() as usize));
        slabwire_tools::hub_memory(&self.coupling, &sizes)
    }

    /// Whether a folder carries the links, so that the jobs need no hub.
    pub fn uses_files(&self) -> slabwire::Result<bool> {
        Ok(self.coupling.exists() && slabwire_tools::uses_files(&self.coupling)?)
    }

    /// The name of the file from which a visualizer takes its page's token.
    pub fn token_file(&self, page: &Page) -> String {
        Path::new(&self.file_name)
            .with_extension(format!("{}.token", page.viewer))
            .to_string_lossy()
            .into_owned()
    }

    /// Returns the index of a job's site in `sites`.
    pub fn site_index(&self, job: &Job) -> usize {
        self.sites.iter().position(|site| site.name == job.site).unwrap_or_default()
    }
}

impl Site {
    fn new(first: &Job, written: &SiteEntry, base: &Path, plan: &Path) -> anyhow::Result<Self> {
        let name = first.site.clone();
        let SiteEntry { prefix, address, port, .. } = written;
        let profile_name = written.profile.as_ref().unwrap_or(&name);
        let profile = profile::load(profile_name, base)?;
        let ssh =
            Some(written.ssh.clone().unwrap_or(if name == "local" { String::new() } else { name.clone() }))
                .filter(|ssh| !ssh.is_empty());
        let is_host = |host: &&String| {
            !host.starts_with('-') && !host.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        if let Some(host) = [&ssh, address].into_iter().flatten().find(|host| !is_host(host)) {
            anyhow::bail!("{host:?} is no host; give a name alone, and put any options in ~/.ssh/config");
        }
        ensure!(
            port.is_none_or(|port| (1024..65000).contains(&port)),
            "the port is {}; choose one from 1024 to 64999",
            port.unwrap_or_default()
        );
        let folder = match (&written.folder, &ssh) {
            (Some(folder), _) if ssh.is_some() || folder.starts_with(['~', '$']) => quote_path(folder),
            (folder, None) => quote_path(&base.join(folder.as_deref().unwrap_or_default()).to_string_lossy()),
            (_, Some(_)) => {
                let work = templates()?.render_str(&profile.work, first.variables(&profile)?)?;
                format!(
                    "\"{work}\"/{}",
                    quote(format!("slabwire-{}", plan.file_stem().unwrap_or_default().display()).as_bytes())
                )
            }
        };
        let prefix = prefix.as_ref().map(|prefix| match ssh {
            _ if prefix.starts_with(['/', '~', '$']) => prefix.clone(),
            Some(_) => format!("~/{prefix}"),
            None => base.join(prefix).to_string_lossy().into_owned(),
        });
        Ok(Self {
            name,
            profile,
            ssh,
            folder,
            owner: plan.to_string_lossy().into_owned(),
            prefix,
            address: address.clone(),
            port: *port,
            jobs: Vec::new(),
        })
    }
}
