//! A site profile holds what differs between sites. `docs/sites.md` describes the keys.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::toml_file;

macro_rules! built_in {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../sites/", $name, ".toml")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "local" "slurm" "pbs" "perlmutter" "frontier" "lumi" "juwels" "polaris" "fugaku" "wisteria-odyssey" "wisteria-aquarius"
];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub description: String,
    /// What has been checked, and against which source.
    pub checked: String,
    pub untried: String,
    pub scheduler: Scheduler,
    pub queue: String,
    /// Whether Slurm takes the queue as a partition.
    pub has_partitions: Option<bool>,
    pub needs_account: bool,
    pub modules: Vec<String>,
    pub setup: Vec<String>,
    pub interface: String,
    pub way_out: WayOut,
    pub proxy: String,
    /// This field and those below are templates, which can use the job's variables.
    pub directives: Vec<String>,
    pub resources: String,
    pub launcher: String,
    pub work: String,
    pub spool: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    #[default]
    None,
    Slurm,
    Pbs,
    Tcs,
}

/// How a compute node can reach machines outside its site.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WayOut {
    #[default]
    Unknown,
    Direct,
    Proxy,
    /// It reaches only the site's login nodes.
    Login,
}

/// Loads a profile. A name that ends in `.toml` is a path, relative to `base`. Any other name means the user's
/// profile of that name, or else the built-in one.
pub fn load(name: &str, base: &Path) -> anyhow::Result<Profile> {
    let own = own_folder().map(|folder| folder.join(format!("{name}.toml"))).filter(|path| path.exists());
    let Some(path) = name.to_lowercase().ends_with(".toml").then(|| base.join(name)).or(own) else {
        return Ok(built_in(name)?.try_into()?);
    };
    let mut table: toml::Table = toml_file::read("site profile", &path)?;
    let like = table.remove("like").or(table.get("scheduler").cloned());
    let like = like.as_ref().and_then(toml::Value::as_str);
    let like = like.with_context(|| {
        format!("{} needs `like` or `scheduler`; begin it with like = \"slurm\"", path.display())
    })?;
    let mut whole = built_in(match like {
        "none" => "local",
        "tcs" => "fugaku",
        like => like,
    })?;
    if like == "tcs" {
        whole.retain(|key, _| !["queue", "needs_account"].contains(&key));
        whole.insert("work".into(), "$HOME".into());
    }
    whole.extend([("description".into(), format!("the site {name}").into()), ("untried".into(), "".into())]);
    whole.remove("checked");
    whole.extend(table);
    let profile: Profile =
        whole.try_into().with_context(|| format!("the site profile {} is wrong", path.display()))?;
    anyhow::ensure!(
        profile.way_out != WayOut::Proxy || !profile.proxy.is_empty(),
        "{} has way_out = \"proxy\"; add proxy = \"HOST:PORT\"",
        path.display()
    );
    Ok(profile)
}

/// Describes the built-in profiles, for `slabwire sites`.
pub fn list() -> anyhow::Result<String> {
    let describe = |(name, _): &(&str, &str)| {
        let Profile { description, checked, untried, .. } = load(name, Path::new(""))?;
        let untried = if untried.is_empty() { untried } else { format!("{:18} Never run: {untried}\n", "") };
        Ok(format!("{name:18} {description}.\n{:18} Checked: {checked}\n{untried}", ""))
    };
    BUILT_IN.iter().map(describe).collect()
}

fn built_in(name: &str) -> anyhow::Result<toml::Table> {
    let (_, text) = BUILT_IN.iter().find(|(own, _)| *own == name).with_context(|| {
        let names = Vec::from_iter(BUILT_IN.iter().map(|(name, _)| *name)).join(", ");
        format!("there is no site profile {name:?}; choose among {names}, or name a .toml file of your own")
    })?;
    Ok(text.parse()?)
}

fn own_folder() -> Option<PathBuf> {
    let config = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    Some(config?.join("slabwire/sites"))
}
