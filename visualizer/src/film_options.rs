//! The flags that say how `--frames` draws.

use anyhow::{Context, bail, ensure};
use clap::builder::PossibleValuesParser;
use slabwire::Variable;

use crate::colours::MAPS;
use crate::field;
use crate::look::{self, DisplayOptions};
use crate::view::{View, drawn_shape};

/// The least and the most pixels along a side of a picture.
const SIDES: std::ops::RangeInclusive<usize> = 400..=8192;

/// The flags override what `--view` gives.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Pictures")]
pub struct FilmOptions {
    /// Draw them as the page with this address does
    #[arg(long, value_name = "URL", value_parser = look::from_address, requires = "frames")]
    view: Option<(View, DisplayOptions)>,
    /// Leave out the volume, so that only the slices cross the link
    #[arg(long, requires = "frames")]
    pub no_volume: bool,
    /// The values at the ends of the colour bar [default: each step's own range]
    #[arg(long, num_args = 2, value_names = ["LOW", "HIGH"], allow_hyphen_values = true, requires = "frames")]
    range: Option<Vec<f64>>,
    /// Use a logarithmic scale
    #[arg(long, requires = "frames")]
    log: bool,
    /// The colour map [default: viridis]
    #[arg(long, visible_alias = "colors", value_name = "MAP", value_parser = PossibleValuesParser::new(MAPS.map(|map| map.0)), requires = "frames")]
    colours: Option<String>,
    /// The size of a picture in pixels, such as 1920x1080
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size, requires = "frames")]
    pub size: Option<[usize; 2]>,
    /// Slice an axis at this index (may be repeated). The axis is a name from `dims`, or a number: z=10, 0=10
    #[arg(long, value_name = "AXIS=INDEX", value_parser = slice, requires = "frames")]
    slice: Vec<(String, usize)>,
    /// Draw this component of a vector, by name or number [default: the magnitude]
    #[arg(long, value_name = "NAME", requires = "frames")]
    component: Option<String>,
    /// Draw the volume as the surface at this value
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, requires = "frames")]
    isovalue: Option<f64>,
    /// Fill the panels, whatever the domain's proportions
    #[arg(long, requires = "frames")]
    stretch: bool,
}

impl FilmOptions {
    /// Returns the view and the look, as far as they do not depend on the variable.
    pub fn choices(&self) -> anyhow::Result<(View, DisplayOptions)> {
        let (view, mut look) = self.view.clone().unwrap_or_default();
        look.range = self.range.as_ref().map(|ends| (ends[0], ends[1])).or(look.range);
        if let Some((low, high)) = look.range {
            let is_sound = low.is_finite() && high.is_finite() && low < high;
            ensure!(
                is_sound,
                "the range from {low} to {high} cannot be drawn; give a low limit, and then a higher one"
            );
        }
        look.log |= self.log;
        look.stretch |= self.stretch;
        look.colours = self.colours.clone().unwrap_or(look.colours);
        look.isovalue = self.isovalue.or(look.isovalue);
        Ok((View { cells: 0, ..view }, look))
    }

    /// Puts the slices and the component into a view of this variable. If `is_strict`, it fails for those that the variable lacks.
    pub fn apply(&self, view: &mut View, variable: &Variable, is_strict: bool) -> anyhow::Result<()> {
        let name = variable.name();
        let extents = field::extents(variable);
        let outer = extents.len() - drawn_shape(variable).len();
        let dims = field::dims(variable).unwrap_or_default();
        view.outer.resize(outer, 0);
        for (axis, index) in &self.slice {
            match find(axis, &dims, extents.len()).filter(|_| extents.len() >= 3) {
                Some(place) if *index >= extents[place] => {
                    bail!(
                        "--slice {axis}={index} lies outside {name:?}; give an index below {}",
                        extents[place]
                    )
                }
                Some(place) if place < outer => view.outer[place] = *index,
                Some(place) => view.at[place - outer] = Some(*index),
                None if !is_strict => {}
                None if extents.len() < 3 => {
                    bail!("{name:?} is drawn whole; leave out --slice {axis}={index}")
                }
                None => bail!(
                    "{name:?} has no axis {axis:?}; give one of {dims:?}, or a number below {}",
                    extents.len()
                ),
            }
        }
        if let Some(component) = &self.component {
            let names = field::components(variable);
            view.component = find(component, &names, names.len());
            ensure!(
                view.component.is_some() || !is_strict,
                "{name:?} has no component {component:?}; it has {names:?}"
            );
        }
        Ok(())
    }
}

/// Returns the place that a name has among `names`, or that a number below `count` gives.
fn find(wanted: &str, names: &[impl AsRef<str>], count: usize) -> Option<usize> {
    names
        .iter()
        .position(|name| name.as_ref() == wanted)
        .or(wanted.parse().ok().filter(|place| *place < count))
}

fn size(text: &str) -> anyhow::Result<[usize; 2]> {
    let side = |side: &str| side.trim().parse().ok().filter(|side| SIDES.contains(side));
    let size =
        text.split_once(['x', 'X', '×']).and_then(|(width, height)| Some([side(width)?, side(height)?]));
    size.with_context(|| {
        format!("write it like 1920x1080, with sides from {} to {}", SIDES.start(), SIDES.end())
    })
}

fn slice(text: &str) -> anyhow::Result<(String, usize)> {
    let slice = text
        .rsplit_once('=')
        .and_then(|(axis, index)| Some((axis.trim().to_owned(), index.trim().parse().ok()?)));
    slice.context("write it like z=10, with an index that counts from 0")
}
