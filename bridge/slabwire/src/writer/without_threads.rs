//! A writer for the seeded schedules, which play its other threads and its clock themselves.

use std::sync::Arc;

use slabwire_job::{Identity, Shared, Time};
use slabwire_stream::writer::draft::Draft;
use slabwire_stream::writer::store::Store;

use super::Writer;
use super::abort::Abort;
use super::stream::Stream;
use crate::Result;
use crate::settings::Settings;
use crate::shell::Background;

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
        let main = Stream {
            draft: Draft::default(),
            settings,
            has_given_notice: true,
            background: Background::without_thread(store),
            spooler: None,
            abort: Arc::new(Abort { identity: identity.clone(), store: stopped, is_replay: true }),
        };
        Self { rank: identity.rank, main, narrowed: Vec::new(), meshes: Default::default() }
    }

    /// Ends the step, `whole` or aborted, at a time of the caller's clock.
    pub(crate) fn end_step_at(&mut self, whole: bool, now: Time) -> Result<()> {
        self.main.draft.end(&self.main.background.shared, whole, now)
    }
}
