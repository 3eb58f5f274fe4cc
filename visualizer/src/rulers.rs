//! Finds the coordinates that place a variable's axes.

use slabwire::{Result, Step, Variable};

use crate::field;
use crate::ruler::Ruler;
use crate::source::Source;

/// Returns a variable's rulers. Whatever does not fit is passed over, and told in `notes`. Only a recording can take
/// positions that are in no order. An axis whose coordinate is curved keeps its indices.
pub fn of(
    step: &Step,
    variable: &Variable,
    needs_order: bool,
    source: &mut Source,
    notes: &mut Vec<String>,
) -> Result<Vec<Ruler>> {
    let (names, unused) = coordinates_of(variable, |name| step.variables().find(|own| own.name() == name));
    let mut rulers = Vec::new();
    for (axis, name) in names.into_iter().enumerate() {
        let mut ruler = Ruler::even(variable, axis);
        if let Some(name) = name {
            match placed_by(
                ruler.count,
                step.variables().find(|own| own.name() == name),
                needs_order,
                step,
                source,
            )? {
                Ok(placed) => ruler = placed,
                Err(why) => {
                    notes.push(format!("The coordinate {name:?} {why}, so {} is evenly spaced.", ruler.name))
                }
            }
        }
        rulers.push(ruler);
    }
    notes.extend(unused.iter().map(|name| {
        format!("The coordinate {name:?} is not used, since it does not run along one of the `dims`, or say which `axis` it is.")
    }));
    Ok(rulers)
}

/// Returns the name of each axis's coordinate, unless that is curved, and the names that place no axis.
pub fn coordinates_of<'a, 'b>(
    variable: &'a Variable,
    find: impl Fn(&str) -> Option<&'b Variable> + Copy,
) -> (Vec<Option<&'a str>>, Vec<&'a str>) {
    let dims = field::dims(variable);
    let curved = field::curved_coordinates(variable, find);
    // Beside `dims`, one text holds CF's list of names, in any order.
    let named = field::text(variable, "coordinates").filter(|_| dims.is_some());
    let mut unplaced = Vec::from_iter(named.iter().flat_map(|names| names.split_whitespace()));
    let mut names = Vec::new();
    for (axis, listed) in field::coordinates(variable).into_iter().enumerate() {
        let dim = dims.as_ref().map(|dims| dims[axis]);
        let is_along = |name: &mut &str| {
            Some(*name) == dim || find(name).and_then(field::dims) == dim.map(|dim| vec![dim])
        };
        let along = unplaced.extract_if(.., is_along).next();
        let name = listed.filter(|_| named.is_none()).or(along).or(dim.filter(|dim| find(dim).is_some()));
        names.push(name.filter(|_| curved[axis].is_none()));
    }
    // A scalar coordinate, such as the height of a surface field, places no axis.
    unplaced
        .retain(|name| find(name).is_none_or(|own| !own.shape().is_empty() && !curved.contains(&Some(own))));
    (names, unplaced)
}

/// Returns an axis of `count` cells with the positions that a coordinate variable holds, or why those do not fit.
fn placed_by(
    count: usize,
    coordinate: Option<&Variable>,
    needs_order: bool,
    step: &Step,
    source: &mut Source,
) -> Result<Result<Ruler, String>> {
    let Some(coordinate) = coordinate else { return Ok(Err("is not in the step".into())) };
    let shape = coordinate.shape();
    if !field::is_numeric(coordinate) || (shape != [count] && shape != [count + 1]) {
        return Ok(Err(format!(
            "has the shape {shape:?}, and not {count} positions or {} cell edges",
            count + 1
        )));
    }
    let positions = source.positions(step, coordinate)?;
    let is_ordered = positions.is_sorted_by(|a, b| a < b) || positions.is_sorted_by(|a, b| a > b);
    if needs_order && !(is_ordered && positions.iter().all(|at| at.is_finite())) {
        return Ok(Err("neither rises nor falls throughout".into()));
    }
    Ok(Ok(Ruler::placed(coordinate, positions, count)))
}
