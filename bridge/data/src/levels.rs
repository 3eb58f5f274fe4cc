//! Adaptive grids. Each level is a variable of its own, and all levels cover the same domain.
//!
//! A reader also sees the grid as one variable with the shape of its finest level, in which the finest data wins.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::manifest::{Attributes, Manifest, VariableAttributes};
use crate::{Attribute, Variable};

/// A level has these attributes: its grid's name, and its own number.
pub const LEVEL_OF: &str = "level_of";
pub const LEVEL: &str = "level";

/// The variable for the whole grid has this attribute: the names of its levels, with the coarsest first.
pub const LEVELS: &str = "levels";

/// Halving the cells this often would make any shape too large.
pub const MAX_LEVEL: usize = 63;

pub fn name(grid: &str, level: usize) -> String {
    format!("{grid}/level{level}")
}

/// Returns the names of a variable's levels, if it stands for an adaptive grid.
pub fn of(variable: &Variable) -> Option<&[String]> {
    match variable.attributes.get(LEVELS) {
        Some(Attribute::Texts(names)) if variable.array.ranks().next().is_none() => Some(names),
        _ => None,
    }
}

/// Adds a variable for each adaptive grid, and gives the levels their grid's attributes.
pub fn add_grids(manifest: &mut Manifest, attributes: &VariableAttributes) {
    let mut grids = BTreeMap::<String, BTreeMap<i64, usize>>::new();
    for (place, variable) in manifest.variables.iter().enumerate() {
        if let (Some(Attribute::Text(grid)), Some(Attribute::Integer(level))) =
            (variable.attributes.get(LEVEL_OF), variable.attributes.get(LEVEL))
            && manifest.find(grid).is_none()
        {
            grids.entry(grid.clone()).or_default().insert(*level, place);
        }
    }
    for (grid, levels) in grids {
        let given = attributes.get(&grid).cloned().unwrap_or_default();
        let levels = Vec::from_iter(levels.into_values());
        let coarsest = manifest.variables[levels[0]].clone();
        let finest = manifest.variables[levels[levels.len() - 1]].clone();
        for &place in &levels {
            let level = Arc::make_mut(&mut manifest.variables[place]);
            let mut own = refined(&given, coarsest.shape(), level.shape());
            own.extend(Attributes::clone(&level.attributes));
            level.attributes = Arc::new(own);
        }
        let mut own = refined(&given, coarsest.shape(), finest.shape());
        let names = levels.iter().map(|&place| manifest.variables[place].name.clone());
        own.insert(LEVELS.into(), Attribute::Texts(names.collect()));
        manifest.variables.push(Arc::new(Variable {
            name: grid,
            array: finest.array.emptied(),
            attributes: Arc::new(own),
        }));
    }
    manifest.variables.sort_by(|a, b| a.name.cmp(&b.name));
}

/// The user gives `origin` and `spacing` for the coarsest level. The origin is the middle of the first cell.
fn refined(given: &Attributes, coarsest: &[usize], shape: &[usize]) -> Attributes {
    let number = |key: &str, axis: usize| {
        let numbers = given.get(key)?.numbers()?;
        numbers.get(if numbers.len() == 1 { 0 } else { axis }).copied()
    };
    let axes = coarsest.iter().zip(shape).enumerate().map(|(axis, (&coarse, &fine))| {
        let wide = number("spacing", axis).unwrap_or(1.0);
        let spacing = wide * coarse as f64 / fine.max(1) as f64;
        (number("origin", axis).unwrap_or(0.0) + (spacing - wide) / 2.0, spacing)
    });
    let (origin, spacing) = axes.unzip();
    let mut attributes = given.clone();
    attributes.insert("origin".into(), Attribute::Numbers(origin));
    attributes.insert("spacing".into(), Attribute::Numbers(spacing));
    attributes
}
