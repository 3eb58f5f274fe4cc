//! What may name a variable, an attribute or a job.

use crate::{Error, Result};

/// The longest name, in bytes. It keeps a rank's layout well within a frame.
const MAX_NAME: usize = 256;

/// Checks a name that a user has given. `what` is the kind of thing that is named, such as "a variable".
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=MAX_NAME).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:.300?} cannot name {what}; use 1 to {MAX_NAME} bytes, none of them NUL"
    )))
}

/// Checks a job's name. The rules are stricter, since it becomes a file's name and appears in comma-separated lists.
pub fn check_job_name(job: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    if (1..=64).contains(&job.len()) && job.chars().all(allowed) && !job.starts_with('.') {
        return Ok(());
    }
    Err(format!(
        "{job:?} cannot name a job; use up to 64 letters, digits, '_', '-' and '.', and no '.' first"
    ))
}
