//! How the setting `memory` is divided.

/// What `memory` is at least, when it is not set.
pub const DEFAULT_MEMORY: usize = 256 << 20;

/// Half of this goes to one link: enough for 10 Gbit/s over 100 ms.
const MAX_TRANSPORT: usize = 256 << 20;

/// The smaller has room for dozens of steps of a simple layout. The larger lets a thousand be on their way at once.
const MIN_DESCRIPTIONS: usize = 64 << 10;
const MAX_DESCRIPTIONS: usize = 8 << 20;

/// The setting `memory`, in bytes, if it is set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemoryCap(pub Option<usize>);

impl MemoryCap {
    /// The part that links may fill.
    pub fn for_links(self) -> usize {
        (self.0.unwrap_or(DEFAULT_MEMORY) / 8).min(MAX_TRANSPORT)
    }

    /// The part that is left for steps, given the largest step so far.
    pub fn for_steps(self, largest_step: usize) -> usize {
        match self.0 {
            Some(memory) => memory - self.for_links(),
            None => (DEFAULT_MEMORY - self.for_links()).max(largest_step.saturating_mul(4)),
        }
    }

    /// The most that descriptions of steps may take at one place on their way, such as a gatherer or a reader's queue.
    pub fn for_descriptions(self) -> usize {
        (self.0.unwrap_or(DEFAULT_MEMORY) / 32).clamp(MIN_DESCRIPTIONS, MAX_DESCRIPTIONS)
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }
}
