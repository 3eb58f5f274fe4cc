//! A *segment* is one file of a rank's steps, with its index.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use slabwire_data::manifest::Layout;
use slabwire_data::pool::Buffer;
use slabwire_wire::report::Stamp;

use super::index::{self, ENTRY_BYTES, Entry, IndexWriter, Spacing};
use super::record::{Appender, BlockLocation, Head, Marks, Record, RecordReader, damage, foreign, is_damage};

/// A segment remembers where this many recent reads ended, since each reader goes through it in order.
const BOOKMARKS: usize = 8;

/// A step as it is read back, without its blocks' bytes.
#[derive(Debug)]
pub struct SpooledStep {
    pub stamp: Stamp,
    /// An aborted step has no layout.
    pub layout: Option<Arc<Layout>>,
    pub blocks: Vec<BlockLocation>,
}

pub struct SegmentWriter {
    file: Appender,
    index: IndexWriter,
    index_bytes: u64,
    spacing: Spacing,
    /// One above the last step that the rank has written, here or in an earlier segment.
    pub end: u64,
    pub has_steps: bool,
    marks: Marks,
    /// The last `Lasting` that was written, and where.
    lasting: Option<(Arc<Layout>, u64)>,
}

/// A segment that is read from. It holds no file open, since a replay has one for each of a job's ranks.
#[derive(Debug)]
pub struct Segment {
    pub path: Arc<PathBuf>,
    index: Vec<Entry>,
    bookmarks: VecDeque<Entry>,
    /// One above the last step that the rank had written by the segment's end. It is 0 if that is not known.
    pub end: u64,
    /// The last marks in it.
    pub marks: Marks,
    /// Why it could not be read to its end.
    pub fault: Option<String>,
    /// The last `Lasting` that was read, and where.
    lasting: Option<(Arc<Layout>, u64)>,
    /// Steps that are alike share their layout.
    last_layout: Option<Arc<Layout>>,
}

impl SegmentWriter {
    /// It starts with the marks, so that they outlive the older segments. `end` is one above the last step in those.
    pub fn create(path: PathBuf, start: &Head, marks: Marks, end: u64) -> io::Result<Self> {
        let index = IndexWriter::create(&path)?;
        let mut file = Appender::create(path)?;
        file.note(start)?;
        let spacing = Spacing::default();
        let mut segment =
            Self { file, index, index_bytes: 0, spacing, end, has_steps: false, marks, lasting: None };
        segment.add_entry()?;
        Ok(segment)
    }

    pub fn path(&self) -> &Arc<PathBuf> {
        &self.file.path
    }

    /// What its two files take.
    pub fn bytes(&self) -> u64 {
        self.file.len + self.index_bytes
    }

    pub fn note_marks(&mut self, marks: Marks) -> io::Result<()> {
        self.marks = marks;
        self.spacing.count(0);
        if self.spacing.take_due() {
            self.add_entry()
        } else {
            self.file.note(&Head::Marks(self.marks.clone()))
        }
    }

    pub fn write_step(
        &mut self,
        number: u64,
        Stamp { index, time, ended_at }: Stamp,
        layout: Option<&Layout>,
        blocks: &[Arc<Buffer>],
    ) -> io::Result<Vec<BlockLocation>> {
        if self.spacing.take_due() {
            self.add_entry()?;
        }
        let began_at = self.file.len;
        let lasting_at = layout.map_or(Ok(0), |layout| self.write_lasting(layout))?;
        let layout = layout.map(|layout| {
            Arc::new(Layout { statics: Arc::default(), attributes: Arc::default(), ..layout.clone() })
        });
        let locations =
            self.file.append(&Head::Step { number, index, time, ended_at, lasting_at, layout }, blocks)?;
        self.spacing.count(locations.first().map_or(self.file.len, |block| block.offset) - began_at);
        self.end = number + 1;
        self.has_steps = true;
        Ok(locations)
    }

    /// The index is not synced, since it can be made up for.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    /// Returns where the static variables and attributes of this layout are, and writes them if they are new.
    fn write_lasting(&mut self, Layout { statics, attributes, .. }: &Layout) -> io::Result<u64> {
        if let Some((lasting, offset)) = &self.lasting
            && Arc::ptr_eq(&lasting.statics, statics)
            && Arc::ptr_eq(&lasting.attributes, attributes)
        {
            return Ok(*offset);
        }
        let lasting = Arc::new(Layout {
            statics: statics.clone(),
            attributes: attributes.clone(),
            ..Layout::default()
        });
        let offset = self.file.len;
        self.file.note(&Head::Lasting(lasting.clone()))?;
        self.lasting = Some((lasting, offset));
        Ok(offset)
    }

    /// Each entry points to a record of the marks. So the newest marks are never before the last entry.
    fn add_entry(&mut self) -> io::Result<()> {
        let entry = Entry { step: self.end, offset: self.file.len };
        self.file.note(&Head::Marks(self.marks.clone()))?;
        self.index_bytes += ENTRY_BYTES as u64;
        self.index.append(entry)
    }
}

