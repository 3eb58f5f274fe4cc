//! Notes: a few bytes that a job leaves under its name, for those who come too late to ask it.

use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::Directory;
use super::probe::PROBE_TIMEOUT;
use crate::driver::Command;

impl Directory {
    /// Leaves the newest of `notes` under `name`, for [`watch`](Self::watch), until their sender is dropped.
    /// The last one stays after this process has ended. Notes are a courtesy, so failing to leave one is no error.
    pub async fn leave_notes(self, name: String, mut notes: watch::Receiver<Vec<u8>>) {
        notes.mark_changed();
        while notes.changed().await.is_ok() {
            let note = notes.borrow_and_update().clone();
            match &self.folder {
                Some(folder) => {
                    let _ = folder.write_note(&name, self.links.endpoint.contact().node, note).await;
                }
                None => self.links.send(Command::LeaveNote(name.clone(), note)),
            }
        }
    }

    /// The note under `name`, if it can be read. A hub that has none answers with an empty one.
    pub(super) async fn read_note(&self, name: &str) -> Option<Vec<u8>> {
        if let Some(folder) = &self.folder {
            return folder.read_note(name).await;
        }
        let (answer, answered) = oneshot::channel();
        self.links.send(Command::AskNote(name.to_owned(), answer));
        timeout(PROBE_TIMEOUT, answered).await.ok()?.ok()
    }
}
