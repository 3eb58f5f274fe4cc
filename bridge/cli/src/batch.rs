//! Coupled batch jobs: site profiles, job scripts, and plans that are submitted over ssh.

mod login;
mod plan;
mod profile;
pub mod queue;
pub mod script;
pub mod submit;

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::de::DeserializeOwned;

pub use plan::is_plan;
pub use profile::list as list_profiles;

/// The largest plan or profile that is read. A real one has a few hundred bytes.
const MAX_BYTES: u64 = 1 << 20;

/// Loads the templates of the job scripts, and of the commands that run on login nodes.
fn templates() -> anyhow::Result<Environment<'static>> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.add_filter("quote", |word: &str| quote(word.as_bytes()));
    templates.add_template("job", include_str!("../templates/job.j2"))?;
    templates.add_template("hub", include_str!("../templates/hub.j2"))?;
    templates.add_template("queue", include_str!("../templates/queue.j2"))?;
    templates.add_template("steps", include_str!("../templates/steps.j2"))?;
    Ok(templates)
}

/// Quotes bytes as one word for bash. Control characters are spelt out, since schedulers refuse a script that
/// contains some of them.
fn quote(word: &[u8]) -> String {
    let text = str::from_utf8(word).ok().filter(|text| !text.contains(char::is_control));
    match text.and_then(|text| shlex::try_quote(text).ok()) {
        Some(quoted) if !quoted.contains(['"', '\\']) => quoted.into_owned(),
        Some(_) => format!("'{}'", text.unwrap_or_default().replace('\'', r"'\''")),
        None => format!("$'{}'", word.escape_ascii()),
    }
}

/// Quotes a path at a site as one word for bash. The path may start from `~`, or from a variable such as `$SCRATCH`.
fn quote_path(path: &str) -> String {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let variable = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])).filter(is_name);
    match variable.or((first == "~").then_some("HOME")) {
        Some(name) if rest.is_empty() => format!("\"${{{name}:?}}\""),
        Some(name) => format!("\"${{{name}:?}}\"{}", quote(rest.as_bytes())),
        None => quote(path.as_bytes()),
    }
}

/// Reads a TOML file. No error quotes a line of it, since it may be a coupling file that was named by mistake, and
/// those hold a secret.
fn read<T: DeserializeOwned>(what: &str, path: &Path) -> anyhow::Result<T> {
    let shown = path.display();
    let text = std::fs::File::open(path).and_then(|file| std::io::read_to_string(file.take(MAX_BYTES + 1)));
    let text = text.with_context(|| {
        format!("cannot read the {what} {shown}; check the path, and that it is saved as UTF-8")
    })?;
    anyhow::ensure!(text.len() as u64 <= MAX_BYTES, "{shown} is larger than 1 MiB, so it is no {what}");
    let text = text.replace("\r\n", "\n");
    toml::from_str(&text).map_err(|error| {
        let line = 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        anyhow::anyhow!("the {what} {shown} is wrong at line {line}: {}", error.message().trim())
    })
}
