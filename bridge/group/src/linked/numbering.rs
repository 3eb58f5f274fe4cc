//! Which nodes a walk has met. Nodes lie close together, so a table for each page of memory is both smaller and
//! faster than a hash of every address.

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};

use super::prefetch::prefetch_item;

/// A page has this many places, about a node apart.
const PLACES: usize = 2048;

/// A kind of node, and the number of a page of memory.
type Page = (usize, usize);

pub(super) struct Numbering {
    purpose: Purpose,
    /// For each kind, the bits of an address that tell no two nodes apart.
    shifts: Vec<u32>,
    /// Where each page's table starts.
    pages: foldhash::HashMap<Page, usize>,
    last: Option<(Page, usize)>,
    /// Each node's number from 1, once it has been mentioned.
    tables: Vec<u32>,
    count: u32,
}

impl Numbering {
    /// The root has the first number.
    pub fn new(sizes: impl Iterator<Item = usize>, root: usize, purpose: Purpose) -> Result<Self> {
        let shifts = sizes.map(|size| size.max(1).ilog2()).collect();
        let mut own =
            Self { purpose, shifts, pages: Default::default(), last: None, tables: Vec::new(), count: 1 };
        let slot = own.slot(0, root)?;
        own.tables[slot] = 1;
        Ok(own)
    }

    /// Returns the index in `tables` of a node's number. That entry is prefetched, but not read.
    #[inline(always)]
    pub fn slot(&mut self, kind: usize, address: usize) -> Result<usize> {
        let address = address >> self.shifts[kind];
        let page = (kind, address / PLACES);
        let place = address % PLACES;
        let table = match self.last {
            Some((last, table)) if last == page => table,
            _ => match self.pages.get(&page) {
                Some(&table) => table,
                None => self.add_page(page)?,
            },
        };
        self.last = Some((page, table));
        prefetch_item(&self.tables, table + place);
        Ok(table + place)
    }

    /// Adds a table for the page, and returns where it starts.
    #[cold]
    fn add_page(&mut self, page: Page) -> Result<usize> {
        let table = self.tables.len();
        allocation::reserve(&mut self.tables, PLACES, self.purpose)?;
        allocation::reserve_entry(&mut self.pages, self.purpose)?;
        self.tables.resize(table + PLACES, 0);
        self.pages.insert(page, table);
        Ok(table)
    }

    /// Returns how many nodes have been numbered since this one. A node that is new gets its number, and `None` is
    /// returned.
    #[inline(always)]
    pub fn mention(&mut self, slot: usize) -> Result<Option<usize>> {
        let number = &mut self.tables[slot];
        if *number > 0 {
            return Ok(Some((self.count - *number) as usize));
        }
        self.count = self.count.checked_add(1).ok_or_else(too_many)?;
        *number = self.count;
        Ok(None)
    }
}

#[cold]
fn too_many() -> Error {
    Error::Invalid("a structure has 2^32 nodes or more; send it in parts".into())
}
