//! Lets one process on each machine look for a rank's parent, and tell the others that have the same parent.
//!
//! The first to open a local socket with the search's name is the *scout*. It asks the directory, and answers on that
//! socket. So a large job does not have all its ranks poll the file system or dial the hub as it starts. The socket has
//! an abstract name, which leaves no file behind.

use std::io::ErrorKind;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::backoff::Backoff;
use super::probe::process_answers;
use crate::{Contact, LinkError, LinksHandle, News, codec};

/// A process whose scout does not answer in this time looks for itself.
const SCOUT_TIMEOUT: Duration = Duration::from_secs(5);

/// No more than this is read of an answer.
const MAX_ANSWER: u64 = 64 << 10;

/// The contact, or else what holds the search up.
type Answer = Result<Contact, String>;

/// Sends to `found` what a search for `name` comes to. `search` is run only if this process is the scout, or the scout
/// fails. It is given where to tell its news. A scout goes on answering until the future is dropped.
pub(super) async fn share<F: Future<Output = Result<Contact, LinkError>>>(
    links: &LinksHandle,
    name: &str,
    search: impl FnOnce(Box<dyn Fn(News) + Send + Sync>) -> F,
    tell: impl Fn(News) + Send + Sync + 'static,
    found: oneshot::Sender<Result<Contact, LinkError>>,
) {
    // Such a name may have only 107 bytes.
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let address = format!("\0slabwire-{}", hex::encode(digest));
    let mut backoff = Backoff::starting_at(Duration::from_millis(5));
    let listener = loop {
        match UnixListener::bind(&address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            listener => break listener.ok(),
        }
        match timeout(SCOUT_TIMEOUT, ask(&address)).await {
            // The scout may belong to an earlier run of the same launch.
            Ok(Ok(Ok(contact))) if process_answers(links, &contact, SCOUT_TIMEOUT).await => {
                return drop(found.send(Ok(contact)));
            }
            Ok(Ok(Err(obstacle))) => tell(News::Waiting(obstacle)),
            // The scout has just ended, or has too many callers.
            Ok(Err(ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::WouldBlock)) => {}
            _ => break None,
        }
        backoff.pause().await;
    };
    let (answer, answers) = watch::channel(Err("another rank on this machine is looking for it".to_owned()));
    let obstacles = answer.clone();
    let searching = async {
        let outcome = search(Box::new(move |news| {
            match &news {
                News::Waiting(obstacle) => drop(obstacles.send_replace(Err(obstacle.clone()))),
                News::Trouble(trouble) => drop(obstacles.send_replace(Err(trouble.to_string()))),
                _ => {}
            }
            tell(news)
        }));
        let outcome = outcome.await;
        drop(answer.send_replace(outcome.clone().map_err(|error| error.to_string())));
        drop(found.send(outcome));
    };
    tokio::join!(searching, answer_callers(listener, answers));
}

async fn ask(address: &str) -> Result<Answer, ErrorKind> {
    let stream = UnixStream::connect(address).await.map_err(|error| error.kind())?;
    if !is_own_user(&stream) {
        return Err(ErrorKind::PermissionDenied);
    }
    let mut bytes = Vec::new();
    stream.take(MAX_ANSWER).read_to_end(&mut bytes).await.map_err(|error| error.kind())?;
    codec::decode(&bytes).map_err(|_| ErrorKind::InvalidData)
}

/// It gives up if it cannot accept a caller, and then another process becomes the scout.
async fn answer_callers(listener: Option<UnixListener>, answers: watch::Receiver<Answer>) {
    let Some(listener) = listener else { return };
    while let Ok((mut caller, _)) = listener.accept().await {
        if is_own_user(&caller) {
            let answer = codec::encode(&*answers.borrow());
            // The answer fits the socket's buffer, and a caller that has gone needs none.
            let _ = timeout(SCOUT_TIMEOUT, caller.write_all(&answer)).await;
        }
    }
}

/// Anybody on the machine can use an abstract name.
fn is_own_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}
