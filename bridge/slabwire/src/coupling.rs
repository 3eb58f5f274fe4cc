//! The coupling file: all that the jobs of a coupling share.

mod toml_text;
mod tuned;

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use slabwire_link::{Config, Endpoint, Routing, Secret, Transport, folder_beside};
use toml::Value;
use toml_text::{MAX_BYTES, read_text, spelling};

use crate::settings::Settings;
use crate::{Error, Result};

const FORMAT: i64 = 1;

#[derive(Debug, Clone)]
pub struct Coupling {
    /// The path is absolute and free of links, so that jobs agree on the folder beside it wherever they run.
    pub path: PathBuf,
    pub secret: Secret,
    pub settings: Settings,
}

impl Coupling {
    /// Reads the file, and lays the environment and then `arguments` over its settings.
    pub fn load(path: &Path, arguments: &[(String, String)]) -> Result<Self> {
        let shown = path.display();
        let unreadable = |error: std::io::Error| {
            let remedy = match error.kind() {
                ErrorKind::NotFound => {
                    format!("make one with `slabwire init {shown}`, or copy the other job's")
                }
                ErrorKind::InvalidData => "save it as UTF-8 text".to_owned(),
                _ => "check the path and its permissions".to_owned(),
            };
            Error::Config(format!("cannot read the coupling file {shown} ({error}); {remedy}"))
        };
        let text = read_text(path).map_err(unreadable)?;
        let canonical = path.canonicalize().map_err(unreadable)?;
        let (secret, mut settings) = parse(&text, path, tuned::load(&canonical)?)?;
        settings.set_from_environment(crate::launcher::environment())?;
        for (name, value) in arguments {
            settings.set(name, value, "in the arguments")?;
        }
        settings.spool = settings.spool.map(|spool| canonical.with_file_name(spool));
        settings.exchange = settings.exchange.map(|exchange| canonical.with_file_name(exchange));
        match settings.transport {
            Some(Transport::Files) => {
                settings.exchange.get_or_insert_with(|| folder_beside(&canonical));
                // Jobs that share a folder meet there, and may have no way to a hub.
                settings.hubs.clear();
                settings.via = None;
                settings.routing = Routing::Auto;
            }
            Some(_) => settings.exchange = None,
            None => {}
        }
        Ok(Self { path: canonical, secret, settings })
    }

    /// Writes a file with a new secret, for its owner's eyes only. Never overwrites.
    pub fn create(path: &Path, hub: Option<&str>, keep_for: &[String]) -> Result<()> {
        let mut settings = Settings::default();
        settings.set("hub", hub.unwrap_or_default(), "in the arguments")?;
        settings.set("keep_for", &keep_for.join(","), "in the arguments")?;
        let mut text = format!(
            "# A Slabwire coupling. Give every job and hub a copy, and nobody else: the secret is their key.\n\
             format = {FORMAT}\nsecret = \"{}\"\n",
            Secret::generate()?.to_hex()
        );
        if let Some(hub) = hub {
            text += &format!("hub = {}\n", Value::from(hub));
        }
        if !keep_for.is_empty() {
            text += &format!("keep_for = {}\n", Value::from(keep_for.to_vec()));
        }
        let written = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        written.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
            Error::Config(match error.kind() {
                ErrorKind::AlreadyExists => {
                    format!("{} already exists; use it, or choose another name", path.display())
                }
                _ => format!(
                    "cannot create {} ({error}); choose a folder that you can write to",
                    path.display()
                ),
            })
        })
    }

    /// Saves what `slabwire tune` has found beside the coupling file, and returns where.
    pub fn save_tuned(&self, found: &[(&str, String)]) -> Result<PathBuf> {
        tuned::save(&self.path, found)
    }

    /// Opens this process's socket. Must be called within a tokio runtime.
    pub fn bind(&self) -> Result<Endpoint> {
        Ok(Endpoint::bind(self.link_config())?)
    }

    pub fn link_config(&self) -> Config {
        let Settings { interface, peer_timeout, transport, routing, hubs, proxy, via, .. } =
            self.settings.clone();
        let secret = self.secret.clone();
        let window = self.settings.memory.for_links();
        Config {
            secret,
            interface,
            port: 0,
            peer_timeout,
            window,
            transport,
            exchange: self.settings.exchange.clone(),
            stack_size: crate::host::threads::stack_size(),
            prefers_tcp: self.settings.prefers_tcp || !self.settings.encrypt,
            links: self.settings.links,
            is_clear: !self.settings.encrypt,
            max_rate: self.settings.max_rate,
            flows: self.settings.ranks,
            routing,
            hubs,
            proxy,
            via,
            is_hub: false,
            has_gateway: false,
        }
    }
}

/// No error quotes a line of the file, since that line may hold the secret.
pub fn parse(text: &str, path: &Path, mut settings: Settings) -> Result<(Secret, Settings)> {
    let shown = path.display();
    let bad = |problem: String| Error::Config(format!("the coupling file {shown} {problem}"));
    if text.len() as u64 > MAX_BYTES {
        return Err(bad("is larger than 1 MiB; name the file that `slabwire init` wrote".into()));
    }
    let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        bad(format!(
            "is not TOML at line {line} ({}); a setting looks like memory = \"2 GiB\"",
            error.message().trim()
        ))
    })?;
    match table.remove("format") {
        Some(Value::Integer(FORMAT)) => {}
        Some(other) if !other.is_integer() => {
            return Err(bad(format!("has format = {other}; write format = {FORMAT}")));
        }
        Some(other) => {
            return Err(bad(format!(
                "has format = {other}, but this release reads {FORMAT}; upgrade Slabwire"
            )));
        }
        None => return Err(bad("has no `format` line; make a coupling file with `slabwire init`".into())),
    }
    let secret = table.remove("secret").and_then(|secret| Secret::from_hex(secret.as_str()?.trim()));
    let secret = secret
        .ok_or_else(|| bad("has no `secret` of 64 hexadecimal digits; copy the file again, whole".into()))?;
    for (name, value) in &table {
        settings.set(name, &spelling(value), &format!("in {shown}"))?;
    }
    Ok((secret, settings))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, path: &Path) -> Result<(Secret, Settings)> {
        super::parse(text, path, Settings::default())
    }

    fn file(rest: &str) -> String {
        format!("format = 1\nsecret = \"{}\"\n{rest}\n", "5e".repeat(32))
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let clean = file("keep_for = [\"a\", \"b\"]\nlinger = 2");
        let saved = format!("\u{feff}{}", clean.replace('\n', " \r\n"));
        assert_eq!(parse(&saved, Path::new("x")), parse(&clean, Path::new("x")));
        assert_eq!(parse(&clean, Path::new("x")).unwrap().1.keep_for, ["a", "b"]);
    }

    #[test]
    fn a_malformed_file_is_explained_without_showing_the_secret() {
        for (text, expected) in [
            (file("").replace("5e\"", "5e"), "line 2"),
            (file("").replace("5e\"", "\""), "64 hexadecimal digits"),
            (file("").replace("= 1", "= 2"), "format = 2"),
            (file("memry = \"1 GiB\""), "did you mean \"memory\""),
            (String::new(), "slabwire init"),
        ] {
            let error = parse(&text, Path::new("run.toml")).unwrap_err().to_string();
            assert!(
                error.contains(expected) && error.contains("run.toml") && !error.contains("5e5e"),
                "{error}"
            );
        }
    }
}
