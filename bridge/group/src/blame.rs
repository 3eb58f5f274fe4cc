//! A rank that ends because another has died passes on a *blame*, so that all errors name the rank that died first.
//!
//! A blame travels as reserved values in messages that every release knows. An older release stores and ignores it.

use slabwire_data::{ElementType, Error};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::post::{Channel, Context, Envelope, Notice, Post};
use slabwire_wire::v1;

/// These two causes describe a rank that has closed normally, so an error with one of them reports no death.
pub(crate) const CLOSED: &str = "it has closed its group";
pub(crate) const NOT_RECEIVED: &str = "it closed its group, and did not receive this message";

/// The context of a post that holds a blame. Groups' ids are hashes, which come to this one by a chance of 2^-64.
const CONTEXT: Context = (u64::MAX, Channel::Collective);

/// In a notice that holds a blame, the number of the first broken collective. No group gets that far.
const NO_COLLECTIVE: u64 = u64::MAX;

/// This text separates the cause of a death from its consequence.
const CONSEQUENCE: &str = "; because of that, ";

/// A cause is cut to this many characters, so that its post fits the part of a receiver's room that no sender is
/// allotted.
const MAX_CAUSE: usize = 400;

/// A rank's death, as the reason for which another has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Blame {
    pub job: String,
    /// The rank within its job.
    pub rank: usize,
    cause: String,
}

impl Blame {
    /// Returns the death that an error reports, if any. Its consequences are left out, or a long chain of ranks would
    /// make a long text.
    pub fn of(error: &Error) -> Option<Self> {
        let Error::RankLost { job, rank, cause } = error else { return None };
        let cause = cause.split_once(CONSEQUENCE).map_or(&**cause, |(first, _)| first);
        let is_death = ![CLOSED, NOT_RECEIVED].contains(&cause);
        is_death.then(|| Self { job: job.clone(), rank: *rank, cause: format!("{cause:.MAX_CAUSE$}") })
    }

    /// Returns the error for those who need this `rank` of `job`, which has reacted to the death as `reaction` says.
    pub fn error(&self, job: &str, rank: usize, reaction: &str) -> Error {
        let cause = format!("{}{CONSEQUENCE}rank {rank} of job {job:?} {reaction}", self.cause);
        Error::RankLost { job: self.job.clone(), rank: self.rank, cause }
    }

    /// Whether the error already names a rank that has reacted.
    pub fn is_passed_on(error: &Error) -> bool {
        matches!(error, Error::RankLost { cause, .. } if cause.contains(CONSEQUENCE))
    }

    /// Encodes the blame for a rank that has a link to the one that ends.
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

    /// Encodes the blame for the leaders to pass to all ranks. `ended` is the world rank of the one that ends.
    pub fn to_notice(&self, ended: usize) -> Notice {
        Notice::Broken { group: ended as u64, from: NO_COLLECTIVE, error: self.bare_error() }
    }

    /// Returns the world rank that has ended, and its blame, if the notice holds one.
    pub fn from_notice(notice: &Notice) -> Option<(usize, Self)> {
        let Notice::Broken { group, from: NO_COLLECTIVE, error } = notice else { return None };
        Some((*group as usize, Self::of(error)?))
    }

    fn bare_error(&self) -> Error {
        Error::RankLost { job: self.job.clone(), rank: self.rank, cause: self.cause.clone() }
    }
}
