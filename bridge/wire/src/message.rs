//! What jobs say to each other.
//!
//! A writer numbers its steps 0, 1, 2, … whatever their indices; that is a step's *number*. Its leader
//! numbers the *offers* to each reader in the same way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::compression::Codec;
use slabwire_data::manifest::{Layout, Manifest};
use slabwire_data::steering::SteerCommand;
use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_data::{Error, Policy, Result};
use slabwire_peer::Contact;
use slabwire_slab::Cut;

use crate::post::{Batch, GroupJob, Notice, World};
use crate::status::JobStatus;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    // Between a rank and its leader, in any job.
    Join(Join),
    Admit,
    Refuse(Error),

    // Between `slabwire status` and a leader.
    AskStatus,
    Status(Box<JobStatus>),

    // Between a writer's ranks and its leader.
    Report(Report),
    Keep(Arc<Keep>),
    /// The run is over. On success it holds the reason why the first void step was void, if any was.
    /// A rank says it first if its own `linger` runs out before the leader's.
    Done(Result<Option<String>>),

    // From a reader's leader to the writer's.
    Attach {
        job: String,
        policy: Policy,
        /// The node id of the writer's leader that this reader has already followed to its end, if any.
        after: Option<u64>,
    },
    Demand(Demand),

    // From the writer's leader to a reader's, which passes all but `Newer` on to its ranks.
    /// The writer's ranks, once all have joined.
    Run {
        id: u64,
        contacts: Arc<Vec<Contact>>,
    },
    /// Describes the steps in the offers that follow.
    Manifest(Arc<Manifest>),
    Offer(Offer),
    /// There is a whole step after the last one offered.
    Newer,
    /// No offer follows.
    End(Result<()>),

    // Between a reader's ranks and its leader.
    Progress(Progress),
    /// Every rank holds these offers, and is to return them. Earlier ones that were not committed are dropped.
    Commit(Range<u64>),
    /// Says what the job waits for, in words for the user.
    Waiting(String),

    // Between a reader's rank and a writer's.
    Fetch(Vec<Fetch>),
    /// The steps that these tickets asked for are no longer held.
    Gone(Vec<u64>),

    // Between the leaders of jobs that exchange messages, and between each and its ranks.
    /// The jobs that a leader expects, and its own.
    Meet(Vec<String>, GroupJob),
    World(Arc<World>),
    /// A leader sends its first, which may be empty, once it has met all jobs.
    Notices(Vec<Notice>),

    // Between any two of those ranks.
    Posts(Batch),

    /// All of one reader rank's subscriptions, by way of its leader to the writer's.
    Subscribe(usize, Vec<Subscription>),
    /// All readers' subscriptions. The writer's leader sends them to its ranks, once one has asked.
    Wanted(Arc<Wanted>),
    /// This goes back to that reader rank, and says that the offers that follow hold what these subscriptions asked for.
    Granted(usize, Vec<u64>),

    /// A command goes from a reader's rank, by way of both leaders, to the writer's rank 0.
    Steer(SteerCommand),
    /// The writer's leader tells readers and their ranks whether the run is paused.
    Paused(bool),
}

/// A writer's note in the directory: how the stream has ended for readers that may not have heard.
/// Each reader is known by the number of its link to the writer's leader.
#[derive(Debug, Clone, PartialEq)]
pub struct DepartureNote {
    pub endings: Vec<(u64, Result<()>)>,
}

/// A rank asks its leader to admit it.
#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub launch: String,
    pub rank: usize,
    pub size: usize,
    pub contact: Contact,
}

/// All that has changed on a writer rank since its last report, however many steps that is.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    /// The epoch of the last [`Keep`] that it has applied.
    pub epoch: u64,
    /// The number of steps that it has ended.
    pub ended: u64,
    /// One above the last step's index.
    pub next_index: u64,
    /// The steps that it holds, as ranges that ascend and do not touch.
    pub held: Vec<Range<u64>>,
    /// The held steps that are new.
    pub spans: Vec<Span>,
    /// The index and times of each new step. Only rank 0 sends them.
    pub stamps: Vec<(u64, Stamp)>,
    pub closed: bool,
    /// It needs to know what readers have subscribed to.
    pub needs_subscriptions: bool,
}

/// Steps with consecutive numbers and indices, and one layout.
#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub steps: Range<u64>,
    pub first_index: u64,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Aborted,
    /// The layout that this rank sent last.
    Unchanged,
    Changed(Arc<Layout>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub index: u64,
    pub time: Option<f64>,
    /// When the step was ended, by rank 0's clock, which is also its leader's.
    pub ended_at: Duration,
}

/// Which steps a writer's ranks are to hold, and which to give up first.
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

/// A reader's state, in offers. Each count only rises.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    /// How many it has room for, in all.
    pub credit: u64,
    /// Those below this need no more bytes.
    pub arrived: u64,
    /// Those below this are finished with.
    pub released: u64,
    /// The number of the step at which it would resume, if that may lie before the first unreleased one:
    /// with `ack = "manual"`, or after a step that it could not take.
    pub acked: Option<u64>,
}

/// A step that every writer rank holds for this reader.
#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    pub step: u64,
    pub index: u64,
    pub time: Option<f64>,
    /// The time since rank 0 ended it. Each hop adds to it, so no two sites' clocks are ever compared.
    pub age: Duration,
    /// The steps between the previous offer and this one.
    pub passed: u64,
    /// Why it has no data, if the writer's ranks disagreed.
    pub void: Option<String>,
}

/// A reader rank's state, in offers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Progress {
    /// It has called `next`.
    pub started: bool,
    /// It waits for a step, having taken all that were committed below this.
    pub wants: Option<u64>,
    /// Each offer below this is whole on this rank, or was reported as gone.
    pub arrived: u64,
    pub released: u64,
    /// This means the same as in [`Demand`].
    pub acked: Option<u64>,
    /// The offers that it has just found the writer to hold no longer.
    pub gone: Vec<u64>,
    /// A writer rank that it needs is lost.
    pub fault: Option<Error>,
    /// It has closed, and needs nothing more.
    pub left: bool,
    /// Array bytes received so far, for `slabwire status`.
    pub bytes: u64,
    /// The first offer that its user was not given. That step must stay kept, however far the job gets.
    pub first_missed: Option<u64>,
}

/// Asks a writer rank for pieces of its blocks, packed end to end, in chunks that bear the ticket.
#[derive(Debug, Clone, PartialEq)]
pub struct Fetch {
    pub ticket: u64,
    /// The step's number, or `None` for static blocks.
    pub step: Option<u64>,
    /// The reader's number for the cuts.
    pub plan: u64,
    /// The cuts are left out if they have been sent before under this number.
    pub cuts: Vec<Cut>,
    /// Earlier numbers that will not be used again.
    pub forget: Vec<u64>,
    /// Someone waits in `get`.
    pub urgent: bool,
    pub codec: Option<Codec>,
}

/// How many offers to an `all` reader may be ahead of the slowest rank. A step takes two round trips from offer to release, so
/// this allows 4,000 steps a second across 30 ms. Bytes are bounded apart, by each rank's memory.
pub const ALL_WINDOW: u64 = 256;
