//! What `close` returns.

/// How one rank's run went.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The steps that it ended or aborted.
    pub steps: u64,
    /// Those of them for which it had no memory, and which no reader got.
    pub skipped: u64,
    /// Those that were sealed into the spool, for `slabwire replay`.
    pub spooled: u64,
    /// The first disagreement between ranks that made a step void.
    pub void: Option<String>,
}
