//! Runs the steps of `steps.j2` at a site, through the user's own ssh.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::Context;
use minijinja::{Value, context};

use super::plan::Site;
use super::quoting::{quote, quote_path};
use super::templates::templates;

/// Each step prints this line before its answer. Anything earlier comes from the user's login scripts.
const MARKER: &str = "slabwire-answers";

/// Runs commands on one site's login node.
pub struct Login<'a> {
    pub site: &'a Site,
    /// The ssh command with its options, but without the host.
    ssh: Vec<String>,
    is_dry_run: bool,
}

impl<'a> Login<'a> {
    /// Reads the user's ssh settings with `ssh -G`, even in a dry run, and adds the options that they lack. All
    /// commands then share one connection, so a second factor is asked for once, and all reach the same login node.
    pub fn new(site: &'a Site, is_dry_run: bool) -> Self {
        let mut ssh = vec!["ssh".to_owned()];
        if let Some(host) = &site.ssh {
            let settings = Command::new("ssh")
                .args(["-G", host])
                .output()
                .map(|output| output.stdout)
                .unwrap_or_default();
            let settings = String::from_utf8_lossy(&settings);
            let has = |start: &str| settings.lines().any(|line| line.starts_with(start));
            let options = if !has("controlpath ") {
                let folder = if std::env::var_os("XDG_RUNTIME_DIR").is_some() {
                    "${XDG_RUNTIME_DIR}"
                } else {
                    "~/.ssh"
                };
                vec![
                    "ControlMaster=auto".to_owned(),
                    format!("ControlPath={folder}/slabwire-%C"),
                    "ControlPersist=10m".to_owned(),
                ]
            } else {
                Vec::from_iter(has("controlpersist no").then(|| "ControlPersist=10m".to_owned()))
            };
            let liveness = has("serveraliveinterval 0").then(|| "ServerAliveInterval=20".to_owned());
            let timeout = has("connecttimeout none").then(|| "ConnectTimeout=60".to_owned());
            ssh.extend(
                options.into_iter().chain(liveness).chain(timeout).map(|option| format!("-o{option}")),
            );
        }
        Self { site, ssh, is_dry_run }
    }

    /// Returns an ssh command that reaches the site, or `None` if the site is this machine.
    pub fn ssh(&self, options: &[&str]) -> Option<Command> {
        let mut command = Command::new(&self.ssh[0]);
        command.args(&self.ssh[1..]).args(options).arg(self.site.ssh.as_ref()?);
        Some(command)
    }

    /// Runs a step, and returns what it prints. A dry run shows the step instead, and returns an empty text.
    pub fn run(&self, step: &str, variables: Value) -> anyhow::Result<String> {
        self.run_with(step, variables, b"", "")
    }

    /// Copies a file to the site, where it appears whole and only its owner can read it. If it is private, a dry run
    /// does not show its content, and an earlier version that differs is kept beside it.
    pub fn copy(&self, name: &str, bytes: &[u8], is_private: bool) -> anyhow::Result<()> {
        let shown = if is_private {
            format!("(the bytes of {name})\n").into()
        } else {
            String::from_utf8_lossy(bytes)
        };
        self.run_with("copy", context! { name, is_kept => is_private }, bytes, &shown).map(drop)
    }

    /// Runs a step that reads `data` from its standard input. A dry run prints `shown` in place of the data.
    pub fn run_with(&self, step: &str, variables: Value, data: &[u8], shown: &str) -> anyhow::Result<String> {
        let Site { name, folder, owner, jobs, profile, .. } = self.site;
        let prefix = self.site.prefix.as_deref().map(quote_path);
        let variables = context! { step, marker => MARKER, folder, owner, prefix, jobs, scheduler => profile.scheduler, ..variables };
        let script = templates()?.get_template("steps")?.render(variables)?;
        // A remote site gets a login shell, since many sites put the scheduler on the PATH only there.
        let mut command = self.ssh(&["-T"]).unwrap_or_else(|| Command::new("env"));
        command.arg("bash").args(self.site.ssh.as_ref().map(|_| "-l")).arg("-s");
        if self.is_dry_run {
            let words = std::iter::once(command.get_program())
                .chain(command.get_args())
                .map(|word| quote(word.as_encoded_bytes()));
            writeln!(
                std::io::stdout(),
                "# {name}: {step}\n{} <<'END'\n{script}{shown}END\n",
                Vec::from_iter(words).join(" ")
            )?;
            return Ok(String::new());
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run ssh; install OpenSSH's client")?;
        // The write fails if the shell has ended early, which its exit status reports below.
        let _ = child.stdin.take().map(|mut input| input.write_all(&[script.as_bytes(), data].concat()));
        let output = child.wait_with_output()?;
        match (String::from_utf8_lossy(&output.stdout).split_once(&format!("{MARKER}\n")), &self.site.ssh) {
            (Some((_, answer)), _) if output.status.success() => Ok(answer.trim_end().to_owned()),
            (None, Some(host)) => anyhow::bail!("cannot log in at {name}; check that `ssh {host}` works"),
            _ => anyhow::bail!("the step {step:?} failed at {name}; see its words above"),
        }
    }
}
