//! What `slabwire tune` has found, in a file beside the coupling file. It stands in for the defaults.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use slabwire_link::Transport;

use super::toml_text::{read_text, spelling};
use crate::settings::Settings;
use crate::{Error, Result};

const FORMAT: i64 = 1;

/// In a shared folder anyone could plant this file, so it holds nothing that runs a command or weakens a link.
const TUNABLE: [&str; 4] = ["transport", "links", "chunk_size", "packet_size"];

/// The coupling file's path is canonical.
pub(crate) fn path(coupling_file: &Path) -> PathBuf {
    coupling_file.with_extension("tuned.toml")
}

/// Reads the tuned settings beside the coupling file. If there are none, it returns the defaults.
pub(crate) fn load(coupling_file: &Path) -> Result<Settings> {
    let path = path(coupling_file);
    let mut settings = Settings::default();
    let bad = |problem: &dyn std::fmt::Display| {
        Error::Config(format!(
            "cannot use {} ({problem}); delete it, or run `slabwire tune` again",
            path.display()
        ))
    };
    let mut table: toml::Table = match read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(settings),
        text => text
            .map_err(|error| bad(&error))?
            .parse()
            .map_err(|error: toml::de::Error| bad(&error.message()))?,
    };
    if table.remove("format") != Some(FORMAT.into()) {
        return Err(bad(&format!("it does not have format = {FORMAT}")));
    }
    if let Some(name) = table.keys().find(|name| !TUNABLE.contains(&name.as_str())) {
        return Err(bad(&format!("{name:?} belongs in the coupling file")));
    }
    for (name, value) in &table {
        settings.set(name, &spelling(value), &format!("in {}", path.display()))?;
    }
    // The other transport is still tried if this one is blocked.
    settings.prefers_tcp = settings.transport.take() == Some(Transport::Tcp);
    Ok(settings)
}

/// Jobs that start meanwhile see the old file or the new one.
pub(crate) fn save(coupling_file: &Path, settings: &[(&str, String)]) -> Result<PathBuf> {
    let mut text = format!(
        "# From `slabwire tune`. The coupling file and the environment override it.\nformat = {FORMAT}\n"
    );
    text.extend(settings.iter().map(|(name, value)| format!("{name} = {}\n", toml::Value::from(&**value))));
    let path = path(coupling_file);
    let written = tempfile::NamedTempFile::new_in(path.with_file_name("")).and_then(|mut draft| {
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(&path)?)
    });
    written.map_err(|error| {
        Error::Config(format!(
            "cannot write {} ({error}); put the settings in the coupling file",
            path.display()
        ))
    })?;
    Ok(path)
}
