//! Coupled batch jobs: site profiles, job scripts, and plans that are submitted over ssh.

pub mod doctor;
mod login;
mod plan;
mod profile;
pub mod queue;
mod quoting;
pub mod script;
pub mod submit;
mod templates;
mod toml_file;
pub mod tunnel;
mod way_out;

pub use plan::is_plan;
pub use profile::list as list_profiles;
