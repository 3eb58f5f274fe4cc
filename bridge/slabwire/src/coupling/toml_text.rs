//! What the coupling file and the tuned file have in common.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use toml::Value;

/// A real one has a few hundred bytes. The limit turns away a data file that was named by mistake.
pub(super) const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read_text(path: &Path) -> std::io::Result<String> {
    std::io::read_to_string(File::open(path)?.take(MAX_BYTES + 1))
}

/// A value as it would be written in the environment.
pub(super) fn spelling(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(spelling).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
