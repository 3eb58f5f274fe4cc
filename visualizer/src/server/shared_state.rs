//! The state that the web server and the ranks share. Each leaves things here for the other, and neither waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::catalogue::Entry;
use crate::frame::{Frame, Parameter};
use crate::look::DisplayOptions;
use crate::view::View;

/// The number of browsers is limited, because each different view is fetched and sent separately.
const MAX_BROWSERS: usize = 16;
const MAX_REQUESTS: usize = 32;

/// A browser that has not asked for news for this long is gone.
const GONE_AFTER: Duration = Duration::from_secs(12);

/// A browser that has said goodbye is gone after this long, unless it was only reloading.
const RELOAD: Duration = Duration::from_secs(3);

/// What every page is told.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub source: String,
    pub phase: Phase,
    /// What the visualizer waits for, or what went wrong.
    pub detail: String,
    /// The run of the newest step, as frames name it.
    pub run: Option<String>,
    /// The names of the run's fields.
    pub variables: Arc<Vec<String>>,
    /// All that the run has put or offered so far. It is empty in a reply to a browser that has this state already.
    pub entries: Arc<Vec<Entry>>,
    pub parameters: Vec<Parameter>,
    pub is_steerable: bool,
    pub is_paused: bool,
    /// Whether the last pause ended because the browsers that had asked for it were gone.
    pub was_pause_abandoned: bool,
    pub is_read_only: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub state: State,
    /// This number changes whenever the state does, and starts at random in each launch.
    pub serial: u32,
    /// For each view, its frame or the reason why it has none, and an id that is new each time.
    pub frames: Vec<(View, Result<Arc<Frame>, String>, u32)>,
    pub skipped: u64,
    /// The bytes that arrive from the simulation each second.
    pub rate: f64,
    /// When the simulation ended the newest step.
    pub ended_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Waiting,
    Live,
    Ended,
    Lost,
}

/// What a browser can ask the visualizer to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Set(String, f64),
    Pause,
    Resume,
    Step,
    /// Asks for a square PNG file of the volume.
    Render {
        view: Box<View>,
        look: DisplayOptions,
        side: usize,
    },
    /// Asks for the newest step's frame, with a transparent PNG file of its volume that has this width and height.
    Still {
        view: Box<View>,
        look: DisplayOptions,
        size: [usize; 2],
    },
}

/// Takes the body of the reply to a request, or the reason why the request failed.
pub type Answer = oneshot::Sender<Result<Vec<u8>, String>>;

pub struct SharedState {
    pub status: watch::Sender<Status>,
    browsers: Mutex<Browsers>,
}

#[derive(Default)]
struct Browsers {
    /// Each browser's view and when it will count as gone, by the browser's id.
    views: BTreeMap<u32, (View, Instant)>,
    requests: Vec<(Request, Answer)>,
    /// The browsers that have paused the simulation, or taken a single step since.
    pausers: BTreeSet<u32>,
}

impl SharedState {
    pub fn new(state: State, serial: u32) -> Self {
        Self {
            status: watch::Sender::new(Status { state, serial, ..Status::default() }),
            browsers: Mutex::default(),
        }
    }

    /// Notes that a browser is still there, and what it wants to see. Returns how many browsers there are.
    pub fn visit(&self, browser: u32, view: &View) -> Result<usize, String> {
        let views = &mut self.browsers().views;
        if views.len() >= MAX_BROWSERS && !views.contains_key(&browser) {
            return Err(format!(
                "{MAX_BROWSERS} browsers are watching already. Close one, or start another slabwire-view."
            ));
        }
        views.insert(browser, (view.clone(), Instant::now() + GONE_AFTER));
        Ok(views.len())
    }

    /// Forgets the frames and the pause of the run before.
    pub fn begin_run(&self) {
        self.browsers().pausers.clear();
        self.update(|status| {
            status.frames.clear();
            status.state.was_pause_abandoned = false;
        });
    }

    pub fn leave(&self, browser: u32) {
        let Browsers { views, pausers, .. } = &mut *self.browsers();
        if pausers.contains(&browser) {
            views.entry(browser).and_modify(|(_, gone_at)| *gone_at = Instant::now() + RELOAD);
        } else {
            views.remove(&browser);
        }
    }

    /// Queues a request for the ranks, and returns the channel on which its answer will come.
    pub fn ask(
        &self,
        browser: u32,
        request: Request,
    ) -> Result<oneshot::Receiver<Result<Vec<u8>, String>>, String> {
        let mut browsers = self.browsers();
        let (answer, answered) = oneshot::channel();
        if browsers.requests.len() >= MAX_REQUESTS {
            return Err("Too many requests are waiting. Try again in a moment.".into());
        }
        match request {
            Request::Pause | Request::Step => {
                browsers.pausers.insert(browser);
                self.update(|status| status.state.was_pause_abandoned = false);
            }
            Request::Resume => browsers.pausers.clear(),
            _ => {}
        }
        browsers.requests.push((request, answer));
        Ok(answered)
    }

    /// Returns the different views, and takes the waiting requests. If all browsers that paused the simulation have
    /// gone, a request to resume is among them.
    pub fn collect(&self) -> (Vec<View>, Vec<(Request, Answer)>) {
        let Browsers { views, requests, pausers } = &mut *self.browsers();
        let mut different = Vec::new();
        views.retain(|_, (_, gone_at)| Instant::now() < *gone_at);
        if !pausers.is_empty() && !pausers.iter().any(|browser| views.contains_key(browser)) {
            pausers.clear();
            requests.push((Request::Resume, oneshot::channel().0));
            self.update(|status| status.state.was_pause_abandoned = status.state.is_paused);
        }
        for (view, _) in views.values() {
            if !different.contains(view) {
                different.push(view.clone());
            }
        }
        (different, std::mem::take(requests))
    }

    /// Changes the status. Browsers hear at once of a new state or frame, and get the other figures along with those.
    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            let before = status.state.clone();
            change(status);
            status.serial = status.serial.wrapping_add((status.state != before).into());
        });
    }

    fn browsers(&self) -> MutexGuard<'_, Browsers> {
        self.browsers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
