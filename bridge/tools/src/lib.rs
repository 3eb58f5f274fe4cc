//! What the `slabwire` command and WaitIO's calls need beyond the public API. It may change in any release.
#![forbid(unsafe_code)]

mod coupling_file;
mod doctor;
mod hub;
mod status;

pub use coupling_file::{has_hub, init, save_tuned, settings_in};
pub use doctor::doctor;
pub use hub::{hub, hub_at, hub_memory, relay};
pub use slabwire::raw::{ReplayFrom, launched_rank, replay};
pub use slabwire_link::pipe;
pub use slabwire_wire::status::{JobStatus, ReaderStatus, RouteStatus, VariableStatus};
pub use status::status;
