//! A writer's machines. The user's thread fills a draft, the store holds the steps, the rank serves them, and the leader
//! decides which steps each reader is offered.

mod departures;
pub mod draft;
mod follower;
mod helm;
pub mod leader;
mod ledger;
mod picker;
pub mod rank;
mod server;
pub mod store;
mod subscription_list;
pub(crate) mod summary;
