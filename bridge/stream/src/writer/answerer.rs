//! Answers readers' questions, one at a time, on a worker.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use slabwire_data::manifest::Layout;
use slabwire_data::mesh::answer::Remembered;
use slabwire_data::pool::Buffer;
use slabwire_data::question::{Question, ReductionQuestion};
use slabwire_data::reduction::Computation;
use slabwire_data::{Error, Result};
use slabwire_job::{Handled, Input, Outbox, Shared, Violation};
use slabwire_peer::LinkId;
use slabwire_wire::message::{Ask, Message};

use super::delegation::{Assignment, Delegation, Refusal};
use super::server::Server;
use super::store::{Absence, Need, Slots, Store};
use crate::known_shares::KnownShares;

/// The most questions that may wait. A reader rank has a few for each step in its window.
const MAX_WAITING: usize = 1 << 16;

/// A link gets no further answer while this many bytes of earlier ones are unsent. So a frozen reader holds little.
const MAX_UNSENT: usize = 1 << 20;

/// So many results of reductions are kept for other readers that ask the same, within so many bytes.
const MAX_RESULTS: (usize, usize) = (256, 16 << 20);

const SENSELESS: Violation = Violation("too many questions at once, or one that makes no sense");

#[derive(Debug)]
pub(super) struct Answerer {
    rank: usize,
    /// Urgent ones come first.
    waiting: VecDeque<Asked>,
    running: Option<(Asked, Stage)>,
    known_shares: HashMap<LinkId, KnownShares<Arc<Assignment>>>,
    pub delegation: Delegation,
    /// The newest is last.
    results: VecDeque<(ResultKey, Bytes)>,
    /// Only the worker locks it.
    remembered: Arc<Mutex<Remembered>>,
    /// What the next question needs from the spool.
    pub need: Option<Need>,
}

#[derive(Debug)]
struct Asked {
    link: LinkId,
    ask: Ask,
    /// A reduction has one.
    assignment: Option<Arc<Assignment>>,
    /// The reduction that was asked for, while its prerequisite is computed in its place.
    afterwards: Option<Arc<Computation>>,
}

/// How far the running question has got.
#[derive(Debug)]
enum Stage {
    /// A worker computes this rank's part of a reduction, or merges some of the others into it.
    Computing,
    /// It has done that, and other ranks have yet to send theirs.
    Collecting(Result<Bytes>),
    /// A worker makes the answer.
    Finishing,
    Finished(Result<Bytes>),
}

/// The step, unless the result is the same in all, the digest of the shares, the computation, and whether it is final.
type ResultKey = (Option<u64>, [u64; 2], Arc<Computation>, bool);

/// The blocks that a question is answered from, each by whether it is static and by its slot.
type Sources = HashMap<(bool, usize), Arc<Buffer>>;

impl Answerer {
    pub fn new(rank: usize) -> Self {
        Self {
            rank,
            waiting: VecDeque::new(),
            running: None,
            known_shares: HashMap::new(),
            delegation: Delegation::default(),
            results: VecDeque::new(),
            remembered: Arc::default(),
            need: None,
        }
    }

    pub fn on_ask(&mut self, link: LinkId, mut ask: Ask) -> Handled {
        let assignment = match &mut ask.question {
            _ if self.waiting.len() == MAX_WAITING => return Err(SENSELESS),
            Question::Mesh(question) if question.is_sound() => None,
            Question::Reduction(ReductionQuestion { computation, digest, shares, .. })
                if computation.is_sound() =>
            {
                let known = self.known_shares.entry(link).or_default();
                if !shares.is_empty() {
                    let (assignment, footprint) =
                        Assignment::new(self.rank, std::mem::take(shares)).ok_or(SENSELESS)?;
                    known.add(*digest, footprint, Arc::new(assignment));
                }
                Some(known.find(*digest).ok_or(SENSELESS)?.clone())
            }
            _ => return Err(SENSELESS),
        };
        let place = self.waiting.partition_point(|earlier| earlier.ask.urgent || !ask.urgent);
        self.waiting.insert(place, Asked { link, ask, assignment, afterwards: None });
        Ok(())
    }

    /// Takes what a worker has made.
    pub fn on_answered(&mut self, answer: Result<Bytes>) {
        if let Some((_, stage)) = &mut self.running {
            *stage = if matches!(stage, Stage::Computing) {
                Stage::Collecting(answer)
            } else {
                Stage::Finished(answer)
            };
        }
    }

