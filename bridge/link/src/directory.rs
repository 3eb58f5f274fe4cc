//! How jobs find each other: leaders are listed by name, in a folder or at a hub. A listing counts only while its
//! leader answers, so one that a crash left behind needs no cleaning up.

mod folder;

use std::path::Path;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::member::Command;
use crate::{Contact, LinkError, Listing, News, Operator};
use folder::Folder;

/// A listed job that does not answer in this time is taken for dead, and its name is free.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// How often a leader checks that it is still listed, and alone.
const RECHECK: Duration = Duration::from_secs(1);

/// How often a reader looks at the listing and the note of its source.
const WATCH: Duration = Duration::from_millis(500);

/// A job that takes over a name has found its holder silent already, so a watcher needs less time to confirm it.
const SECOND_OPINION: Duration = Duration::from_secs(1);

/// One process's access to its coupling's directory.
#[derive(Debug)]
pub struct Directory {
    operator: Operator,
    /// `None` with a hub.
    folder: Option<Folder>,
    /// With a hub, where the ranks of one launch can meet while it is out of reach.
    spare: Option<Folder>,
}

/// Withdraws a listing from the hub, and stops answering for it.
struct Listed(Operator);

/// Pauses that start short, for jobs that start together, and grow, for those that wait for hours.
struct Backoff(Duration);

impl Directory {
    /// The hub's directory, or without one the folder beside `coupling_file`.
    pub fn new(operator: Operator, coupling_file: &Path) -> Self {
        let endpoint = &operator.endpoint;
        let (folder, has_hub) = (Folder::beside(coupling_file, &endpoint.config.secret), endpoint.has_hub());
        Self { spare: has_hub.then(|| folder.spare()), folder: (!has_hub).then_some(folder), operator }
    }

    /// If the hub is out of reach, leaves this process's address for [`find_posted`](Self::find_posted), until the
    /// future is dropped. The folder may well be read-only or not shared, and then the ranks wait for the hub.
    pub async fn post(self, launch: String) {
        let Some(folder) = &self.spare else { return };
        if let Ok(Ok(_)) = timeout(PROBE_TIMEOUT, self.at_hub()).await {
            return;
        }
        let entry =
            folder.entry(&Listing { name: launch, contact: self.operator.endpoint.contact().clone() });
        let _ = folder.write(&entry).await;
        std::future::pending().await
    }

    /// Waits until a process has posted its address for this launch, and answers. With no hub, none ever does.
    pub async fn find_posted(self, launch: String) -> Contact {
        let Some(folder) = self.spare else { return std::future::pending().await };
        // A hub that is there answers first, and spares the file system.
        let mut backoff = Backoff(Backoff::LONGEST / 2);
        loop {
            backoff.pause().await;
            if let Ok(Some(Listing { contact, .. })) = folder.look_up(&launch).await
                && is_alive(&self.operator, &Listing { name: String::new(), contact: contact.clone() }).await
            {
                return contact;
            }
        }
    }

    /// All listings. Their jobs may have died.
    pub async fn listings(&self) -> Result<Vec<Listing>, LinkError> {
        match &self.folder {
            Some(folder) => self.look_up(&folder.names().await?).await,
            None => self.at_hub().await,
        }
    }

    /// Lists this process as `name` until the future is dropped. Returns only if a live job has the name.
    pub async fn hold(self, name: String, tell: impl Fn(News)) -> LinkError {
        let own = Listing { name, contact: self.operator.endpoint.contact().clone() };
        let (_listed, mut written) = (Listed(self.operator.clone()), None);
        let (mut since, mut pause, mut sweeping) = (None::<Instant>, RECHECK / 64, JoinSet::new());
        if self.folder.is_none() {
            tell(News::Waiting(self.hub_trouble(&"it has not answered yet")));
        }
        loop {
            let turn = async {
                let listed = self.look_up(std::slice::from_ref(&own.name)).await?;
                for rival in listed.iter().filter(|listing| **listing != own) {
                    // Of two that have listed themselves at once, one stays: the one that the folder now has, or
                    // at a hub the one with the lower number.
                    let is_outranked = !listed.contains(&own) || rival.contact.node < own.contact.node;
                    if is_outranked && is_alive(&self.operator, rival).await {
                        return Err(LinkError::Taken(own.name.clone()));
                    }
                }
                if !listed.contains(&own) {
                    self.operator.order(Command::List(Some(own.clone())));
                    if let Some(folder) = &self.folder {
                        folder.write(written.get_or_insert_with(|| folder.entry(&own))).await?;
                    }
                }
                if since.is_none() {
                    let others = self.listings().await?;
                    since = Some(Instant::now());
                    tell(News::Listed(others.iter().map(|listing| listing.name.clone()).collect()));
                    for other in others.into_iter().filter(|other| other.name != own.name) {
                        sweeping.spawn(sweep(self.operator.clone(), self.folder.clone(), other));
                    }
                }
                Ok(())
            };
            match turn.await {
                Ok(()) => {}
                // It lost its name in a stall, and takes it back when the newcomer ends.
                Err(LinkError::Taken(name)) if since.is_some_and(|since| since.elapsed() > PROBE_TIMEOUT) => {
                    tell(News::Trouble(LinkError::Local(format!("another job has taken the name {name}"))));
                }
                Err(taken @ LinkError::Taken(_)) => return taken,
                Err(error) => tell(self.news(error)),
            }
            sleep(pause).await;
            pause = RECHECK.min(2 * pause);
        }
    }

