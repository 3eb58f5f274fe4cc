//! What goes up and down the tree of a writer's or a reader's ranks.
//!
//! What goes up speaks for a rank and all those below it, in a size that does not grow with their number.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use slabwire_data::Error;
use slabwire_data::outline::OutlineChange;
use slabwire_peer::Contact;

/// Some ranks of a job, each with its address.
pub type Contacts = Vec<(usize, Contact)>;

/// Some ranks, by the lowest of them and their number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RankCount {
    pub first: usize,
    pub count: usize,
}

/// All that has changed on some writer ranks since their last report, however many steps that is.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    /// The epoch of the last [`Keep`] that the sender has had.
    pub epoch: u64,
    /// The epoch that all the ranks have applied.
    pub applied_epoch: u64,
    pub holdings: Holdings,
    /// The steps that the `Keep` wants described, as far as they have not been yet.
    pub spans: Vec<Span>,
    /// Where the ranks are that the spans name for the first time.
    pub contacts: Contacts,
    /// Some rank needs to know what readers have subscribed to.
    pub needs_subscriptions: bool,
}

/// How far some writer ranks have come, and which steps they hold.
#[derive(Debug, Clone, PartialEq)]
pub struct Holdings {
    /// The number of steps that all have ended.
    pub ended: u64,
    /// One above the last index that all have reached.
    pub next_index: u64,
    /// The steps that each rank either holds or has yet to end, as ranges that ascend and do not touch.
    pub intact: Vec<Range<u64>>,
    /// The rank that has ended the most steps, and that number.
    pub furthest: (usize, u64),
    /// The rank that has closed after the fewest steps, and that number.
    pub first_closed: Option<(usize, u64)>,
    /// The lowest rank that has not closed, and its next index.
    pub first_unclosed: Option<(usize, u64)>,
}

/// Steps with consecutive numbers and indices, and one outline.
#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub steps: Range<u64>,
    pub first_index: u64,
    pub content: Content,
    /// There is one for each step if the report covers rank 0, and otherwise none.
    pub stamps: Vec<Stamp>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Aborted,
    /// The ranks' parts do not fit together, for this reason.
    Void(String),
    /// The outline is the last one that the sender sent.
    Unchanged,
    Changed(Box<OutlineChange>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub index: u64,
    pub time: Option<f64>,
    /// When the step was ended, by rank 0's clock, which is also its leader's.
    pub ended_at: Duration,
}

/// Which steps a writer's ranks are to hold, which to give up first, and which to describe.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Keep {
    /// Rises whenever the leader wants to know that all ranks have heard.
    pub epoch: u64,
    /// Steps from here on may yet be the newest whole one. They stay while there is room.
    pub floor: u64,
    /// Steps from here on wait for an `all` reader, which is overrun if one goes.
    pub queued_from: Option<u64>,
    /// Steps from here on wait for a `keep_for` reader, and never go.
    pub kept_from: Option<u64>,
    pub pins: BTreeMap<u64, Pin>,
    /// A rank has closed here, so no later step can be whole.
    pub until: Option<u64>,
    /// The run's id, which names its spool.
    pub run: u64,
    /// The step at which each `keep_for` reader would resume. The spool records it.
    pub kept: BTreeMap<String, u64>,
    /// The steps to describe. What was said of any other is forgotten. The ranges may overlap.
    /// Somebody waits for the first step of each, so that one is described however little room there is.
    pub described: Vec<Range<u64>>,
    /// A reader of the first release is attached, which needs all ranks' addresses and all blocks listed.
    pub is_flat: bool,
}

/// Why a single step is held. The lower is given up first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    /// A reader has the step, and may yet `get` more of it.
    Delivered,
    /// A `latest` reader is to have it after another.
    Queued,
    /// A `latest` reader's progress depends on it. A new step is skipped rather than this one given up.
    Sending,
}

/// The state of some reader ranks, in offers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Progress {
    /// This covers the ranks that have not closed, if there are any.
    pub present: Option<Presence>,
    /// Even the ranks that have closed had released the offers below this.
    pub released_by_all: u64,
    /// This means the same as in [`Demand`](crate::message::Demand).
    pub acked: Option<u64>,
    /// The first offer that a user was not given. That step must stay kept, however far the job gets.
    pub first_missed: Option<u64>,
    /// The offers that a rank has just found the writer to hold no longer.
    pub gone: Vec<u64>,
    /// The offers that a rank has just found to be damaged in the spool, each with how.
    pub damaged: Vec<(u64, String)>,
    /// A writer rank that they need is lost.
    pub fault: Option<Error>,
    /// Array bytes received so far, for `slabwire status`.
    pub bytes: u64,
}

