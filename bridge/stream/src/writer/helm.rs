//! The writer's leader passes its readers' orders to rank 0, and ends a pause whose reader has gone.

use slabwire_peer::LinkId;
use tracing::{info, warn};

use slabwire_data::manifest::Manifest;
use slabwire_data::steering::SteerCommand;
use slabwire_job::NOTICE;
use slabwire_job::Outbox;
use slabwire_wire::message::Message;

#[derive(Debug, Default)]
pub(super) struct Helm {
    /// The reader that last asked for a pause. Any reader may end it.
    pauser: Option<LinkId>,
}

impl Helm {
    pub fn obey(
        &mut self,
        (link, reader): (LinkId, &str),
        order: SteerCommand,
        newest: Option<&Manifest>,
        out: &mut Outbox,
    ) {
        // The reader has checked it, but against a step that may be older.
        if let Err(refusal) =
            newest.map(|manifest| manifest.controls.clone()).unwrap_or_default().check(&order)
        {
            return warn!("refused an order of {reader:?}: {refusal}");
        }
        match order {
            SteerCommand::Pause | SteerCommand::Step => {
                if self.pauser.replace(link).is_none() {
                    info!(target: NOTICE, "reader {reader:?} has paused the run");
                }
            }
            SteerCommand::Resume => self.pauser = None,
            SteerCommand::Set(..) => {}
        }
        out.tell_rank(0, Message::Steer(order));
    }

    /// Returns whether the run is paused.
    pub fn review(&mut self, is_attached: impl Fn(LinkId) -> bool, out: &mut Outbox) -> bool {
        if self.pauser.take_if(|link| !is_attached(*link)).is_some() {
            info!(target: NOTICE, "the reader that paused the run has gone, so it resumes");
            out.tell_rank(0, Message::Steer(SteerCommand::Resume));
        }
        self.is_paused()
    }

    pub fn is_paused(&self) -> bool {
        self.pauser.is_some()
    }
}
