//! Rows that a step adds to one dataset, and the most that they can add to the file.

use std::collections::BTreeMap;

use hdf5_metno::{Dataset, Extent, Group, H5Type, Hyperslab, Result, SliceOrIndex};
use slabwire::{Attribute, ElementType};

use super::attributes;

/// How many numbers a chunk of a dataset holds, unless one step has more.
const CHUNK: usize = 1 << 10;

/// The most numbers in a chunk. HDF5 needs a chunk to stay below 4 GiB.
const MAX_CHUNK: usize = 1 << 26;

/// A node of the B-tree that finds a dataset's chunks has room for 64 of them, which takes 4,176 bytes with 5 axes.
const NODE_BYTES: usize = 4608;

/// The fewest entries in a node that has been split.
const NODE_ENTRIES: usize = 32;

/// A new dataset's header, its attributes, and its share of its group's index.
const HEADER_BYTES: usize = 2048;

/// HDF5 keeps names and texts in heaps that grow by doubling.
const HEAP_FACTOR: usize = 4;

/// Evaluates an expression with the Rust type of a column's elements.
macro_rules! by_type {
    ($element:expr, $type:ident => $body:expr) => {
        by_type!($element, $type, $body, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($element:expr, $type:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $element {
            $(ElementType::$variant => {
                type $type = $rust;
                $body
            })*
            other => Err(format!("{other} cannot be recorded").into()),
        }
    };
}

pub struct NewRows {
    path: String,
    /// The shape of one row.
    row: Vec<usize>,
    element: ElementType,
    bytes: Vec<u8>,
    /// The dataset, or `None` if it has yet to be made.
    dataset: Option<Dataset>,
    /// The attributes of a new dataset.
    pub attributes: BTreeMap<String, Attribute>,
}

impl NewRows {
    /// Describes rows to add. This changes nothing in the file.
    pub fn new(
        root: &Group,
        path: &str,
        row: &[usize],
        element: ElementType,
        bytes: Vec<u8>,
    ) -> Result<Self> {
        let dataset = root.link_exists(path).then(|| root.dataset(path)).transpose()?;
        Ok(Self {
            path: path.to_owned(),
            row: row.to_vec(),
            element,
            bytes,
            dataset,
            attributes: BTreeMap::new(),
        })
    }

    /// Returns the index of the first new row.
    pub fn first(&self) -> usize {
        self.dataset.as_ref().map_or(0, |dataset| dataset.shape()[0])
    }

    /// Returns the most bytes that writing can add to the file. HDF5 allocates whole chunks, and each new one may
    /// split a node on every level of the B-tree.
    pub fn most_bytes(&self) -> u64 {
        let chunk = self.dataset.as_ref().and_then(Dataset::chunk).unwrap_or_else(|| self.first_chunk());
        let across: usize = self.row.iter().zip(&chunk[1..]).map(|(row, side)| row.div_ceil(*side)).product();
        let old_chunks = self.first().div_ceil(chunk[0]) * across;
        let all_chunks = (self.first() + self.rows()).div_ceil(chunk[0]) * across;
        let new_chunks = all_chunks - old_chunks;
        let nodes = match new_chunks {
            0 => 0,
            _ => 1 + all_chunks.ilog(NODE_ENTRIES) as usize + 2 * new_chunks / NODE_ENTRIES,
        };
        let texts =
            || self.attributes.iter().map(|(key, value)| attributes::most_bytes(key, value)).sum::<usize>();
        let header =
            if self.dataset.is_none() { HEADER_BYTES + HEAP_FACTOR * (self.path.len() + texts()) } else { 0 };
        (new_chunks * chunk.iter().product::<usize>() * self.element.size() + nodes * NODE_BYTES + header)
            as u64
    }

    /// Writes the rows. The returned dataset must stay open until the file is flushed: closing it would write its
    /// chunks too, but hide any error.
    pub fn write(self, root: &Group) -> Result<Dataset> {
        by_type!(&self.element, T => self.write_as::<T>(root))
    }

    fn write_as<T: H5Type + bytemuck::Pod>(&self, root: &Group) -> Result<Dataset> {
        let first = self.first();
        let rows = self.rows();
        let dataset = match &self.dataset {
            Some(dataset) => dataset.clone(),
            None => self.make::<T>(root)?,
        };
        dataset.resize([&[first + rows], &self.row[..]].concat())?;
        if self.bytes.is_empty() {
            return Ok(dataset);
        }
        let place = std::iter::once(first..first + rows)
            .chain(self.row.iter().map(|&extent| 0..extent))
            .map(SliceOrIndex::from);
        let values =
            Vec::from_iter(self.bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
        let values = ndarray::ArrayViewD::from_shape([&[rows], &self.row[..]].concat(), &values)?;
        dataset.write_slice(values, Hyperslab::from(Vec::from_iter(place)))?;
        Ok(dataset)
    }

    fn make<T: H5Type>(&self, root: &Group) -> Result<Dataset> {
        let extents = Vec::from_iter(
            std::iter::once(Extent::resizable(0)).chain(self.row.iter().map(|&extent| Extent::fixed(extent))),
        );
        let dataset = root.new_dataset::<T>().chunk(self.first_chunk()).shape(extents).create(&*self.path)?;
        self.attributes.iter().try_for_each(|(key, value)| attributes::write(&dataset, key, value))?;
        Ok(dataset)
    }

    /// Returns the shape of a new dataset's chunks.
    fn first_chunk(&self) -> Vec<usize> {
        let mut chunk = [&[self.rows().max(CHUNK / self.width())], &self.row[..]].concat();
        let mut room = MAX_CHUNK;
        for extent in chunk.iter_mut().rev() {
            *extent = room.min(*extent).max(1);
            room /= *extent;
        }
        chunk
    }

    fn rows(&self) -> usize {
        self.bytes.len() / self.element.size() / self.width()
    }

    fn width(&self) -> usize {
        self.row.iter().product::<usize>().max(1)
    }
}

/// Reads back rows that were written.
pub fn read(dataset: &Dataset, element: &ElementType, rows: std::ops::Range<usize>) -> Result<Vec<u8>> {
    let shape = dataset.shape();
    let place =
        std::iter::once(rows).chain(shape[1..].iter().map(|&extent| 0..extent)).map(SliceOrIndex::from);
    let place = Hyperslab::from(Vec::from_iter(place));
    by_type!(element, T => {
        let values = dataset.read_slice::<T, _, ndarray::IxDyn>(place)?;
        Ok(values.iter().flat_map(|value| value.to_le_bytes()).collect())
    })
}
