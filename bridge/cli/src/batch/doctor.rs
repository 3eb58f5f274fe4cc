//! `slabwire doctor plan.toml`: checks a plan at its sites before anything is queued. The checks are in `checks.j2`.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use minijinja::{Value, context};

use super::login::{Login, Reply};
use super::plan::Plan;
use super::profile::Scheduler;
use super::script::{Job, PlanContext};
use super::way_out::{self, Outcome};

/// Words in a scheduler's refusal, each with the key of a job that it points to. The first that is found counts.
const KEYS_BY_WORD: [(&str, &str); 12] = [
    ("account", "account"),
    ("project", "account"),
    ("group", "account"),
    ("time", "time"),
    ("partition", "queue"),
    ("queue", "queue"),
    ("qos", "queue"),
    ("option", "directives"),
    ("feature", "directives"),
    ("node", "nodes` or `ranks"),
    ("processor", "nodes` or `ranks"),
    ("cpu", "nodes` or `ranks"),
];

/// What has been found at all sites so far.
#[derive(Default)]
struct Findings {
    /// It has nothing of the jobs' commands, the profiles' `setup` or the coupling file.
    report: String,
    /// What must not stand in the report, each with the word that replaces it.
    private: Vec<(String, &'static str)>,
    faults: usize,
}

/// If there is a time to `wait` for it, a short job is run at each site too.
pub fn doctor(path: &Path, wait: Option<Duration>) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let in_file =
        if plan.coupling.exists() { slabwire_tools::settings_in(&plan.coupling)? } else { Vec::new() };
    let mut findings = Findings::default();
    for account in plan.jobs.iter().filter_map(|job| job.account.as_ref()) {
        // The folders of Frontier and JUWELS have these forms of it.
        let forms = [account.clone(), account.to_lowercase(), format!("c{account}")];
        findings.private.extend(forms.map(|form| (form, "ACCOUNT")));
    }
    findings.note(&format!("slabwire {} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH));
    let mut logins = Vec::from_iter(plan.sites.iter().map(|site| Login::new(site, false)));
    for login in &mut logins {
        println!("At {}:", login.site.name);
        findings.private.extend(login.user.clone().map(|user| (user, "USER")));
        if let Err(error) = findings.check_site(&plan, login, &in_file) {
            findings.fail("the login", &format!("{error:#}"), "");
        }
    }
    match wait {
        _ if plan.uses_files()? => println!("The jobs are coupled through files, so they need no way out."),
        Some(wait) if findings.faults == 0 => match way_out::try_jobs(&plan, &mut logins, wait) {
            Ok(outcomes) => {
                outcomes.into_iter().for_each(|(site, outcome)| findings.add_outcome(&site, outcome))
            }
            Err(error) => {
                let remedy =
                    "Change `queue` of the site's first job to one that takes one node for one minute.";
                findings.fail("the job of one minute", &format!("{error:#}"), remedy)
            }
        },
        Some(_) => println!("No job is tried until these faults are mended."),
        None => println!("To try the way out of a compute node with a job of one minute, add --job."),
    }
    println!(
        "\nA report that you can send us, to mend a profile. It has no secret, account or user name.\n\n{}",
        findings.scrubbed()
    );
    anyhow::ensure!(findings.faults == 0, "{} of the checks failed; see above", findings.faults);
    Ok(())
}

impl Findings {
    fn check_site(&mut self, plan: &Plan, login: &mut Login, in_file: &[String]) -> anyhow::Result<()> {
        let site = login.site.clone();
        let profile = &site.profile;
        let at_site = |key: &str| format!("Change `{key}` in [site.{}].", site.name);
        let in_profile = |key: &str| format!("Change `{key}` in the profile of [site.{}].", site.name);
        let mut check =
            |name: &str, variables: Value| login.attempt("checks", name, context! { profile, ..variables });
        self.note(&format!(
            "At {}, with the profile of {} ({:?}):",
            site.name, profile.description, profile.scheduler
        ));

        let user = check("user", context! {})?.answer;
        self.private.push((user, "USER"));
        self.pass("the login");
        check("facts", context! {})?.answer.lines().for_each(|line| self.note(&format!("    {line}")));

        let version = check("version", context! {})?;
        if self.judge(format!("the installation {}", version.answer).trim_end(), &version, &at_site("prefix"))
            && !version.answer.ends_with(env!("CARGO_PKG_VERSION"))
        {
            println!(
                "    This machine has {}. The two work together, for all that the older can do.",
                env!("CARGO_PKG_VERSION")
            );
        }
        self.judge("the folder", &check("folder", context! {})?, &at_site("folder"));
        for (name, key) in [("queue", "scheduler"), ("modules", "modules"), ("setup", "setup")] {
            if !self.judge(&format!("the {name}"), &check(name, context! {})?, &in_profile(key)) {
                return Ok(());
            }
        }
        for job in plan.jobs.iter().filter(|job| job.site == site.name) {
            let name = &job.name;
            let launcher = job.launcher(profile)?.split_whitespace().next().map(str::to_owned);
            // Fujitsu's launcher is only on the compute nodes.
            if let Some(program) = launcher.filter(|_| profile.scheduler != Scheduler::Tcs) {
                self.judge(
                    &format!("the launcher of {name}"),
                    &check("program", context! { program })?,
                    &in_profile("launcher"),
                );
            }
            let program = job.command[0].to_string_lossy();
            let remedy = format!("Change `command` of the job {name}, or `prefix` in [site.{}].", site.name);
            self.judge(&format!("the program of {name}"), &check("program", context! { program })?, &remedy);

            let planned = PlanContext {
                hub: "",
                page_hub: "",
                prefix: site.prefix.as_deref(),
                keep_for: &plan.keep_for,
            };
            let script =
                check("script", context! { script => job.script(profile, in_file, Some(planned))? })?;
            self.judge(
                &format!("the script of {name}{}", script.answer),
                &script,
                &remedy_for_refusal(job, &script.complaint),
            );
        }
        Ok(())
    }

    fn add_outcome(&mut self, site: &str, Outcome { verdict, details }: Outcome) {
        self.tell(&format!("From a compute node at {site}:"));
        match verdict {
            Ok(way) => {
                self.pass(way);
                details.lines().for_each(|line| self.note(&format!("    {line}")));
            }
            Err((what, remedy)) => self.fail(what, &details, &remedy),
        }
    }

    fn judge(&mut self, what: &str, reply: &Reply, remedy: &str) -> bool {
        if reply.has_succeeded {
            self.pass(what);
        } else {
            self.fail(what, &reply.complaint, remedy);
        }
        reply.has_succeeded
    }

    fn pass(&mut self, what: &str) {
        self.tell(&format!("  ok     {what}"));
    }

    fn fail(&mut self, what: &str, why: &str, remedy: &str) {
        self.faults += 1;
        self.tell(&format!("  FAILS  {what}"));
        why.lines().chain(remedy.lines()).for_each(|line| self.tell(&format!("         {line}")));
    }

    fn tell(&mut self, line: &str) {
        println!("{line}");
        self.note(line);
    }

    fn note(&mut self, line: &str) {
        let _ = writeln!(self.report, "{line}");
    }

    /// Replaces whole words only, so that a short name leaves other words alone.
    fn scrubbed(&self) -> String {
        let mut report = self.report.clone();
        for (private, stand_in) in self.private.iter().filter(|(private, _)| !private.is_empty()) {
            let starts = Vec::from_iter(report.match_indices(private).map(|(start, _)| start));
            for start in starts.into_iter().rev() {
                let end = start + private.len();
                if !report[..start].ends_with(char::is_alphanumeric)
                    && !report[end..].starts_with(char::is_alphanumeric)
                {
                    report.replace_range(start..end, stand_in);
                }
            }
        }
        report
    }
}

fn remedy_for_refusal(job: &Job, complaint: &str) -> String {
    let complaint = complaint.to_lowercase();
    let key =
        KEYS_BY_WORD.iter().find(|(word, _)| complaint.contains(word)).map_or("directives", |(_, key)| key);
    format!("Change `{key}` of the job {}.", job.name)
}
