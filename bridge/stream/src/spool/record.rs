//! A spool's files: a signature, and then records that each have a head and blocks, with a checksum for both.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Buf;
use slabwire_data::manifest::Layout;
use slabwire_peer::codec;
use slabwire_wire::frozen::{Frozen, InArc};
use slabwire_wire::{frozen_enum, v1};

const SIGNATURE: &[u8; 12] = b"slabwirespl\n";
const FORMAT: u32 = 1;

/// The first step that each `keep_for` reader has not released.
pub type Marks = BTreeMap<String, u64>;

/// What a record says of itself.
#[derive(Debug, Clone, PartialEq)]
pub enum Head {
    /// The first record of each file says whose it is.
    Start {
        job: String,
        run: u64,
        rank: usize,
        size: usize,
    },
    /// The rank's next static block.
    Static,
    /// A step with no layout was aborted.
    Step {
        number: u64,
        index: u64,
        time: Option<f64>,
        layout: Option<Arc<Layout>>,
    },
    Marks(Marks),
    /// The rank closed after this many steps, and all that it kept is on the disk.
    Seal {
        steps: u64,
    },
}

frozen_enum!(HeadV1 for Head {
    Start { job: String, run: u64, rank: usize, size: usize },
    Static,
    Step { number: u64, index: u64, time: Option<f64>, layout: Option<InArc<v1::Layout>> },
    Marks(marks: BTreeMap<String, u64>),
    Seal { steps: u64 },
});

/// Where a record's blocks are.
#[derive(Debug, Clone)]
pub struct Location {
    pub file: Arc<PathBuf>,
    pub offset: u64,
    pub lens: Vec<usize>,
    checksum: u32,
}

/// Writes records to the end of a new file.
pub struct Appender {
    file: File,
    pub path: Arc<PathBuf>,
    pub len: u64,
}

impl Appender {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(&[&SIGNATURE[..], &FORMAT.to_le_bytes()].concat())?;
        Ok(Self { file, path: path.into(), len: 16 })
    }

    pub fn append(
        &mut self,
        head: &Head,
        blocks: &[impl Deref<Target: Deref<Target = [u8]>>],
    ) -> io::Result<Location> {
        let mut hasher = crc32fast::Hasher::new();
        blocks.iter().for_each(|block| hasher.update(block));
        let checksum = hasher.finalize();
        let lens = Vec::from_iter(blocks.iter().map(|block| block.len()));
        let body = codec::encode(&(HeadV1::freeze(head).map_err(io::Error::other)?, &lens, checksum));
        let prefix = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
        self.file.write_all(&[prefix.as_flattened(), &body].concat())?;
        blocks.iter().try_for_each(|block| self.file.write_all(block))?;
        let offset = self.len + 8 + body.len() as u64;
        self.len = offset + lens.iter().sum::<usize>() as u64;
        Ok(Location { file: self.path.clone(), offset, lens, checksum })
    }

    /// Appends a record that has no blocks.
    pub fn note(&mut self, head: &Head) -> io::Result<()> {
        self.append(head, &[] as &[&Vec<u8>]).map(drop)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }
}

impl Location {
    /// A location for tests, whose simulated spool has no files.
    pub fn nowhere(lens: Vec<usize>) -> Self {
        Self { file: Arc::default(), offset: 0, lens, checksum: 0 }
    }

    /// Reads the blocks into buffers of the lengths `lens`, and checks them against the checksum.
    pub fn read(&self, buffers: &mut [impl DerefMut<Target = [u8]>]) -> io::Result<()> {
        let mut file = File::open(&*self.file)?;
        let mut hasher = crc32fast::Hasher::new();
        file.seek(SeekFrom::Start(self.offset))?;
        for buffer in buffers {
            file.read_exact(buffer)?;
            hasher.update(buffer);
        }
        if hasher.finalize() == self.checksum { Ok(()) } else { Err(damage("the blocks", self.offset)) }
    }
}

/// Calls `each` with every record that is whole, without reading its blocks. It stops at the first error.
pub fn read_heads(
    mut file: impl Read + Seek,
    path: &Path,
    mut each: impl FnMut(Head, Location),
) -> io::Result<()> {
    let end = file.seek(SeekFrom::End(0))?;
    let path = Arc::new(path.to_owned());
    let mut start = [0; 16];
    file.rewind()?;
    file.read_exact(&mut start)?;
    match (start.starts_with(SIGNATURE), (&start[12..]).get_u32_le()) {
        (true, FORMAT) => {}
        (true, format) => {
            return Err(io::Error::new(
                ErrorKind::Unsupported,
                format!("it has format {format}, and needs a later Slabwire"),
            ));
        }
        (false, _) => return Err(damage("the signature", 0)),
    }
    let mut offset = 16;
    while offset < end {
        let mut prefix = [0; 8];
        file.read_exact(&mut prefix)?;
        let len = (&prefix[..4]).get_u32_le() as u64;
        let expected = (&prefix[4..]).get_u32_le();
        let mut body = Vec::new();
        file.by_ref().take(len.min(codec::MAX_FRAME as u64)).read_to_end(&mut body)?;
        let decoded = (crc32fast::hash(&body) == expected).then(|| decode_head(&body)).flatten();
        let (head, lens, checksum) = decoded.ok_or_else(|| damage("the head", offset))?;
        let location = Location { file: path.clone(), offset: offset + 8 + len, lens, checksum };
        let next = location.lens.iter().fold(location.offset, |end, &len| end.saturating_add(len as u64));
        if next > end {
            return Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                format!("the record at byte {offset} is cut short"),
            ));
        }
        offset = file.seek(SeekFrom::Start(next))?;
        each(head, location);
    }
    Ok(())
}

/// Returns a record's head, the lengths of its blocks, and their checksum.
pub fn decode_head(body: &[u8]) -> Option<(Head, Vec<usize>, u32)> {
    let (head, lens, checksum): (HeadV1, _, _) = codec::decode(body).ok()?;
    Some((head.thaw().ok()?, lens, checksum))
}

fn damage(what: &str, offset: u64) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{what} at byte {offset} failed the check"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = Appender::create(folder.path().join("f")).unwrap();
        file.note(&Head::Start { job: "s".into(), run: 9, rank: 1, size: 2 }).unwrap();
        file.append(&Head::Static, &[&vec![7u8]]).unwrap();
        file.note(&Head::Step { number: 3, index: 4, time: None, layout: Some(Arc::default()) }).unwrap();
        file.note(&Head::Marks([("v".into(), 3)].into())).unwrap();
        file.note(&Head::Seal { steps: 4 }).unwrap();
        let parts = [
            "736c61627769726573706c0a01000000",
            "08000000c87acbf80001730901020000",
            "08000000ab4e211c010101fc2e7a664c07",
            "0f000000fb220302020304000100000000000000000000",
            "07000000ef7eaa1603010176030000",
            "0400000097e02fa904040000",
        ];
        assert_eq!(hex::encode(std::fs::read(&*file.path).unwrap()), parts.concat());
    }
}
