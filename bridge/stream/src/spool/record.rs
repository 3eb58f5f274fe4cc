//! A spool's files: a signature, and then records that each have a head and blocks, with checksums for both.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use slabwire_data::manifest::Layout;
use slabwire_peer::codec;
use slabwire_wire::frozen::{Frozen, InArc};
use slabwire_wire::{frozen_enum, v1, v2};

const SIGNATURE: &[u8; 12] = b"slabwirespl\n";

/// The format that is written. Format 1 has one checksum for all blocks of a record, and `WholeStep` for steps.
const FORMAT: u32 = 2;

/// Where a file's first record begins.
const FIRST_RECORD: u64 = 16;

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
    /// A step of format 1, which has all of its layout in it. A step with no layout was aborted.
    WholeStep {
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
    /// A layout with only static variables and attributes, which many steps share.
    Lasting(Arc<Layout>),
    /// A step whose layout lacks what the `Lasting` at byte `lasting_at` has. A step with no layout was aborted.
    Step {
        number: u64,
        index: u64,
        time: Option<f64>,
        ended_at: Duration,
        lasting_at: u64,
        layout: Option<Arc<Layout>>,
    },
}

frozen_enum!(FrozenHead for Head {
    Start { job: String, run: u64, rank: usize, size: usize },
    Static,
    WholeStep { number: u64, index: u64, time: Option<f64>, layout: Option<InArc<v1::Layout>> },
    Marks(marks: BTreeMap<String, u64>),
    Seal { steps: u64 },
    Lasting(layout: InArc<v2::Layout>),
    Step { number: u64, index: u64, time: Option<f64>, ended_at: Duration, lasting_at: u64, layout: Option<InArc<v1::Layout>> },
});

/// Where one block is.
#[derive(Debug, Clone, Default)]
pub struct BlockLocation {
    pub file: Arc<PathBuf>,
    pub offset: u64,
    pub len: usize,
    pub checksum: u32,
}

/// A record whose blocks have not been read.
#[derive(Debug)]
pub struct Record {
    pub head: Head,
    /// Where the record begins, and where its blocks do.
    pub offset: u64,
    pub blocks_at: u64,
    lens: Vec<usize>,
    checksums: Checksums,
}

#[derive(Debug)]
pub enum Checksums {
    OfAllBlocks(u32),
    OfEachBlock(Vec<u32>),
}

/// Writes records to the end of a new file.
pub struct Appender {
    file: File,
    pub path: Arc<PathBuf>,
    pub len: u64,
}

/// Reads a file's records, from any of them on.
pub struct RecordReader<F> {
    file: BufReader<F>,
    path: Arc<PathBuf>,
    format: u32,
    /// Where the next record begins.
    pub offset: u64,
    pub len: u64,
}

impl Head {
    pub fn step_number(&self) -> Option<u64> {
        match self {
            Self::WholeStep { number, .. } | Self::Step { number, .. } => Some(*number),
            _ => None,
        }
    }
}

/// Creates a file that only its owner can read.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

impl Appender {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let mut file = create_private(&path)?;
        file.write_all(&[&SIGNATURE[..], &FORMAT.to_le_bytes()].concat())?;
        Ok(Self { file, path: path.into(), len: FIRST_RECORD })
    }

    pub fn append(
        &mut self,
        head: &Head,
        blocks: &[impl Deref<Target: Deref<Target = [u8]>>],
    ) -> io::Result<Vec<BlockLocation>> {
        let lens = Vec::from_iter(blocks.iter().map(|block| block.len()));
        let checksums = Vec::from_iter(blocks.iter().map(|block| crc32fast::hash(block)));
        let body = codec::encode(&(FrozenHead::freeze(head).map_err(io::Error::other)?, &lens, &checksums));
        let prefix = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
        // Small blocks share a system call, and large ones are not copied.
        let mut writer = io::BufWriter::new(&self.file);
        writer.write_all(prefix.as_flattened())?;
        writer.write_all(&body)?;
        blocks.iter().try_for_each(|block| writer.write_all(block))?;
        writer.flush()?;
        let blocks_at = self.len + 8 + body.len() as u64;
        self.len = blocks_at + lens.iter().sum::<usize>() as u64;
        Ok(locate(&self.path, blocks_at, &lens, checksums))
    }

    /// Appends a record that has no blocks.
    pub fn note(&mut self, head: &Head) -> io::Result<()> {
        self.append(head, &[] as &[&Vec<u8>]).map(drop)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }
}

