//! How the ranks of one launch find their leader while the hub is out of reach.

use tokio::time::timeout;

use super::Directory;
use super::backoff::Backoff;
use super::probe::{PROBE_TIMEOUT, process_answers};
use crate::{Contact, Listing};

impl Directory {
    /// If the hub is out of reach, leaves this process's address for [`find_posted`](Self::find_posted), until the
    /// future is dropped. The folder may well be read-only or not shared, and then the ranks wait for the hub.
    pub async fn post(self, launch: String) {
        let Some(folder) = &self.launch_folder else { return };
        if let Ok(Ok(_)) = timeout(PROBE_TIMEOUT, self.hub_listings()).await {
            return;
        }
        let file =
            folder.listing_file(&Listing { name: launch, contact: self.links.endpoint.contact().clone() });
        let _ = folder.write(&file).await;
        std::future::pending().await
    }

    /// Waits until a process has posted its address for this launch, and answers. With no hub, none ever does.
    pub async fn find_posted(self, launch: String) -> Contact {
        let Some(folder) = self.launch_folder else { return std::future::pending().await };
        // The first pause is long, so that a hub that is there answers first, and the file system is spared.
        let mut backoff = Backoff::starting_at(Backoff::LONGEST / 2);
        loop {
            backoff.pause().await;
            if let Ok(Some(Listing { contact, .. })) = folder.look_up(&launch).await
                && process_answers(&self.links, &contact, PROBE_TIMEOUT).await
            {
                return contact;
            }
        }
    }
}
