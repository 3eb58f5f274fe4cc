//! Asks other ranks of the writer for their parts of a reduction. A rank asks only higher ones, so none waits in a circle.

use std::collections::HashMap;
use std::sync::Arc;

use slabwire_data::Error;
use slabwire_data::question::{Question, ReductionQuestion};
use slabwire_data::reduction::{Computation, Share, Shares};
use slabwire_job::{Data, Handled, OUT_OF_TURN, Outbox};
use slabwire_peer::{Contact, LinkId};
use slabwire_wire::message::{Ask, Message};

use crate::answer::Answer;
use crate::known_shares::KnownShares;

/// The shares that a rank has been asked to answer for.
#[derive(Debug)]
pub(super) struct Assignment {
    pub own: Share,
    groups: Vec<Shares>,
    contacts: HashMap<usize, Contact>,
}

/// Why a question gets no answer.
#[derive(Debug, Clone)]
pub(super) enum Refusal {
    Gone,
    Damaged(String),
    Failed(Error),
}

#[derive(Debug, Default)]
pub(super) struct Delegation {
    links: HashMap<usize, (LinkId, KnownShares<()>)>,
    next_ticket: u64,
    /// The questions that are out, in the order of the ranks.
    asked: Vec<Asked>,
    /// How many of the assignment's groups have been asked.
    groups_asked: usize,
    /// What they have been asked for, and the most bytes that it may take.
    computation: Option<(Arc<Computation>, usize)>,
    refusal: Option<Refusal>,
}

#[derive(Debug)]
struct Asked {
    ticket: u64,
    link: LinkId,
    rank: usize,
    answer: Answer,
}

impl Assignment {
    /// Returns it with the footprint of its shares, unless they are not those of this rank and higher ones in order.
    pub fn new(rank: usize, listed: Vec<(Share, Contact)>) -> Option<(Self, usize)> {
        let contacts = listed.iter().map(|(share, contact)| (share.rank, contact.clone())).collect();
        let shares = Shares::new(listed.into_iter().map(|(share, _)| share).collect());
        let own = shares
            .list
            .first()
            .filter(|own| own.rank == rank && shares.list.is_sorted_by(|a, b| a.rank < b.rank))?;
        Some((Self { own: own.clone(), groups: shares.groups().collect(), contacts }, shares.footprint()))
    }
}

impl Delegation {
    /// Begins to ask for the parts that are not this rank's own. Answers to any earlier questions are no longer taken.
    pub fn ask(
        &mut self,
        ask: &Ask,
        computation: &Arc<Computation>,
        assignment: &Assignment,
        out: &mut Outbox,
    ) {
        self.asked.clear();
        self.groups_asked = 0;
        self.computation = Some((computation.clone(), ask.limit));
        self.refusal = None;
        self.ask_further(ask, assignment, out);
    }

    /// Asks for as many more parts as there is room for. Returns whether there were any.
    pub fn ask_further(&mut self, ask: &Ask, assignment: &Assignment, out: &mut Outbox) -> bool {
        let Some((computation, limit)) = &self.computation else { return false };
        for group in
            assignment.groups.iter().skip(self.groups_asked).take(computation.partials_at_once(*limit))
        {
            self.groups_asked += 1;
            let rank = group.list[0].rank;
            let (link, known) = self.links.entry(rank).or_insert_with(|| {
                (out.dial(assignment.contacts[&rank].clone(), true), KnownShares::default())
            });
            let shares =
                known.note_sent(group, |rank| assignment.contacts.get(&rank).cloned()).unwrap_or_default();
            let question = ReductionQuestion {
                computation: computation.clone(),
                digest: group.digest,
                shares,
                is_final: false,
            };
            self.next_ticket += 1;
            let ticket = self.next_ticket;
            out.send(
                *link,
                Message::Ask(Box::new(Ask { ticket, question: Question::Reduction(question), ..*ask })),
            );
            self.asked.push(Asked { ticket, link: *link, rank, answer: Answer::new(ask.limit) });
        }
        !self.asked.is_empty()
    }

    pub fn on_answer(&mut self, link: LinkId, ticket: u64, len: Result<usize, Error>) -> Handled {
        self.check_link(link)?;
        self.find(link, ticket).map_or(Ok(()), |asked| asked.answer.on_length(len))
    }

    pub fn on_data(&mut self, link: LinkId, data: &Data) -> Handled {
        self.check_link(link)?;
        self.find(link, data.ticket).map_or(Ok(()), |asked| asked.answer.on_data(data))
    }

    pub fn on_refused(&mut self, link: LinkId, ticket: u64, refusal: Refusal) {
        if self.find(link, ticket).is_some() {
            self.refusal.get_or_insert(refusal);
        }
    }

    /// The next question for that rank dials it again.
    pub fn on_closed(&mut self, closed: LinkId, cause: &str) {
        self.links.retain(|_, (link, _)| *link != closed);
        if let Some(Asked { rank, .. }) =
            self.asked.iter().find(|asked| asked.link == closed && !asked.answer.is_finished())
        {
            let error = Error::Network(format!(
                "writer rank {rank} cannot be asked for its part of a reduction: {cause}"
            ));
            self.refusal.get_or_insert(Refusal::Failed(error));
        }
    }

    /// Returns the partial results once all have come, or why one cannot.
    pub fn take(&mut self) -> Option<Result<Vec<Vec<u8>>, Refusal>> {
        let (computation, limit) = self.computation.as_ref()?;
        if let Err(error) =
            computation.check_found(self.asked.iter().map(|asked| asked.answer.len()).sum(), *limit)
        {
            self.refusal.get_or_insert(Refusal::Failed(error));
        }
        if self.refusal.is_none() && !self.asked.iter().all(|asked| asked.answer.is_finished()) {
            return None;
        }
        let partials = self.asked.drain(..).map(|asked| asked.answer.into_bytes().map_err(Refusal::Failed));
        Some(self.refusal.take().map_or_else(|| partials.collect(), Err))
    }

    /// Only a rank that has been asked may answer, though it may do so late.
    fn check_link(&self, link: LinkId) -> Handled {
        if self.links.values().any(|(own, _)| *own == link) { Ok(()) } else { OUT_OF_TURN }
    }

    fn find(&mut self, link: LinkId, ticket: u64) -> Option<&mut Asked> {
        self.asked.iter_mut().find(|asked| (asked.link, asked.ticket) == (link, ticket))
    }
}
