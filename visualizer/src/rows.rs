//! The numbers in the rows of a mesh's field, or of particles.

use slabwire::raw::for_each_real;
use slabwire::{Array, Attribute, ElementType, Field, Variable};

use crate::field::{self, MAX_COMPONENTS, Packing};
use crate::subject::FLAT;

/// Returns the name of what is shown when no component is chosen, and the names of the components. A record's numbers
/// have no magnitude, so the first stands in for it.
pub fn components(variable: &Variable) -> (String, Vec<String>) {
    if let ElementType::Record(record) = variable.element_type() {
        let names = |field: &Field| match field.shape.iter().product() {
            1 => vec![field.name.clone()],
            count => Vec::from_iter(
                (0..count).take(MAX_COMPONENTS).map(|place| format!("{}[{place}]", field.name)),
            ),
        };
        let mut names = record.fields().iter().flat_map(names).take(MAX_COMPONENTS);
        return (names.next().unwrap_or_default(), names.collect());
    }
    let axes = |count: usize| ["x", "y", "z"].into_iter().take(count);
    let names = match (variable.attributes().get("components"), &variable.shape()[1..]) {
        (Some(Attribute::Texts(names)), _) if names.len() == width(variable) => names.clone(),
        (_, [] | [1]) => Vec::new(),
        (_, &[count @ (2 | 3)]) => axes(count).map(String::from).collect(),
        (_, &[rows @ (2 | 3), columns @ (2 | 3)]) => {
            axes(rows).flat_map(|row| axes(columns).map(move |column| format!("{row}{column}"))).collect()
        }
        _ => (0..width(variable).min(MAX_COMPONENTS))
            .map(|component| format!("component {component}"))
            .collect(),
    };
    ("magnitude".to_owned(), names)
}

/// The elements in each row.
pub fn width(variable: &Variable) -> usize {
    variable.shape().iter().skip(1).product()
}

pub fn is_vector(variable: &Variable) -> bool {
    matches!(variable.shape(), [_, 2 | 3]) && field::is_numeric(variable)
}

/// Returns one number for each row: the chosen component, or else what [`components`] names first.
pub fn scalars(array: &Array, variable: &Variable, component: Option<usize>) -> slabwire::Result<Vec<f64>> {
    let ElementType::Record(record) = variable.element_type() else {
        let values = field::quantities(array, variable)?;
        return Ok(if width(variable) == 1 {
            values
        } else {
            field::pick(&values, width(variable), component)
        });
    };
    let mut numbers = record
        .fields()
        .iter()
        .flat_map(|field| (0..field.shape.iter().product()).map(move |place: usize| (field, place)));
    let mut values = vec![f64::NAN; array.shape()[0]];
    if let Some((field, place)) = numbers.nth(component.map_or(0, |component| component + 1)) {
        let size = field.element.size();
        for (value, row) in
            values.iter_mut().zip(array.bytes().chunks_exact((record.size() * width(variable)).max(1)))
        {
            for_each_real(&field.element, &row[field.offset + place * size..][..size], |_, number| {
                *value = number
            });
        }
    }
    Ok(values)
}

/// Writes the numbers of a variable's rows, or of one field of its records, into `vectors` from the axis `first` on.
/// Returns the first axis that is still free.
pub fn read_vectors(
    bytes: &[u8],
    variable: &Variable,
    field: Option<&str>,
    first: usize,
    vectors: &mut [[f64; 3]],
) -> usize {
    if field == Some(FLAT) {
        return first + 1;
    }
    let packing = Packing::of(variable);
    let row_bytes = width(variable) * variable.element_type().size();
    let (element, offset, count) = match variable.element_type() {
        ElementType::Record(record) => match record.fields().iter().find(|own| Some(&*own.name) == field) {
            Some(field) => (&field.element, field.offset, field.shape.iter().product()),
            None => return first,
        },
        element => (element, 0, width(variable)),
    };
    let count = count.min(3 - first);
    for (vector, row) in vectors.iter_mut().zip(bytes.chunks_exact(row_bytes.max(1))) {
        for_each_real(element, &row[offset..][..count * element.size()], |axis, part| {
            vector[first + axis] = packing.unpack(part)
        });
    }
    first + count
}

/// Returns each row's x, y and z. What a row lacks is 0.
pub fn vectors(array: &Array, variable: &Variable) -> Vec<[f64; 3]> {
    let mut vectors = vec![[0.0; 3]; array.shape()[0]];
    read_vectors(array.bytes(), variable, None, 0, &mut vectors);
    vectors
}