impl Segment {
    /// Reads the index, and the records after its last entry. `start` is the record that the file must begin with.
    pub fn open(path: Arc<PathBuf>, start: &Head) -> io::Result<Self> {
        let mut segment = Self {
            index: index::read(&path),
            path,
            bookmarks: VecDeque::new(),
            end: 0,
            marks: Marks::new(),
            fault: None,
            lasting: None,
            last_layout: None,
        };
        match segment.read_tail(start) {
            Err(error) if is_damage(&error) => {
                segment.fault = Some(format!("{}: {error}", segment.path.display()))
            }
            read => read?,
        }
        Ok(segment)
    }

    /// Returns `None` if the step is not in this segment. If its attributes are those of `like`, it shares them.
    pub fn read_step(&mut self, number: u64, like: Option<&Layout>) -> io::Result<Option<SpooledStep>> {
        let indexed = self.index[..self.index.partition_point(|entry| entry.step <= number)].last();
        let bookmarks = self.bookmarks.iter().filter(|entry| entry.step <= number);
        let Some(from) = bookmarks.chain(indexed).map(|entry| entry.offset).max() else { return Ok(None) };
        let mut reader = RecordReader::open(&self.path)?;
        reader.seek(from)?;
        while let Some(record) = reader.next_record()? {
            match record.head.step_number() {
                Some(found) if found == number => return self.complete(record, like, &mut reader).map(Some),
                Some(found) if found > number => break,
                _ => {}
            }
        }
        Ok(None)
    }

    fn read_tail(&mut self, start: &Head) -> io::Result<()> {
        let mut reader = RecordReader::open(&self.path)?;
        if reader.next_record()?.is_some_and(|first| first.head != *start) {
            return Err(foreign());
        }
        let first = Entry { step: 0, offset: reader.offset };
        // After a crash, the index may have reached the disk further than the file.
        while let Some(last) = self.index.last()
            && !reader
                .seek(last.offset)
                .and_then(|()| reader.next_record())
                .is_ok_and(|found| found.is_some())
        {
            self.index.pop();
        }
        if self.index.is_empty() {
            self.index.push(first);
        }
        let last = self.index[self.index.len() - 1];
        self.end = last.step;
        reader.seek(last.offset)?;
        let mut spacing = Spacing::default();
        while let Some(record) = reader.next_record()? {
            if spacing.take_due() {
                self.index.push(Entry { step: self.end, offset: record.offset });
            }
            spacing.count(record.blocks_at - record.offset);
            match record.head {
                Head::Marks(marks) => self.marks = marks,
                head => self.end = head.step_number().map_or(self.end, |number| number.saturating_add(1)),
            }
        }
        Ok(())
    }

    /// Adds to a step's record what it only points to.
    fn complete(
        &mut self,
        record: Record,
        like: Option<&Layout>,
        reader: &mut RecordReader<File>,
    ) -> io::Result<SpooledStep> {
        let number = record.head.step_number().unwrap_or_default();
        self.bookmarks.retain(|entry| entry.step != number);
        self.bookmarks.truncate(BOOKMARKS - 1);
        self.bookmarks.push_front(Entry { step: number.saturating_add(1), offset: reader.offset });
        let blocks = reader.locate(&record)?;
        let (stamp, layout) = match record.head {
            Head::WholeStep { index, time, layout, .. } => {
                (Stamp { index, time, ended_at: Default::default() }, layout)
            }
            Head::Step { index, time, ended_at, lasting_at, mut layout, .. } => {
                if let Some(layout) = layout.as_mut().map(Arc::make_mut) {
                    let lasting = self.read_lasting(lasting_at, like, reader)?;
                    layout.statics = lasting.statics.clone();
                    layout.attributes = lasting.attributes.clone();
                }
                (Stamp { index, time, ended_at }, layout)
            }
            _ => return Err(damage("the step", record.offset)),
        };
        Ok(SpooledStep { stamp, layout: layout.map(|layout| self.share(layout, like)), blocks })
    }

    fn read_lasting(
        &mut self,
        offset: u64,
        like: Option<&Layout>,
        reader: &mut RecordReader<File>,
    ) -> io::Result<Arc<Layout>> {
        if let Some((lasting, _)) = self.lasting.as_ref().filter(|(_, known)| *known == offset) {
            return Ok(lasting.clone());
        }
        reader.seek(offset)?;
        let Some(Record { head: Head::Lasting(mut lasting), .. }) = reader.next_record()? else {
            return Err(damage("the attributes", offset));
        };
        share_attributes(Arc::make_mut(&mut lasting), like);
        Ok(self.lasting.insert((lasting, offset)).0.clone())
    }

    /// Returns the layout, with whatever it has in common with the last one shared between them.
    fn share(&mut self, mut layout: Arc<Layout>, like: Option<&Layout>) -> Arc<Layout> {
        share_attributes(Arc::make_mut(&mut layout), like);
        if let Some(last) = &self.last_layout {
            let own = Arc::make_mut(&mut layout);
            share_attributes(own, Some(last));
            if own.statics == last.statics {
                own.statics = last.statics.clone();
            }
            if own.is_like(last) {
                return last.clone();
            }
        }
        self.last_layout.insert(layout).clone()
    }
}

fn share_attributes(layout: &mut Layout, like: Option<&Layout>) {
    if let Some(Layout { attributes, .. }) = like
        && !Arc::ptr_eq(&layout.attributes, attributes)
        && layout.attributes == *attributes
    {
        layout.attributes = attributes.clone();
    }
}
