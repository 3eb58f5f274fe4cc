//! What a variable is, going by its shape and attributes, and which numbers it stands for.

use serde::Serialize;
use slabwire::{Array, Attribute, Complex32, Complex64, Element, ElementType, Variable};

/// The most components that a vector is shown with.
pub const MAX_COMPONENTS: usize = 256;

/// How a variable is drawn. A later kind makes a better default.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Scalar,
    Line,
    /// Particles, or a grid with two or more axes.
    Field,
}

/// CF's `scale_factor` and `add_offset`, which turn stored numbers into those that they stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Packing {
    factor: f64,
    offset: f64,
}

impl Packing {
    pub const NONE: Self = Self { factor: 1.0, offset: 0.0 };

    pub fn of(variable: &Variable) -> Self {
        let number = |key| variable.attributes().get(key)?.numbers()?.first().copied();
        Self { factor: number("scale_factor").unwrap_or(1.0), offset: number("add_offset").unwrap_or(0.0) }
    }

    pub fn unpack(self, stored: f64) -> f64 {
        stored * self.factor + self.offset
    }

    /// Whether a higher stored number stands for a lower one.
    pub fn is_falling(self) -> bool {
        self.factor < 0.0
    }

    pub fn is_proportional(self) -> bool {
        self.factor > 0.0 && self.offset == 0.0
    }
}

/// Returns how a variable that lies on a grid is drawn, or why it cannot be.
pub fn kind(variable: &Variable) -> Result<Kind, &'static str> {
    match extents(variable) {
        _ if !is_numeric(variable) => Err(
            "its elements are records; put each field as a variable, or append rows with fields x, y and z, or use --record",
        ),
        [] => Ok(Kind::Scalar),
        [1] if !variable.is_appended() => Ok(Kind::Scalar),
        [_] => Ok(Kind::Line),
        _ => Ok(Kind::Field),
    }
}

pub fn with_units(name: &str, units: Option<&str>) -> String {
    units.map_or(name.to_owned(), |units| format!("{name} ({units})"))
}

/// Returns a variable's attribute, if that is a text.
pub fn text<'a>(variable: &'a Variable, key: &str) -> Option<&'a str> {
    variable.attributes().get(key)?.text()
}

/// Returns the lengths of the axes that span space. Those come before the axis of a vector's components.
pub fn extents(variable: &Variable) -> &[usize] {
    let shape = variable.shape();
    &shape[..shape.len() - usize::from(is_vector(variable))]
}

/// Returns the names of a vector's components. A scalar has none.
pub fn components(variable: &Variable) -> Vec<String> {
    let count = variable.shape().get(extents(variable).len()).copied().unwrap_or_default();
    match variable.attributes().get("components") {
        Some(Attribute::Texts(names)) if names.len() == count => names.clone(),
        _ => (0..count.min(MAX_COMPONENTS)).map(|component| format!("component {component}")).collect(),
    }
}

/// Returns the names of the axes in space, if the attribute `dims` gives them. It may name a vector's last axis too.
pub fn dims(variable: &Variable) -> Option<Vec<&str>> {
    let mut names: Vec<&str> = match variable.attributes().get("dims")? {
        Attribute::Texts(names) => names.iter().map(String::as_str).collect(),
        Attribute::Text(names) => names.split([' ', ',']).filter(|name| !name.is_empty()).collect(),
        _ => return None,
    };
    let axes = extents(variable).len();
    let fits = names.len() == axes || names.len() == variable.shape().len();
    names.truncate(axes);
    fits.then_some(names)
}