/// Reads blocks into buffers of their lengths, and checks each against its checksum. The error names the file.
pub fn read_blocks<'a>(
    blocks: impl IntoIterator<Item = (&'a BlockLocation, &'a mut [u8])>,
) -> Result<(), (Arc<PathBuf>, io::Error)> {
    let mut open: Option<(&Arc<PathBuf>, File)> = None;
    for (BlockLocation { file: path, offset, checksum, .. }, buffer) in blocks {
        let failure = |error| (path.clone(), error);
        let file = match open.take() {
            Some((last, file)) if last == path => file,
            _ => File::open(&**path).map_err(failure)?,
        };
        file.read_exact_at(buffer, *offset).map_err(failure)?;
        if crc32fast::hash(buffer) != *checksum {
            return Err(failure(damage("the block", *offset)));
        }
        open = Some((path, file));
    }
    Ok(())
}

impl RecordReader<File> {
    pub fn open(path: &Arc<PathBuf>) -> io::Result<Self> {
        Self::new(File::open(&**path)?, path.clone())
    }
}

impl<F: Read + Seek> RecordReader<F> {
    pub fn new(mut file: F, path: Arc<PathBuf>) -> io::Result<Self> {
        let len = file.seek(SeekFrom::End(0))?;
        let mut start = [0; FIRST_RECORD as usize];
        file.rewind()?;
        file.read_exact(&mut start)?;
        match (start.starts_with(SIGNATURE), (&start[12..]).get_u32_le()) {
            (true, format @ 1..=FORMAT) => {
                Ok(Self { file: BufReader::new(file), path, format, offset: FIRST_RECORD, len })
            }
            (true, format) => Err(io::Error::new(
                ErrorKind::Unsupported,
                format!("it has format {format}, and needs a later Slabwire"),
            )),
            (false, _) => Err(damage("the signature", 0)),
        }
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = self.file.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    /// Reads the next record's head, and passes over its blocks. It returns `None` at the end of the file.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        let offset = self.offset;
        if offset >= self.len {
            return Ok(None);
        }
        let mut prefix = [0; 8];
        self.file.read_exact(&mut prefix)?;
        let len = (&prefix[..4]).get_u32_le() as u64;
        let expected = (&prefix[4..]).get_u32_le();
        let mut body = Vec::new();
        self.file.by_ref().take(len.min(codec::MAX_FRAME as u64)).read_to_end(&mut body)?;
        let decoded = (crc32fast::hash(&body) == expected).then(|| decode_head(&body, self.format)).flatten();
        let (head, lens, checksums) = decoded.ok_or_else(|| damage("the head", offset))?;
        let blocks_at = offset + 8 + len;
        let next = lens.iter().fold(blocks_at, |end, &len| end.saturating_add(len as u64));
        if next > self.len {
            return Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                format!("the record at byte {offset} is cut short"),
            ));
        }
        self.file.seek_relative((next - blocks_at) as i64)?;
        self.offset = next;
        Ok(Some(Record { head, offset, blocks_at, lens, checksums }))
    }

    /// Says where a record's blocks are. In format 1 that takes reading them, to give each a checksum of its own.
    pub fn locate(&mut self, record: &Record) -> io::Result<Vec<BlockLocation>> {
        let checksums = match record.checksums {
            Checksums::OfEachBlock(ref checksums) => checksums.clone(),
            Checksums::OfAllBlocks(expected) => {
                self.file.seek(SeekFrom::Start(record.blocks_at))?;
                let mut of_all = crc32fast::Hasher::new();
                let mut checksums = Vec::new();
                for &len in &record.lens {
                    let mut hashing = Hashing::default();
                    io::copy(&mut self.file.by_ref().take(len as u64), &mut hashing)?;
                    of_all.combine(&hashing.0);
                    checksums.push(hashing.0.finalize());
                }
                self.seek(self.offset)?;
                if of_all.finalize() != expected {
                    return Err(damage("the blocks", record.blocks_at));
                }
                checksums
            }
        };
        Ok(locate(&self.path, record.blocks_at, &record.lens, checksums))
    }
}

