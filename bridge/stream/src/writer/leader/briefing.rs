//! Tells one reader where the writer's ranks are and what its steps look like, in the form that its release reads.

use std::collections::HashSet;
use std::sync::Arc;

use slabwire_data::outline::{Detail, Outline};
use slabwire_data::{Error, Result};
use slabwire_job::Outbox;
use slabwire_peer::LinkId;
use slabwire_wire::message::Message;

use super::ledger::Ledger;

#[derive(Debug)]
pub(super) struct Briefing {
    link: LinkId,
    /// A reader of the first release needs all ranks' addresses at the start, and all blocks of each layout.
    pub needs_flat: bool,
    knows_run: bool,
    /// The last outline that it was sent.
    outline: Option<Arc<Outline>>,
    /// The ranks whose addresses it has.
    known_ranks: HashSet<usize>,
}

impl Briefing {
    pub fn new(link: LinkId, needs_flat: bool) -> Self {
        Self { link, needs_flat, knows_run: false, outline: None, known_ranks: HashSet::new() }
    }

    /// Tells a new reader of the run and its variables, before it asks for any step. Returns false while it cannot yet.
    pub fn introduce(&mut self, run: u64, ledger: &Ledger, out: &mut Outbox) -> bool {
        if self.needs_flat && ledger.contacts.len() < ledger.size() {
            return false;
        }
        if !std::mem::replace(&mut self.knows_run, true) {
            if self.needs_flat {
                let contacts = Arc::new(ledger.contacts.values().cloned().collect());
                out.send(self.link, Message::Run { id: run, contacts });
            } else {
                out.send(self.link, Message::Start { run, ranks: ledger.size() });
                self.send_contacts([0].into_iter(), ledger, out);
            }
        }
        if let (None, Some(outline)) = (&self.outline, ledger.newest_outline()) {
            // No step is fetched by this one, so it need not list the blocks.
            self.send_outline(outline, ledger, out);
        }
        true
    }

    pub fn knows_variables(&self) -> bool {
        self.outline.is_some()
    }

    /// Whether the reader can be offered a step with this outline. If not, the ranks have yet to describe it anew.
    pub fn can_read(&self, outline: &Outline) -> Result<bool> {
        match outline.detail {
            Detail::TooManyBlocks if self.needs_flat => Err(Error::Invalid(
                "the writer's blocks take more than 48 MiB to describe, which is the most that this reader's release takes; \
                 upgrade its Slabwire"
                    .into(),
            )),
            detail => Ok(detail == Detail::Flat || !self.needs_flat),
        }
    }

    /// Sends an outline, unless it is the one that the reader has. Returns about the memory that it takes there.
    pub fn send_outline(&mut self, outline: &Arc<Outline>, ledger: &Ledger, out: &mut Outbox) -> usize {
        let earlier = self.outline.replace(outline.clone()).unwrap_or_default();
        if Arc::ptr_eq(&earlier, outline) {
            return 0;
        }
        if self.needs_flat {
            let manifest = Arc::new(outline.to_manifest(None));
            out.send(self.link, Message::Manifest(manifest.clone()));
            return manifest.footprint();
        }
        let change = Arc::new(outline.change_from(&earlier));
        self.send_contacts(change.ranks(), ledger, out);
        out.send(self.link, Message::Outline(change.clone()));
        outline.footprint_after(&change)
    }

    fn send_contacts(&mut self, ranks: impl Iterator<Item = usize>, ledger: &Ledger, out: &mut Outbox) {
        let unknown = ranks.filter(|rank| self.known_ranks.insert(*rank));
        let contacts =
            Vec::from_iter(unknown.filter_map(|rank| Some((rank, ledger.contacts.get(&rank)?.clone()))));
        if !contacts.is_empty() {
            out.send(self.link, Message::Contacts(Arc::new(contacts)));
        }
    }
}
