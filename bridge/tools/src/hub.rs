//! Runs a hub: chooses where it listens, and which other hubs it joins.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slabwire::raw::{Coupling, MAX_WORKERS, enter_log, runtime, workers};
use slabwire::{Error, Result};
use slabwire_job::{DEFAULT_MEMORY, RADIX};
use slabwire_link::{Config, Endpoint, Hub, hub_memory_for, resolve, split_host_port};

/// Runs a hub until the process ends. Without `listen`, the port comes from the entry of the `hub` setting that names
/// this machine, or else from the first entry. If that entry is a loopback address, the hub listens there. Otherwise
/// it listens on `interface`, or on all interfaces.
pub fn hub(
    path: &Path,
    listen: Option<&str>,
    join: &[String],
    listening: impl FnOnce(&[SocketAddr]),
) -> Result<std::convert::Infallible> {
    serve(Coupling::load(path, &[])?, listen, join, listening)
}

/// Runs a hub for a coupling whose file names none, as if the file named `address`.
pub fn hub_at(
    path: &Path,
    address: &str,
    listening: impl FnOnce(&[SocketAddr]),
) -> Result<std::convert::Infallible> {
    serve(Coupling::load(path, &[("hub".into(), address.into())])?, None, &[], listening)
}

/// Runs a hub on loopback that joins only the hubs in `join`, which are the near ends of ssh tunnels.
pub fn relay(
    path: &Path,
    join: &[String],
    memory: usize,
    listening: impl FnOnce(&[SocketAddr]),
) -> Result<std::convert::Infallible> {
    let memory = &*memory.to_string();
    let settings = [("hub", ""), ("via", ""), ("proxy", ""), ("transport", "tcp"), ("memory", memory)]
        .map(|(name, value)| (name.into(), value.into()));
    serve(Coupling::load(path, &settings)?, Some("127.0.0.1:0"), join, listening)
}

/// The memory for a hub between jobs of these sizes. It is never less than the coupling file would give the hub.
///
/// Each job is taken to both write and read, and to be coupled with the largest. Each rank of the larger of two jobs is
/// taken to have links to two ranks of the other, as when both divide the same axis.
pub fn hub_memory(path: &Path, job_sizes: &[usize]) -> Result<usize> {
    let members: usize = job_sizes.iter().map(|&ranks| ranks.min(RADIX).max(ranks.div_ceil(RADIX))).sum();
    let largest = job_sizes.iter().copied().max().unwrap_or_default();
    let links = 2 * largest * job_sizes.len().saturating_sub(1);
    // A dry run has not written the file.
    let set = if path.exists() { Coupling::load(path, &[])?.settings.memory.0 } else { None };
    Ok(hub_memory_for(2 * members, links + members).max(set.unwrap_or(DEFAULT_MEMORY)))
}

fn serve(
    coupling: Coupling,
    listen: Option<&str>,
    join: &[String],
    listening: impl FnOnce(&[SocketAddr]),
) -> Result<std::convert::Infallible> {
    let settings = &coupling.settings;
    let _log = enter_log();
    // Each member over TCP takes a file descriptor. If the limit cannot be raised, the hub says when it is full.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    join.iter().try_for_each(|hub| split_host_port(hub).map(drop))?;
    runtime()?.block_on(async {
        let (interface, port) = match (listen, settings.hubs.first()) {
            (Some(listen), _) => (
                resolve(listen).await?.first().map(|address| address.ip().to_string()),
                split_host_port(listen)?.1,
            ),
            (None, Some(first)) => {
                let mut own = None;
                for hub in &settings.hubs {
                    let is_here = |address: &SocketAddr| std::net::UdpSocket::bind((address.ip(), 0)).is_ok();
                    own = own.or(resolve(hub).await.unwrap_or_default().iter().any(is_here).then_some(hub));
                }
                match split_host_port(own.unwrap_or(first))? {
                    ("localhost", port) => (Some("127.0.0.1".to_owned()), port),
                    (host, port) if host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) => {
                        (Some(host.to_owned()), port)
                    }
                    (_, port) => (settings.interface.clone(), port),
                }
            }
            (None, None) if settings.via.is_some() => (Some("127.0.0.1".to_owned()), 0),
            (None, None) => {
                let remedy = "add hub = \"HOST:PORT\" to it, so that the jobs know where to look";
                return Err(Error::Config(format!("{} names no hub; {remedy}", coupling.path.display())));
            }
        };
        // `via` is the way to this hub, unless the hub has an address of its own.
        let via = settings.via.clone().filter(|_| listen.is_some() || !settings.hubs.is_empty());
        let endpoint =
            Endpoint::bind(Config { interface, port, via, is_hub: true, ..coupling.link_config() })?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let endpoint = endpoint.with_workers(workers(settings.workers.unwrap_or(cores.min(MAX_WORKERS))));
        listening(&endpoint.contact().addresses);
        Ok(Hub::new(&endpoint, join, settings.memory.0.unwrap_or(DEFAULT_MEMORY)).serve().await)
    })
}
