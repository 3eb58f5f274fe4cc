//! How a leader lists its job, and keeps the name for itself.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Directory;
use super::folder::{Folder, ListingFile};
use super::probe::{PROBE_TIMEOUT, answers};
use crate::driver::Command;
use crate::topic::Topic;
use crate::{LinkError, LinksHandle, Listing, News};

/// How often a leader checks that it is still listed, and that no other job has its name.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// This process's hold on a name. Dropping it withdraws the listing, and probes for the name are then refused.
pub(super) struct Claim {
    links: LinksHandle,
    pub listing: Listing,
    file: Option<ListingFile>,
}

impl Directory {
    /// Lists this process as `name` until the future is dropped. Returns only if a live job has the name.
    pub async fn hold(self, name: String, tell: impl Fn(News)) -> LinkError {
        // A stream that is narrowed for one reader is listed as `JOB+READER`.
        let readers = Topic::ReadersOf(name.split('+').next().unwrap_or_default().to_owned());
        self.watch_at_hub(readers.clone());
        if let Some(exchange) = &self.links.endpoint.exchange {
            exchange.sweep(self.links.endpoint.config.peer_timeout).await;
        }
        let mut claim = Claim::new(&self.links, name);
        let mut listed_at: Option<Instant> = None;
        // The first checks come quickly, to catch a job that took the name at the same moment.
        let mut pause = RECHECK_INTERVAL / 64;
        let mut cleanups = JoinSet::new();
        if self.folder.is_none() {
            tell(self.hub_is_out_of_reach(&"it has not answered yet"));
        }
        loop {
            let check = async {
                self.renew(&mut claim).await?;
                if listed_at.is_none() {
                    let readers = self.listings_of(&readers).await?;
                    listed_at = Some(Instant::now());
                    tell(News::Listed(readers.iter().map(|listing| listing.name.clone()).collect()));
                    // The listing of a dead reader would make every later run wait for it.
                    for reader in readers.into_iter().filter(|_| self.folder.is_some()) {
                        cleanups.spawn(self.clone().remove_if_dead(reader));
                    }
                }
                Ok(())
            };
            match check.await {
                Ok(()) => {
                    self.links.hub.borrow().fullness().into_iter().for_each(|full| tell(News::Trouble(full)))
                }
                // This job lost its name while it was stalled. It takes the name back when the newcomer ends.
                Err(LinkError::Taken(name))
                    if listed_at.is_some_and(|time| time.elapsed() > PROBE_TIMEOUT) =>
                {
                    tell(News::Trouble(LinkError::Local(format!("another job has taken the name {name}"))));
                }
                Err(taken @ LinkError::Taken(_)) => return taken,
                Err(error) => tell(self.news_of(error)),
            }
            sleep(pause).await;
            pause = RECHECK_INTERVAL.min(2 * pause);
        }
    }

    /// Lists this process if it is not listed, unless a live job has a better right to the name.
    async fn renew(&self, claim: &mut Claim) -> Result<(), LinkError> {
        let own = &claim.listing;
        let listed = self.look_up(std::slice::from_ref(&own.name)).await?;
        let is_listed = listed.contains(own);
        for rival in listed.iter().filter(|listing| *listing != own) {
            // Of two jobs that have listed themselves at once, one stays: the one that the folder now has, or
            // at a hub the one with the lower node number.
            let is_outranked = !is_listed || rival.contact.node < own.contact.node;
            if is_outranked && answers(&self.links, rival, PROBE_TIMEOUT).await {
                return Err(LinkError::Taken(own.name.clone()));
            }
        }
        if !is_listed {
            self.links.send(Command::List(Some(own.clone())));
            if let Some(folder) = &self.folder {
                folder.write(claim.file_in(folder)).await?;
            }
        }
        Ok(())
    }

    async fn remove_if_dead(self, listing: Listing) {
        if !answers(&self.links, &listing, PROBE_TIMEOUT).await {
            self.remove(&listing);
        }
    }
}

impl Claim {
    pub fn new(links: &LinksHandle, name: String) -> Self {
        Self {
            listing: Listing { name, contact: links.endpoint.contact().clone() },
            links: links.clone(),
            file: None,
        }
    }

    pub fn file_in(&mut self, folder: &Folder) -> &ListingFile {
        self.file.get_or_insert_with(|| folder.listing_file(&self.listing))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        drop(self.file.take());
        self.links.send(Command::List(None));
    }
}
