//! Serves the page from a thread of its own. A browser asks for the newest frame of its view when it is ready for it,
//! so a slow one holds up nothing.

mod api;
mod guard;
mod shared_state;

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use api::{ColourMap, Palette, Poll, RequestBody, StatusReply, StillReply};
use axum::extract::{self, DefaultBodyLimit};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use guard::Guard;
use serde_json::json;
pub use shared_state::{Phase, Request, SharedState, State, Status};

use crate::colours::{self, MAPS, NO_VALUE};
use crate::frame::Frame;
use crate::look::DisplayOptions;

/// A request for news is answered after this long even if there is none, so each side can tell that the other is alive.
const LONG_POLL: Duration = Duration::from_secs(5);

/// A browser has only six connections to a server, for all its tabs. So with more tabs than this, a request for news is
/// answered after `SHORT_POLL`, and steering does not wait long for a connection.
const MAX_LONG_POLLS: usize = 4;
const SHORT_POLL: Duration = Duration::from_millis(100);

/// How long a browser's request may take. A whole field may have to cross the link first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/", $name), concat!($kind, "; charset=utf-8"), include_str!(concat!("../page/", $name))),)*)*]
    };
}

/// The page's static files, each with its path and content type. They are the same for everyone, and need no token.
const FILES: &[(&str, &str, &str)] = files![
    "text/css": "page.css" "vendor/libraries.css";
    "text/javascript": "address.js" "axis.js" "chart.js" "charts.js" "colour-bar.js" "dom.js" "feed.js" "format.js";
    "text/javascript": "header.js" "history.js" "line.js" "main.js" "number-box.js" "pace.js" "panel.js" "panels.js";
    "text/javascript": "scale.js" "scene.js" "shaders.js" "shapes.js" "shown.js" "side.js" "snapshot.js";
    "text/javascript": "solids.js" "space.js" "steering.js" "transfer.js" "variables.js" "vendor/libraries.js" "warp.js";
];

type Shared = extract::State<Arc<SharedState>>;
type Reply = Result<Vec<u8>, (StatusCode, String)>;

/// Starts the server, and prints the page's address. The page is served until the process ends.
pub fn start(
    address: &str,
    token_file: &Path,
    is_embeddable: bool,
    state: State,
) -> anyhow::Result<(Arc<SharedState>, std::net::SocketAddr)> {
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot serve the page on {address:?}; try --http 127.0.0.1:0, for any free port")
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    anyhow::ensure!(
        address.ip().is_loopback(),
        "{address} is open to other machines, and the page is not encrypted; use 127.0.0.1, and `ssh -L`"
    );
    let guard = Arc::new(Guard::new(token_file)?);
    println!("Open http://{address}/?token={}", guard.token());
    let shared_state = Arc::new(SharedState::new(state, getrandom::u32()?));
    let site_check = axum::middleware::from_fn_with_state(is_embeddable, guard::check_site);
    let routes = routes(guard).layer(site_check).with_state(shared_state.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = async move {
        use axum::serve::ListenerExt;
        let listener =
            tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, routes).await
    };
    std::thread::Builder::new().name("page".into()).spawn(move || runtime.block_on(serve))?;
    Ok((shared_state, address))
}

fn routes(guard: Arc<Guard>) -> Router<Arc<SharedState>> {
    let private = Router::new()
        .route("/", get(async || axum::response::Html(include_str!("../page/index.html"))))
        .route("/colours", get(colour_maps))
        .route("/status", post(status))
        .route("/errand", post(request))
        .route(
            "/leave",
            post(async |shared_state: Shared, Json(browser): Json<u32>| shared_state.leave(browser)),
        )
        .layer(DefaultBodyLimit::max(16 << 10))
        .route_layer(middleware::from_fn_with_state(guard, guard::check_token));
    let serve = |routes: Router<_>, &(path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    };
    FILES.iter().fold(private, serve)
}

async fn colour_maps() -> Json<serde_json::Value> {
    let maps = MAPS.map(|(name, map)| ColourMap { name, colours: colours::table(map) });
    Json(json!(Palette { maps: maps.into(), no_value: NO_VALUE, look: DisplayOptions::default() }))
}

