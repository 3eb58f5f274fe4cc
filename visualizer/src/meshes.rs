//! What a view shows of a mesh or of particles. Rank 0 fetches it all, since the writer has cut it down already.
//!
//! A mesh is shown as if it were a fine even grid in its box. So its cuts are slices, and are read, zoomed and probed as such.

mod arrows;
mod cutting;
mod sample;
mod space;

use slabwire::raw::Query;
use slabwire::{Axis, MeshSelection, Selection, Step, Variable};

use self::sample::{Sample, Wanted};
use crate::field;
use crate::part::{self, Part};
use crate::ruler::Ruler;
use crate::source::{Bounds, Need, Source};
use crate::subject::{Subject, Subjects, Support};
use crate::view::{Patch, Role, View};

/// The cells along each side of the even grid. It allows a zoom of 128 times before they show.
const SIDE: usize = 1 << 16;

/// At least this many particles are shown, however thin the link.
const MIN_POINTS: usize = 1 << 17;

/// The parts of a frame, and what they lie in.
pub struct Scene {
    pub rulers: Vec<Ruler>,
    pub shape: Vec<usize>,
    pub parts: Vec<Part>,
    pub range: Option<(f64, f64)>,
    pub bounds: Option<Bounds>,
}

/// A view of a subject that is no grid.
pub struct MeshView<'a> {
    view: &'a View,
    wanted: Wanted<'a>,
    /// The most particles to show.
    budget: usize,
}

impl<'a> MeshView<'a> {
    pub fn new(view: &'a View, subject: &Subject<'a>, subjects: &Subjects<'a>, budget: usize) -> Self {
        let budget = if view.cells > 0 { budget.min(view.cells) } else { budget }.max(MIN_POINTS);
        Self { view, wanted: Wanted::new(view, subject, subjects), budget }
    }

    /// The cuts can be asked for only when an earlier step has shown where the mesh lies.
    pub fn needs(&self, source: &Source) -> Vec<Need> {
        match &self.wanted.subject.support {
            &Support::Mesh { name, has_cells: true, .. } => {
                let rulers = source.bounds(name).map(|bounds| self.rulers(bounds));
                let patches = rulers
                    .iter()
                    .flat_map(|rulers| self.patches(rulers).into_iter().map(move |patch| (patch, rulers)));
                let selections =
                    patches.map(|(patch, rulers)| self.selection(&patch, rulers)).chain([bounds_only()]);
                selections.map(|selection| (name.to_owned(), Query::Mesh(selection))).collect()
            }
            Support::Mesh { name, .. } => vec![((*name).to_owned(), Query::Mesh(self.thinned_mesh()))],
            _ => self
                .wanted
                .columns()
                .map(|column| (column.name().to_owned(), self.thinned_rows().into()))
                .collect(),
        }
    }

    /// What it could not draw is added to `notes`.
    pub fn cut(&self, step: &Step, source: &mut Source, notes: &mut Vec<String>) -> slabwire::Result<Scene> {
        let sample = match &self.wanted.subject.support {
            Support::Mesh { name, has_cells: true, .. } => return self.cut_cells(step, name, source, notes),
            Support::Mesh { name, .. } => Sample::of_mesh(step, name, self.thinned_mesh(), &self.wanted)?,
            _ => Sample::of_rows(step, &self.thinned_rows(), &self.wanted)?,
        };
        let bounds = source
            .widen_bounds(self.wanted.subject.variable.mesh().unwrap_or(self.points().name()), sample.bounds);
        let count = self.points().shape()[0];
        let patch = Patch {
            blocks: None,
            role: Role::Points,
            start: vec![0],
            strides: vec![self.stride()],
            count: vec![sample.points.len()],
        };
        let parts = vec![space::points(patch, &sample, bounds.unwrap_or_default())];
        Ok(Scene {
            rulers: Vec::new(),
            shape: vec![count],
            parts,
            range: part::range(sample.values.iter()),
            bounds,
        })
    }

