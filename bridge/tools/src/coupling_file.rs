//! Makes and inspects coupling files.

use std::path::{Path, PathBuf};

use slabwire::Result;
use slabwire::raw::Coupling;

/// Writes a new coupling file.
pub fn init(path: &Path, hub: Option<&str>, keep_for: &[String]) -> Result<()> {
    Coupling::create(path, hub, keep_for)
}

/// Checks a coupling file, and returns the names of the settings that it has.
pub fn settings_in(path: &Path) -> Result<Vec<String>> {
    Coupling::load(path, &[])?;
    let table: Option<toml::Table> = std::fs::read_to_string(path).ok().and_then(|text| text.parse().ok());
    Ok(table.into_iter().flatten().map(|(name, _)| name).collect())
}

/// Returns whether the coupling's settings name a hub.
pub fn has_hub(path: &Path) -> Result<bool> {
    Coupling::load(path, &[]).map(|coupling| coupling.settings.has_hub())
}

/// Saves what `slabwire tune` has found. Returns the file's path, and those of the settings that the coupling file or
/// the environment overrides.
pub fn save_tuned<'a>(path: &Path, found: &[(&'a str, String)]) -> Result<(PathBuf, Vec<&'a str>)> {
    let saved = Coupling::load(path, &[])?.save_tuned(found)?;
    let in_force = Coupling::load(path, &[])?.settings;
    let is_overridden = |(name, value): &&(&str, String)| {
        let mut tuned = in_force.clone();
        tuned.set(name, value, "").is_ok()
            && tuned != in_force
            && (*name != "transport" || in_force.transport.is_some())
    };
    Ok((saved, found.iter().filter(is_overridden).map(|(name, _)| *name).collect()))
}

/// The folder that would carry connections with `transport = "files"`.
pub fn exchange_of(path: &Path) -> Result<PathBuf> {
    Ok(Coupling::load(path, &[("transport".into(), "files".into())])?.settings.exchange.unwrap_or_default())
}

/// Whether it says `transport = "files"`.
pub fn uses_files(path: &Path) -> Result<bool> {
    Ok(Coupling::load(path, &[])?.settings.transport == Some(slabwire_link::Transport::Files))
}
