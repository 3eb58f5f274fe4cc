//! The state that the web server and the ranks share. Each leaves things here for the other, and neither waits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::frame::{Frame, Parameter};
use crate::look::DisplayOptions;
use crate::view::View;

/// The number of browsers is limited, because each different view is fetched and sent separately.
const MAX_BROWSERS: usize = 16;
const MAX_REQUESTS: usize = 32;

/// A browser that has not asked for news for this long is gone.
const GONE_AFTER: Duration = Duration::from_secs(12);

/// What every page is told.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub source: String,
    pub phase: Phase,
    /// What the visualizer waits for, or what went wrong.
    pub detail: String,
    pub variables: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub is_steerable: bool,
    pub is_paused: bool,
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
    Render { view: Box<View>, look: DisplayOptions, side: usize },
}

/// Takes the body of the reply to a request, or the reason why the request failed.
pub type Answer = oneshot::Sender<Result<Vec<u8>, String>>;

pub struct SharedState {
    pub status: watch::Sender<Status>,
    browsers: Mutex<Browsers>,
}

#[derive(Default)]
struct Browsers {
    /// Each browser's view and when it was last heard from, by the browser's id.
    views: BTreeMap<u32, (View, Instant)>,
    requests: Vec<(Request, Answer)>,
    /// The browser that has paused the simulation, if any.
    pauser: Option<u32>,
}

impl SharedState {
    pub fn new(state: State, serial: u32) -> Self {
        Self {
            status: watch::Sender::new(Status { state, serial, ..Status::default() }),
            browsers: Mutex::default(),
        }
    }

    /// Notes that a browser is still there, and what it wants to see.
    pub fn visit(&self, browser: u32, view: &View) -> Result<(), String> {
        let views = &mut self.browsers().views;
        if views.len() >= MAX_BROWSERS && !views.contains_key(&browser) {
            return Err(format!(
                "{MAX_BROWSERS} browsers are watching already. Close one, or start another slabwire-view."
            ));
        }
        views.insert(browser, (view.clone(), Instant::now()));
        Ok(())
    }

    pub fn leave(&self, browser: u32) {
        self.browsers().views.remove(&browser);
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
            Request::Pause | Request::Step => browsers.pauser = Some(browser),
            Request::Resume => browsers.pauser = None,
            _ => {}
        }
        browsers.requests.push((request, answer));
        Ok(answered)
    }

    /// Returns the different views, and takes the waiting requests. If the browser that paused the simulation has
    /// gone, a request to resume is among them.
    pub fn collect(&self) -> (Vec<View>, Vec<(Request, Answer)>) {
        let Browsers { views, requests, pauser } = &mut *self.browsers();
        let mut different = Vec::new();
        views.retain(|_, (_, heard_at)| heard_at.elapsed() < GONE_AFTER);
        if pauser.take_if(|browser| !views.contains_key(browser)).is_some() {
            requests.push((Request::Resume, oneshot::channel().0));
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
