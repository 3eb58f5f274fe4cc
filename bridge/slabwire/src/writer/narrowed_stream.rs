//! The stream of a `keep_for` reader that takes only some variables, or every nth index. It is listed as `JOB+READER`,
//! and the writer copies into it just what that reader takes.

use std::collections::{HashMap, HashSet};

use slabwire_data::manifest::Kind;
use slabwire_job::{Identity, Interruptions};
use slabwire_slab::Stride;
use slabwire_stream::writer::draft::PendingBlock;
use slabwire_stream::writer::put::{Part, Place, Put};

use super::stream::Stream;
use crate::coupling::Coupling;
use crate::settings::Narrowing;
use crate::{Attribute, Result};

#[derive(Debug)]
pub(super) struct NarrowedStream {
    narrowing: Narrowing,
    pub stream: Stream,
    /// The variables whose last axis holds a vector's components, and is not thinned.
    vectors: HashSet<String>,
    /// The variables that are not thinned at all.
    unthinned: HashSet<String>,
    /// Each variable's spacing as the user gave it, in case the variable turns out not to be thinned.
    spacings: HashMap<String, Attribute>,
}

impl NarrowedStream {
    /// `identity` and `coupling` are those of the writer's main stream.
    pub fn start(
        narrowing: Narrowing,
        mut identity: Identity,
        mut coupling: Coupling,
        interruptions: Interruptions,
    ) -> Result<Self> {
        identity.job = format!("{}+{}", identity.job, narrowing.reader);
        coupling.settings.keep_for = vec![narrowing.reader.clone()];
        coupling.settings.narrowed = Vec::new();
        coupling.settings.retains_all = true;
        Ok(Self {
            narrowing,
            stream: Stream::start(identity, coupling, interruptions)?,
            vectors: HashSet::new(),
            unthinned: HashSet::new(),
            spacings: HashMap::new(),
        })
    }

    /// Passes an attribute on. The `spacing` of a thinned variable is widened by the stride.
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
        self.stream.describe(variable, key, wider.unwrap_or(value.clone()))
    }

    pub fn wants(&self, name: &str) -> bool {
        self.keeps_group(name) || name.split_once('/').is_some_and(|(mesh, _)| self.keeps(mesh))
    }

    fn keeps(&self, name: &str) -> bool {
        self.narrowing.variables.is_empty() || self.narrowing.variables.iter().any(|kept| kept == name)
    }

    /// A mesh is kept for any of its fields, and its fields for the mesh. An adaptive grid is kept with all its levels.
    fn keeps_group(&self, group: &str) -> bool {
        let is_member = |kept: &String| kept.strip_prefix(group).is_some_and(|rest| rest.starts_with('/'));
        self.keeps(group.trim_end_matches('/')) || self.narrowing.variables.iter().any(is_member)
    }

    /// Copies what the reader takes of a block that has been checked. Appended and distributed variables, meshes and
    /// adaptive grids are not thinned.
    pub fn copy(&mut self, put: Put, group: Option<&str>) -> Result<Option<PendingBlock>> {
        let Put { kind, name, shape, place, .. } = put;
        if !kind.is_static() && !self.keeps(name) && !group.is_some_and(|group| self.keeps_group(group)) {
            return Ok(None);
        }
        let (Place::At(start), Kind::Put | Kind::Static, None) = (place, kind, group) else {
            // The attributes of an adaptive grid are given for the whole grid.
            let name = group.filter(|_| kind == Kind::Put).unwrap_or(name);
            if self.unthinned.insert(name.to_owned())
                && let Some(spacing) = self.spacings.remove(name)
            {
                self.stream.describe(name, "spacing", spacing)?;
            }
            return self.stream.copy(put).map(Some);
        };
        let thinned_axes = shape.len().saturating_sub(self.vectors.contains(name).into());
        let indices = Vec::from_iter(shape.iter().enumerate().map(|(axis, extent)| {
            let step = if axis < thinned_axes { self.narrowing.stride } else { 1 };
            Stride { first: 0, step: step as isize, count: extent.div_ceil(step) }
        }));
        Part::new(put, start, &indices).put_as(name, |part| self.stream.copy(part)).map(Some)
    }
}
