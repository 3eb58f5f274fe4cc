//! The library's log, on standard error. It has a subscriber of its own, and leaves the program's alone.

use std::sync::LazyLock;

use tracing::Dispatch;
use tracing::dispatcher::DefaultGuard;
use tracing_subscriber::EnvFilter;

use super::standard_streams::StandardError;

const DEFAULT_FILTER: &str = "slabwire=warn,slabwire::notice=info,slabwire_link::hub=info";

static LOG: LazyLock<Dispatch> = LazyLock::new(|| {
    let filter = EnvFilter::new(std::env::var("SLABWIRE_LOG").unwrap_or_else(|_| DEFAULT_FILTER.to_owned()));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| StandardError)
        .log_internal_errors(false)
        .finish()
        .into()
});

/// Sends this thread's events to the library's log until the guard is dropped.
pub fn enter() -> DefaultGuard {
    tracing::dispatcher::set_default(&LOG)
}
