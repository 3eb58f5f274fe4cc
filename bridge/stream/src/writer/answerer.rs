//! Answers readers' questions, one at a time, on a worker.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use slabwire_data::manifest::{Arrangement, Layout};
use slabwire_data::mesh::answer::Remembered;
use slabwire_data::pool::Buffer;
use slabwire_data::question::Question;
use slabwire_data::{Error, Result};
use slabwire_job::{Handled, Input, Outbox, Shared, Violation};
use slabwire_peer::LinkId;
use slabwire_wire::message::{Ask, Message};

use super::server::Server;
use super::store::{Absence, Need, Slots, Store};

/// The most questions that may wait. A reader rank has a few for each step in its window.
const MAX_WAITING: usize = 1 << 16;

/// A link gets no further answer while this many bytes of earlier ones are unsent. So a frozen reader holds little.
const MAX_UNSENT: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Answerer {
    /// Urgent ones come first.
    waiting: VecDeque<(LinkId, Ask)>,
    /// The question that a worker has.
    running: Option<Ask>,
    finished: Option<(LinkId, Ask, Result<Bytes>)>,
    /// Only the worker locks it.
    remembered: Arc<Mutex<Remembered>>,
    /// What the next question needs from the spool.
    pub need: Option<Need>,
}

/// The blocks that a question is answered from, each by whether it is static and by its slot.
type Sources = HashMap<(bool, usize), Arc<Buffer>>;

impl Answerer {
    pub fn on_ask(&mut self, link: LinkId, ask: Ask) -> Handled {
        let Question::Mesh(question) = &ask.question;
        if self.waiting.len() == MAX_WAITING || !question.is_sound() {
            return Err(Violation("too many questions at once, or one that makes no sense"));
        }
        let place = self.waiting.partition_point(|(_, earlier)| earlier.urgent || !ask.urgent);
        self.waiting.insert(place, (link, ask));
        Ok(())
    }

    pub fn on_answered(&mut self, link: LinkId, answer: Result<Bytes>) {
        self.finished = self.running.take().map(|ask| (link, ask, answer));
    }

    pub fn on_closed(&mut self, closed: LinkId) {
        self.waiting.retain(|(link, _)| *link != closed);
    }

    /// Sends the answer that a worker has finished, and hands out the next question.
    pub fn poll(&mut self, store: &Shared<Store>, server: &mut Server, out: &mut Outbox) {
        if let Some((link, ask, answer)) = self.finished.take().filter(|(link, ..)| server.is_open(*link)) {
            let answer = answer.and_then(|bytes| check_size(bytes, &ask));
            out.send(link, Message::Answer(ask.ticket, answer.clone().map(|bytes| bytes.len())));
            server.send_answer(link, &ask, answer.unwrap_or_default());
        }
        self.need = None;
        while self.running.is_none() {
            let is_ready = |(link, _): &(LinkId, Ask)| server.unsent_answers(*link) < MAX_UNSENT;
            let Some(place) = self.waiting.iter().position(is_ready) else { return };
            let found = self.sources(place, &store.lock());
            if matches!(found, Err(Absence::OnDisk)) {
                return;
            }
            let Some((link, ask)) = self.waiting.remove(place) else { return };
            match found {
                Ok((layout, sources)) => self.start(link, ask, layout, sources, out),
                Err(Absence::Damaged(how)) => out.send(link, Message::Damaged(ask.ticket, how)),
                Err(_) => out.send(link, Message::Gone(vec![ask.ticket])),
            }
        }
    }

    /// Finds the blocks for the question at this place. If some are in the spool, it notes that they are needed.
    fn sources(&mut self, place: usize, store: &Store) -> Result<(Arc<Layout>, Sources), Absence> {
        let Ask { step, question: Question::Mesh(question), .. } = &self.waiting[place].1;
        self.need = Some(Need { step: *step, slots: Slots::None, is_urgent: true });
        let layout = store.head(*step, false)?.1.ok_or(Absence::Gone)?;
        layout.fault.clone().map_or(Ok(()), |how| Err(Absence::Damaged(how)))?;
        let names = question.variables();
        let arrays = names.iter().filter_map(|name| layout.find(name));
        let keys = Vec::from_iter(
            arrays.flat_map(|array| array.blocks.iter().map(|block| (array.kind.is_static(), block.slot))),
        );
        let mut slots =
            Vec::from_iter(keys.iter().filter(|(is_static, _)| !is_static).map(|(_, slot)| *slot));
        slots.sort_unstable();
        self.need = Some(Need { step: *step, slots: Slots::These(Arc::new(slots)), is_urgent: true });
        let block = |key @ (is_static, slot): (bool, usize)| {
            Ok((key, store.block((!is_static).then_some(*step), slot)?))
        };
        let sources = keys.into_iter().map(block).collect::<Result<_, _>>()?;
        self.need = None;
        Ok((layout, sources))
    }

    fn start(&mut self, link: LinkId, ask: Ask, layout: Arc<Layout>, sources: Sources, out: &mut Outbox) {
        let Question::Mesh(question) = ask.question.clone();
        let remembered = self.remembered.clone();
        self.running = Some(ask);
        out.work(move || {
            let blocks = |array: &Arrangement, slot| {
                sources.get(&(array.kind.is_static(), slot)).map(|buffer| &buffer[..])
            };
            Input::Answered(link, question.answer(&layout, &blocks, &mut remembered.lock()).map(Bytes::from))
        });
    }
}

fn check_size(answer: Bytes, ask: &Ask) -> Result<Bytes> {
    if answer.len() <= ask.limit {
        return Ok(answer);
    }
    Err(Error::TooLarge { what: "this rank's selection".into(), needed: answer.len(), limit: ask.limit })
}
