//! Tells reader ranks which of this rank's blocks meet a box, when there were too many to list in its outline.

use std::collections::VecDeque;

use slabwire_data::manifest::{Arrangement, Layout};
use slabwire_job::{Handled, Outbox, Shared, Violation};
use slabwire_peer::LinkId;
use slabwire_slab::{Placement, Region};
use slabwire_wire::message::{Found, Lookup, Message};

use super::store::{Absence, Need, Slots, Store};

/// The most lookups that may wait for the spool. A reader rank has a few for each of its subscriptions.
const MAX_WAITING: usize = 1 << 16;

/// This many blocks of the most axes take half a frame.
const BLOCKS_PER_FRAME: usize = 60_000;

/// The spool's thread is asked for the steps of this many at a time.
const READ_AHEAD: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Lookups {
    waiting: VecDeque<(LinkId, Lookup)>,
}

impl Lookups {
    pub fn on_lookup(&mut self, link: LinkId, lookup: Lookup) -> Handled {
        if self.waiting.len() == MAX_WAITING {
            return Err(Violation("too many lookups at once"));
        }
        self.waiting.push_back((link, lookup));
        Ok(())
    }

    /// Answers those whose steps are in memory. `newest` is the layout that has all the static blocks.
    pub fn poll(&mut self, store: &Shared<Store>, newest: Option<&Layout>, rank: usize, out: &mut Outbox) {
        self.waiting.retain(|(link, lookup)| {
            let answer = match lookup.step.map(|step| store.lock().head(step, false)) {
                None => list_blocks(lookup, newest, rank),
                Some(Ok((_, layout))) => list_blocks(lookup, layout.as_deref(), rank),
                Some(Err(Absence::OnDisk)) => return true,
                Some(Err(_)) => list_blocks(lookup, None, rank),
            };
            match answer {
                Message::Found(found) => send_found(*link, found, out),
                refusal => out.send(*link, refusal),
            }
            false
        });
    }

    pub fn needs(&self) -> impl Iterator<Item = Need> {
        let steps = self.waiting.iter().filter_map(|(_, lookup)| lookup.step).take(READ_AHEAD);
        steps.enumerate().map(|(place, step)| Need { step, slots: Slots::None, is_urgent: place == 0 })
    }
}

/// Sends the answer to a lookup, in as many frames as it needs.
pub(super) fn send_found(link: LinkId, mut found: Found, out: &mut Outbox) {
    while found.blocks.len() > BLOCKS_PER_FRAME {
        let blocks = found.blocks.drain(..BLOCKS_PER_FRAME).collect();
        out.send(
            link,
            Message::Found(Found { ticket: found.ticket, blocks, has_more: true, ..Found::default() }),
        );
    }
    out.send(link, Message::Found(found));
}

pub(super) fn check_axes(within: &Region, array: &Arrangement) -> Handled {
    within
        .check(&vec![usize::MAX; array.shape.len()])
        .map_err(|_| Violation("a lookup with other axes than its variable"))
}

fn list_blocks(lookup: &Lookup, layout: Option<&Layout>, rank: usize) -> Message {
    let Lookup { ticket, variable, within, .. } = lookup;
    if let Some(fault) = layout.and_then(|layout| layout.fault.clone()) {
        return Message::Damaged(*ticket, fault);
    }
    let array = layout.and_then(|layout| layout.find(variable));
    let Some(array) = array.filter(|array| check_axes(within, array).is_ok()) else {
        return Message::Gone(vec![*ticket]);
    };
    // Where blocks overlap, the one that was put last wins, so it comes first.
    let meeting = array.blocks.iter().rev().filter(|block| block.region.meets(within));
    let blocks = meeting.map(|block| Placement { rank, ..block.clone() }).collect();
    Message::Found(Found { ticket: *ticket, blocks, ..Found::default() })
}
