//! Runs the steps of `steps.j2` at a site, through the user's own ssh. One login carries all the steps of a command.
//!
//! So a second factor is asked for once, and all steps run on one login node, even where ssh may not multiplex.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::Context;
use minijinja::{Value, context};

use super::plan::Site;
use super::quoting::{quote, quote_path};
use super::templates::templates;

/// Any login shell can run this. Many sites put the scheduler on the PATH only in a login. The `exec` keeps what that has
/// exported, but neither its options nor its logout file.
const REMOTE_SHELL: &str = "bash -l -c 'exec bash --norc -s'";

/// No more than this is read of what a step or a login script prints.
const MAX_OUTPUT: u64 = 64 << 20;

/// A shell on one site's login node. It logs in when the first step is run, and out when it is dropped.
pub struct Login {
    pub site: Site,
    /// The host name that ssh dials, which is often the only one that the outside knows.
    pub dialled_host: Option<String>,
    /// The name that ssh logs in under.
    pub user: Option<String>,
    /// The options that ssh is given.
    options: Vec<String>,
    is_dry_run: bool,
    shell: Option<Shell>,
    has_failed: bool,
}

/// What a step has printed.
#[derive(Default)]
pub struct Reply {
    pub has_succeeded: bool,
    pub answer: String,
    /// Its standard error.
    pub complaint: String,
}

struct Shell {
    process: LoggedIn,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// A random word that ends each part of a reply.
    marker: String,
}

/// Dropping it ends the login.
pub struct LoggedIn(Child);

impl Login {
    /// Reads the user's ssh settings with `ssh -G`, even in a dry run, and adds timeouts if they have none.
    pub fn new(site: &Site, is_dry_run: bool) -> Self {
        let asked = site.ssh.as_ref().and_then(|host| Command::new("ssh").args(["-G", host]).output().ok());
        let settings = asked.map(|output| output.stdout).unwrap_or_default();
        let settings = String::from_utf8_lossy(&settings);
        let value = |name: &str| settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let liveness = (value("serveraliveinterval") == Some("0")).then_some("-oServerAliveInterval=20");
        let timeout = (value("connecttimeout") == Some("none")).then_some("-oConnectTimeout=60");
        Self {
            site: site.clone(),
            dialled_host: value("hostname").map(str::to_owned),
            user: value("user").map(str::to_owned),
            options: ["-T"].into_iter().chain(liveness).chain(timeout).map(str::to_owned).collect(),
            is_dry_run,
            shell: None,
            has_failed: false,
        }
    }

    /// Runs a step, and returns what it prints. A dry run shows the step instead, and returns an empty text.
    pub fn run(&mut self, step: &str, variables: Value) -> anyhow::Result<String> {
        let Reply { has_succeeded, answer, complaint } = self.attempt("steps", step, variables)?;
        let complaint = if complaint.is_empty() && !has_succeeded { "it gave no reason" } else { &complaint };
        anyhow::ensure!(has_succeeded, "the step {step:?} failed at {}: {complaint}", self.site.name);
        complaint.lines().for_each(|line| eprintln!("{}: {line}", self.site.name));
        Ok(answer)
    }

    /// Copies a script to the site, where it appears whole and only its owner can read it.
    pub fn copy(&mut self, name: &str, text: &str) -> anyhow::Result<()> {
        self.copy_as(name, text.as_bytes(), text, false)
    }

    /// As `copy`, but a dry run prints `shown` in place of the bytes. If it `is_kept`, an earlier version that differs stays beside it.
    pub fn copy_as(&mut self, name: &str, bytes: &[u8], shown: &str, is_kept: bool) -> anyhow::Result<()> {
        let content = if self.is_dry_run { "CONTENT".into() } else { quote(bytes) };
        self.run("copy", context! { name, is_kept, content })?;
        if self.is_dry_run {
            writeln!(std::io::stdout(), "# CONTENT stands for:\n{shown}END\n")?;
        }
        Ok(())
    }

    /// Runs a step of a template. Only the loss of the login is an error.
    pub fn attempt(&mut self, template: &str, step: &str, variables: Value) -> anyhow::Result<Reply> {
        let Site { name, folder, owner, jobs, profile, prefix, .. } = &self.site;
        let prefix = prefix.as_deref().map(quote_path);
        let variables = context! { step, site => name, folder, owner, prefix, jobs, scheduler => profile.scheduler, ..variables };
        let script = templates()?.get_template(template)?.render(variables)?;
        if self.is_dry_run {
            let command = self.command();
            let words = std::iter::once(command.get_program()).chain(command.get_args());
            let words = Vec::from_iter(words.map(|word| quote(word.as_encoded_bytes()))).join(" ");
            writeln!(std::io::stdout(), "# {name}: {step}, in the shell of: {words}\n{script}")?;
            return Ok(Reply { has_succeeded: true, ..Reply::default() });
        }
        let reply = self.shell()?.run(&script);
        self.has_failed = reply.is_err();
        reply
            .with_context(|| format!("the login at {} ended in the step {step:?}; try again", self.site.name))
    }

