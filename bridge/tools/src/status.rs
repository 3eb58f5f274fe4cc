//! Asks the jobs of a coupling for their status.

use std::path::Path;
use std::time::Duration;

use slabwire::Result;
use slabwire::raw::{Coupling, enter_log, runtime};
use slabwire_link::{Config, Directory, Event, LinkId, Links, Listing, Transport};
use slabwire_wire::Conversation;
use slabwire_wire::message::Message;
use slabwire_wire::status::JobStatus;
use tokio::time::{Instant, timeout_at};

/// How long `status` waits while no leader is heard from.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// This many leaders are asked at once, so that even a busy node finishes some handshakes within the timeout.
const BATCH: usize = 64;

/// Asks every listed leader for its job's status. A leader that does not answer is reported as such, and its file is
/// removed from the folder.
pub fn status(path: &Path) -> Result<Vec<JobStatus>> {
    let coupling = Coupling::load(path, &[])?;
    let _log = enter_log();
    runtime()?.block_on(async {
        let mut links = Links::new(&coupling.bind()?);
        let directory = Directory::new(links.handle(), &coupling.path);
        let mut jobs = Vec::new();
        for (serial, listings) in directory.listings().await?.chunks(BATCH).enumerate() {
            if serial > 0 {
                std::mem::replace(&mut links, Links::new(&coupling.bind()?)).finish().await;
            }
            for (listing, answer) in
                listings.iter().zip(ask(&mut links, listings, &coupling.link_config()).await?)
            {
                jobs.push(answer.unwrap_or_else(|| {
                    directory.remove(listing);
                    status_of_silent(listing)
                }));
            }
        }
        links.finish().await;
        jobs.sort_by(|a, b| (&a.source, &a.job).cmp(&(&b.source, &b.job)));
        Ok(jobs)
    })
}

/// Returns each leader's answer, if it has given one in time.
async fn ask(links: &mut Links, listings: &[Listing], config: &Config) -> Result<Vec<Option<JobStatus>>> {
    let patience = STATUS_TIMEOUT + config.allowance(4);
    // A link is dialled directly, over sockets, if it is said to stay within a job.
    let is_own_job = config.transport != Some(Transport::Files);
    let mut conversation = Conversation::new(false);
    for (id, listing) in (0..).zip(listings) {
        links.open(LinkId(id), is_own_job, std::future::ready(Ok(listing.contact.clone())));
        links.send(LinkId(id), conversation.encode(&Message::AskStatus)?.into());
    }
    let mut answers = vec![None; listings.len()];
    let mut unanswered = listings.len();
    // Many handshakes at once take a while on a busy node, so the wait goes on for as long as links open or answer.
    let mut deadline = Instant::now() + patience;
    while unanswered > 0 {
        let Ok((id, event)) = timeout_at(deadline, links.next()).await else { break };
        let Some(answer) = answers.get_mut(id.0 as usize) else { continue };
        match event {
            Event::Frame(body) => {
                if let Ok(Some(Message::Status(status))) = conversation.receive(&body) {
                    *answer = Some(*status);
                }
            }
            Event::Closed(_) => unanswered -= 1,
            Event::Opened(_) => {}
            _ => continue,
        }
        deadline = Instant::now() + patience;
    }
    Ok(answers)
}

fn status_of_silent(Listing { name, .. }: &Listing) -> JobStatus {
    let (job, source) =
        name.split_once('@').map_or((&**name, None), |(job, source)| (job, Some(source.to_owned())));
    let state = "listed, but dead or out of reach; try `slabwire doctor`".to_owned();
    JobStatus { job: job.to_owned(), source, state, ..JobStatus::default() }
}
