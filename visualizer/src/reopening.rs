//! Between two runs: how soon the page opens its next reader, and what becomes of the last one.

use std::collections::VecDeque;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use slabwire::Reader;

/// Between two attempts to watch, so that a run that lingers or refuses is not asked in a loop.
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

    /// A run that has ended may linger for other readers, and its successor is in no hurry.
    pub fn after_end(&mut self, reader: Reader) -> slabwire::Result<()> {
        reader.close()?;
        self.pause(PAUSE);
        Ok(())
    }

    /// The next run may be there already. So there is no wait, unless this attempt was short and brought no new run.
    pub fn after_loss(&mut self, reader: Reader, had_new_run: bool) -> std::io::Result<()> {
        if self.closing.len() == MAX_CLOSING {
            // `linger` bounds a close.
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
