//! The flags that say how `--frames` draws.

use anyhow::{Context, bail, ensure};
use clap::builder::PossibleValuesParser;
use slabwire::Variable;

use crate::colours::MAPS;
use crate::field;
use crate::look::{self, DisplayOptions};
use crate::rows;
use crate::subject::{Subject, Subjects, Support};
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
    /// Leave out the volume or the surface, so that only the slices cross the link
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
    /// Slice an axis at this index (may be repeated). The axis is a name from `dims`, or a number: z=10, 0=10. A mesh is
    /// cut at a position: x=0.25
    #[arg(long, value_name = "AXIS=INDEX", value_parser = slice, requires = "frames")]
    slice: Vec<(String, f64)>,
    /// Draw this component of a vector, by name or number [default: the magnitude]
    #[arg(long, value_name = "NAME", requires = "frames")]
    component: Option<String>,
    /// Draw the volume as the surface at this value
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, requires = "frames")]
    isovalue: Option<f64>,
    /// Draw the edges of a mesh's cells, or of an adaptive grid's blocks
    #[arg(long, requires = "frames")]
    edges: bool,
    /// Draw this vector field of the same mesh or particles as arrows
    #[arg(long, value_name = "NAME", requires = "frames")]
    arrows: Option<String>,
    /// Size the particles by this field
    #[arg(long, value_name = "NAME", requires = "frames")]
    sizes: Option<String>,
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
        Ok((View { edges: view.edges || self.edges, ..view }, look))
    }

    /// Puts what the flags name into a view of this subject. If `is_strict`, it fails for what the subject lacks.
    pub fn apply(
        &self,
        view: &mut View,
        subject: &Subject,
        subjects: &Subjects,
        is_strict: bool,
    ) -> anyhow::Result<()> {
        let variable = subject.variable;
        let name = variable.name();
        let (whole, components) = match subject.support {
            Support::Grid => (String::new(), field::components(variable)),
            _ => rows::components(variable),
        };
        if let Some(component) = self.component.as_ref().filter(|component| **component != whole) {
            view.component = find(component, &components, components.len());
            ensure!(
                view.component.is_some() || !is_strict,
                "{name:?} has no component {component:?}; it has {components:?}"
            );
        }
        let siblings = subjects.siblings(subject);
        let has_cells = matches!(subject.support, Support::Mesh { has_cells: true, .. });
        let vectors =
            Vec::from_iter(siblings.iter().filter(|own| rows::is_vector(own)).map(|own| own.name()));
        let fields = Vec::from_iter(siblings.iter().filter(|_| !has_cells).map(|own| own.name()));
        for (flag, given, chosen, names) in [
            ("arrows", &self.arrows, &mut view.arrows, vectors),
            ("sizes", &self.sizes, &mut view.sizes, fields),
        ] {
            let Some(given) = given else { continue };
            let is_named = |own: &&&str| {
                **own == given || variable.mesh().is_some_and(|mesh| **own == format!("{mesh}/{given}"))
            };
            *chosen = names.iter().find(is_named).map(|own| (*own).to_owned());
            ensure!(
                chosen.is_some() || !is_strict,
                "--{flag} {given} does not suit {name:?}; for that there are {names:?}"
            );
        }
        if subject.support == Support::Grid {
            return self.slice_grid(view, variable, is_strict);
        }
        for (axis, position) in &self.slice {
            let place = ["z", "y", "x"].iter().position(|own| own == axis).filter(|_| has_cells);
            ensure!(
                place.is_some() || !is_strict,
                "{name:?} cannot be cut at {axis}={position}; a mesh with cells can, at x, y or z"
            );
            place.into_iter().for_each(|place| view.planes[place] = Some(*position));
        }
        Ok(())
    }

    fn slice_grid(&self, view: &mut View, variable: &Variable, is_strict: bool) -> anyhow::Result<()> {
        let name = variable.name();
        let extents = field::extents(variable);
        let outer = extents.len() - drawn_shape(variable).len();
        let dims = field::dims(variable).unwrap_or_default();
        view.outer.resize(outer, 0);
        for (axis, index) in &self.slice {
            match find(axis, &dims, extents.len()).filter(|_| extents.len() >= 3) {
                Some(place) if index.fract() != 0.0 || !(0.0..extents[place] as f64).contains(index) => {
                    bail!(
                        "--slice {axis}={index} lies outside {name:?}; give an index below {}",
                        extents[place]
                    )
                }
                Some(place) if place < outer => view.outer[place] = *index as usize,
                Some(place) => view.at[place - outer] = Some(*index as usize),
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

fn slice(text: &str) -> anyhow::Result<(String, f64)> {
    let slice = text
        .rsplit_once('=')
        .and_then(|(axis, index)| Some((axis.trim().to_owned(), index.trim().parse().ok()?)));
    slice.context("write it like z=10, with an index that counts from 0")
}