    /// Waits until a job is listed under one of the names and answers; the first name is preferred.
    /// `after_failure` starts with a pause, so that a leader that keeps hanging up is not dialled in a loop.
    pub async fn find(
        mut self,
        names: Vec<String>,
        after_failure: bool,
        tell: impl Fn(News),
    ) -> Result<Listing, LinkError> {
        let mut backoff = Backoff(Duration::from_millis(5));
        let mut probes = JoinSet::new();
        let mut probed = Vec::new();
        // The listings that a crash may have left long ago. Any other is of a job that has started during the search.
        let mut stale: Option<Vec<Listing>> = None;
        let mut neighbours = JoinSet::new();
        let mut has_neighbour = false;
        if after_failure {
            sleep(Backoff::LONGEST / 4).await;
        }
        loop {
            let listed = self.look_up(&names).await;
            if let Ok(listed) = &listed {
                stale.get_or_insert_with(|| listed.clone());
            }
            let is_new = |listing: &Listing| stale.as_ref().is_some_and(|stale| !stale.contains(listing));
            match listed {
                Ok(listed) if listed.is_empty() => {
                    if let Some(folder) = self.folder.clone().filter(|_| neighbours.is_empty()) {
                        let name = names[names.len() - 1].clone();
                        let pause = if has_neighbour { RECHECK } else { Duration::ZERO };
                        let check = runs_next_door(self.operator.clone(), folder, name);
                        neighbours.spawn(async move {
                            sleep(pause).await;
                            check.await
                        });
                    }
                    tell(News::Waiting(self.absence(has_neighbour)))
                }
                Ok(listed) => {
                    let addresses = &listed[0].contact.addresses;
                    tell(News::Waiting(format!(
                        "it is listed at {addresses:?}, but has not answered; try `slabwire doctor`"
                    )));
                    for listing in listed.iter().filter(|listing| listing.name == listed[0].name) {
                        if !probed.contains(listing) {
                            let peer_timeout = self.operator.endpoint.config.peer_timeout;
                            let patience = if is_new(listing) {
                                peer_timeout.max(PROBE_TIMEOUT)
                            } else {
                                3 * PROBE_TIMEOUT
                            };
                            let (operator, listing) = (self.operator.clone(), listing.clone());
                            probed.push(listing.clone());
                            probes.spawn(async move {
                                (timeout(patience, operator.probe(&listing)).await, listing)
                            });
                        }
                    }
                }
                Err(error) => tell(self.news(error)),
            }
            tokio::select! {
                Some(Ok((answer, listing))) = probes.join_next() => {
                    probed.retain(|other| *other != listing);
                    match answer {
                        Ok(Ok(_)) => return Ok(listing),
                        Ok(Err(error @ LinkError::Version { .. })) => return Err(error),
                        Ok(Err(error @ LinkError::Local(_))) => tell(News::Trouble(error)),
                        Err(_) if is_new(&listing) => {
                            tell(News::Unanswered(listing.contact.addresses.clone()));
                            stale.get_or_insert_default().push(listing);
                        }
                        _ => {}
                    }
                    backoff.pause().await;
                }
                () = backoff.pause() => {}
                Ok(()) = self.operator.listings.changed() => {}
            }
            if let Some(Ok(is_running)) = neighbours.try_join_next() {
                has_neighbour = is_running;
            }
        }
    }

    /// Tells what becomes of a listed job, until the future is dropped.
    pub async fn watch(mut self, watched: Listing, tell: impl Fn(News)) {
        let mut known_note = Vec::new();
        loop {
            if let Some(note) = self.note(&watched.name).await.filter(|note| *note != known_note) {
                known_note.clone_from(&note);
                tell(News::Note(note));
            }
            let listed = self.look_up(std::slice::from_ref(&watched.name)).await.unwrap_or_default();
            // With no name, a probe asks only whether the process is alive.
            let process = Listing { name: String::new(), contact: watched.contact.clone() };
            for rival in listed.iter().filter(|listing| **listing != watched) {
                let [rival, holder] =
                    [rival, &process].map(|listing| answers(&self.operator, listing, SECOND_OPINION));
                if tokio::join!(rival, holder) == (true, false) {
                    tell(News::Replaced);
                }
            }
            tokio::select! {
                () = sleep(WATCH) => {}
                Ok(()) = self.operator.listings.changed() => {}
            }
        }
    }

