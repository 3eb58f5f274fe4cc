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
mod watch;

use std::path::Path;

use folder::Folder;

use crate::{LinkError, LinksHandle, Listing, News};

/// One process's access to its coupling's directory.
#[derive(Debug)]
pub struct Directory {
    links: LinksHandle,
    /// The folder that holds the listings, or `None` if a hub does.
    folder: Option<Folder>,
    /// If there is a hub, the folder in which the ranks of one launch can meet while the hub is out of reach.
    launch_folder: Option<Folder>,
}

impl Directory {
    /// The hub's directory, or without a hub the folder beside `coupling_file`.
    pub fn new(links: LinksHandle, coupling_file: &Path) -> Self {
        let folder = Folder::beside(coupling_file, &links.endpoint.config.secret);
        if links.endpoint.has_hub() {
            Self { links, folder: None, launch_folder: Some(folder.for_launches()) }
        } else {
            Self { links, folder: Some(folder), launch_folder: None }
        }
    }

    /// All listings. Their jobs may have died.
    pub async fn listings(&self) -> Result<Vec<Listing>, LinkError> {
        match &self.folder {
            Some(folder) => self.look_up(&folder.names().await?).await,
            None => self.hub_listings().await,
        }
    }

    /// The listings under these names, in the order of the names.
    async fn look_up(&self, names: &[String]) -> Result<Vec<Listing>, LinkError> {
        let mut found = Vec::new();
        for name in names {
            match &self.folder {
                Some(folder) => found.extend(folder.look_up(name).await?),
                None => found
                    .extend(self.hub_listings().await?.into_iter().filter(|listing| listing.name == *name)),
            }
        }
        Ok(found)
    }

    /// What the hub last said. It waits only until the first attempt to reach the hub has ended.
    async fn hub_listings(&self) -> Result<Vec<Listing>, LinkError> {
        let mut receiver = self.links.listings.clone();
        let listings = receiver.wait_for(Option::is_some).await.ok().and_then(|listings| listings.clone());
        listings.unwrap_or(Err(LinkError::Finished))
    }

    /// What to call the hub in a message to the user.
    fn hub_name(&self) -> String {
        let config = &self.links.endpoint.config;
        config.via.as_ref().map_or(config.hubs.join(" or "), |via| format!("behind `{via}`"))
    }

    fn hub_is_out_of_reach(&self, cause: &impl std::fmt::Display) -> News {
        News::Waiting(format!("the hub {} is out of reach: {cause}", self.hub_name()))
    }

    /// A hub that does not answer may yet come up. Any other error is one that somebody has to mend.
    fn news_of(&self, error: LinkError) -> News {
        match self.folder {
            None if !error.is_refusal() && !matches!(error, LinkError::Local(_)) => {
                self.hub_is_out_of_reach(&error)
            }
            _ => News::Trouble(error),
        }
    }
}
