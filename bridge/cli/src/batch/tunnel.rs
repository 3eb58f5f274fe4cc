//! `slabwire page` and `slabwire relay`, which reach a site's hub through the user's own login.
//!
//! The login's own input and output carry the connection. So the site need allow neither port forwarding nor multiplexing.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use anyhow::Context;
use minijinja::context;

use super::login::Login;
use super::plan::Plan;

/// After a cut, the next login waits this long, so that a hub that keeps hanging up causes no storm of logins.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

/// Serves a job's page on this machine, until it is ended.
pub fn page(path: &Path, name: Option<&str>, port: Option<u16>) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let pages = || plan.jobs.iter().filter_map(|job| Some((job, job.page()?)));
    let (job, page) =
        pages().find(|(job, _)| name.is_none_or(|name| name == job.name)).with_context(|| {
            let names = Vec::from_iter(pages().map(|(job, _)| &job.name));
            format!(
                "no job {}serves a page; those that do are {names:?}",
                name.map(|name| format!("{name:?} ")).unwrap_or_default()
            )
        })?;
    let port = port.unwrap_or(page.port);
    let listener = TcpListener::bind(("127.0.0.1", port)).with_context(|| {
        format!("cannot listen on port {port} of this machine; choose another with --port")
    })?;
    let mut login = Login::new(&plan.sites[plan.site_index(job)], false);
    let token = login.run("token", context! { file => plan.token_file(&page) })?;
    let (failed, failure) = sync_channel(1);
    let hub = open_tunnel(login, failed.clone())?;
    println!("Open http://{}/?token={token}", listener.local_addr()?);
    eprintln!("The page comes once {} runs, and stays until you press Ctrl-C.", job.name);
    let coupling = plan.coupling.clone();
    std::thread::spawn(move || {
        let Err(error) = slabwire_tools::visit_page(&coupling, &page.viewer, &hub, listener);
        failed.send(error.into())
    });
    Err(failure.recv()?)
}

/// Runs a hub here that joins every site's, until it is ended.
pub fn relay(path: &Path) -> anyhow::Result<()> {
    let plan = Plan::load(path)?;
    let (failed, failure) = sync_channel(1);
    let tunnels = plan.sites.iter().map(|site| open_tunnel(Login::new(site, false), failed.clone()));
    let joins = tunnels.collect::<anyhow::Result<Vec<_>>>()?;
    let memory = plan.hub_memory()?;
    std::thread::spawn(move || {
        let listening = |_: &[_]| eprintln!("Relaying between the sites until you press Ctrl-C.");
        let Err(error) = slabwire_tools::relay(&plan.coupling, &joins, memory, listening);
        failed.send(error.into())
    });
    Err(failure.recv()?)
}

/// Returns an address on this machine that leads to the site's hub. If that fails later, `failed` is told why.
fn open_tunnel(mut login: Login, failed: SyncSender<anyhow::Error>) -> anyhow::Result<String> {
    // This logs in, which may need the terminal. So it is done for one site after the other.
    login.run("hub_address", context! {})?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let near = listener.local_addr()?.to_string();
    std::thread::spawn(move || {
        let site = login.site.clone();
        loop {
            if let Err(error) = carry_one_connection(login, &listener) {
                return failed.send(error);
            }
            eprintln!("The connection to the hub at {} has ended. Logging in again.", site.name);
            std::thread::sleep(LOGIN_PAUSE);
            login = Login::new(&site, false);
        }
    });
    Ok(near)
}

fn carry_one_connection(mut login: Login, listener: &TcpListener) -> anyhow::Result<()> {
    let hub = login.run("hub_address", context! {})?;
    // Dials that were made while the user was logging in have been given up by now. The last may be alive, and is made again.
    listener.set_nonblocking(true)?;
    while listener.accept().is_ok() {}
    listener.set_nonblocking(false)?;
    let (socket, _) = listener.accept()?;
    socket.set_nodelay(true)?;
    // The hub would not wait long for a connection that stays silent.
    let (mut input, mut output, logged_in) = login.into_tunnel(&hub)?;
    std::thread::scope(|scope| {
        scope.spawn(|| pass_on(&mut output, &mut &socket, &socket));
        pass_on(&mut &socket, &mut input, &socket);
        drop(logged_in);
    });
    Ok(())
}

/// Copies until either side ends, and then shuts the socket. With concrete types, `copy` would use `splice`, which locks a
/// pipe against its other end while it waits.
fn pass_on(from: &mut dyn Read, to: &mut dyn Write, socket: &TcpStream) {
    let _ = std::io::copy(from, to);
    let _ = socket.shutdown(Shutdown::Both);
}
