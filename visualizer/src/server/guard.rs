//! Keeps out the machine's other users, who lack the token, and other sites' pages in the user's browser.

use std::fs::OpenOptions;
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// The policy for content of a page that may be shown in another's frame, and of one that may not.
const POLICIES: [&str; 2] = [
    "default-src 'self'; img-src data: blob:",
    "default-src 'self'; img-src data: blob:; frame-ancestors 'none'",
];

const HEADERS: [(HeaderName, &str); 3] = [
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Guard {
    token: String,
}

#[derive(Deserialize)]
pub struct TokenQuery {
    #[serde(default)]
    token: String,
}

impl Guard {
    /// Reads the token from its file, or makes a new one there. So an open page goes on working when the visualizer
    /// is started again.
    pub fn new(file: &Path) -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        let is_private = std::fs::metadata(file).is_ok_and(|found| found.mode() & 0o077 == 0);
        if !(is_private
            && std::fs::read(file)
                .is_ok_and(|kept| hex::decode_to_slice(kept.trim_ascii(), &mut bytes).is_ok()))
        {
            getrandom::fill(&mut bytes)?;
            let _ = std::fs::remove_file(file);
            let made = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
            if let Err(error) = made.and_then(|mut file| writeln!(file, "{}", hex::encode(bytes))) {
                eprintln!(
                    "slabwire-view: cannot write {} ({error}), so the address will differ next time",
                    file.display()
                );
            }
        }
        Ok(Self { token: hex::encode(bytes) })
    }

    pub fn token(&self) -> &str {
        &self.token
    }
}

pub async fn check_token(
    State(guard): State<Arc<Guard>>,
    Query(query): Query<TokenQuery>,
    request: Request,
    next: Next,
) -> Response {
    if query.token.as_bytes().ct_eq(guard.token.as_bytes()).into() {
        return next.run(request).await;
    }
    refuse("The token is missing or wrong. Open the whole address that slabwire-view printed.".into())
}

/// Refuses requests that name another host than loopback, or that come from another site's page. Any port is
/// accepted, since `ssh -L` may change it.
pub async fn check_site(State(is_embeddable): State<bool>, request: Request, next: Next) -> Response {
    let [host, origin] = [header::HOST, header::ORIGIN].map(|name| {
        request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let host = host.unwrap_or_default();
    let is_loopback = |name: &str| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let mut response = match origin {
        _ if !host.parse().is_ok_and(|host: Authority| is_loopback(host.host())) => refuse(format!(
            "The host {host:?} is refused. Use localhost or 127.0.0.1, through `ssh -L` if need be."
        )),
        Some(origin) if origin != format!("http://{host}") => refuse(format!(
            "Requests from {origin:?} are refused. Open the address that slabwire-view printed."
        )),
        _ => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    let policy = HeaderValue::from_static(POLICIES[usize::from(!is_embeddable)]);
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    response
}

fn refuse(reason: String) -> Response {
    (StatusCode::FORBIDDEN, reason).into_response()
}