/// Takes the checksum of what is written to it.
#[derive(Default)]
struct Hashing(crc32fast::Hasher);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns a record's head, the lengths of its blocks, and their checksums.
pub fn decode_head(body: &[u8], format: u32) -> Option<(Head, Vec<usize>, Checksums)> {
    let (head, lens, checksums) = if format == 1 {
        let (head, lens, checksum): (FrozenHead, Vec<usize>, u32) = codec::decode(body).ok()?;
        (head, lens, Checksums::OfAllBlocks(checksum))
    } else {
        let (head, lens, checksums): (FrozenHead, Vec<usize>, Vec<u32>) = codec::decode(body).ok()?;
        let checksums = Some(checksums).filter(|checksums| checksums.len() == lens.len())?;
        (head, lens, Checksums::OfEachBlock(checksums))
    };
    Some((head.thaw().ok()?, lens, checksums))
}

/// Whether the error comes from what a file holds, and not from the system.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
}

/// The error for a file that does not begin as its name and the other files say that it should.
pub(super) fn foreign() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "it was renamed, or is of another run than the other files")
}

pub(super) fn damage(what: &str, offset: u64) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{what} at byte {offset} failed the check"))
}

fn locate(file: &Arc<PathBuf>, mut offset: u64, lens: &[usize], checksums: Vec<u32>) -> Vec<BlockLocation> {
    let location = |(&len, checksum): (&usize, u32)| {
        offset += len as u64;
        BlockLocation { file: file.clone(), offset: offset - len as u64, len, checksum }
    };
    lens.iter().zip(checksums).map(location).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heads_in(parts: &[&str]) -> Vec<(Head, Vec<u32>)> {
        let bytes = io::Cursor::new(hex::decode(parts.concat()).unwrap());
        let mut reader = RecordReader::new(bytes, Arc::default()).unwrap();
        let next = || {
            let record = reader.next_record().unwrap()?;
            let checksums = reader.locate(&record).unwrap().iter().map(|block| block.checksum).collect();
            Some((record.head, checksums))
        };
        std::iter::from_fn(next).collect()
    }

    fn examples(step: Vec<Head>) -> Vec<(Head, Vec<u32>)> {
        let start = Head::Start { job: "s".into(), run: 9, rank: 1, size: 2 };
        let later = step.into_iter().chain([Head::Marks([("v".into(), 3)].into()), Head::Seal { steps: 4 }]);
        [(start, vec![]), (Head::Static, vec![crc32fast::hash(&[7])])]
            .into_iter()
            .chain(later.map(|head| (head, vec![])))
            .collect()
    }

    #[test]
    fn golden_bytes_of_format_1_are_read() {
        let parts = [
            "736c61627769726573706c0a01000000",
            "08000000c87acbf80001730901020000",
            "08000000ab4e211c010101fc2e7a664c07",
            "0f000000fb220302020304000100000000000000000000",
            "07000000ef7eaa1603010176030000",
            "0400000097e02fa904040000",
        ];
        let step = Head::WholeStep { number: 3, index: 4, time: None, layout: Some(Arc::default()) };
        assert_eq!(heads_in(&parts), examples(vec![step]));
    }

    #[test]
    fn golden_bytes_of_format_2_are_written_and_read() {
        let layout = Some(Arc::default());
        let step = Head::Step {
            number: 3,
            index: 4,
            time: None,
            ended_at: Duration::new(5, 6),
            lasting_at: 50,
            layout,
        };
        let heads = examples(vec![Head::Lasting(Arc::default()), step]);
        let folder = tempfile::tempdir().unwrap();
        let mut file = Appender::create(folder.path().join("f")).unwrap();
        for (head, checksums) in &heads {
            file.append(head, &vec![&vec![7u8]; checksums.len()]).unwrap();
        }
        let parts = [
            "736c61627769726573706c0a02000000",
            "08000000c87acbf80001730901020000",
            "090000002f91718801010101fc2e7a664c07",
            "0b000000ae1dd01a0500000000000000000000",
            "1200000020a216f3060304000506320100000000000000000000",
            "07000000ef7eaa1603010176030000",
            "0400000097e02fa904040000",
        ];
        assert_eq!(hex::encode(std::fs::read(&*file.path).unwrap()), parts.concat());
        assert_eq!(heads_in(&parts), heads);
    }
}
