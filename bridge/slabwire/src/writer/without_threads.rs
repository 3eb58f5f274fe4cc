//! A writer for the seeded schedules, which play its other threads and its clock themselves.

use std::sync::Arc;

use super::Writer;
use super::abort::Abort;
use crate::Result;
use crate::settings::Settings;
use crate::shell::Background;
use slabwire_job::Identity;
use slabwire_job::Shared;
use slabwire_job::Time;
use slabwire_stream::writer::draft::Draft;
use slabwire_stream::writer::store::Store;

impl Writer {
    /// It logs nothing, and dropping it only drops the open step.
    pub(crate) fn without_threads(
        identity: &Identity,
        settings: Settings,
        store: Arc<Shared<Store>>,
    ) -> Self {
        // An abort of the real store would wait for threads that do not exist.
        let stopped = Arc::new(Shared::new(Store::new(Default::default()), Default::default()));
        stopped.stop();
        Self {
            rank: identity.rank,
            draft: Draft::default(),
            settings,
            has_given_notice: true,
            background: Background::without_thread(store),
            spooler: None,
            abort: Arc::new(Abort { identity: identity.clone(), store: stopped, is_replay: true }),
            narrowed: Vec::new(),
        }
    }

    /// Ends the step, `whole` or aborted, at a time of the caller's clock.
    pub(crate) fn end_step_at(&mut self, whole: bool, now: Time) -> Result<()> {
        self.draft.end(&self.background.shared, whole, now)
    }
}