/// The state of some reader ranks that have not closed.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Presence {
    /// The ranks that have not called `next`.
    pub idle: Option<RankCount>,
    /// Some rank has called it.
    pub has_started: bool,
    /// Some rank waits for a step, having taken all that were committed below this.
    pub wants: Option<u64>,
    /// Each offer below this is whole on every rank, or was reported as gone or damaged.
    pub arrived: u64,
    pub released: u64,
    /// Some rank acknowledges steps by hand, and may yet do so.
    pub acks_by_hand: bool,
}

impl RankCount {
    pub fn of(ranks: Range<usize>) -> Option<Self> {
        (!ranks.is_empty()).then(|| Self { first: ranks.start, count: ranks.len() })
    }

    pub fn sum(counts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        counts
            .into_iter()
            .flatten()
            .reduce(|a, b| Self { first: a.first.min(b.first), count: a.count + b.count })
    }
}

/// Puts the ranks into words, as "rank 3" or "rank 3 and 5 more".
impl std::fmt::Display for RankCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count {
            0 | 1 => write!(f, "rank {}", self.first),
            count => write!(f, "rank {} and {} more", self.first, count - 1),
        }
    }
}

impl Holdings {
    /// What is assumed of ranks that have not reported yet, of which this is the lowest.
    pub fn at_start(rank: usize) -> Self {
        Self {
            ended: 0,
            next_index: 0,
            intact: Vec::from_iter(Some(0..u64::MAX)),
            furthest: (rank, 0),
            first_closed: None,
            first_unclosed: Some((rank, 0)),
        }
    }

    /// Adds the holdings of higher ranks.
    pub fn add(&mut self, other: &Self) {
        self.ended = self.ended.min(other.ended);
        self.next_index = self.next_index.min(other.next_index);
        if self.intact != other.intact {
            self.intact = self.intact.iter().flat_map(|steps| other.intact_among(steps.clone())).collect();
        }
        if other.furthest.1 > self.furthest.1 {
            self.furthest = other.furthest;
        }
        self.first_closed =
            self.first_closed.into_iter().chain(other.first_closed).min_by_key(|&(_, ended)| ended);
        self.first_unclosed = self.first_unclosed.or(other.first_unclosed);
    }

    /// Those of these steps that all the ranks hold.
    pub fn held_among(&self, steps: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.intact_among(steps.start..steps.end.min(self.ended))
    }

    pub fn holds(&self, step: u64) -> bool {
        step < self.ended && !self.has_lost(step)
    }

    /// Whether some rank has passed the step and does not hold it.
    pub fn has_lost(&self, step: u64) -> bool {
        self.intact_among(step..step.saturating_add(1)).next().is_none()
    }

    fn intact_among(&self, steps: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self.intact[self.intact.partition_point(|own| own.end <= steps.start)..];
        let overlaps = later.iter().map(move |own| own.start.max(steps.start)..own.end.min(steps.end));
        overlaps.take_while(|overlap| !overlap.is_empty())
    }
}

impl Keep {
    /// The last `Keep` of a run. It has only what a rank needs for its spool, and `until` for the steps that can be whole.
    pub fn at_end(&self, until: Option<u64>) -> Self {
        Self { until, run: self.run, kept: self.kept.clone(), kept_from: self.kept_from, ..Self::default() }
    }
}

impl Progress {
    /// What is assumed of these ranks when the first of them has just joined.
    pub fn at_start(ranks: Range<usize>) -> Self {
        Self {
            present: Some(Presence { idle: RankCount::of(ranks), ..Presence::default() }),
            ..Self::default()
        }
    }

    /// Adds the state of further ranks, and takes their news from them.
    pub fn add(&mut self, other: &mut Self) {
        let least = |a: Option<u64>, b| a.into_iter().chain(b).min();
        self.present = self.present.into_iter().chain(other.present).reduce(|a, b| Presence {
            idle: RankCount::sum([a.idle, b.idle]),
            has_started: a.has_started || b.has_started,
            wants: a.wants.max(b.wants),
            arrived: a.arrived.min(b.arrived),
            released: a.released.min(b.released),
            acks_by_hand: a.acks_by_hand || b.acks_by_hand,
        });
        self.released_by_all = self.released_by_all.min(other.released_by_all);
        self.acked = least(self.acked, other.acked);
        self.first_missed = least(self.first_missed, other.first_missed);
        self.gone.append(&mut other.gone);
        self.damaged.append(&mut other.damaged);
        self.fault = self.fault.take().or_else(|| other.fault.clone());
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    /// Whether the ranks are done with all offers below this, and have nothing more to say of them.
    pub fn is_drained(&self, committed: u64) -> bool {
        self.present.is_none_or(|present| present.released >= committed && !present.acks_by_hand)
    }
}
