//! A job, and its script for one site.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use minijinja::{Value, context};
use serde::{Deserialize, Deserializer};

use super::profile::{self, Profile, Scheduler};
use super::quoting::{quote, quote_path};
use super::templates::templates;

/// A job's command must not begin with one of these. Under the site's own launcher, it would start the job once for
/// each rank.
const LAUNCHERS: [&str; 3] = ["mpiexec", "mpirun", "srun"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The coupling file
    file: PathBuf,
    /// A name from `slabwire sites`, or a .toml file of your own
    #[arg(long, value_name = "NAME")]
    site: String,
    #[command(flatten)]
    job: Job,
}

/// A job, as the command line or a plan describes it.
#[derive(Debug, Clone, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The job's name in the queue. Its output goes to NAME.log
    #[arg(long = "job", value_name = "NAME", default_value = "sim")]
    pub name: String,
    #[arg(skip)]
    pub site: String,
    /// How many nodes
    #[arg(long, default_value_t = 1)]
    #[serde(default = "one")]
    nodes: u32,
    /// How many ranks, on all nodes together [default: one for each node]
    #[arg(long)]
    ranks: Option<u32>,
    /// The time limit, as 10m, "2h 30m" or 02:30:00
    #[arg(long)]
    time: Option<String>,
    /// The project or group to charge
    #[arg(long)]
    pub account: Option<String>,
    /// The queue, partition or resource group [default: the profile's]
    #[arg(long)]
    queue: Option<String>,
    /// A further option for the scheduler (may be repeated)
    #[arg(long = "directive", value_name = "OPTION", allow_hyphen_values = true)]
    #[serde(default)]
    directives: Vec<String>,
    /// The program and its arguments, after --. The site's launcher goes before it
    #[arg(last = true, required = true)]
    #[serde(deserialize_with = "words")]
    pub command: Vec<OsString>,
}

/// What a job's script needs to know about the plan that the job is part of.
pub struct PlanContext<'a> {
    /// The hub's addresses. The text is empty if the jobs meet through their folder.
    pub hub: &'a str,
    /// The addresses of the hub through which the job offers its page. The text is empty if it need not.
    pub page_hub: &'a str,
    pub prefix: Option<&'a str>,
    pub keep_for: &'a [String],
}

/// The page that a job serves.
pub struct Page {
    /// The visualizer's name in the coupling.
    pub viewer: String,
    pub port: u16,
}

pub fn script(Arguments { file, site, job }: &Arguments) -> anyhow::Result<String> {
    job.script(&profile::load(site, Path::new(""))?, &slabwire_tools::settings_in(file)?, None)
}

impl Job {
    pub fn ranks(&self) -> u32 {
        self.ranks.unwrap_or(self.nodes)
    }

    /// Returns the job's script. `in_file` names the settings that the coupling file has, which the script leaves
    /// alone.
    pub fn script(
        &self,
        profile: &Profile,
        in_file: &[String],
        planned: Option<PlanContext>,
    ) -> anyhow::Result<String> {
        let variables = self.variables(profile)?;
        let templates = templates()?;
        let fill = |text: &String| {
            templates
                .render_str(text, &variables)
                .with_context(|| format!("the profile's {text:?} cannot be filled in"))
        };
        let directives = profile
            .directives
            .iter()
            .map(fill)
            .chain(self.directives.iter().cloned().map(Ok))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(long) = directives.iter().find(|directive| directive.contains(char::is_control)) {
            anyhow::bail!("the directive {long:?} is not one line; give each by itself");
        }
        let one_line = |text: &str| text.replace(char::is_control, " ");
        let site = Profile {
            description: one_line(&profile.description),
            untried: one_line(&profile.untried),
            has_partitions: profile.has_partitions.or(Some(true)),
            resources: fill(&profile.resources)?,
            launcher: fill(&profile.launcher)?,
            spool: fill(&profile.spool)?,
            ..profile.clone()
        };
        if let Some(own) =
            self.command.first().filter(|word| LAUNCHERS.iter().any(|launcher| word == launcher))
        {
            ensure!(
                site.launcher.is_empty(),
                "the command begins with {own:?}, but the script puts {:?} before it; begin with your program",
                site.launcher
            );
        }
        let keep_for = planned.as_ref().map(|planned| planned.keep_for.join(","));
        let page_hub = planned.as_ref().map(|planned| planned.page_hub);
        let (hub, prefix) = planned.map(|planned| (planned.hub, planned.prefix.map(quote_path))).unzip();
        let own = context! { site, directives, in_file, hub, page_hub, keep_for, prefix => prefix.flatten(), command => self.words()?, ..variables };
        Ok(templates.get_template("job")?.render(own)?.replace("\n\n\n", "\n\n"))
    }

