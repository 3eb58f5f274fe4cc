//! How a rank joins its job, and what a job tells `slabwire status`.

use std::net::SocketAddr;

use crate::{frozen_enum, frozen_struct, message, status};

frozen_struct!(Contact for slabwire_peer::Contact { node: u64, addresses: Vec<SocketAddr> });

frozen_struct!(Join for message::Join { launch: String, rank: usize, size: usize, contact: Contact });

frozen_enum!(Policy for slabwire_data::Policy { Latest, All });

frozen_struct!(JobStatus for status::JobStatus {
    job: String,
    source: Option<String>,
    ranks: usize,
    state: String,
    steps: u64,
    newest: Option<u64>,
    bytes: u64,
    variables: Vec<VariableStatus>,
    readers: Vec<ReaderStatus>,
    route: Option<RouteStatus>,
});

frozen_struct!(VariableStatus for status::VariableStatus {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    is_static: bool,
});

frozen_struct!(ReaderStatus for status::ReaderStatus { job: String, policy: Option<Policy>, lag: u64 });

frozen_struct!(RouteStatus for status::RouteStatus {
    transport: String,
    address: String,
    hubs: u8,
    round_trip_ms: f64,
} without bulk, why);
