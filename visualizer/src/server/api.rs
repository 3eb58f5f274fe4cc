//! The JSON that the page and the server exchange. The page's `api.d.ts` is generated from these types.

use serde::{Deserialize, Serialize};

use super::shared_state::{Request, State};
use crate::frame::Frame;
use crate::look::DisplayOptions;
use crate::view::View;

/// The body of `POST /status`, with which a browser waits for a new state or frame.
#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Poll {
    /// The random id that the browser has given itself.
    pub browser: u32,
    pub view: View,
    /// The serial number of the state that the browser already has.
    #[cfg_attr(test, ts(optional))]
    pub serial: Option<u32>,
    /// The id of the frame that the browser already has.
    #[cfg_attr(test, ts(optional))]
    pub frame: Option<u32>,
}

/// The JSON part of the reply to `POST /status`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StatusReply<'a> {
    pub state: State,
    /// This number changes whenever the state does.
    pub serial: u32,
    /// How many steps the visualizer has skipped in this run.
    pub skipped: u64,
    /// The bytes that arrive from the simulation each second.
    pub rate: f64,
    /// The seconds since the simulation ended the newest step.
    pub age: Option<f64>,
    /// The seconds since the simulation ended the step of `frame`.
    #[serde(rename = "frameAge")]
    pub frame_age: Option<f64>,
    /// The id of the new frame or fault, if there is one.
    pub id: Option<u32>,
    pub frame: Option<&'a Frame>,
    /// Why the browser's view has no frame.
    pub fault: Option<String>,
    /// How many values follow the JSON, for each of the frame's parts.
    pub lengths: Vec<usize>,
}

/// The JSON part of the reply to a request for a still. The PNG file follows the values.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StillReply<'a> {
    pub frame: &'a Frame,
    pub lengths: Vec<usize>,
}

/// The body of `POST /errand`, with which a browser steers the simulation or asks for a picture.
#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RequestBody {
    pub browser: u32,
    #[serde(rename = "errand")]
    pub request: Request,
}

/// The reply to `GET /colours`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Palette {
    pub maps: Vec<ColourMap>,
    /// The colour of cells that have no finite value.
    pub no_value: [u8; 3],
    /// The look with which a page starts.
    pub look: DisplayOptions,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ColourMap {
    pub name: &'static str,
    pub colours: Vec<[u8; 3]>,
}

#[cfg(test)]
mod tests {
    use crate::summary::Summary;
    use crate::view::Blocks;
    use ts_rs::{Config, TS};

    use super::*;
    use crate::catalogue::Entry;
    use crate::field::Kind;
    use crate::frame::{OuterAxis, Parameter, ParameterKind};
    use crate::part::{Part, Shapes};
    use crate::ruler::{Ruler, Warp};
    use crate::scalars::Reading;
    use crate::server::Phase;
    use crate::view::Role;

    const COMMAND: &str = "UPDATE_PAGE_TYPES=1 cargo test -p slabwire-view";

    fn declarations() -> String {
        // `JSON.parse` gives plain numbers, and the page changes arrays with methods that forget their length.
        let config = Config::new().with_large_int("number").with_array_tuple_limit(0);
        macro_rules! declare {
            ($($name:ty),*) => {
                [$(format!("\n{}export {}\n", <$name>::docs().unwrap_or_default(), <$name>::decl(&config))),*]
            };
        }
        let sent = declare!(Poll, RequestBody, Request, View, DisplayOptions);
        let replies = declare!(StatusReply, StillReply, State, Entry, Kind, Phase, Palette, ColourMap);
        let frames = declare!(
            Frame,
            Summary,
            OuterAxis,
            Reading,
            Part,
            Blocks,
            Shapes,
            Warp,
            Role,
            Ruler,
            Parameter,
            ParameterKind
        );
        let all = [sent.concat(), replies.concat(), frames.concat()].concat();
        let text = format!("// Generated from the server's Rust types by `{COMMAND}`.\n{all}");
        text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    #[test]
    fn the_pages_types_are_those_of_the_server() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/page/api.d.ts");
        if std::env::var_os("UPDATE_PAGE_TYPES").is_some() {
            std::fs::write(path, declarations()).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == declarations(), "{path} is stale; run `{COMMAND}`");
    }
}