/// Says which of a variable's attributes do not fit its shape.
pub fn mismatches(variable: &Variable) -> Vec<String> {
    let attribute = |key| variable.attributes().get(key);
    let axes = extents(variable).len();
    let mut notes = Vec::new();
    if attribute("dims").is_some() && dims(variable).is_none() {
        notes.push(format!("`dims` does not have one name for each of the {axes} axes, so it is not used."));
    }
    let stated = match attribute("components") {
        Some(Attribute::Texts(names)) => Some(names.len() as i64),
        Some(Attribute::Integer(count)) => Some(*count),
        _ => None,
    };
    if let Some((stated, &last)) =
        stated.zip(variable.shape().last()).filter(|(stated, last)| *stated != **last as i64)
    {
        notes.push(format!("`components` gives {stated} components, but the last axis has {last}."));
    }
    for key in ["origin", "spacing"] {
        let count = attribute(key).map(|numbers| numbers.numbers().map_or(0, |numbers| numbers.len()));
        if let Some(count) = count.filter(|count| ![1, axes, variable.shape().len()].contains(count)) {
            notes.push(format!("`{key}` has {count} numbers for {axes} axes."));
        }
    }
    if let Some(Attribute::Texts(names)) = attribute("coordinates")
        && ![axes, variable.shape().len()].contains(&names.len())
    {
        notes.push(format!("`coordinates` has {} names for {axes} axes.", names.len()));
    }
    notes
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

/// Returns, for each axis in space, the coordinate with several axes that gives its positions, if there is one. Such a
/// coordinate has the variable's last two or three axes.
pub fn curved_coordinates<'a>(
    variable: &Variable,
    find: impl Fn(&str) -> Option<&'a Variable>,
) -> Vec<Option<&'a Variable>> {
    let extents = extents(variable);
    let fitting = |name| {
        find(name).filter(|own| {
            is_numeric(own) && matches!(own.shape().len(), 2 | 3) && extents.ends_with(own.shape())
        })
    };
    let Some(names) = text(variable, "coordinates").filter(|_| dims(variable).is_some()) else {
        return coordinates(variable).into_iter().map(|name| name.and_then(fitting)).collect();
    };
    // CF's list has no order, so each coordinate must say what it is.
    let named = Vec::from_iter(names.split_whitespace().filter_map(fitting));
    (0..extents.len())
        .rev()
        .map(|from_last| named.iter().copied().find(|own| axis_from_last(own) == Some(from_last)))
        .collect()
}

/// Returns 0 for a coordinate that says that it is x or a longitude, 1 for y or a latitude, and 2 for a vertical one.
fn axis_from_last(coordinate: &Variable) -> Option<usize> {
    let says = |key, word: &str| text(coordinate, key).is_some_and(|own| own.eq_ignore_ascii_case(word));
    let is_axis = |name: &str| says("axis", name) || coordinate.name().eq_ignore_ascii_case(name);
    let is_latitude = ["degrees_north", "degree_north", "degrees_n"].iter().any(|units| says("units", units))
        || says("standard_name", "latitude");
    [
        is_longitude(coordinate) || is_axis("x"),
        is_latitude || is_axis("y"),
        is_axis("z") || text(coordinate, "positive").is_some(),
    ]
    .iter()
    .position(|is_it| *is_it)
}

pub fn is_longitude(coordinate: &Variable) -> bool {
    let says = |key, word: &str| text(coordinate, key).is_some_and(|own| own.eq_ignore_ascii_case(word));
    ["degrees_east", "degree_east", "degrees_e"].iter().any(|units| says("units", units))
        || says("standard_name", "longitude")
}

/// Returns one real number for each cell: the chosen component, or else the magnitude. Cells with no value are NaN.
pub fn scalars(array: &Array, variable: &Variable, component: Option<usize>) -> slabwire::Result<Vec<f64>> {
    let values = quantities(array, variable)?;
    let Some(&width) = variable.shape().get(extents(variable).len()) else { return Ok(values) };
    Ok(pick(&values, width, component))
}

/// Returns the chosen component of each vector, or else its magnitude.
pub fn pick(values: &[f64], width: usize, component: Option<usize>) -> Vec<f64> {
    let scalar = |vector: &[f64]| match component.and_then(|component| vector.get(component)) {
        Some(&value) => value,
        None => vector.iter().map(|value| value * value).sum::<f64>().sqrt(),
    };
    values.chunks_exact(width.max(1)).map(scalar).collect()
}

/// Returns the numbers that the elements stand for, by CF's attributes. Those that mark missing data become NaN.
pub fn quantities(array: &Array, variable: &Variable) -> slabwire::Result<Vec<f64>> {
    let as_stored =
        |mark: f64| if *array.element_type() == ElementType::F32 { f64::from(mark as f32) } else { mark };
    let marks = Vec::from_iter(variable.missing_marks().into_iter().map(as_stored));
    let packing = Packing::of(variable);
    let mut values = reals(array)?;
    if !marks.is_empty() || packing != Packing::NONE {
        for value in &mut values {
            *value = if marks.contains(value) { f64::NAN } else { packing.unpack(*value) };
        }
    }
    Ok(values)
}

/// Converts elements of any type to real numbers. A complex element gives its magnitude, and one that nobody wrote is NaN.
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

pub fn is_vector(variable: &Variable) -> bool {
    !variable.shape().is_empty()
        && variable.attributes().get("components").is_some_and(|value| *value != false.into())
}

pub fn is_numeric(variable: &Variable) -> bool {
    !matches!(variable.element_type(), ElementType::Record(_))
}
