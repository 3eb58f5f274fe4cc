//! Tells the rank's gatherer which steps the rank holds, and describes those that the leader has named.

use std::ops::Range;
use std::sync::Arc;

use slabwire_data::manifest::Layout;
use slabwire_data::outline::Outline;
use slabwire_job::{Identity, Shared};
use slabwire_wire::report::{Holdings, Keep, Report};

use super::descriptions::{ByAddress, Described, Description, DescriptionSender};
use super::store::{Absence, Need, Slots, Store};
use crate::settings::WriterSettings;

/// When a step that is due is only in the spool, the layouts of this many are read back.
const READ_AHEAD: usize = 64;

#[derive(Debug)]
pub(super) struct Reporter {
    sender: DescriptionSender,
    outliner: Outliner,
    /// A replay checks a step's blocks before it offers the step to a reader of the first release, since it cannot tell
    /// such a reader of damage afterwards.
    is_replay: bool,
    /// The epoch, the holdings and the need for subscriptions in the last report.
    reported: Option<(u64, Holdings, bool)>,
    /// What has to be read back from the spool before more can be described.
    pub needs: Vec<Need>,
}

#[derive(Debug)]
struct Outliner {
    rank: usize,
    /// The last layout that was outlined, whether that was flat, and what came of it.
    last: Option<(Arc<Layout>, bool, Description)>,
    /// The highest step that has been outlined, with its layout.
    newest: Option<(u64, Arc<Layout>)>,
}

impl Reporter {
    pub fn new(identity: &Identity, settings: &WriterSettings) -> Self {
        Self {
            sender: DescriptionSender::new(
                settings.memory.for_descriptions() / identity.tree().children().len(),
            ),
            outliner: Outliner { rank: identity.rank, last: None, newest: None },
            is_replay: settings.resumed.is_some(),
            reported: None,
            needs: Vec::new(),
        }
    }

    pub fn on_keep(&mut self, keep: &Keep) {
        self.sender.on_keep(keep);
    }

    pub fn newest_layout(&self) -> Option<&Layout> {
        self.outliner.newest.as_ref().map(|(_, layout)| &**layout)
    }

    /// Returns `None` if there is no news, or if it is not this rank's turn. A rank that leaves cannot wait for its turn.
    pub fn report(&mut self, store: &Shared<Store>, is_leaving: bool) -> Option<Report> {
        let rank = self.outliner.rank;
        let (keep, holdings, needs_subscriptions) = store.lock().take_news(rank, is_leaving)?;
        let checks_blocks = self.is_replay && keep.is_flat;
        self.needs.clear();
        let spans = self.sender.fill(&keep, &holdings, |due| {
            let head = store.lock().head(due.start, checks_blocks);
            if matches!(head, Err(Absence::OnDisk)) {
                self.needs.extend(needs_for(due.clone(), checks_blocks));
            }
            let (stamp, layout) = head.ok()?;
            Some(Described {
                steps: due.start..due.start + 1,
                first_index: stamp.index,
                description: self.outliner.describe(due.start, layout, keep.is_flat),
                stamps: Vec::from_iter((rank == 0).then_some(stamp)),
            })
        });
        let state = (keep.epoch, holdings.clone(), needs_subscriptions);
        if self.reported.replace(state.clone()) == Some(state) && spans.is_empty() {
            return None;
        }
        store.lock().on_reported();
        let epoch = keep.epoch;
        Some(Report {
            epoch,
            applied_epoch: epoch,
            holdings,
            spans,
            contacts: Vec::new(),
            needs_subscriptions,
        })
    }
}

impl Outliner {
    /// An aborted step has no layout.
    fn describe(&mut self, step: u64, layout: Option<Arc<Layout>>, is_flat: bool) -> Description {
        let Some(layout) = layout else { return Description::Aborted };
        if layout.fault.is_none() && self.newest.as_ref().is_none_or(|(newest, _)| *newest < step) {
            self.newest = Some((step, layout.clone()));
        }
        match &self.last {
            Some((last, was_flat, description)) if Arc::ptr_eq(last, &layout) && *was_flat == is_flat => {
                description.clone()
            }
            _ => {
                let description = match Outline::of_rank(&layout, self.rank, is_flat) {
                    Ok(outline) => Description::Whole(ByAddress(Arc::new(outline))),
                    Err(reason) => Description::Void(reason.into()),
                };
                self.last.insert((layout, is_flat, description)).2.clone()
            }
        }
    }
}

fn needs_for(due: Range<u64>, needs_blocks: bool) -> impl Iterator<Item = Need> {
    let slots = if needs_blocks { Slots::All } else { Slots::None };
    let first = due.start;
    due.take(READ_AHEAD).map(move |step| Need { step, slots: slots.clone(), is_urgent: step == first })
}
