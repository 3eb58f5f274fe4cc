//! What the `slabwire` command and WaitIO's calls need beyond the public API. It may change in any release.
#![forbid(unsafe_code)]

mod coupling_file;
mod doctor;
mod hub;
mod page;
mod status;

pub use coupling_file::{exchange_of, has_hub, init, save_tuned, settings_in, uses_files};
pub use doctor::doctor;
pub use hub::{hub, hub_at, hub_memory, relay};
pub use page::{offer_page, visit_page};
pub use slabwire::raw::{ReplayFrom, launched_rank, replay};
pub use slabwire_link::{pipe, split_host_port};
pub use slabwire_wire::status::{JobStatus, ReaderStatus, RouteStatus, VariableStatus};
pub use status::status;
