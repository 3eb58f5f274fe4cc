//! Closes the page's reader after a run, and decides how soon the next reader is opened.

use std::collections::VecDeque;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use slabwire::Reader;

/// The pause between two attempts to watch, so that a run that lingers or refuses is not asked in a tight loop.
const PAUSE: Duration = Duration::from_secs(1);

/// Closing takes about 3 s when the peer is dead, so this many are enough for one attempt in each `PAUSE`.
const MAX_CLOSING: usize = 4;

pub struct Reopening {
    opened_at: Instant,
    closing: VecDeque<JoinHandle<()>>,
}

impl Reopening {
    pub fn new() -> Self {
        Self { opened_at: Instant::now(), closing: VecDeque::new() }
    }

    /// Closes the reader of a run that has ended, and pauses. That run may linger for other readers, and there is no
    /// hurry to meet the next.
    pub fn after_end(&mut self, reader: Reader) -> slabwire::Result<()> {
        reader.close()?;
        self.pause(PAUSE);
        Ok(())
    }

    /// Closes the reader of a lost run in the background. The next run may be there already, so there is a pause only
    /// if this attempt was short and found no new run.
    pub fn after_loss(&mut self, reader: Reader, had_new_run: bool) -> std::io::Result<()> {
        if self.closing.len() == MAX_CLOSING {
            // This wait ends, since the `linger` setting limits how long closing takes.
            self.closing.pop_front().map(JoinHandle::join);
        }
        // The run's loss has been reported, and a failure to close its reader would add nothing.
        self.closing.push_back(std::thread::Builder::new().spawn(move || _ = reader.close())?);
        self.pause(if had_new_run { Duration::ZERO } else { PAUSE.saturating_sub(self.opened_at.elapsed()) });
        Ok(())
    }

    fn pause(&mut self, time: Duration) {
        std::thread::sleep(time);
        self.opened_at = Instant::now();
    }
}
