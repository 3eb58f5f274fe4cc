//! How a reader learns that its source has left a note, or has been replaced by another run.

use std::time::Duration;

use tokio::time::sleep;

use super::Directory;
use super::probe::{answers, process_answers};
use crate::{Listing, News};

/// How often a reader looks at the listing and the note of its source.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// A job that takes over a name has found its holder silent already, so a watcher needs less time to confirm it.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(1);

impl Directory {
    /// Waits until the listings may have changed. A hub says so at once, and a folder can only be looked at again.
    pub async fn changed(&mut self) {
        tokio::select! {
        () = sleep(WATCH_INTERVAL) => {}
        Ok(()) = self.links.hub.changed() => {}
        }
    }

    /// Tells what becomes of a listed job, until the future is dropped.
    pub async fn watch(mut self, watched: Listing, tell: impl Fn(News)) {
        let mut known_note = Vec::new();
        loop {
            if let Some(note) = self.read_note(&watched.name).await
                && note != known_note
            {
                known_note.clone_from(&note);
                tell(News::Note(note));
            }
            let listed = self.look_up(std::slice::from_ref(&watched.name)).await.unwrap_or_default();
            for rival in listed.iter().filter(|listing| **listing != watched) {
                let (rival_answers, watched_answers) = tokio::join!(
                    answers(&self.links, rival, CONFIRM_TIMEOUT),
                    process_answers(&self.links, &watched.contact, CONFIRM_TIMEOUT),
                );
                if rival_answers && !watched_answers {
                    tell(News::Replaced);
                }
            }
            self.changed().await;
        }
    }
}
