//! Finds the blocks that meet a box, by following a variable's branches down the writer's tree.
//!
//! Each branch that meets the box costs one lookup, and each level of the tree one round trip.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slabwire_data::Variable;
use slabwire_data::manifest::Branch;
use slabwire_job::{Handled, Outbox, Violation};
use slabwire_slab::{Placement, Region};
use slabwire_wire::message::{Found, Lookup, Message};

use super::request_state::RequestState;
use super::writer_links::WriterLinks;

/// The tickets of lookups count from here, and those of fetches from 0.
const FIRST_TICKET: u64 = 1 << 62;

/// A search is begun ahead of its time only while all searches are expected to hold fewer blocks than this.
const MAX_BLOCKS_AHEAD: usize = 1 << 15;

/// How many variables the locator remembers the number of blocks for.
const MAX_COUNTS: usize = 1 << 12;

/// What is searched for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SearchKey {
    pub step: u64,
    pub variable: String,
    pub within: Region,
    /// Each `get` has a number of its own, and subscriptions have 0.
    pub asker: u64,
}

#[derive(Debug, Clone)]
pub(super) enum Located {
    Pending,
    /// The one that wins an overlap comes first.
    Blocks(Arc<Vec<Placement>>),
    Failed(RequestState),
}

#[derive(Debug, Default)]
pub(super) struct Locator {
    searches: BTreeMap<SearchKey, Search>,
    /// The lookups that have not been answered, by their tickets.
    questions: HashMap<u64, (SearchKey, Branch)>,
    unsent: Vec<Lookup>,
    tickets: u64,
    /// How many searches have come to an end.
    pub ended: u64,
    /// For each variable that has lately been searched, how many blocks that found.
    counts: HashMap<String, usize>,
}

#[derive(Debug)]
struct Search {
    variable: Arc<Variable>,
    blocks: Vec<Placement>,
    unanswered: usize,
    outcome: Located,
}

impl Locator {
    /// Says how the search stands, and begins it if it is new.
    pub fn locate(&mut self, key: &SearchKey, variable: &Arc<Variable>, links: &WriterLinks) -> Located {
        if !self.searches.contains_key(key) {
            let search = Search {
                variable: variable.clone(),
                blocks: Vec::new(),
                unanswered: 0,
                outcome: Located::Pending,
            };
            self.searches.insert(key.clone(), search);
            let array = &variable.array;
            self.add(key, array.blocks.iter().cloned(), array.branches.iter().cloned(), links);
        }
        self.searches[key].outcome.clone()
    }

    /// Begins a search whose outcome is not needed yet, if it is likely to find few enough blocks.
    pub fn locate_ahead(&mut self, key: &SearchKey, variable: &Arc<Variable>, links: &WriterLinks) {
        let expected = self
            .searches
            .keys()
            .chain([key])
            .map(|key| self.counts.get(&key.variable).map(|count| 1 + count));
        if !self.searches.contains_key(key)
            && expected.sum::<Option<usize>>().is_some_and(|blocks| blocks <= MAX_BLOCKS_AHEAD)
        {
            self.locate(key, variable, links);
        }
    }

    /// A number that no other `get` has.
    pub fn new_asker(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// Ends the searches that are picked. Answers that still come for them are dropped.
    pub fn forget(&mut self, is_picked: impl Fn(&SearchKey) -> bool) {
        self.searches.retain(|key, _| !is_picked(key));
        self.questions.retain(|_, (key, _)| !is_picked(key));
    }

    pub fn on_found(&mut self, found: Found, links: &mut WriterLinks) -> Handled {
        let Found { ticket, blocks, branches, contacts, has_more } = found;
        let Some((key, asked)) = self.questions.get(&ticket).cloned() else { return Ok(()) };
        let Some(search) = self.searches.get_mut(&key) else { return Ok(()) };
        let mut shape = search.variable.array.tile().to_vec();
        shape.iter_mut().take(1).for_each(|rows| *rows -= asked.first_row);
        // Each level must have fewer ranks than the one above, or the search would never end.
        let is_sound = blocks
            .iter()
            .all(|block| asked.ranks.contains(&block.rank) && block.region.check(&shape).is_ok())
            && branches
                .iter()
                .all(|branch| branch.is_within(&asked.ranks, &shape) && branch.ranks != asked.ranks);
        if !is_sound {
            return Err(Violation("blocks that are not those of the ranks that were asked"));
        }
        if !has_more {
            self.questions.remove(&ticket);
            search.unanswered -= 1;
        }
        links.contacts.extend(contacts);
        let blocks = blocks.into_iter().map(|block| block.moved_down(asked.first_row));
        self.add(&key, blocks, branches.into_iter().map(|branch| branch.moved_down(asked.first_row)), links);
        Ok(())
    }

    /// Fails the search that this ticket belongs to, if it belongs to one.
    pub fn on_failed(&mut self, ticket: u64, failure: &RequestState) {
        if let Some((key, _)) = self.questions.remove(&ticket) {
            self.end(&key, Located::Failed(failure.clone()));
        }
    }

    pub fn on_rank_lost(&mut self, rank: usize, cause: &str) {
        let asked = self.questions.iter().filter(|(_, (_, branch))| branch.ranks.start == rank);
        for ticket in Vec::from_iter(asked.map(|(ticket, _)| *ticket)) {
            self.on_failed(ticket, &RequestState::Lost(rank, cause.to_owned()));
        }
    }

    pub fn poll(&mut self, links: &mut WriterLinks, out: &mut Outbox) {
        self.unsent.drain(..).for_each(|lookup| links.send(lookup.ranks.start, Message::Lookup(lookup), out));
    }

    /// Takes those of the blocks that meet the search's box, and asks about the branches that do.
    fn add(
        &mut self,
        key: &SearchKey,
        blocks: impl Iterator<Item = Placement>,
        branches: impl Iterator<Item = Branch>,
        links: &WriterLinks,
    ) {
        let Some(search) = self.searches.get_mut(key) else { return };
        search.blocks.extend(blocks.filter(|block| block.region.meets(&key.within)));
        for branch in branches {
            let Some(mut within) = key.within.clipped(&branch.bounds) else { continue };
            let rank = branch.ranks.start;
            if let Some(cause) = links.obstacle(rank) {
                return self.end(key, Located::Failed(RequestState::Lost(rank, cause)));
            }
            within.start.iter_mut().take(1).for_each(|row| *row -= branch.first_row);
            self.tickets += 1;
            let ticket = FIRST_TICKET + self.tickets;
            let step = (!search.variable.is_static()).then_some(key.step);
            self.unsent.push(Lookup {
                ticket,
                step,
                variable: key.variable.clone(),
                ranks: branch.ranks.clone(),
                within,
            });
            self.questions.insert(ticket, (key.clone(), branch));
            search.unanswered += 1;
        }
        if search.unanswered == 0 {
            // The lowest rank wins an overlap. Each rank's own blocks have come together, and stay in their order.
            let mut blocks = std::mem::take(&mut search.blocks);
            blocks.sort_by_key(|block| block.rank);
            if self.counts.len() == MAX_COUNTS {
                self.counts.clear();
            }
            self.counts.insert(key.variable.clone(), blocks.len());
            self.end(key, Located::Blocks(Arc::new(blocks)));
        }
    }

    fn end(&mut self, key: &SearchKey, outcome: Located) {
        if let Some(search) =
            self.searches.get_mut(key).filter(|search| matches!(search.outcome, Located::Pending))
        {
            search.outcome = outcome;
            self.ended += 1;
        }
    }
}
