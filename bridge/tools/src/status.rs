//! Asks the jobs of a coupling for their status.

use std::path::Path;
use std::time::Duration;

use slabwire::Result;
use slabwire::raw::{Coupling, enter_log, runtime};
use slabwire_link::{Directory, Event, LinkId, Links};
use slabwire_wire::Conversation;
use slabwire_wire::message::Message;
use slabwire_wire::status::JobStatus;

/// How long `status` waits for the leaders.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// Asks every listed leader for its job's status. A leader that does not answer is reported as such.
pub fn status(path: &Path) -> Result<Vec<JobStatus>> {
    let coupling = Coupling::load(path, &[])?;
    let _log = enter_log();
    runtime()?.block_on(async {
        let mut links = Links::new(&coupling.bind()?);
        let mut jobs = Vec::new();
        for (id, listing) in (0..).zip(Directory::new(links.handle(), &coupling.path).listings().await?) {
            let (job, source) = listing
                .name
                .split_once('@')
                .map_or((&*listing.name, None), |(job, source)| (job, Some(source.to_owned())));
            let state = "listed, but dead or out of reach; try `slabwire doctor`".to_owned();
            jobs.push(JobStatus { job: job.to_owned(), source, state, ..JobStatus::default() });
            links.open(LinkId(id), true, std::future::ready(Ok(listing.contact)));
            links.send(LinkId(id), Conversation::default().encode(&Message::AskStatus)?);
        }
        let mut unanswered = jobs.len();
        let answers = async {
            while unanswered > 0 {
                match links.next().await {
                    (LinkId(id), Event::Frame(body)) => {
                        if let (Some(job), Ok(Some(Message::Status(status)))) =
                            (jobs.get_mut(id as usize), Conversation::default().receive(&body))
                        {
                            *job = *status;
                        }
                    }
                    (id, Event::Closed(_)) if id < LinkId::ACCEPTED => unanswered -= 1,
                    _ => {}
                }
            }
        };
        let _ = tokio::time::timeout(STATUS_TIMEOUT, answers).await;
        links.finish().await;
        jobs.sort_by(|a, b| (&a.source, &a.job).cmp(&(&b.source, &b.job)));
        Ok(jobs)
    })
}