    pub fn on_closed(&mut self, closed: LinkId, cause: &str) {
        self.waiting.retain(|asked| asked.link != closed);
        self.known_shares.remove(&closed);
        self.delegation.on_closed(closed, cause);
    }

    /// Takes the running question as far as it can go, and starts the next.
    pub fn poll(&mut self, store: &Shared<Store>, server: &mut Server, out: &mut Outbox) {
        if let Some((asked, stage)) = self.running.take() {
            self.advance(asked, stage, server, out);
        }
        self.need = None;
        while self.running.is_none() {
            let is_ready = |asked: &Asked| server.unsent_answers(asked.link) < MAX_UNSENT;
            let Some(place) = self.waiting.iter().position(is_ready) else { return };
            self.waiting[place].put_prerequisite_first();
            let key = self.waiting[place].key();
            let known = self
                .results
                .iter()
                .find(|(own, _)| Some(own) == key.as_ref())
                .map(|(_, result)| result.clone());
            let found = known.is_none().then(|| self.sources(place, &store.lock()));
            if matches!(found, Some(Err(Absence::OnDisk))) {
                return;
            }
            self.need = None;
            let Some(mut asked) = self.waiting.remove(place) else { return };
            if asked.assignment.is_some() {
                asked.ask.limit = asked.ask.limit.min(store.lock().room_for_reductions());
            }
            match found {
                None => self.reply(asked, known.ok_or(Refusal::Gone), server, out),
                Some(Ok((layout, sources))) => self.start(asked, layout, sources, out),
                Some(Err(Absence::Damaged(how))) => {
                    self.reply(asked, Err(Refusal::Damaged(how)), server, out)
                }
                Some(Err(_)) => self.reply(asked, Err(Refusal::Gone), server, out),
            }
        }
    }

    /// Finds the blocks for the question at this place. If some are in the spool, it notes that they are needed.
    fn sources(&mut self, place: usize, store: &Store) -> Result<(Arc<Layout>, Sources), Absence> {
        let Asked { ask: Ask { step, question, .. }, assignment, .. } = &self.waiting[place];
        self.need = Some(Need { step: *step, slots: Slots::None, is_urgent: true });
        let layout = store.head(*step, false)?.1.ok_or(Absence::Gone)?;
        layout.fault.clone().map_or(Ok(()), |how| Err(Absence::Damaged(how)))?;
        let mut keys = Vec::new();
        let names = match question {
            Question::Mesh(question) => question.variables(),
            Question::Reduction(ReductionQuestion { computation, .. }) => {
                let cuts = assignment.iter().flat_map(|assignment| &assignment.own.cuts);
                keys.extend(cuts.map(|(cut, _)| (computation.source.is_static, cut.slot)));
                computation.source.companions().cloned().collect()
            }
        };
        for array in names.iter().filter_map(|name| layout.find(name)) {
            keys.extend(array.blocks.iter().map(|block| (array.kind.is_static(), block.slot)));
        }
        keys.sort_unstable();
        keys.dedup();
        let slots = keys.iter().filter(|(is_static, _)| !is_static).map(|(_, slot)| *slot).collect();
        self.need = Some(Need { step: *step, slots: Slots::These(Arc::new(slots)), is_urgent: true });
        let block = |key @ (is_static, slot): (bool, usize)| {
            Ok((key, store.block((!is_static).then_some(*step), slot)?))
        };
        Ok((layout, keys.into_iter().map(block).collect::<Result<_, _>>()?))
    }

    fn start(&mut self, asked: Asked, layout: Arc<Layout>, sources: Sources, out: &mut Outbox) {
        let Asked { link, ask, assignment, .. } = &asked;
        let stage = match (&ask.question, assignment) {
            (Question::Reduction(question), Some(assignment)) => {
                self.delegation.ask(ask, &question.computation, assignment, out);
                Stage::Computing
            }
            _ => Stage::Finishing,
        };
        let (link, ask, assignment) = (*link, ask.clone(), assignment.clone());
        let remembered = self.remembered.clone();
        out.work(move || {
            let blocks = |is_static, slot| sources.get(&(is_static, slot)).map(|buffer| &buffer[..]);
            let answer = match (&ask.question, assignment) {
                (Question::Mesh(question), _) => question.answer(&layout, &blocks, &mut remembered.lock()),
                (Question::Reduction(question), Some(assignment)) => {
                    question.computation.compute(&assignment.own, &layout, &blocks, ask.limit)
                }
                (Question::Reduction(question), None) => Err(question.computation.faulty()),
            };
            Input::Answered(link, answer.map(Bytes::from))
        });
        self.running = Some((asked, stage));
    }

