//! How a rank that ends because of another's death says so, so that errors name the rank that died.
//!
//! It is said with reserved values in messages that every release knows, and that an older one stores and ignores.

use slabwire_data::{ElementType, Error};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::post::{Channel, Context, Envelope, Notice, Post};
use slabwire_wire::v1;

/// The causes for a rank that has gone in good order. Errors that have them are about no death.
pub(crate) const CLOSED: &str = "it has closed its group";
pub(crate) const NOT_RECEIVED: &str = "it closed its group, and did not receive this message";

/// The context of a post that holds a blame. Groups' ids are hashes, which come to this one by a chance of 2^-64.
const CONTEXT: Context = (u64::MAX, Channel::Collective);

/// In a notice that holds a blame, the number of the first broken collective. No group gets that far.
const NO_COLLECTIVE: u64 = u64::MAX;

/// Parts the cause of a death from what came of it.
const CONSEQUENCE: &str = "; because of that, ";

/// The characters that are kept of a cause, so that a post of it fits into the room that is never shared out.
const MAX_CAUSE: usize = 400;

/// A rank's death, as the reason for which another has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Blame {
    pub job: String,
    /// Within its job.
    pub rank: usize,
    cause: String,
}

impl Blame {
    /// The death that an error is about, if any. What has come of it so far is left out, or a long chain of ranks would
    /// make a long text.
    pub fn of(error: &Error) -> Option<Self> {
        let Error::RankLost { job, rank, cause } = error else { return None };
        let cause = cause.split_once(CONSEQUENCE).map_or(&**cause, |(first, _)| first);
        let is_death = ![CLOSED, NOT_RECEIVED].contains(&cause);
        is_death.then(|| Self { job: job.clone(), rank: *rank, cause: format!("{cause:.MAX_CAUSE$}") })
    }

    /// The error for those who need this `rank` of `job`, which has reacted to the death as `reaction` says.
    pub fn error(&self, job: &str, rank: usize, reaction: &str) -> Error {
        let cause = format!("{}{CONSEQUENCE}rank {rank} of job {job:?} {reaction}", self.cause);
        Error::RankLost { job: self.job.clone(), rank: self.rank, cause }
    }

    /// Whether the error already names a rank that has reacted.
    pub fn is_passed_on(error: &Error) -> bool {
        matches!(error, Error::RankLost { cause, .. } if cause.contains(CONSEQUENCE))
    }

    /// For a rank that is linked to the one that ends.
    pub fn to_message(&self) -> (Envelope, Vec<u8>) {
        let bytes = v1::Error::encode(&self.bare_error()).expect("version 1 has `RankLost`");
        (Envelope { context: CONTEXT, tag: 0, element: ElementType::U8 }, bytes)
    }

    pub fn is_in(post: &Post) -> bool {
        matches!(post, Post::Whole(envelope, _) if envelope.context == CONTEXT)
    }

    pub fn from_message(bytes: &[u8]) -> Option<Self> {
        Self::of(&v1::Error::decode(bytes).ok()?)
    }

    /// For all ranks, through the leaders. `ended` is the rank that ends, in the world.
    pub fn to_notice(&self, ended: usize) -> Notice {
        Notice::Broken { group: ended as u64, from: NO_COLLECTIVE, error: self.bare_error() }
    }

    /// With the rank that has ended.
    pub fn from_notice(notice: &Notice) -> Option<(usize, Self)> {
        let Notice::Broken { group, from: NO_COLLECTIVE, error } = notice else { return None };
        Some((*group as usize, Self::of(error)?))
    }

    fn bare_error(&self) -> Error {
        Error::RankLost { job: self.job.clone(), rank: self.rank, cause: self.cause.clone() }
    }
}
