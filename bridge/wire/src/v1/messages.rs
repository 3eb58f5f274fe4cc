//! Every message. A frame begins with the number of its variant.
//!
//! The retired ones passed only between the ranks of one job, which are always of one release.

use std::ops::Range;

use super::arrays::Manifest;
use super::errors::Error;
use super::groups::{Batch, GroupJob, Notice, World};
use super::jobs::{Contact, JobStatus, Join, Policy};
use super::streams::{Demand, Fetch, Offer, SteerCommand, Subscription, Wanted};
use crate::frozen::{InArc, Retired};
use crate::{frozen_enum, message, report};

frozen_enum!(Message for message::Message {
    Join(join: Join),
    Admit,
    Refuse(error: Error),
    AskStatus,
    Status(status: Box<JobStatus>),
    Report(report: Retired<Box<report::Report>>),
    Keep(keep: InArc<Retired<report::Keep>>),
    Done(outcome: Result<Option<String>, Error>),
    Attach { job: String, policy: Policy, after: Option<u64> },
    Demand(demand: Demand),
    Run { id: u64, contacts: InArc<Vec<Contact>> },
    Manifest(manifest: InArc<Manifest>),
    Offer(offer: Offer),
    Newer,
    End(outcome: Result<(), Error>),
    Progress(progress: Retired<Box<report::Progress>>),
    Commit(offers: Range<u64>),
    Waiting(text: String),
    Fetch(fetches: Vec<Fetch>),
    Gone(tickets: Vec<u64>),
    Meet(jobs: Vec<String>, party: GroupJob),
    World(world: InArc<World>),
    Notices(notices: Vec<Notice>),
    Posts(batch: Batch),
    Subscribe(rank: usize, subscriptions: Vec<Subscription>),
    Wanted(wanted: InArc<Wanted>),
    Granted(rank: usize, ids: Vec<u64>),
    Steer(command: SteerCommand),
    Paused(is_paused: bool),
});
