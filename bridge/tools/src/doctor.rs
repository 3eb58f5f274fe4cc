//! Tries each hop from this machine, and says what works and what to change.

use std::path::Path;
use std::time::Duration;

use slabwire::Result;
use slabwire::raw::{Coupling, enter_log, runtime};
use slabwire_link::{Connection, Directory, Endpoint, LinkError, Links, Routing, Transport};
use tokio::time::{sleep, timeout};

/// How long to let quinn search for the MTU. Ten round trips are added, since its probes need several.
const MTU_SEARCH: Duration = Duration::from_millis(200);

/// How long to wait for a route to a job, whether direct or through hubs.
const RELAY_TIMEOUT: Duration = Duration::from_secs(5);

/// Reports its findings line by line. Returns whether a job on this machine could reach the hub and every listed job.
pub fn doctor(path: &Path, report: impl Fn(String)) -> Result<bool> {
    let coupling = Coupling::load(path, &[])?;
    let _log = enter_log();
    runtime()?.block_on(async {
        let endpoint = coupling.bind()?;
        let settings = &coupling.settings;
        let ips = Vec::from_iter(endpoint.contact().addresses.iter().map(|address| address.ip().to_string()));
        report(format!("The coupling file is sound. This machine would use {}.", ips.join(", ")));
        let (buffer, sockets) = endpoint.socket_buffers();
        report(match sockets {
            1 => format!("The kernel grants a UDP socket a buffer of {buffer} bytes, which is enough."),
            _ => format!("The kernel grants a UDP socket a buffer of {buffer} bytes, so a busy process receives on {sockets} sockets."),
        });
        let links = Links::new(&endpoint);
        let mut is_healthy = check_hubs(&coupling, &endpoint, &report).await;
        let listings = if is_healthy { Directory::new(links.handle(), &coupling.path).listings().await? } else { Vec::new() };
        if is_healthy && listings.is_empty() {
            report("No job is listed. Run this again while the other job runs, to try the way to it.".into());
        }
        for listing in listings {
            report(format!("Job {}, at {:?}:", listing.name, listing.contact.addresses));
            let dial = |way| report_dial(way, endpoint.dial(&listing.contact, Some(way)), &report);
            let (quic, tcp) = match settings.transport {
                Some(Transport::Files) => (false, false),
                _ => tokio::join!(dial(Transport::Quic), dial(Transport::Tcp)),
            };
            let route = timeout(RELAY_TIMEOUT + coupling.link_config().allowance(4), links.handle().probe(&listing)).await.ok().and_then(|route| route.ok());
            is_healthy &= route.is_some();
            report(match route {
                Some(route) if route.hubs > 0 => format!(
                    "  It is reached through {} hub(s), round trip {:.1?}. Set route = \"hub\" to go that way at once.",
                    route.hubs, route.round_trip
                ),
                Some(route) if route.transport == Transport::Files => format!("  It is reached through files, round trip {:.1?}.", route.round_trip),
                None if settings.exchange.is_some() => "  It does not answer through files. It has died, or they show too late: raise `peer_timeout`.".into(),
                Some(_) if !quic && !tcp => "  It cannot be dialled from here, but it dials back. Nothing to change.".into(),
                Some(_) => "  It is reached directly. Nothing to change.".into(),
                None if quic != tcp => "  `transport` names the way that is blocked. Set transport = \"auto\".".into(),
                None if settings.routing == Routing::Direct => "  It cannot be reached directly. Set route = \"auto\", so that a hub may relay.".into(),
                None if endpoint.has_hub() => "  It does not answer through the hub either, so it is frozen or has just died.".into(),
                None => "  It has died, or a firewall is in the way. For a firewall, set `hub` and run `slabwire hub` there.".into(),
            });
        }
        links.finish().await;
        Ok(is_healthy)
    })
}

/// Dials each hub. Returns whether one can be reached, or none is needed.
async fn check_hubs(coupling: &Coupling, endpoint: &Endpoint, report: &impl Fn(String)) -> bool {
    let settings = &coupling.settings;
    if let Some(via) = &settings.via {
        report(format!("The hub behind `{via}`:"));
        return report_dial(Transport::Command, endpoint.dial_hub(None, None), report).await;
    }
    if settings.hubs.is_empty() {
        let folder = settings
            .exchange
            .as_ref()
            .map_or("the folder beside the coupling file".into(), |folder| folder.display().to_string());
        report(format!("There is no hub, so jobs meet in {folder}. Both must see that folder."));
        return true;
    }
    let mut is_reached = false;
    for hub in &settings.hubs {
        report(format!("The hub {hub}:"));
        let dial = |way| report_dial(way, endpoint.dial_hub(Some(hub), Some(way)), report);
        if settings.proxy.is_some() {
            is_reached |= dial(Transport::Proxy).await;
            continue;
        }
        let (quic, tcp) = tokio::join!(dial(Transport::Quic), dial(Transport::Tcp));
        let is_usable = match settings.transport {
            Some(Transport::Quic) => quic,
            Some(_) => tcp,
            None => quic || tcp,
        };
        is_reached |= is_usable;
        match (quic, tcp) {
            _ if !is_usable && quic != tcp => {
                report("  `transport` names the way that is blocked. Set transport = \"auto\".".into())
            }
            (false, true) => report(
                "  UDP is blocked, so TCP will be used. Set transport = \"tcp\" to skip the wait for QUIC."
                    .into(),
            ),
            _ => {}
        }
    }
    if !is_reached {
        report("No hub can be reached. Check that `slabwire hub` runs. If this site lets only HTTP out, set `proxy`; if only ssh, \
              set via = \"ssh HOST\"; or run a hub on a login node here, and join the two.".into());
    }
    is_reached
}

/// Waits for one attempt to connect, reports how it went, and returns whether it worked.
async fn report_dial(
    way: Transport,
    dialling: impl Future<Output = Result<Connection, LinkError>>,
    report: &impl Fn(String),
) -> bool {
    let dialled = dialling.await;
    report(match &dialled {
        Ok(connection) => {
            sleep(MTU_SEARCH + 10 * connection.route.round_trip.min(MTU_SEARCH)).await;
            let mtu =
                connection.mtu().map(|mtu| format!(", MTU {mtu} bytes of UDP payload")).unwrap_or_default();
            format!("  {way} works: round trip {:.1?}{mtu}", connection.route.round_trip)
        }
        Err(LinkError::NoAnswer { .. }) => format!("  {way} is blocked: there is no answer"),
        Err(error) => format!("  {way} fails: {error}"),
    });
    dialled.is_ok()
}
