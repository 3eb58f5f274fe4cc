//! Starts a group's background thread, and ends it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::{Error, Result, check_job_name};
use slabwire_group::{GroupGatherer, GroupLeader, GroupRank, Mailbox, Raw, ShortcutListener};
use slabwire_job::{Process, Shared};
use slabwire_link::{DatagramSocket, Datagrams};

use crate::Options;
use crate::host::exit::{self, AtExit};
use crate::settings::Settings;
use crate::shell::Background;

/// A group lists itself with this in place of a source. No job can have this name.
pub const MESSAGES: &str = "+messages";

/// The number of jobs is limited, since each job's leader links to all the others.
const MAX_JOBS: usize = 64;

/// Opens a group whose element types are known only at run time, and waits until all `jobs` have.
pub fn open_group(coupling_file: &Path, jobs: &[&str], options: &Options, timeout: Duration) -> Result<Raw> {
    let (mut identity, coupling) = options.resolve(coupling_file, None)?;
    let invalid = |problem: &str| {
        Error::Invalid(format!("job {:?} cannot open a group of {jobs:?}; {problem}", identity.job))
    };
    if jobs.len() > MAX_JOBS || (1..jobs.len()).any(|place| jobs[..place].contains(&jobs[place])) {
        return Err(invalid("name each job once, and at most 64"));
    }
    jobs.iter().try_for_each(|job| check_job_name(job)).map_err(Error::Invalid)?;
    let own =
        jobs.iter().position(|job| *job == identity.job).ok_or_else(|| invalid("add it to the list"))?;
    identity.source = Some(MESSAGES.into());
    let jobs = Vec::from_iter(jobs.iter().map(|job| job.to_string()));
    let mailbox = Mailbox::new(&identity, coupling.settings.memory, coupling.settings.packet_size);
    let room = mailbox.room;
    let socket = socket_for_shortcuts(&coupling.settings);
    let shared = Shared::new(mailbox.with_shortcuts(socket.clone()), options.interruptions.clone());
    let shared = Arc::new(shared.with_listener(socket.map(ShortcutListener)));
    let group_rank = GroupRank { mailbox: shared.clone(), identity: identity.clone(), jobs: jobs.clone() };
    let background = Background::start(&identity, coupling, shared.clone(), |contact| {
        let leader = || GroupLeader::new(&identity, &jobs, own, room);
        Process::new(identity.clone(), contact, group_rank, GroupGatherer::new(&identity), leader)
    })?;
    let at_exit = Arc::new(BlameAtExit(shared.clone()));
    exit::register(&at_exit);
    let thread = Thread { background, _at_exit: at_exit };
    Raw::wait_for_members(shared, Box::new(thread), timeout)
}

/// There is none if the settings fix the transport, allow files or limit the rate. If it cannot be opened, the links do without.
fn socket_for_shortcuts(settings: &Settings) -> Option<Arc<dyn Datagrams>> {
    if settings.transport.is_some() || settings.exchange.is_some() || settings.max_rate.is_some() {
        return None;
    }
    Some(Arc::new(DatagramSocket::bind(settings.interface.as_deref()).ok()?))
}

/// The hold on a group's background thread. Dropping it aborts the group.
struct Thread {
    background: Background<Mailbox>,
    _at_exit: Arc<BlameAtExit>,
}

/// A program that exits on hearing of a rank's death, and leaves its group open, still tells the others why it ends.
struct BlameAtExit(Arc<Shared<Mailbox>>);

impl Drop for Thread {
    fn drop(&mut self) {
        if self.background.shared.check_process().is_ok() {
            self.background.shared.lock().abort();
        }
    }
}

impl AtExit for BlameAtExit {
    fn run(&self) {
        let shared = &self.0;
        if shared.is_usable_at_exit() && shared.lock().has_blame() {
            shared.lock().abort();
            shared.wake_background();
            // As for any abort, the background thread gives its last frames a few seconds at most.
            shared.wait_until(|_| shared.is_stopped().then_some(()));
        }
    }
}
