//! A `keep_for` reader that takes only some variables, or every nth index. It gets a stream of its own, listed
//! as `JOB+READER`, into which the writer copies just that.

use std::collections::{HashMap, HashSet};

use super::Writer;
use crate::settings::Narrowing;
use crate::{Attribute, Error, Result};
use slabwire_data::manifest::Kind;
use slabwire_stream::writer::draft::{Copied, Place, Put};

#[derive(Debug)]
pub(super) struct Narrowed {
    narrowing: Narrowing,
    pub writer: Writer,
    /// The variables whose last axis holds a vector's components, and is not thinned.
    vectors: HashSet<String>,
    /// The variables that are not thinned at all, and the spacing of each before it was widened.
    unthinned: HashSet<String>,
    spacings: HashMap<String, Attribute>,
}

impl Narrowed {
    pub fn new(narrowing: Narrowing, writer: Writer) -> Self {
        let (vectors, unthinned, spacings) = Default::default();
        Self { narrowing, writer, vectors, unthinned, spacings }
    }

    pub fn describe(&mut self, variable: &str, key: &str, value: &Attribute) -> Result<()> {
        match key {
            "components" => _ = self.vectors.insert(variable.to_owned()),
            "spacing" => _ = self.spacings.insert(variable.to_owned(), value.clone()),
            _ => {}
        }
        let spacing = value.numbers().filter(|_| key == "spacing" && !self.unthinned.contains(variable));
        let wider = spacing.map(|spacing| {
            Attribute::Numbers(spacing.iter().map(|step| step * self.narrowing.stride as f64).collect())
        });
        self.writer.describe(variable, key, wider.unwrap_or(value.clone()))
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.narrowing.variables.is_empty() || self.narrowing.variables.iter().any(|kept| kept == name)
    }

    /// For a block that has been checked. Appended and distributed variables are not thinned.
    pub fn copy(&mut self, put: Put) -> Result<Option<Copied>> {
        let (Put { kind, name, block, shape, place }, stride) = (put, &self.narrowing.stride);
        if kind != Kind::Static && !self.keeps(name) {
            return Ok(None);
        }
        let (Place::At(start), Kind::Put | Kind::Static) = (place, kind) else {
            if self.unthinned.insert(name.to_owned())
                && let Some(spacing) = self.spacings.remove(name)
            {
                self.writer.describe(name, "spacing", spacing)?;
            }
            return self.writer.copy(put).map(Some);
        };
        let (mut strides, mut offset) = block.strides().map_err(Error::Invalid)?;
        let (mut shape, mut start, mut count) = (shape.to_vec(), start.to_vec(), block.count.to_vec());
        for axis in 0..shape.len().saturating_sub(self.vectors.contains(name).into()) {
            let skipped = start[axis].next_multiple_of(*stride) - start[axis];
            offset = offset.wrapping_add_signed(strides[axis].wrapping_mul(skipped as isize));
            strides[axis] = strides[axis].saturating_mul(*stride as isize);
            count[axis] = count[axis].saturating_sub(skipped).div_ceil(*stride);
            (shape[axis], start[axis]) = (shape[axis].div_ceil(*stride), start[axis].div_ceil(*stride));
        }
        let block = &block.view(&count, &strides, offset);
        self.writer.copy(Put { block, shape: &shape, place: Place::At(&start), ..put }).map(Some)
    }
}
