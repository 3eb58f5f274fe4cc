//! Collects what a step adds to the datasets.

use hdf5_metno::{Group, Result};
use slabwire::Element;

use super::new_rows::NewRows;
use crate::record::table::Values;

pub struct Plan<'a> {
    pub root: &'a Group,
    /// The steps that the file has.
    pub steps: usize,
    pub additions: Vec<NewRows>,
}

impl Plan<'_> {
    /// Adds rows of this shape to a dataset. Returns where they start.
    pub fn add<T: Element + bytemuck::Pod>(
        &mut self,
        path: &str,
        row: &[usize],
        values: &[T],
    ) -> Result<usize> {
        let bytes = bytemuck::cast_slice(values).to_vec();
        Ok(self.push(NewRows::new(self.root, path, row, T::TYPE, bytes)?))
    }

    /// Adds this step's entry to a dataset in `Steps`. A dataset that is new gets 0 for the steps before.
    pub fn add_to_steps(&mut self, name: &str, row: &[usize], entry: &[usize]) -> Result<()> {
        let path = format!("Steps/{name}");
        let earlier = if self.root.link_exists(&path) { 0 } else { self.steps * entry.len() };
        let entries = std::iter::repeat_n(0, earlier).chain(entry.iter().map(|&number| number as i64));
        self.add(&path, row, &Vec::from_iter(entries)).map(drop)
    }

    pub fn add_column(&mut self, path: &str, row: &[usize], values: Values) -> Result<usize> {
        let mut rows = NewRows::new(self.root, path, row, values.column.element, values.bytes)?;
        rows.attributes = values.attributes.unwrap_or_default();
        rows.attributes.insert("variable".into(), values.column.name.as_str().into());
        Ok(self.push(rows))
    }

    pub fn push(&mut self, rows: NewRows) -> usize {
        let first = rows.first();
        self.additions.push(rows);
        first
    }
}
