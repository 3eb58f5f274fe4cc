//! How the ranks of one launch find their parents in the job's tree.
//!
//! Rank 0 is found under its job's name. Any other parent *posts* its address under a name that only its launch has.
//! So does rank 0 while the hub is out of reach, so that the job can gather all the same.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::backoff::Backoff;
use super::hold::Claim;
use super::probe::{PROBE_TIMEOUT, process_answers};
use super::{Directory, scouting};
use crate::driver::Command;
use crate::topic::Topic;
use crate::{Contact, LinkError, Listing, News};

/// The pause before another try, if the address cannot be written to the folder.
const WRITE_RETRY: Duration = Duration::from_secs(1);

/// A rank's search for its parent.
#[derive(Debug, Clone)]
pub struct ParentSearch {
    /// The name that the parent is listed under.
    pub listed_as: String,
    /// The name that it posts its address under. That differs only for rank 0.
    pub posted_as: String,
    /// Whether an earlier link to it has failed.
    pub after_failure: bool,
    /// Whether the ranks on one machine share the search, as those of a large job do.
    pub is_shared: bool,
}

impl Directory {
    /// Lists a rank other than rank 0 for its children, until the future is dropped.
    pub async fn list_parent(self, name: String, tell: impl Fn(News)) {
        let mut claim = Claim::new(&self.links, name.clone());
        self.links.send(Command::List(Some(claim.listing.clone())));
        let Some(folder) = &self.folder else { return self.post(name).await };
        while let Err(error) = folder.write(claim.file_in(folder)).await {
            tell(News::Trouble(error));
            sleep(WRITE_RETRY).await;
        }
        std::future::pending().await
    }

    /// If the hub is out of reach, leaves this process's address in the folder, until the future is dropped. The folder
    /// may well be read-only or not shared, and then the ranks wait for the hub.
    pub async fn post(&self, name: String) {
        if let Some(folder) = &self.launch_folder
            && !matches!(
                timeout(PROBE_TIMEOUT, self.hub_listings(&Topic::Name(name.clone()))).await,
                Ok(Ok(_))
            )
        {
            let file = folder.listing_file(&Listing { name, contact: self.links.endpoint.contact().clone() });
            let _ = folder.write(&file).await;
            std::future::pending().await
        }
        std::future::pending().await
    }

    /// Removes what the ranks of earlier launches have left in the folder: the names that begin with `job`, but not with
    /// `launch`.
    pub async fn remove_earlier_posts(&self, job: &str, launch: &str) {
        if let Some(folder) = self.folder.as_ref().or(self.launch_folder.as_ref()) {
            folder.remove_posts(|name| name.starts_with(job) && !name.starts_with(launch)).await;
        }
    }

    /// Sends to `found` where the parent is, once it answers. The future must be kept after that, since other ranks may
    /// ask this one.
    pub async fn find_parent(
        mut self,
        search: ParentSearch,
        tell: impl Fn(News) + Send + Sync + 'static,
        found: oneshot::Sender<Result<Contact, LinkError>>,
    ) {
        self.links.probes_own_job = true;
        // After a failure, it may have been the scout's answer that was out of date.
        if search.is_shared && !search.after_failure {
            let name = format!("{}/{}", self.links.endpoint.config.secret.id(), search.posted_as);
            let links = self.links.clone();
            scouting::share(&links, &name, |tell| self.search(search, tell), tell, found).await;
        } else {
            drop(found.send(self.search(search, tell).await));
        }
    }

    async fn search(self, search: ParentSearch, tell: impl Fn(News)) -> Result<Contact, LinkError> {
        tokio::select! {
            listed = self.clone().find(vec![search.listed_as], search.after_failure, tell) => Ok(listed?.contact),
            contact = self.find_posted(&search.posted_as) => Ok(contact),
        }
    }

    /// Waits until a process has posted its address in the folder in place of the hub, and answers.
    async fn find_posted(&self, name: &str) -> Contact {
        let Some(folder) = &self.launch_folder else { return std::future::pending().await };
        // The first pause is long, so that a hub that is there answers first, and the file system is spared.
        let mut backoff = Backoff::starting_at(Backoff::LONGEST / 2);
        loop {
            backoff.pause().await;
            if let Ok(Some(Listing { contact, .. })) = folder.look_up(name).await
                && process_answers(&self.links, &contact, PROBE_TIMEOUT).await
            {
                return contact;
            }
        }
    }
}
