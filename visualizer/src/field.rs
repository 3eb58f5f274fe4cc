//! What a variable is, going by its shape and attributes, and where its cells lie.

use serde::Serialize;
use slabwire::{Array, Attribute, Complex32, Complex64, Element, ElementType, Variable};

/// Where the cells lie along one axis.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Ruler {
    pub name: String,
    pub units: Option<String>,
    #[serde(skip)]
    pub positions: Vec<f64>,
    /// The distance between two cells, or `None` if they are not evenly spaced.
    #[serde(skip)]
    pub spacing: Option<f64>,
}

/// Returns a variable's attribute, if that is a text.
pub fn text<'a>(variable: &'a Variable, key: &str) -> Option<&'a str> {
    variable.attributes().get(key)?.text()
}

/// Returns whether the variable holds particles, as rows of two or three coordinates.
pub fn is_points(variable: &Variable) -> bool {
    matches!(variable.shape(), [_, 2 | 3])
        && is_numeric(variable)
        && (variable.is_appended() || is_vector(variable))
}

/// Returns the lengths of the axes that span space. Those come before the axis of a vector's components.
pub fn extents(variable: &Variable) -> &[usize] {
    let shape = variable.shape();
    &shape[..shape.len() - usize::from(is_vector(variable) || is_points(variable))]
}

/// Returns the names of a vector's components. A scalar has none.
pub fn components(variable: &Variable) -> Vec<String> {
    let count = variable.shape().get(extents(variable).len()).copied().unwrap_or_default();
    match variable.attributes().get("components") {
        Some(Attribute::Texts(names)) if names.len() == count => names.clone(),
        _ => (0..count.min(256)).map(|component| format!("component {component}")).collect(),
    }
}

pub fn is_drawable(variable: &Variable) -> bool {
    is_points(variable)
        || (is_numeric(variable)
            && matches!(extents(variable).len(), 2 | 3)
            && !variable.shape().contains(&0))
}

/// Returns, for each axis in space, the name of the variable that gives its positions, if there is one.
pub fn coordinates(variable: &Variable) -> Vec<Option<&str>> {
    let names = match variable.attributes().get("coordinates") {
        Some(Attribute::Texts(names)) => &names[..],
        Some(Attribute::Text(name)) => std::slice::from_ref(name),
        _ => &[],
    };
    (0..extents(variable).len())
        .map(|axis| names.get(axis).map(String::as_str).filter(|name| !name.is_empty()))
        .collect()
}

impl Ruler {
    /// Makes an evenly spaced axis from the attributes `origin` and `spacing`, where a single number serves all axes.
    /// Without those attributes, the positions are the indices.
    pub fn even(variable: &Variable, axis: usize) -> Self {
        let number = |key| {
            let numbers = variable.attributes().get(key)?.numbers()?;
            numbers
                .get(if numbers.len() == 1 { 0 } else { axis })
                .copied()
                .filter(|number| number.is_finite())
        };
        let origin = number("origin").unwrap_or(0.0);
        let spacing = number("spacing").filter(|step| *step != 0.0).unwrap_or(1.0);
        Self {
            name: format!("axis {axis}"),
            units: text(variable, "axis_units").map(str::to_owned),
            positions: (0..variable.shape()[axis]).map(|index| origin + spacing * index as f64).collect(),
            spacing: Some(spacing),
        }
    }

    /// Returns the length that the axis spans. A single cell is as long as the spacing.
    pub fn length(&self) -> f64 {
        match self.positions[..] {
            [first, .., last] => (last - first).abs(),
            _ => self.spacing.unwrap_or(1.0).abs(),
        }
    }
}

/// Returns one real number for each cell: the chosen component, or else the magnitude. Cells that nobody wrote are
/// NaN, whatever their type.
pub fn scalars(array: &Array, variable: &Variable, component: Option<usize>) -> slabwire::Result<Vec<f64>> {
    let values = reals(array)?;
    let Some(&width) = variable.shape().get(extents(variable).len()) else { return Ok(values) };
    let scalar = |vector: &[f64]| match component.and_then(|component| vector.get(component)) {
        Some(&value) => value,
        None => vector.iter().map(|value| value * value).sum::<f64>().sqrt(),
    };
    Ok(values.chunks_exact(width).map(scalar).collect())
}

/// Converts elements of any type to real numbers. A complex element gives its magnitude.
pub fn reals(array: &Array) -> slabwire::Result<Vec<f64>> {
    fn map<T: Element>(array: &Array, real: impl Fn(T) -> f64) -> slabwire::Result<Vec<f64>> {
        Ok(array.values()?.iter().copied().map(real).collect())
    }
    let mut values = match array.element_type() {
        // In C and Fortran, any byte but 0 means true.
        ElementType::Bool => Ok(array.bytes().iter().map(|&byte| f64::from(byte != 0)).collect()),
        ElementType::I8 => map::<i8>(array, f64::from),
        ElementType::I16 => map::<i16>(array, f64::from),
        ElementType::I32 => map::<i32>(array, f64::from),
        ElementType::I64 => map::<i64>(array, |value| value as f64),
        ElementType::U8 => map::<u8>(array, f64::from),
        ElementType::U16 => map::<u16>(array, f64::from),
        ElementType::U32 => map::<u32>(array, f64::from),
        ElementType::U64 => map::<u64>(array, |value| value as f64),
        ElementType::F32 => map::<f32>(array, f64::from),
        ElementType::Complex32 => map::<Complex32>(array, |z| f64::from(z.re).hypot(z.im.into())),
        ElementType::Complex64 => map::<Complex64>(array, |z| z.re.hypot(z.im)),
        _ => map::<f64>(array, |value| value),
    }?;
    if array.missing() > 0 {
        values
            .iter_mut()
            .zip(array.missing_mask())
            .filter(|(_, is_missing)| *is_missing)
            .for_each(|(value, _)| *value = f64::NAN);
    }
    Ok(values)
}

fn is_vector(variable: &Variable) -> bool {
    !variable.shape().is_empty()
        && variable.attributes().get("components").is_some_and(|value| *value != false.into())
}

fn is_numeric(variable: &Variable) -> bool {
    !matches!(variable.element_type(), ElementType::Record(_))
}