/// Waits until there is news for a browser.
async fn status(shared_state: Shared, Json(poll): Json<Poll>) -> Reply {
    let browsers =
        shared_state.visit(poll.browser, &poll.view).map_err(|why| (StatusCode::TOO_MANY_REQUESTS, why))?;
    // Once the run has ended, no new view can be fetched, so a browser that has no frame yet gets whichever there is.
    let new = |status: &Status| {
        let any = status.frames.first().filter(|_| status.state.phase != Phase::Live && poll.frame.is_none());
        status
            .frames
            .iter()
            .find(|(view, ..)| *view == poll.view)
            .or(any)
            .filter(|(.., id)| Some(*id) != poll.frame)
            .cloned()
    };
    let mut news = shared_state.status.subscribe();
    let _ = tokio::time::timeout(
        if browsers > MAX_LONG_POLLS { SHORT_POLL } else { LONG_POLL },
        news.wait_for(|status| Some(status.serial) != poll.serial || new(status).is_some()),
    )
    .await;
    let status = news.borrow().clone();
    let (frame, id) = new(&status).map(|(_, frame, id)| (frame, id)).unzip();
    let fault = frame.clone().and_then(Result::err);
    let frame = frame.and_then(Result::ok);
    let Status { mut state, serial, skipped, rate, ended_at, .. } = status;
    if poll.serial == Some(serial) {
        state.entries = Arc::default();
    }
    let [age, frame_age] = [ended_at, frame.as_ref().and_then(|frame| frame.ended_at)]
        .map(|time| Some(time?.elapsed().as_secs_f64()));
    let frame = frame.as_deref();
    let lengths = lengths_of(frame);
    Ok(with_values(
        &json!(StatusReply { state, serial, skipped, rate, age, frame_age, id, frame, fault, lengths }),
        frame,
    ))
}

/// The reply to a request for a still.
pub fn still(frame: &Frame, picture: &[u8]) -> Vec<u8> {
    let reply = json!(StillReply { frame, lengths: lengths_of(Some(frame)) });
    [&with_values(&reply, Some(frame))[..], picture].concat()
}

fn lengths_of(frame: Option<&Frame>) -> Vec<usize> {
    frame.iter().flat_map(|frame| &frame.parts).map(|part| part.values.len()).collect()
}

/// Returns the length of a JSON text (u32), that text, the values (f64) of a frame's parts, and their shapes (f32).
/// The text is padded so that the values start at a multiple of 8.
fn with_values(reply: &serde_json::Value, frame: Option<&Frame>) -> Vec<u8> {
    let mut text = reply.to_string().into_bytes();
    text.resize((text.len() + 4).next_multiple_of(8) - 4, b' ');
    let len = (text.len() as u32).to_le_bytes();
    let values = frame.iter().flat_map(|frame| &frame.parts).map(|part| bytemuck::cast_slice(&part.values));
    let shapes = frame
        .iter()
        .flat_map(|frame| &frame.parts)
        .flat_map(|part| part.shapes.lists())
        .map(bytemuck::cast_slice);
    Vec::from_iter([&len[..], &text].into_iter().chain(values).chain(shapes)).concat()
}

async fn request(shared_state: Shared, Json(RequestBody { browser, request }): Json<RequestBody>) -> Reply {
    if shared_state.status.borrow().state.is_read_only
        && !matches!(request, Request::Render { .. } | Request::Still { .. })
    {
        return Err((
            StatusCode::FORBIDDEN,
            "This viewer is read-only. Start it without --read-only to steer.".into(),
        ));
    }
    let answered = shared_state.ask(browser, request).map_err(|why| (StatusCode::TOO_MANY_REQUESTS, why))?;
    match tokio::time::timeout(REQUEST_TIMEOUT, answered).await {
        Ok(Ok(answer)) => answer.map_err(|why| (StatusCode::BAD_REQUEST, why)),
        _ => Err((StatusCode::SERVICE_UNAVAILABLE, "The simulation is not there to ask.".into())),
    }
}