    /// Returns the variables that a profile's templates can use. Each goes into a script unquoted, so each is
    /// checked.
    pub fn variables(&self, profile: &Profile) -> anyhow::Result<Value> {
        let Self { name, nodes, account, .. } = self;
        let ranks = self.ranks();
        let queue = self.queue.as_ref().unwrap_or(&profile.queue);
        let is_plain =
            |text: &str, others: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.len() <= 60
                && is_plain(name, "_-.")
                && name != "hub",
            "{name:?} cannot name a batch job; use a letter and then letters, digits, '_', '-' and '.', and not \"hub\""
        );
        for (what, text) in [("account", account.as_deref().unwrap_or_default()), ("queue", queue)] {
            ensure!(
                is_plain(text, "_-.+@:,/"),
                "the {what} {text:?} has a character that no scheduler takes; check it"
            );
        }
        ensure!(
            !profile.needs_account || account.as_ref().is_some_and(|account| !account.is_empty()),
            "job {name:?} needs an account at {}; give one with --account, or as `account` in a plan",
            profile.description
        );
        ensure!(
            (1..=ranks).contains(nodes),
            "job {name:?} has {ranks} ranks on {nodes} nodes; give at least one node, and a rank for each"
        );
        let time = match &self.time {
            Some(time) => format_time_limit(time).with_context(|| {
                format!("the time {time:?} is not understood; write it like 10m, \"2h 30m\" or 02:30:00")
            })?,
            None if profile.scheduler == Scheduler::None => String::new(),
            None => anyhow::bail!(
                "job {name:?} needs a time limit; give one like 10m with --time, or as `time` in a plan"
            ),
        };
        Ok(
            context! { name, nodes, ranks, ranks_per_node => ranks.div_ceil(*nodes), time, queue, account => account.as_deref().unwrap_or_default() },
        )
    }

    /// Returns the job's name in the coupling, if its command runs the visualizer.
    pub fn viewer_name(&self) -> Option<&str> {
        let is_viewer = self.command.iter().any(|word| Path::new(word).ends_with("slabwire-view"));
        is_viewer.then(|| self.option("--job").unwrap_or("view"))
    }

    pub fn page(&self) -> Option<Page> {
        let writes_files = self.option("--frames").or(self.option("--record")).is_some();
        let address = self.option("--http").or((!writes_files).then_some(":8080"))?;
        let port = address.rsplit_once(':')?.1.parse().ok().filter(|port| *port > 0)?;
        Some(Page { viewer: self.viewer_name()?.to_owned(), port })
    }

    /// The words that the script puts before the command.
    pub fn launcher(&self, profile: &Profile) -> anyhow::Result<String> {
        Ok(templates()?.render_str(&profile.launcher, self.variables(profile)?)?)
    }

    /// Returns a job of one rank and one minute, for the same queue and account.
    pub fn shortened(&self, name: &str, command: &[&str]) -> Self {
        let command = command.iter().map(Into::into).collect();
        Self {
            name: name.to_owned(),
            nodes: 1,
            ranks: None,
            time: Some("1m".into()),
            command,
            ..self.clone()
        }
    }

    /// Returns the value of one of the command's options.
    fn option(&self, name: &str) -> Option<&str> {
        let joined =
            self.command.iter().find_map(|word| word.to_str()?.strip_prefix(name)?.strip_prefix('='));
        joined.or_else(|| self.command.windows(2).find(|pair| pair[0] == name)?[1].to_str())
    }

    /// Quotes the command for bash. Launchers take a lone colon as the start of another program, and some drop an
    /// empty word, so a command with such words is wrapped in a shell.
    fn words(&self) -> anyhow::Result<Vec<String>> {
        let command = Vec::from_iter(self.command.iter().map(|word| word.as_bytes()));
        ensure!(
            command.first().is_some_and(|first| !first.is_empty()),
            "job {:?} has no command; name the program",
            self.name
        );
        ensure!(
            !command.concat().contains(&0),
            "the command of job {:?} has a NUL, which no program can be given",
            self.name
        );
        let words = Vec::from_iter(command.iter().map(|word| quote(word)));
        if command[0].starts_with(b"-") || command.iter().any(|word| matches!(*word, b"" | b":")) {
            return Ok(vec![
                "bash".into(),
                "-c".into(),
                quote(format!("exec -- {}", words.join(" ")).as_bytes()),
            ]);
        }
        Ok(words)
    }
}

/// Formats a time limit as hours:minutes:seconds. Schedulers disagree on what "10:30" means, so that form is refused.
fn format_time_limit(time: &str) -> Option<String> {
    let seconds = match time
        .split(':')
        .map(|part| part.trim().parse::<u16>().map(u64::from))
        .collect::<Result<Vec<_>, _>>()
        .as_deref()
    {
        Ok([hours, minutes @ ..60, seconds @ ..60]) => 3600 * hours + 60 * minutes + seconds,
        _ => humantime::parse_duration(&time.to_lowercase()).ok()?.as_secs(),
    };
    (seconds > 0).then(|| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

fn one() -> u32 {
    1
}

/// Reads a command as a list of words, or as a text that is split as a shell would split it. Nothing is expanded.
fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<OsString>, D::Error> {
    let word = |value: toml::Value| match value {
        toml::Value::String(word) => Some(word),
        toml::Value::Integer(number) => Some(number.to_string()),
        _ => None,
    };
    let words = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(line) => shlex::split(&line),
        toml::Value::Array(words) => words.into_iter().map(word).collect(),
        _ => None,
    };
    let words = words.ok_or_else(|| {
        serde::de::Error::custom("write the command as a text with its quotes closed, or as a list of texts")
    })?;
    Ok(words.into_iter().map(Into::into).collect())
}
