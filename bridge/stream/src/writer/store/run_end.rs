//! How a run ends on one rank. The user closes or aborts the writer, and the run gets an outcome, in either order.

use slabwire_data::Result;
use slabwire_job::Time;

#[derive(Debug, Default)]
pub struct RunEnd {
    pub closed_at: Option<Time>,
    pub aborted_at: Option<Time>,
    /// How the run ended. A good end carries the first disagreement between ranks that made a step void, if any.
    pub outcome: Option<Result<Option<String>>>,
    /// It is set from an abort until the user is told of it, and says whether the abort is what ended the run.
    unreported_abort: Option<bool>,
}

impl RunEnd {
    /// Whether the user has closed or aborted the writer.
    pub fn is_requested(&self) -> bool {
        self.closed_at.is_some() || self.aborted_at.is_some()
    }

    /// Whether both the user and the run are done.
    pub fn is_finished(&self) -> bool {
        self.is_requested() && self.outcome.is_some()
    }

    /// Returns false, and does nothing, if the writer has been aborted before or closed to its end.
    pub(super) fn abort(&mut self, now: Time) -> bool {
        if self.aborted_at.is_some() || self.is_finished() {
            return false;
        }
        self.aborted_at = Some(now);
        self.unreported_abort = Some(self.outcome.is_none());
        true
    }

    /// If there is an abort to tell the user of, this returns whether it is what ended the run.
    pub(super) fn take_unreported_abort(&mut self) -> Option<bool> {
        self.unreported_abort.take()
    }
}
