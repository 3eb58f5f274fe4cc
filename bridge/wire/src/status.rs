//! What a leader tells `slabwire status`.

use serde::{Deserialize, Serialize};
use slabwire_data::Policy;
use slabwire_data::outline::Outline;
use slabwire_peer::{Bulk, ONE_ROOM, Route, Transport};

/// One writer or reader.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    /// Its name.
    pub job: String,
    /// The job that it reads from. A writer has none.
    pub source: Option<String>,
    /// How many ranks it has.
    pub ranks: usize,
    /// What it is doing or waiting for, in words.
    pub state: String,
    /// The steps that all ranks have ended, or received.
    pub steps: u64,
    /// The index of the newest of those.
    pub newest: Option<u64>,
    /// The array bytes that a reader has received.
    pub bytes: u64,
    /// The variables of a writer's newest whole step.
    pub variables: Vec<VariableStatus>,
    /// A writer's readers: those attached, and those that it keeps steps for.
    pub readers: Vec<ReaderStatus>,
    /// How a reader's leader reaches the writer's leader.
    pub route: Option<RouteStatus>,
}

/// One variable of a writer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct VariableStatus {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    #[serde(rename = "static")]
    pub is_static: bool,
}

/// A reader, as its writer sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReaderStatus {
    /// Its name.
    pub job: String,
    /// `None` for a `keep_for` reader that is not attached.
    pub policy: Option<Policy>,
    /// The whole steps after the last one that it has received.
    pub lag: u64,
}

/// The way between two leaders.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RouteStatus {
    pub transport: String,
    pub address: String,
    pub hubs: u8,
    pub round_trip_ms: f64,
    /// What carries array bytes over the first hop. A job of the first release leaves this and `why` empty.
    pub bulk: String,
    pub why: String,
}

impl VariableStatus {
    pub fn list(outline: &Outline) -> Vec<Self> {
        let variables = outline.named().map(|(name, array)| Self {
            name: name.clone(),
            dtype: array.element.to_string(),
            shape: array.shape.clone(),
            is_static: array.kind.is_static(),
        });
        variables.collect()
    }
}

impl From<Route> for RouteStatus {
    fn from(route: Route) -> Self {
        let round_trip_ms = route.round_trip.as_secs_f64() * 1e3;
        let own = route.transport.to_string();
        let for_lanes = match route.transport {
            Transport::Quic => format!("a round trip under {ONE_ROOM:?} shows one machine room"),
            _ => "the connection is over tcp".to_owned(),
        };
        let (bulk, why) = match route.bulk {
            Bulk::SharedMemory => ("shared memory", "both ends are on one node".to_owned()),
            Bulk::Lanes => ("tcp lanes", for_lanes),
            Bulk::ClearLanes => ("tcp lanes in the clear", format!("{for_lanes}, and encrypt = false")),
            _ if route.transport == Transport::Files => {
                (&*own, "`transport` asks for files, or no socket gets through".to_owned())
            }
            Bulk::TooLittle => (&*own, "too little has moved for another way to pay".to_owned()),
            Bulk::FarApart => (&*own, format!("a round trip of {ONE_ROOM:?} or more shows two sites")),
            Bulk::NoChoice => (&*own, "a setting or the other end's release allows no other way".to_owned()),
            Bulk::NoLane => {
                (&*own, "no lane has opened: tcp is blocked, or an end has its fill of them".to_owned())
            }
        };
        Self {
            bulk: bulk.to_owned(),
            why,
            transport: route.transport.to_string(),
            hubs: route.hubs,
            address: route.address.to_string(),
            round_trip_ms,
        }
    }
}
