//! What jobs say to each other.
//!
//! A writer numbers its steps 0, 1, 2, … whatever their indices; that is a step's *number*. Its leader
//! numbers the *offers* to each reader in the same way.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::compression::Codec;
use slabwire_data::manifest::{Branch, Manifest};
use slabwire_data::outline::OutlineChange;
use slabwire_data::question::Question;
use slabwire_data::steering::SteerCommand;
use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_data::{Error, Policy, Result};
use slabwire_peer::{Contact, DatagramKey};
use slabwire_slab::{Cut, Placement, Region};

use crate::post::{Batch, GroupJob, Notice, World};
use crate::report::{Contacts, Keep, Progress, RankCount, Report};
use crate::status::JobStatus;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    // Between a rank and its parent in the job's tree, in any job.
    Join(Join),
    Admit,
    Refuse(Error),
    /// Says which of the ranks below the sender have not joined.
    Absent(Option<RankCount>),
    /// This rank is lost, and the way to the leader led through it.
    Orphaned {
        rank: usize,
        cause: String,
    },

    // Between `slabwire status` and a leader.
    AskStatus,
    Status(Box<JobStatus>),

    // Between a writer's ranks and its leader.
    Report(Box<Report>),
    Keep(Arc<Keep>),
    /// The run is over. On success it holds the reason why the first void step was void, if any was.
    /// A rank says it first if its own `linger` runs out before the leader's.
    Done(Result<Option<String>>),
    /// A rank is lost, after it had ended so many steps.
    Lost {
        error: Error,
        ended: u64,
    },

    // From a reader's leader to the writer's.
    Attach {
        job: String,
        policy: Policy,
        /// The node id of the writer's leader that this reader has already followed to its end, if any.
        after: Option<u64>,
    },
    Demand(Demand),

    // From the writer's leader to a reader's, which passes all but `Newer` on to its ranks.
    /// All of the writer's ranks have joined.
    Start {
        run: u64,
        ranks: usize,
    },
    /// Says where these ranks are. It comes before any outline that names them.
    Contacts(Arc<Contacts>),
    /// Describes the steps in the offers that follow, by how they differ from those before.
    Outline(Arc<OutlineChange>),
    /// The first release says this in place of `Start` and `Contacts`.
    Run {
        id: u64,
        contacts: Arc<Vec<Contact>>,
    },
    /// The first release says this in place of `Outline`. It lists every block.
    Manifest(Arc<Manifest>),
    Offer(Offer),
    /// There is a whole step after the last one offered.
    Newer,
    /// No offer follows. A reader's rank says it to its leader when the job has lost a rank.
    End(Result<()>),

    // Between a reader's ranks and its leader.
    Progress(Box<Progress>),
    /// Every rank holds these offers, and is to return them. Earlier ones that were not committed are dropped.
    Commit(Range<u64>),
    /// The step of this offer is void after all, for this reason.
    Void(u64, String),
    /// Says what the job waits for, in words for the user.
    Waiting(String),

    // Between a reader's rank and a writer's.
    Fetch(Vec<Fetch>),
    /// The steps that these tickets asked for are no longer held.
    Gone(Vec<u64>),
    /// What this ticket asked for is damaged in the spool, as the text says.
    Damaged(u64, String),
    Lookup(Lookup),
    Found(Found),
    Ask(Box<Ask>),
    /// The answer to the `Ask` with this ticket has so many bytes, or there is none. They come in chunks that bear the ticket.
    Answer(u64, Result<usize>),

    // Between the leaders of jobs that exchange messages, and between each and its ranks.
    /// The jobs that a leader expects, and its own.
    Meet(Vec<String>, GroupJob),
    World(Arc<World>),
    /// A leader sends its first, which may be empty, once it has met all jobs.
    Notices(Vec<Notice>),

    // Between any two of those ranks.
    Posts(Batch),
    /// The sender takes datagrams on this port, under this key.
    Shortcut(u16, DatagramKey),
    /// A datagram from the receiver has reached the sender.
    ShortcutWorks,
    /// A batch that may arrive twice, with its number among the sender's batches that have posts. Those count from 1,
    /// and one with the number 0 is outside their order.
    NumberedPosts(u64, Batch),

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

impl Message {
    /// Whether both are copies of one of the messages that can be large, and that a gatherer passes to all its children.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Contacts(a), Self::Contacts(b)) => Arc::ptr_eq(a, b),
            (Self::Outline(a), Self::Outline(b)) => Arc::ptr_eq(a, b),
            (Self::Manifest(a), Self::Manifest(b)) => Arc::ptr_eq(a, b),
            (Self::World(a), Self::World(b)) => Arc::ptr_eq(a, b),
            (Self::Wanted(a), Self::Wanted(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// A writer's note in the directory: how the stream has ended for readers that may not have heard.
/// Each reader is known by the number of its link to the writer's leader.
#[derive(Debug, Clone, PartialEq)]
pub struct DepartureNote {
    pub endings: Vec<(u64, Result<()>)>,
}

/// A rank asks its parent to admit it.
#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub launch: String,
    pub rank: usize,
    pub size: usize,
    pub contact: Contact,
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

/// Asks the first rank of a [`Branch`] what it stands for. The answer is `Found`, or `Gone` with the ticket.
#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub ticket: u64,
    /// The step's number, or `None` for a static variable.
    pub step: Option<u64>,
    pub variable: String,
    /// The branch's ranks.
    pub ranks: Range<usize>,
    /// Only what meets this box is wanted. Appended rows count from the branch's first, here and in the answer.
    pub within: Region,
}

/// The blocks and the smaller branches that a [`Lookup`] asked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Found {
    pub ticket: u64,
    pub blocks: Vec<Placement>,
    pub branches: Vec<Branch>,
    /// Where the ranks are that they name.
    pub contacts: Contacts,
    /// Another `Found` follows with more blocks, since all would not fit a frame.
    pub has_more: bool,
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
    /// The sides of each cut, if the codec predicts.
    pub sides: Vec<[usize; 3]>,
}

/// Asks a writer rank to work something out from its blocks. The reply is `Answer`, `Gone` or `Damaged`.
#[derive(Debug, Clone, PartialEq)]
pub struct Ask {
    pub ticket: u64,
    /// The step's number.
    pub step: u64,
    /// Someone waits in `get`.
    pub urgent: bool,
    /// The most bytes that the reader can take.
    pub limit: usize,
    pub question: Question,
}

/// How many offers to an `all` reader may be ahead of the slowest rank. A step takes two round trips from offer to release, so
/// this allows 4,000 steps a second across 30 ms. Bytes are bounded apart, by each rank's memory.
pub const ALL_WINDOW: u64 = 256;
