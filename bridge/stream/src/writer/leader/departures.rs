//! How the stream ended for readers that may not have heard it, because they were frozen or cut off.
//!
//! The leader leaves this as a note in the directory, where it outlasts the writer. Without it, such a reader could not
//! tell a writer that has closed from one that has died.

use std::collections::VecDeque;

use slabwire_data::{Error, Result};
use slabwire_job::{Action, Outbox};
use slabwire_wire::message::DepartureNote;

use super::attached_reader::AttachedReader;

/// Only the latest are remembered, which keeps the note short.
const MAX_READERS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Departures {
    readers: VecDeque<Departure>,
    has_news: bool,
}

#[derive(Debug)]
struct Departure {
    link_number: u64,
    job: String,
    first_unreleased: u64,
    ending: Result<()>,
}

impl Departures {
    pub fn add(&mut self, reader: &AttachedReader, ending: Result<()>) {
        if self.readers.len() == MAX_READERS {
            self.readers.pop_front();
        }
        self.readers.push_back(Departure {
            link_number: reader.link_number,
            job: reader.job.clone(),
            first_unreleased: reader.first_unreleased(),
            ending,
        });
        self.has_news = true;
    }

    /// Notes that the run has closed in good order after so many steps. A reader that was dropped for its silence can no
    /// longer attach again, so its note now says how many steps it has missed, if any.
    pub fn on_closed(&mut self, steps: u64) {
        for reader in
            self.readers.iter_mut().filter(|reader| matches!(reader.ending, Err(Error::PeerLost { .. })))
        {
            reader.ending = match steps.saturating_sub(reader.first_unreleased) {
                0 => Ok(()),
                steps => Err(Error::Undelivered { readers: vec![reader.job.clone()], steps }),
            };
            self.has_news = true;
        }
    }

    pub fn publish(&mut self, out: &mut Outbox) {
        if std::mem::take(&mut self.has_news) {
            let endings = self.readers.iter().map(|reader| (reader.link_number, reader.ending.clone()));
            out.actions.push(Action::LeaveNote(DepartureNote { endings: endings.collect() }));
        }
    }
}
