//! Reads the TOML files of plans and site profiles.

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use serde::de::DeserializeOwned;

/// The largest plan or profile that is read. A real one has a few hundred bytes.
const MAX_BYTES: u64 = 1 << 20;

/// Reads a TOML file. No error quotes a line of it, since it may be a coupling file that was named by mistake, and
/// those hold a secret.
pub fn read<T: DeserializeOwned>(what: &str, path: &Path) -> anyhow::Result<T> {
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