    /// Joins the login's input and output to a TCP connection from the login node to `address`.
    pub fn into_tunnel(
        mut self,
        address: &str,
    ) -> anyhow::Result<(ChildStdin, impl Read + Send + use<>, LoggedIn)> {
        let (host, port) = slabwire_tools::split_host_port(address)?;
        let socket = quote(format!("/dev/tcp/{host}/{port}").as_bytes());
        let name = self.site.name.clone();
        let Shell { input, marker, .. } = self.shell()?;
        // Bash reads no further than the line that it runs, so what follows this one reaches `cat`.
        writeln!(
            input,
            "exec 4<>{socket} 5<&0 && echo {marker} && {{ cat <&5 >&4 & cat <&4; kill $!; }} 2>/dev/null; exit"
        )?;
        let mut shell = self.shell.take().context("the login has ended")?;
        shell.read_part().with_context(|| {
            format!("the hub at {name} does not answer; see `slabwire logs` with the job hub")
        })?;
        Ok((shell.input, shell.output, shell.process))
    }

    /// A login that has failed is not tried again, since sites lock out users whose logins keep failing.
    fn shell(&mut self) -> anyhow::Result<&mut Shell> {
        let Site { name, ssh, .. } = &self.site;
        anyhow::ensure!(!self.has_failed, "there is no login at {name} any more; try again");
        let shell = match self.shell.take() {
            Some(shell) => shell,
            None => {
                self.has_failed = true;
                let host = ssh.as_deref().unwrap_or_default();
                let remedy =
                    format!("check that `ssh {host}` works and finds bash, or change `ssh` in [site.{name}]");
                Shell::start(self.command()).with_context(|| format!("cannot log in at {name}; {remedy}"))?
            }
        };
        self.has_failed = false;
        Ok(self.shell.insert(shell))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(if self.site.ssh.is_some() { "ssh" } else { "bash" });
        match &self.site.ssh {
            Some(host) => command.args(&self.options).args([host, REMOTE_SHELL]),
            None => command.args(["--norc", "-s"]),
        };
        command
    }
}

impl Shell {
    fn start(mut command: Command) -> anyhow::Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = LoggedIn(spawned.context("cannot run ssh; install OpenSSH's client")?);
        let (input, output) =
            process.0.stdin.take().zip(process.0.stdout.take()).context("ssh has no pipes")?;
        let marker = format!("slabwire-{:032x}", fastrand::u128(..));
        let mut shell = Self { process, input, output: BufReader::new(output), marker };
        // A trace would show the secret. What comes before the marker is from the user's login scripts.
        writeln!(shell.input, "set +eux; exec 3>&1; printf '\\n%s\\n' {}", shell.marker)?;
        shell.read_part()?;
        Ok(shell)
    }

    fn run(&mut self, script: &str) -> anyhow::Result<Reply> {
        let marker = &self.marker;
        // A step may have lines from the user's profile. As one word, even a faulty one cannot swallow what follows.
        writeln!(self.input, "complaint=$(eval {} 2>&1 >&3 3>&- </dev/null)", quote(script.as_bytes()))?;
        writeln!(self.input, "printf '\\n%s\\n' {marker} $? {marker} \"$complaint\" {marker}")?;
        let answer = self.read_part()?;
        let has_succeeded = self.read_part()?.trim() == "0";
        Ok(Reply { has_succeeded, answer, complaint: self.read_part()?.trim().to_owned() })
    }

    /// Reads up to the next line that is the marker.
    fn read_part(&mut self) -> anyhow::Result<String> {
        let mut output = (&mut self.output).take(MAX_OUTPUT);
        let mut part = Vec::new();
        loop {
            let start = part.len();
            anyhow::ensure!(output.read_until(b'\n', &mut part)? > 0, "its output has ended");
            if part[start..].trim_ascii_end() == self.marker.as_bytes() {
                return Ok(String::from_utf8_lossy(&part[..start]).trim_end().to_owned());
            }
        }
    }
}

impl Drop for LoggedIn {
    /// No step is running by now, and what the steps have started no longer depends on the login.
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
