//! One step of one file: a geometry, and the columns of numbers that lie on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use slabwire::raw::Bound;
use slabwire::{Association, Attribute, ElementType, Variable};

use super::geometry::Geometry;
use crate::field;
use crate::subject::{AXIS_NAMES, is_rows};

/// A column has this attribute if a lossy compression has rounded its values.
pub const ERROR_BOUND: &str = "error_bound";

/// The same for a bound that is a part of the field's range.
pub const RELATIVE_ERROR_BOUND: &str = "relative_error_bound";

/// Plain numbers for each point or for each cell.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub on: Association,
    pub element: ElementType,
    pub components: usize,
    /// Whether its components are x, y and z.
    pub is_vector: bool,
    pub units: Option<String>,
    pub is_static: bool,
}

/// A column in one step.
#[derive(Debug, Clone)]
pub struct Values {
    pub column: Column,
    pub bytes: Vec<u8>,
    /// A step that lacks the column has none.
    pub attributes: Option<BTreeMap<String, Attribute>>,
}

#[derive(Debug)]
pub struct Table {
    /// The name of the mesh, or of the particles' positions. Grids have none, and nor do rows that lie nowhere.
    pub owner: Option<String>,
    pub geometry: Arc<Geometry>,
    pub columns: Vec<Values>,
}

impl Values {
    /// A number that is no variable.
    pub fn number(name: &str, element: ElementType, bytes: [u8; 8]) -> Self {
        Self::plain(name.to_owned(), element, bytes.to_vec())
    }

    /// One number for each point.
    pub fn plain(name: String, element: ElementType, bytes: Vec<u8>) -> Self {
        let on = Association::Points;
        let column =
            Column { name, on, element, components: 1, is_vector: false, units: None, is_static: false };
        Self { column, bytes, attributes: Some(BTreeMap::new()) }
    }
}

/// Turns a variable's values, `width` for each point or cell, into columns. Each field of a record gets its own column.
/// `error_bound` is that of a lossy compression.
pub fn columns(
    variable: &Variable,
    on: Association,
    width: usize,
    bytes: Vec<u8>,
    error_bound: Option<Bound>,
) -> Vec<Values> {
    let column = Column {
        name: variable.name().to_owned(),
        on,
        element: variable.element_type().clone(),
        components: width,
        is_vector: false,
        units: field::text(variable, "units").map(str::to_owned),
        is_static: variable.is_static(),
    };
    let mut attributes = variable.attributes().clone();
    attributes.extend(error_bound.map(|bound| match bound {
        Bound::Absolute(bound) => (ERROR_BOUND.to_owned(), bound.into()),
        Bound::Relative(part) => (RELATIVE_ERROR_BOUND.to_owned(), part.into()),
    }));
    let whole = Values { column, bytes, attributes: Some(attributes) };
    split(match vector_order(variable, width) {
        Some(order) => as_vectors(whole, order),
        None => whole,
    })
}

/// Returns which components are x, y and z, if the variable holds vectors in space. Their own order counts, unless they
/// are named after the axes.
fn vector_order(variable: &Variable, width: usize) -> Option<[Option<usize>; 3]> {
    let has_rows = variable.shape().len() == 2 && (is_rows(variable) || variable.mesh().is_some());
    let is_real = matches!(variable.element_type(), ElementType::F32 | ElementType::F64);
    let is_whole = variable.shape().last() == Some(&width) && !field::extents(variable).is_empty();
    if !(matches!(width, 2 | 3) && is_whole && is_real && (has_rows || field::is_vector(variable))) {
        return None;
    }
    let names = field::components(variable);
    let named = AXIS_NAMES.map(|axis| names.iter().position(|name| name.eq_ignore_ascii_case(axis)));
    Some(if named.iter().flatten().count() == width {
        named
    } else {
        [0, 1, 2].map(|place| (place < width).then_some(place))
    })
}

/// VTK's filters take only three components as a vector, so a missing one is 0.
fn as_vectors(whole: Values, order: [Option<usize>; 3]) -> Values {
    let size = whole.column.element.size();
    let column = Column { components: 3, is_vector: true, ..whole.column.clone() };
    if order == [Some(0), Some(1), Some(2)] {
        return Values { column, ..whole };
    }
    let mut bytes = Vec::new();
    for vector in whole.bytes.chunks_exact(size * whole.column.components) {
        for place in order {
            bytes.extend_from_slice(place.map_or(&[0; 8][..size], |place| &vector[place * size..][..size]));
        }
    }
    Values { column, bytes, ..whole }
}

fn split(whole: Values) -> Vec<Values> {
    let Values { column, bytes, attributes } = whole;
    let halves = |element| Column { element, components: 2 * column.components, ..column.clone() };
    let (column, bytes) = match &column.element {
        ElementType::Bool => (
            Column { element: ElementType::U8, ..column },
            bytes.iter().map(|&byte| u8::from(byte != 0)).collect(),
        ),
        ElementType::Complex32 => (halves(ElementType::F32), bytes),
        ElementType::Complex64 => (halves(ElementType::F64), bytes),
        ElementType::Record(record) => {
            return Vec::from_iter(record.fields().iter().flat_map(|field| {
                let count: usize = field.shape.iter().product();
                let own = bytes
                    .chunks_exact(record.size())
                    .flat_map(|record| &record[field.offset..][..count * field.element.size()]);
                let name = format!("{}_{}", column.name, field.name);
                let components = column.components * count;
                let column = Column { name, element: field.element.clone(), components, ..column.clone() };
                split(Values { column, bytes: own.copied().collect(), attributes: attributes.clone() })
            }));
        }
        _ => (column, bytes),
    };
    vec![Values { column, bytes, attributes }]
}

/// Removes the first table that fits, and merges into it the others that fit and have the same geometry.
pub fn join(tables: &mut Vec<Table>, fits: impl Fn(&Table) -> bool) -> Option<Table> {
    let mut whole = tables.remove(tables.iter().position(&fits)?);
    tables.retain_mut(|table| {
        let is_alike = || Arc::ptr_eq(&table.geometry, &whole.geometry) || table.geometry == whole.geometry;
        let joins = fits(table) && table.owner == whole.owner && is_alike();
        if joins {
            whole.columns.append(&mut table.columns);
        }
        !joins
    });
    Some(whole)
}

/// Puts a step's columns in the file's order. A column that the step lacks is filled with NaN, or with 0 if it holds
/// integers. `counts` has the points and the cells.
pub fn complete(wanted: &[Column], mut there: Vec<Values>, counts: [usize; 2]) -> Vec<Values> {
    Vec::from_iter(wanted.iter().map(|column| match there.iter().position(|own| own.column == *column) {
        Some(place) => there.swap_remove(place),
        None => {
            let fill = match &column.element {
                ElementType::F32 => f32::NAN.to_le_bytes().to_vec(),
                ElementType::F64 => f64::NAN.to_le_bytes().to_vec(),
                element => vec![0; element.size()],
            };
            let rows = counts[usize::from(column.on == Association::Cells)];
            Values { column: column.clone(), bytes: fill.repeat(rows * column.components), attributes: None }
        }
    }))
}
