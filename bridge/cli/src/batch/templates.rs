//! The Jinja templates from which scripts are made.

use minijinja::{AutoEscape, Environment, UndefinedBehavior};

use super::quoting::quote;

/// Loads the templates of the job scripts, and of the commands that run on login nodes.
pub fn templates() -> anyhow::Result<Environment<'static>> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.add_filter("quote", |word: &str| quote(word.as_bytes()));
    templates.add_template("job", include_str!("../../templates/job.j2"))?;
    templates.add_template("hub", include_str!("../../templates/hub.j2"))?;
    templates.add_template("queue", include_str!("../../templates/queue.j2"))?;
    templates.add_template("steps", include_str!("../../templates/steps.j2"))?;
    templates.add_template("checks", include_str!("../../templates/checks.j2"))?;
    templates.add_template("way-out", include_str!("../../templates/way-out.j2"))?;
    Ok(templates)
}
