//! Passes the readers' steering commands to rank 0, and ends a pause whose reader has gone.

use slabwire_data::steering::{Controls, SteerCommand};
use slabwire_job::{NOTICE, Outbox};
use slabwire_peer::LinkId;
use slabwire_wire::message::Message;
use tracing::{info, warn};

#[derive(Debug, Default)]
pub(super) struct PauseState {
    /// The reader that last asked for a pause. Any reader may end it.
    paused_by: Option<LinkId>,
}

impl PauseState {
    pub fn apply(
        &mut self,
        link: LinkId,
        reader: &str,
        command: SteerCommand,
        controls: &Controls,
        out: &mut Outbox,
    ) {
        // The reader has checked the command, but against a step that may be older.
        if let Err(refusal) = controls.check(&command) {
            return warn!("refused a steering command of the reader {reader:?}: {refusal}");
        }
        match command {
            SteerCommand::Pause | SteerCommand::Step => {
                if self.paused_by.replace(link).is_none() {
                    info!(target: NOTICE, "reader {reader:?} has paused the run");
                }
            }
            SteerCommand::Resume => self.paused_by = None,
            SteerCommand::Set(..) => {}
        }
        out.tell_ranks(Message::Steer(command));
    }

    pub fn resume_if_abandoned(&mut self, is_attached: impl Fn(LinkId) -> bool, out: &mut Outbox) {
        if self.paused_by.take_if(|link| !is_attached(*link)).is_some() {
            info!(target: NOTICE, "the reader that paused the run has gone, so it resumes");
            out.tell_ranks(Message::Steer(SteerCommand::Resume));
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused_by.is_some()
    }
}
