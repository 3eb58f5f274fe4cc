//! Sorts a step's variables by the mesh that they lie on. Each mesh goes to a file of its own.

use slabwire::{ElementType, Variable};

use crate::field;

/// Where the values of a file lie.
#[derive(Debug, Clone, PartialEq)]
pub enum Mesh {
    /// An evenly spaced grid. Each axis has its first position, its spacing and its count, and z comes first.
    Image([(f64, f64, usize); 3]),
    /// An unevenly spaced grid, with the positions along each axis. Here too z comes first.
    Stretched([Vec<f64>; 3]),
    /// Particles or other rows, whose number changes from step to step.
    Rows,
}

/// Plain numbers for each point of a mesh.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub element: ElementType,
    pub components: usize,
    pub units: Option<String>,
    pub is_static: bool,
}

/// One step of one file.
#[derive(Debug)]
pub struct Table {
    pub mesh: Mesh,
    pub points: usize,
    /// The x, y and z of each row. Rows that are not particles have no positions, and are placed along x.
    pub positions: Option<Vec<f64>>,
    pub columns: Vec<(Column, Vec<u8>)>,
}

/// Turns a variable's values, `width` for each point, into columns. Each field of a record gets its own column.
pub fn columns(variable: &Variable, width: usize, bytes: Vec<u8>) -> Vec<(Column, Vec<u8>)> {
    let name = variable.name().to_owned();
    let units = field::text(variable, "units").map(str::to_owned);
    split(
        Column {
            name,
            element: variable.element_type().clone(),
            components: width,
            units,
            is_static: variable.is_static(),
        },
        bytes,
    )
}

fn split(whole: Column, bytes: Vec<u8>) -> Vec<(Column, Vec<u8>)> {
    let halves = |element| Column { element, components: 2 * whole.components, ..whole.clone() };
    match &whole.element {
        ElementType::Bool => vec![(
            Column { element: ElementType::U8, ..whole },
            bytes.iter().map(|&byte| u8::from(byte != 0)).collect(),
        )],
        ElementType::Complex32 => vec![(halves(ElementType::F32), bytes)],
        ElementType::Complex64 => vec![(halves(ElementType::F64), bytes)],
        ElementType::Record(record) => Vec::from_iter(record.fields().iter().flat_map(|field| {
            let count: usize = field.shape.iter().product();
            let own = bytes
                .chunks_exact(record.size())
                .flat_map(|record| &record[field.offset..][..count * field.element.size()]);
            let name = format!("{}_{}", whole.name, field.name);
            let components = whole.components * count;
            split(
                Column { name, element: field.element.clone(), components, ..whole.clone() },
                own.copied().collect(),
            )
        })),
        _ => vec![(whole, bytes)],
    }
}

/// Removes the first table that fits, and merges into it the others that fit and have the same points.
pub fn join(tables: &mut Vec<Table>, fits: impl Fn(&Table) -> bool) -> Option<Table> {
    let mut whole = tables.remove(tables.iter().position(&fits)?);
    tables.retain_mut(|table| {
        let joins = fits(table)
            && (&table.mesh, table.points) == (&whole.mesh, whole.points)
            && (table.positions.is_none() || whole.positions.is_none());
        if joins {
            whole.positions = whole.positions.take().or(table.positions.take());
            whole.columns.append(&mut table.columns);
        }
        !joins
    });
    Some(whole)
}

/// Puts a step's columns in the file's order. A column that the step lacks is filled with NaN, or with 0 if it holds
/// integers.
pub fn complete(
    wanted: &[Column],
    mut there: Vec<(Column, Vec<u8>)>,
    points: usize,
) -> Vec<(Column, Vec<u8>)> {
    Vec::from_iter(wanted.iter().map(|column| match there.iter().position(|(own, _)| own == column) {
        Some(place) => there.swap_remove(place),
        None => {
            let fill = match &column.element {
                ElementType::F32 => f32::NAN.to_le_bytes().to_vec(),
                ElementType::F64 => f64::NAN.to_le_bytes().to_vec(),
                element => vec![0; element.size()],
            };
            (column.clone(), fill.repeat(points * column.components))
        }
    }))
}