    fn advance(&mut self, asked: Asked, stage: Stage, server: &mut Server, out: &mut Outbox) {
        let stage = match (stage, &asked.ask.question) {
            (Stage::Finished(answer) | Stage::Collecting(answer @ Err(_)), _) => {
                self.remember(asked.key().zip(answer.clone().ok()));
                return self.reply(asked, answer.map_err(Refusal::Failed), server, out);
            }
            (Stage::Collecting(Ok(own)), Question::Reduction(question)) => match self.delegation.take() {
                None => Stage::Collecting(Ok(own)),
                Some(Err(refusal)) => return self.reply(asked, Err(refusal), server, out),
                Some(Ok(others)) if others.is_empty() && !question.is_final => {
                    return self.advance(asked, Stage::Finished(Ok(own)), server, out);
                }
                Some(Ok(others)) => {
                    let ReductionQuestion { computation, is_final, .. } = question.clone();
                    let Asked { link, ask: Ask { limit, .. }, .. } = asked;
                    let has_more = asked
                        .assignment
                        .as_ref()
                        .is_some_and(|own| self.delegation.ask_further(&asked.ask, own, out));
                    let is_final = is_final && !has_more;
                    let partials =
                        Vec::from_iter([own].into_iter().chain(others.into_iter().map(Bytes::from)));
                    out.work(move || {
                        Input::Answered(link, computation.merge(&partials, is_final, limit).map(Bytes::from))
                    });
                    if has_more { Stage::Computing } else { Stage::Finishing }
                }
            },
            (stage, _) => stage,
        };
        self.running = Some((asked, stage));
    }

    fn remember(&mut self, result: Option<(ResultKey, Bytes)>) {
        // Only a reader's questions come again, since the rank that it asks hands on no question twice.
        self.results.extend(result.filter(|((.., is_final), _)| *is_final));
        while self.results.len() > MAX_RESULTS.0
            || self.results.iter().map(|(_, own)| own.len()).sum::<usize>() > MAX_RESULTS.1
        {
            self.results.pop_front();
        }
    }

    fn reply(
        &mut self,
        mut asked: Asked,
        mut answer: Result<Bytes, Refusal>,
        server: &mut Server,
        out: &mut Outbox,
    ) {
        let Asked { link, ask: Ask { ticket, .. }, .. } = asked;
        if !server.is_open(link) {
            return;
        }
        if let (Some(wanted), Ok(statistics), Question::Reduction(question)) =
            (asked.afterwards.take(), &answer, &mut asked.ask.question)
        {
            match wanted.given(statistics) {
                Ok(computation) => {
                    question.computation = Arc::new(computation);
                    let place =
                        self.waiting.partition_point(|earlier| earlier.ask.urgent && !asked.ask.urgent);
                    return self.waiting.insert(place, asked);
                }
                Err(error) => answer = Err(Refusal::Failed(error)),
            }
        }
        match answer.and_then(|bytes| check_size(bytes, &asked.ask).map_err(Refusal::Failed)) {
            Ok(bytes) => {
                out.send(link, Message::Answer(ticket, Ok(bytes.len())));
                server.send_answer(link, &asked.ask, bytes);
            }
            Err(Refusal::Failed(error)) => out.send(link, Message::Answer(ticket, Err(error))),
            Err(Refusal::Damaged(how)) => out.send(link, Message::Damaged(ticket, how)),
            Err(Refusal::Gone) => out.send(link, Message::Gone(vec![ticket])),
        }
    }
}

impl Asked {
    fn put_prerequisite_first(&mut self) {
        if let Question::Reduction(question) = &mut self.ask.question
            && let Some(first) = question.computation.prerequisite()
        {
            self.afterwards = Some(std::mem::replace(&mut question.computation, Arc::new(first)));
        }
    }

    fn key(&self) -> Option<ResultKey> {
        let Question::Reduction(ReductionQuestion { computation, digest, is_final, .. }) = &self.ask.question
        else {
            return None;
        };
        let is_lasting = computation.source.is_static && computation.source.companions().next().is_none();
        Some(((!is_lasting).then_some(self.ask.step), *digest, computation.clone(), *is_final))
    }
}

fn check_size(answer: Bytes, ask: &Ask) -> Result<Bytes> {
    if answer.len() <= ask.limit {
        return Ok(answer);
    }
    Err(Error::TooLarge { what: "this rank's selection".into(), needed: answer.len(), limit: ask.limit })
}
