//! How far a request to the writer has got.

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum RequestState {
    Arriving,
    Whole,
    /// The writer has given the step up.
    Gone,
    /// The step is damaged in the writer's spool, as the text says.
    Damaged(String),
    /// A writer rank that holds some of it cannot be reached, for this reason.
    Lost(usize, String),
}
