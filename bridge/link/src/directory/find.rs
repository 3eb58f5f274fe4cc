//! How a process waits for a job to be listed and to answer, and what it tells the user meanwhile.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Directory;
use super::backoff::Backoff;
use super::folder::Folder;
use super::probe::{PROBE_ROUND_TRIPS, PROBE_TIMEOUT};
use crate::{Endpoint, LinkError, Listing, News};

/// Once a job of the wanted name has been found under another secret, it is dialled again only this often.
const OTHER_SECRET_RECHECK: Duration = Duration::from_secs(1);

impl Directory {
    /// Waits until a job is listed under one of the names and answers; the first name is preferred.
    /// `after_failure` starts with a pause, so that a leader that keeps hanging up is not dialled in a loop.
    pub async fn find(
        mut self,
        names: Vec<String>,
        after_failure: bool,
        tell: impl Fn(News),
    ) -> Result<Listing, LinkError> {
        let mut backoff = Backoff::starting_at(Duration::from_millis(5));
        let mut probes = JoinSet::new();
        let mut being_probed = Vec::new();
        // The listings that a crash may have left long ago. Any other is of a job that has started during the search.
        let mut stale: Option<Vec<Listing>> = None;
        let mut other_secret_check = JoinSet::new();
        let mut has_other_secret = false;
        if after_failure {
            sleep(Backoff::LONGEST / 4).await;
        }
        loop {
            let listed = self.look_up(&names).await;
            if let Ok(listed) = &listed {
                stale.get_or_insert_with(|| listed.clone());
            }
            let is_new = |listing: &Listing| stale.as_ref().is_some_and(|stale| !stale.contains(listing));
            match listed {
                Ok(listed) if listed.is_empty() => {
                    if let Some(folder) = &self.folder
                        && other_secret_check.is_empty()
                    {
                        let name = names[names.len() - 1].clone();
                        let pause = if has_other_secret { OTHER_SECRET_RECHECK } else { Duration::ZERO };
                        let check =
                            runs_under_other_secret(self.links.endpoint.clone(), folder.clone(), name);
                        other_secret_check.spawn(async move {
                            sleep(pause).await;
                            check.await
                        });
                    }
                    tell(News::Waiting(self.explain_absence(has_other_secret)))
                }
                Ok(listed) => {
                    let addresses = &listed[0].contact.addresses;
                    tell(News::Waiting(format!(
                        "it is listed at {addresses:?}, but has not answered; try `slabwire doctor`"
                    )));
                    for listing in listed.iter().filter(|listing| listing.name == listed[0].name) {
                        if being_probed.contains(listing) {
                            continue;
                        }
                        being_probed.push(listing.clone());
                        let config = &self.links.endpoint.config;
                        let patience = if is_new(listing) {
                            config.peer_timeout.max(PROBE_TIMEOUT)
                        } else {
                            3 * PROBE_TIMEOUT + config.allowance(PROBE_ROUND_TRIPS)
                        };
                        let links = self.links.clone();
                        let listing = listing.clone();
                        probes
                            .spawn(async move { (timeout(patience, links.probe(&listing)).await, listing) });
                    }
                }
                Err(error) => tell(self.news_of(error)),
            }
            tokio::select! {
                Some(Ok((answer, listing))) = probes.join_next() => {
                    being_probed.retain(|other| *other != listing);
                    match answer {
                        Ok(Ok(_)) => return Ok(listing),
                        Ok(Err(error @ LinkError::Version { .. })) => return Err(error),
                        Ok(Err(error @ LinkError::Local(_))) => tell(News::Trouble(error)),
                        Err(_) if is_new(&listing) => {
                            tell(News::Unanswered(listing.contact.addresses.clone()));
                            stale.get_or_insert_default().push(listing);
                        }
                        _ => {}
                    }
                    backoff.pause().await;
                }
                () = backoff.pause() => {}
                Ok(()) = self.links.hub.changed() => {}
            }
            if let Some(Ok(is_running)) = other_secret_check.try_join_next() {
                has_other_secret = is_running;
            }
        }
    }

    fn explain_absence(&self, has_other_secret: bool) -> String {
        match &self.folder {
            Some(folder) if has_other_secret => format!(
                "it is not listed in {}. Next to that, a job of its name runs under a different secret; if that one is meant, give both jobs the same coupling file",
                folder.path().display()
            ),
            Some(folder) => format!("it is not listed in {}", folder.path().display()),
            None => format!("it is not listed at the hub {}", self.hub_name()),
        }
    }
}

/// Whether a job of this name runs under another secret, in a coupling whose file lies beside this one's.
/// The job is dialled, because its listing alone may have been left by a crash.
async fn runs_under_other_secret(endpoint: Endpoint, folder: Folder, name: String) -> bool {
    let mut dials = JoinSet::new();
    for contact in folder.look_up_in_other_couplings(&name).await {
        let endpoint = endpoint.clone();
        dials.spawn(async move { endpoint.dial(&contact, endpoint.config.transport).await });
    }
    while let Some(dialled) = dials.join_next().await {
        if let Ok(Err(LinkError::WrongSecret(_))) = dialled {
            return true;
        }
    }
    false
}
