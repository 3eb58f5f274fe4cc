//! What a reader wants of a mesh.

use std::ops::RangeInclusive;

use super::names;
use crate::{Error, Result};

/// The most fields that a selection may name, and the most conditions.
const MAX_NAMES: usize = 1 << 12;

/// The part of a mesh that a reader takes. The ranks that hold the mesh cut it out, so nothing else crosses the link.
///
/// It begins as the whole mesh with all its fields, and each method narrows it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MeshSelection {
    #[doc(hidden)]
    pub fields: Option<Vec<String>>,
    #[doc(hidden)]
    pub portion: Portion,
    #[doc(hidden)]
    pub is_shared: bool,
    #[doc(hidden)]
    pub first_node: u32,
}

/// Which cells of a piece are taken, or which of its particles.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Portion {
    /// The lowest and the highest corner of a box.
    pub within: Option<([f64; 3], [f64; 3])>,
    /// A point of a plane, and its normal.
    pub plane: Option<([f64; 3], [f64; 3])>,
    /// Fields, each with the range in which its value must lie.
    pub conditions: Vec<(String, RangeInclusive<f64>)>,
    pub is_surface: bool,
    /// So many are left out after each that is taken.
    pub gap: usize,
    /// Of those that remain, the ones between these two fractions are taken: two numerators, and their denominator.
    pub fraction: Option<[usize; 3]>,
    /// The answer is to say how far the whole piece reaches, even if nothing of it is taken.
    pub has_bounds: bool,
}

impl MeshSelection {
    /// The whole mesh, with all its fields.
    pub fn all() -> Self {
        Self::default()
    }

    /// Takes only these fields.
    pub fn fields(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(fields.into_iter().map(Into::into).collect()), ..self }
    }

    /// Takes the cells whose own bounds meet this box, or the particles inside it. A flat mesh lies at z = 0.
    pub fn within(mut self, low: [f64; 3], high: [f64; 3]) -> Self {
        self.portion.within = Some((low, high));
        self
    }

    /// Takes the cells that a plane cuts or touches.
    pub fn cut_by(mut self, origin: [f64; 3], normal: [f64; 3]) -> Self {
        self.portion.plane = Some((origin, normal));
        self
    }

    /// Takes the cells or particles at which a scalar field lies in this range. For a field on the points of cells, one
    /// node is enough.
    pub fn filter(mut self, field: &str, range: RangeInclusive<f64>) -> Self {
        self.portion.conditions.push((field.to_owned(), range));
        self
    }

    /// Takes the outer faces of the selected solids in their place, as triangles and quadrilaterals of their corners.
    pub fn surface(mut self) -> Self {
        self.portion.is_surface = true;
        self
    }

    /// Divides the cells or particles among the reader's ranks.
    pub fn share(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Numbers the nodes of the joined mesh from 1, as Fortran does.
    pub fn numbered_from_one(self) -> Self {
        Self { first_node: 1, ..self }
    }

    #[doc(hidden)]
    pub fn check(&self, mesh: &str) -> Result<()> {
        names::check_mesh(mesh)?;
        let invalid = |problem: String| Err(Error::Invalid(format!("selection of mesh {mesh:?} {problem}")));
        let Portion { within, plane, conditions, .. } = &self.portion;
        if self.is_shared && self.portion.is_surface {
            return invalid(
                "shares a surface, but only a rank that has all pieces can tell it; leave one of the two out"
                    .into(),
            );
        }
        let fields = self.fields.as_deref().unwrap_or_default();
        if fields.len().max(conditions.len()) > MAX_NAMES {
            return invalid(format!("names more than {MAX_NAMES} fields; take all fields instead"));
        }
        fields
            .iter()
            .chain(conditions.iter().map(|(field, _)| field))
            .try_for_each(|own| names::check_field(own))?;
        if let Some((low, high)) = within.filter(|(low, high)| !(0..3).all(|axis| low[axis] <= high[axis])) {
            return invalid(format!("has the box from {low:?} to {high:?}; give its lowest corner first"));
        }
        let is_plane = |(origin, normal): &([f64; 3], [f64; 3])| {
            origin.iter().chain(normal).all(|part| part.is_finite()) && *normal != [0.0; 3]
        };
        if let Some((origin, normal)) = plane.filter(|plane| !is_plane(plane)) {
            return invalid(format!(
                "has the plane through {origin:?} with the normal {normal:?}; give finite numbers, and a normal other than 0"
            ));
        }
        match conditions.iter().find(|(_, range)| range.is_empty()) {
            Some((field, range)) => {
                invalid(format!("wants {field:?} in {range:?}; give the lowest value first"))
            }
            None => Ok(()),
        }
    }
}

impl Portion {
    pub fn depends_on_positions(&self) -> bool {
        self.within.is_some() || self.plane.is_some()
    }
}