    fn cut_cells(
        &self,
        step: &Step,
        mesh: &str,
        source: &mut Source,
        notes: &mut Vec<String>,
    ) -> slabwire::Result<Scene> {
        let found = crate::source::fetch_mesh(step, mesh, bounds_only())?.bounds;
        let Some(bounds) = source.widen_bounds(mesh, found) else {
            notes.push("The mesh has no points in this step.".to_owned());
            return Ok(Scene {
                rulers: Vec::new(),
                shape: Vec::new(),
                parts: Vec::new(),
                range: None,
                bounds: None,
            });
        };
        let rulers = self.rulers(bounds);
        let mut parts = Vec::new();
        let mut ends = Vec::new();
        for patch in self.patches(&rulers) {
            let sample = Sample::of_mesh(step, mesh, self.selection(&patch, &rulers), &self.wanted)?;
            let (part, range) = match patch.role {
                Role::Surface => space::surface(patch, &sample, bounds, self.view.edges, notes),
                _ => cutting::cut(Part::new(patch, &rulers, Vec::new()), &sample, self.view.edges),
            };
            ends.extend(range.into_iter().flat_map(<[f64; 2]>::from));
            parts.push(part);
        }
        Ok(Scene {
            shape: vec![SIDE; rulers.len()],
            rulers,
            parts,
            range: part::range(ends.iter()),
            bounds: Some(bounds),
        })
    }

    /// The variable that holds the positions, or the first of them.
    pub fn points(&self) -> &'a Variable {
        match &self.wanted.subject.support {
            Support::Mesh { points, .. } => points,
            Support::Particles(positions) => positions[0].0,
            Support::Grid => self.wanted.subject.variable,
        }
    }

    /// It is a power of two, so that the subscription stays the same while the number of points varies a little.
    fn stride(&self) -> usize {
        self.points().shape()[0].div_ceil(self.budget).next_power_of_two()
    }

    fn thinned_rows(&self) -> Selection {
        Selection::new([Axis::every(self.stride() as i64)])
    }

    fn thinned_mesh(&self) -> MeshSelection {
        let mut selection = self.wanted.fields();
        selection.portion.gap = self.stride() - 1;
        selection.portion.has_bounds = true;
        selection
    }

    /// The axes are z, y and x. A flat mesh has no z.
    fn rulers(&self, bounds: Bounds) -> Vec<Ruler> {
        let longest = bounds.iter().map(|(low, high)| high - low).fold(0.0, f64::max);
        let units = field::text(self.points(), "units");
        let ruler = |(name, (low, high)): (&str, (f64, f64))| {
            let margin = if low < high {
                0.0
            } else if longest > 0.0 {
                longest / 20.0
            } else {
                0.5
            };
            Ruler::named(name, units).spanning((low - margin, high + margin), SIDE)
        };
        ["z", "y", "x"]
            .into_iter()
            .zip(bounds)
            .skip(usize::from(bounds[0].0 == bounds[0].1))
            .map(ruler)
            .collect()
    }

    fn patches(&self, rulers: &[Ruler]) -> Vec<Patch> {
        let mut view = View { cells: 0, ..self.view.clone() };
        for ((at, plane), ruler) in view.at.iter_mut().zip(self.view.planes).zip(rulers) {
            *at = plane.map(|position| ruler.index_at(position).round() as usize).or(*at);
        }
        let mut patches = view.patches(&vec![SIDE; rulers.len()], 0, false);
        if rulers.len() == 3 && self.view.cells > 0 {
            patches.insert(
                3,
                Patch {
                    role: Role::Surface,
                    start: Vec::new(),
                    strides: Vec::new(),
                    count: Vec::new(),
                    blocks: None,
                },
            );
        }
        patches
    }

    /// The cells that a patch needs.
    fn selection(&self, patch: &Patch, rulers: &[Ruler]) -> MeshSelection {
        let selection = self.wanted.fields();
        if patch.role == Role::Surface {
            return selection.surface();
        }
        let mut low = [f64::NEG_INFINITY; 3];
        let mut high = [f64::INFINITY; 3];
        for (axis, ruler) in rulers.iter().enumerate() {
            let (start, count) = (patch.start[axis], patch.count[axis]);
            let end = start + count * patch.strides[axis];
            let xyz = rulers.len() - 1 - axis;
            if count == 1 {
                low[xyz] = ruler.position(start);
                high[xyz] = low[xyz];
            } else if start > 0 || end < SIDE {
                low[xyz] = ruler.edge(start);
                high[xyz] = ruler.edge(end.min(SIDE));
            }
        }
        // A box without limits would make a moving mesh send its cells in every step.
        if low == [f64::NEG_INFINITY; 3] { selection } else { selection.within(low, high) }
    }
}

/// Takes no cell, but learns how far the mesh reaches.
fn bounds_only() -> MeshSelection {
    let mut selection = MeshSelection::all().fields([""; 0]).within([f64::INFINITY; 3], [f64::INFINITY; 3]);
    selection.portion.has_bounds = true;
    selection
}
