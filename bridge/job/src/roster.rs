//! A process's links to its children, and which of the ranks below it have joined.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use slabwire_data::{Error, Result};
use slabwire_peer::{LinkError, LinkId};
use slabwire_wire::message::Join;
use slabwire_wire::report::RankCount;

use crate::{Identity, Outbox, Time, child_with};

/// While ranks are joining, the parent is told which are missing only this often.
const ABSENCE_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Roster {
    children: Vec<Range<usize>>,
    /// A child keeps its entry after its link has ended, since no rank joins twice.
    links: Vec<Option<LinkId>>,
    by_link: HashMap<LinkId, usize>,
    /// For each child, the ranks that it speaks for and that have not joined.
    absent: Vec<Option<RankCount>>,
    has_news: bool,
    next_news_at: Time,
}

impl Roster {
    pub fn new(identity: &Identity) -> Self {
        let children = identity.tree().children();
        let mut absent = Vec::from_iter(children.iter().cloned().map(RankCount::of));
        absent[0] = None;
        Self {
            links: vec![None; children.len()],
            by_link: HashMap::new(),
            absent,
            // A parent knows by itself that a leaf has nobody below it.
            has_news: children.len() > 1 || identity.rank == 0,
            next_news_at: Time::ZERO,
            children,
        }
    }

    pub fn len(&self) -> usize {
        self.children.len()
    }

    /// Returns the number of the child that has joined, or why it may not.
    pub fn admit(&mut self, own: &Identity, link: LinkId, join: &Join) -> Result<usize> {
        let Join { rank, size, .. } = *join;
        let child = child_with(&self.children, rank).filter(|&child| self.children[child].start == rank);
        if join.launch != own.launch || child.is_some_and(|child| child == 0 || self.links[child].is_some()) {
            return Err(LinkError::Taken(own.listing()).into());
        }
        let Some(child) = child.filter(|_| size == own.size) else {
            return Err(Error::Invalid(format!(
                "rank {rank} says that job {:?} has {size} ranks, but rank {} says {}; give all the same size",
                own.job, own.rank, own.size
            )));
        };
        self.links[child] = Some(link);
        self.by_link.insert(link, child);
        self.set_absent(child, RankCount::of(rank + 1..self.children[child].end));
        Ok(child)
    }

    pub fn is_complete(&self) -> bool {
        self.links[1..].iter().all(Option::is_some)
    }

    pub fn child_on(&self, link: LinkId) -> Option<usize> {
        self.by_link.get(&link).copied()
    }

    /// The link to a child, while it is open.
    pub fn link_to(&self, child: usize) -> Option<LinkId> {
        self.links[child].filter(|link| self.by_link.contains_key(link))
    }

    /// Returns the child that was on this link.
    pub fn on_closed(&mut self, link: LinkId) -> Option<usize> {
        self.by_link.remove(&link)
    }

    pub fn set_absent(&mut self, child: usize, ranks: Option<RankCount>) {
        self.absent[child] = ranks;
        self.has_news = true;
    }

    /// Returns the ranks that have not joined, if that has changed and it is time to say so.
    pub fn take_news(&mut self, is_prompt: bool, now: Time, out: &mut Outbox) -> Option<Option<RankCount>> {
        let absent = self.has_news.then(|| RankCount::sum(self.absent.iter().copied()))?;
        if absent.is_some() && !is_prompt && !out.is_due(self.next_news_at, now) {
            return None;
        }
        self.has_news = false;
        self.next_news_at = now + ABSENCE_INTERVAL;
        Some(absent)
    }
}
