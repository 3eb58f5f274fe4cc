//! Asks the jobs of a coupling for their status.

use std::path::Path;
use std::time::Duration;

use slabwire::Result;
use slabwire::raw::{Coupling, enter_log, runtime};
use slabwire_link::{Directory, Event, LinkId, Links, Listing};
use slabwire_wire::Conversation;
use slabwire_wire::message::Message;
use slabwire_wire::status::JobStatus;

/// How long `status` waits for the leaders.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// This many leaders are asked at once, which fits the usual limit of 1,024 open files.
const BATCH: usize = 256;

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
            for (listing, answer) in listings.iter().zip(ask(&mut links, listings).await?) {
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
async fn ask(links: &mut Links, listings: &[Listing]) -> Result<Vec<Option<JobStatus>>> {
    let mut conversation = Conversation::new(false);
    for (id, listing) in (0..).zip(listings) {
        links.open(LinkId(id), true, std::future::ready(Ok(listing.contact.clone())));
        links.send(LinkId(id), conversation.encode(&Message::AskStatus)?.into());
    }
    let mut answers = vec![None; listings.len()];
    let mut unanswered = listings.len();
    let listening = async {
        while unanswered > 0 {
            match links.next().await {
                (LinkId(id), Event::Frame(body)) => {
                    if let (Some(answer), Ok(Some(Message::Status(status)))) =
                        (answers.get_mut(id as usize), conversation.receive(&body))
                    {
                        *answer = Some(*status);
                    }
                }
                (id, Event::Closed(_)) if id < LinkId::ACCEPTED => unanswered -= 1,
                _ => {}
            }
        }
    };
    let _ = tokio::time::timeout(STATUS_TIMEOUT, listening).await;
    Ok(answers)
}

fn status_of_silent(Listing { name, .. }: &Listing) -> JobStatus {
    let (job, source) =
        name.split_once('@').map_or((&**name, None), |(job, source)| (job, Some(source.to_owned())));
    let state = "listed, but dead or out of reach; try `slabwire doctor`".to_owned();
    JobStatus { job: job.to_owned(), source, state, ..JobStatus::default() }
}
