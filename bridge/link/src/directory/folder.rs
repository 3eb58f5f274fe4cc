//! The directory as files: `.slabwire/COUPLING_ID/NAME.toml` beside the coupling file. What ranks post for their
//! children is apart from that, in `COUPLING_ID.launches`.
//!
//! No lock is taken, since many parallel file systems have none that works across nodes.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio::fs;

use crate::topic::is_within_job;
use crate::{Contact, LinkError, Listing, Secret};

#[derive(Debug, Clone)]
pub(super) struct Folder {
    /// The `.slabwire` folder. It holds a folder for each coupling whose file lies beside it.
    root: PathBuf,
    /// The name of this coupling's folder in `root`.
    id: String,
}

/// The file of one listing. Dropping this removes the file, unless another leader has overwritten it.
pub(super) struct ListingFile {
    node: u64,
    path: PathBuf,
    text: String,
}

/// The folder in which jobs list themselves, unless a setting names another.
pub fn folder_beside(coupling_file: &Path) -> PathBuf {
    coupling_file.with_file_name(".slabwire")
}

impl Folder {
    pub fn new(root: PathBuf, secret: &Secret) -> Self {
        Self { root, id: secret.id() }
    }

    /// Removes the posts whose names are picked. A file that stays does no harm.
    pub async fn remove_posts(&self, is_picked: impl Fn(&str) -> bool) {
        let posts = self.posts();
        for file in file_names(&posts).await.unwrap_or_default().iter().filter(|file| is_picked(file)) {
            let _ = fs::remove_file(posts.join(file)).await;
        }
    }

    pub async fn names(&self) -> Result<Vec<String>, LinkError> {
        let files = file_names(&self.path()).await.map_err(|error| self.fault(error))?;
        Ok(files.iter().filter_map(|file| Some(file.strip_suffix(".toml")?.to_owned())).collect())
    }

    /// A file that cannot be parsed was damaged in a crash, and counts as absent.
    pub async fn look_up(&self, name: &str) -> Result<Option<Listing>, LinkError> {
        match fs::read(self.file(name)).await {
            Ok(text) => {
                Ok(toml::from_slice(&text).ok().map(|contact| Listing { name: name.to_owned(), contact }))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.fault(error)),
        }
    }

    pub fn listing_file(&self, listing: &Listing) -> ListingFile {
        let text = toml::to_string(&listing.contact).unwrap_or_default();
        ListingFile { path: self.file(&listing.name), text, node: listing.contact.node }
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(&self.id)
    }

    /// Where jobs of this name are listed in the other couplings whose files are here.
    pub async fn look_up_in_other_couplings(&self, name: &str) -> Vec<Contact> {
        let mut contacts = Vec::new();
        for id in file_names(&self.root).await.unwrap_or_default().into_iter().filter(|id| *id != self.id) {
            if let Ok(Some(listing)) = (Self { root: self.root.clone(), id }).look_up(name).await {
                contacts.push(listing.contact);
            }
        }
        contacts
    }

    pub async fn write(&self, file: &ListingFile) -> Result<(), LinkError> {
        self.write_whole(file.path.clone(), file.node, file.text.clone().into()).await
    }

    /// Replaces the note under `name`. `author` is the node that writes it.
    pub async fn write_note(&self, name: &str, author: u64, note: Vec<u8>) -> Result<(), LinkError> {
        self.write_whole(self.note_file(name), author, note).await
    }

    pub async fn read_note(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.note_file(name)).await.ok()
    }

    /// Writes a draft named after its author and renames it, so that the file appears whole or not at all.
    async fn write_whole(&self, file: PathBuf, author: u64, bytes: Vec<u8>) -> Result<(), LinkError> {
        let folder = file.parent().unwrap_or(&self.root).to_owned();
        let draft = file.with_extension(format!("{author:x}"));
        // Both steps are in one task, so that being cancelled cannot leave the draft behind.
        let write = tokio::task::spawn_blocking(move || {
            std::fs::create_dir_all(folder)?;
            std::fs::write(&draft, bytes).and_then(|()| std::fs::rename(draft, file))
        });
        write.await.map_err(io::Error::from).and_then(|written| written).map_err(|error| self.fault(error))
    }

    fn note_file(&self, name: &str) -> PathBuf {
        self.path().join(format!("{name}.note"))
    }

    fn file(&self, name: &str) -> PathBuf {
        if is_within_job(name) { self.posts() } else { self.path() }.join(format!("{name}.toml"))
    }

    fn posts(&self) -> PathBuf {
        self.root.join(format!("{}.launches", self.id))
    }

    fn fault(&self, error: io::Error) -> LinkError {
        let root = self.root.display();
        LinkError::Local(format!(
            "cannot use {root} ({error}); keep the coupling file in a folder that the jobs can write to, or use a hub"
        ))
    }
}

impl Drop for ListingFile {
    fn drop(&mut self) {
        if std::fs::read_to_string(&self.path).is_ok_and(|text| text == self.text) {
            // A file that stays does no harm.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

async fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let mut reading = match fs::read_dir(folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        reading => reading?,
    };
    let mut names = Vec::new();
    while let Some(entry) = reading.next_entry().await? {
        names.extend(entry.file_name().into_string());
    }
    Ok(names)
}
