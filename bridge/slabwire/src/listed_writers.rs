//! Follows which writers a coupling has, for a program that reads from many.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use slabwire_data::{Error, Result, check_job_name};
use slabwire_link::{Directory, Links};

use crate::Options;
use crate::host::log;
use crate::shell::runtime;

/// Hands `tell` the listed writers whenever those may have changed, each with a number that differs between its runs. Some may
/// have died. It goes on until `tell` fails, or the options' flag stops it.
pub fn watch_writers(
    coupling_file: &Path,
    options: &Options,
    mut tell: impl FnMut(Vec<(String, u64)>) -> Result<()>,
) -> Result<()> {
    let (_, coupling) = options.resolve(coupling_file, None)?;
    let _log = log::enter();
    runtime()?.block_on(async {
        let links = Links::new(&coupling.bind()?);
        let mut directory = Directory::new(links.handle(), &coupling.path);
        let watching = async {
            loop {
                match directory.listings().await {
                    // The names of readers have a character that no job's name has.
                    Ok(listings) => tell(
                        listings
                            .into_iter()
                            .filter(|own| check_job_name(&own.name).is_ok())
                            .map(|own| (own.name, own.contact.node))
                            .collect(),
                    )?,
                    Err(error) if error.is_refusal() || !coupling.settings.has_hub() => {
                        return Err(error.into());
                    }
                    // The hub may yet come up.
                    Err(_) => {}
                }
                directory.changed().await;
            }
        };
        let stopping = async {
            while !options.interruptions.stop.as_ref().is_some_and(|stop| stop.load(Relaxed)) {
                tokio::time::sleep(slabwire_job::INTERRUPT_CHECK).await;
            }
        };
        tokio::select! {
        failed = watching => failed,
        () = stopping => Err(Error::Interrupted),
        }
    })
}