    /// Leaves the newest of `notes` under `name`, for [`watch`](Self::watch), until their sender is dropped.
    /// The last one stays after this process has ended. One that cannot be left is only a courtesy less.
    pub async fn leave_notes(self, name: String, mut notes: watch::Receiver<Vec<u8>>) {
        notes.mark_changed();
        while notes.changed().await.is_ok() {
            let note = notes.borrow_and_update().clone();
            match &self.folder {
                Some(folder) => {
                    drop(folder.write_note(&name, self.operator.endpoint.contact().node, note).await)
                }
                None => self.operator.order(Command::LeaveNote(name.clone(), note)),
            }
        }
    }

    async fn note(&self, name: &str) -> Option<Vec<u8>> {
        if let Some(folder) = &self.folder {
            return folder.read_note(name).await;
        }
        let (answer, answered) = oneshot::channel();
        self.operator.order(Command::AskNote(name.to_owned(), answer));
        timeout(PROBE_TIMEOUT, answered).await.ok()?.ok()
    }

    /// In the order of the names.
    async fn look_up(&self, names: &[String]) -> Result<Vec<Listing>, LinkError> {
        let mut found = Vec::new();
        for name in names {
            match &self.folder {
                Some(folder) => found.extend(folder.look_up(name).await?),
                None => {
                    found.extend(self.at_hub().await?.into_iter().filter(|listing| listing.name == *name))
                }
            }
        }
        Ok(found)
    }

    async fn at_hub(&self) -> Result<Vec<Listing>, LinkError> {
        let mut board = self.operator.listings.clone();
        let listings = board.wait_for(Option::is_some).await.ok().and_then(|board| board.clone());
        listings.unwrap_or(Err(LinkError::Finished))
    }

    fn absence(&self, runs_next_door: bool) -> String {
        match &self.folder {
            Some(folder) if runs_next_door => format!(
                "it is not listed in {}. Next to that, a job of its name runs under a different secret; if that one is meant, give both jobs the same coupling file",
                folder.path().display()
            ),
            Some(folder) => format!("it is not listed in {}", folder.path().display()),
            None => format!("it is not listed at the hub {}", self.hub()),
        }
    }

    fn hub(&self) -> String {
        let config = &self.operator.endpoint.config;
        config.via.as_ref().map_or(config.hubs.join(" or "), |via| format!("behind `{via}`"))
    }

    fn hub_trouble(&self, cause: &impl std::fmt::Display) -> String {
        format!("the hub {} is out of reach: {cause}", self.hub())
    }

    fn news(&self, error: LinkError) -> News {
        match self.folder {
            None if !error.is_refusal() && !matches!(error, LinkError::Local(_)) => {
                News::Waiting(self.hub_trouble(&error))
            }
            _ => News::Trouble(error),
        }
    }
}

async fn is_alive(operator: &Operator, listing: &Listing) -> bool {
    answers(operator, listing, PROBE_TIMEOUT).await
}

async fn answers(operator: &Operator, listing: &Listing, within: Duration) -> bool {
    matches!(timeout(within, operator.probe(listing)).await, Ok(Ok(_)))
}

/// Whether a job of this name runs under another secret, in a coupling whose file lies beside this one's.
/// A listing alone does not tell, since a crash leaves one behind.
async fn runs_next_door(operator: Operator, folder: Folder, name: String) -> bool {
    let endpoint = &operator.endpoint;
    let mut dials = JoinSet::new();
    for contact in folder.next_door(&name).await {
        let endpoint = endpoint.clone();
        dials.spawn(async move { endpoint.dial(&contact, endpoint.config.transport).await });
    }
    while let Some(dialled) = dials.join_next().await {
        if let Ok(Err(LinkError::WrongSecret(_))) = dialled {
            return true;
        }
    }
    false
}

/// Removes the file of a leader that does not answer. One that is alive after all writes it again.
async fn sweep(operator: Operator, folder: Option<Folder>, listing: Listing) {
    if let Some(folder) = folder
        && !is_alive(&operator, &listing).await
    {
        drop(folder.entry(&listing));
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.order(Command::List(None));
    }
}

impl Backoff {
    const LONGEST: Duration = Duration::from_millis(500);

    async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 5 / 4).min(Self::LONGEST);
    }
}
