//! How jobs find each other: leaders are listed by name, in a folder or at a hub. A listing counts only while its
//! leader answers, so one that a crash left behind needs no cleaning up.
//!
//! This file reads the listings. Each thing that a process does with them has a file of its own.

mod backoff;
mod find;
mod folder;
mod hold;
mod launch;
mod notes;
mod probe;
mod scouting;
mod watch;

use std::path::Path;

use folder::Folder;
pub use folder::folder_beside;
pub use launch::ParentSearch;

use crate::driver::Command;
use crate::topic::Topic;
use crate::{LinkError, LinksHandle, Listing, News};

/// One process's access to its coupling's directory.
#[derive(Debug, Clone)]
pub struct Directory {
    links: LinksHandle,
    /// The folder that holds the listings, or `None` if a hub does.
    folder: Option<Folder>,
    /// If there is a hub, the folder in which the ranks of one launch can meet while the hub is out of reach.
    launch_folder: Option<Folder>,
}

impl Directory {
    /// The hub's directory, or without a hub a folder: that for `exchange`, or else the one beside `coupling_file`.
    pub fn new(links: LinksHandle, coupling_file: &Path) -> Self {
        let config = &links.endpoint.config;
        let root = config.exchange.clone().unwrap_or_else(|| folder_beside(coupling_file));
        let folder = Folder::new(root, &config.secret);
        if links.endpoint.has_hub() {
            Self { links, folder: None, launch_folder: Some(folder) }
        } else {
            Self { links, folder: Some(folder), launch_folder: None }
        }
    }

    /// The listings of all jobs. Some may have died.
    pub async fn listings(&self) -> Result<Vec<Listing>, LinkError> {
        self.listings_of(&Topic::AllJobs).await
    }

    /// Removes the file of a job that has not answered. If the job is alive after all, it writes the file again.
    pub fn remove(&self, listing: &Listing) {
        self.folder.iter().for_each(|folder| drop(folder.listing_file(listing)));
    }

    async fn listings_of(&self, topic: &Topic) -> Result<Vec<Listing>, LinkError> {
        let Some(folder) = &self.folder else { return self.hub_listings(topic).await };
        let mut names = folder.names().await?;
        names.retain(|name| topic.includes(name));
        self.look_up(&names).await
    }

    /// The listings under these names, in the order of the names.
    async fn look_up(&self, names: &[String]) -> Result<Vec<Listing>, LinkError> {
        names.iter().for_each(|name| self.watch_at_hub(Topic::Name(name.clone())));
        let mut found = Vec::new();
        for name in names {
            match &self.folder {
                Some(folder) => found.extend(folder.look_up(name).await?),
                None => found.extend(self.hub_listings(&Topic::Name(name.clone())).await?),
            }
        }
        Ok(found)
    }

    /// Asks the hub early for what will be needed, so that several topics share a round trip.
    fn watch_at_hub(&self, topic: Topic) {
        if self.folder.is_none() {
            self.links.send(Command::Watch(topic));
        }
    }

    /// What the hub last said of a topic. It waits only until the hub has first answered, or could not be reached.
    async fn hub_listings(&self, topic: &Topic) -> Result<Vec<Listing>, LinkError> {
        self.watch_at_hub(topic.clone());
        let mut hub = self.links.hub.clone();
        let view = hub.wait_for(|view| view.listings(topic).is_some()).await;
        view.ok().and_then(|view| view.listings(topic)).unwrap_or(Err(LinkError::Finished))
    }

    fn hub_name(&self) -> String {
        self.links.endpoint.config.hub_name()
    }

    fn hub_is_out_of_reach(&self, cause: &impl std::fmt::Display) -> News {
        News::Waiting(format!("the hub {} is out of reach: {cause}", self.hub_name()))
    }

    /// A hub that does not answer may yet come up. Any other error is one that somebody has to mend.
    fn news_of(&self, error: LinkError) -> News {
        match self.folder {
            None if !error.is_refusal()
                && !matches!(error, LinkError::Local(_) | LinkError::HubFull { .. }) =>
            {
                self.hub_is_out_of_reach(&error)
            }
            _ => News::Trouble(error),
        }
    }
}
