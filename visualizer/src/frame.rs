//! A frame is what one view shows of one step. The ranks fetch its parts, and rank 0 assembles them.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use slabwire::raw::levels;
use slabwire::{ElementType, Step, Variable};

use crate::field::{self, Kind};
use crate::meshes::MeshView;
use crate::part::{Part, range};
use crate::reduced::{self, Quantity};
use crate::ruler::Ruler;
use crate::rulers;
use crate::scalars::{self, Reading};
use crate::source::{Bounds, Need, Source, fetch_each, is_lasting, is_subscribed};
use crate::subject::{Subject, Subjects, Support};
use crate::summary::Summary;
use crate::team::ViewerRanks;
use crate::view::{Blocks, Detail, Patch, Role, View, drawn_shape};
use crate::{curved, dates, outlines, rows};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    /// The run's id in hexadecimal, since JavaScript's numbers cannot hold 64 bits.
    pub run: String,
    pub step: u64,
    pub time: Option<f64>,
    /// The time as a date, if a variable has it in CF's units.
    pub date: Option<String>,
    pub parameters: Vec<Parameter>,
    /// The view that it was made for.
    pub view: View,
    pub variable: String,
    pub kind: Kind,
    pub units: Option<String>,
    /// The axes before the last three, each of which is held at one index.
    pub outer: Vec<OuterAxis>,
    /// The lengths of the axes that are drawn.
    pub shape: Vec<usize>,
    pub components: Vec<String>,
    pub component: Option<usize>,
    /// What is shown if no component is chosen.
    pub whole: String,
    pub rulers: Vec<Ruler>,
    /// Whether it is of a mesh, whose slices are samples and have no indices that a user knows.
    pub is_sampled: bool,
    /// The box that points or a surface lie in, and the units of its sides.
    pub bounds: Option<Bounds>,
    pub box_units: Option<String>,
    /// Whether it has cells or blocks whose edges can be drawn.
    pub has_edges: bool,
    /// The variables that can be drawn as arrows, and those that can give the particles' sizes.
    pub arrow_choices: Vec<String>,
    pub size_choices: Vec<String>,
    pub parts: Vec<Part>,
    /// The lowest and highest finite value, if there are any.
    pub range: Option<(f64, f64)>,
    /// Whether some parts have been thinned for now.
    pub is_rough: bool,
    /// It is of the whole field. There is one if the parts are not all of it and the writer can say.
    pub summary: Option<Arc<Summary>>,
    /// The variable's own readings if it is a scalar. For the page, the last ones of the other scalars follow.
    pub scalars: Vec<Reading>,
    /// What the variable's attributes say that could not be honoured.
    pub notes: Vec<String>,
    /// When the simulation ended the step.
    #[serde(skip)]
    pub ended_at: Option<Instant>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct OuterAxis {
    pub ruler: Ruler,
    pub extent: usize,
    pub index: usize,
    pub position: f64,
    /// The length of the cell.
    pub width: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Parameter {
    pub name: String,
    kind: ParameterKind,
    pub value: f64,
    range: (f64, f64),
}

/// Which control the page shows for a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum ParameterKind {
    Switch,
    Integer,
    Number,
}

impl Frame {
    /// Returns what this rank must fetch for a view.
    pub fn needs(
        subject: &Subject,
        subjects: &Subjects,
        view: &View,
        detail: Detail,
        source: &Source,
        team: &ViewerRanks,
    ) -> slabwire::Result<Vec<Need>> {
        let variable = subject.variable;
        match subject.support {
            Support::Grid if subject.kind() == Ok(Kind::Scalar) => return Ok(vec![scalars::need(variable)]),
            Support::Grid => {}
            _ if team.rank() > 0 => return Ok(Vec::new()),
            _ => return Ok(MeshView::new(view, subject, subjects, detail.cells).needs(source)),
        }
        let quantity = Quantity::of_grid(variable, view, source);
        let mut patches = patches(variable, view, detail.cells, quantity.is_some());
        for patch in patches.iter_mut().filter(|_| detail.is_rough) {
            *patch = patch.rough(drawn_shape(variable)).unwrap_or(patch.clone());
        }
        let mut needs = patches
            .iter()
            .map(|patch| reduced::need_of(view, patch, variable, quantity.as_ref(), team))
            .collect::<Result<Vec<_>, _>>()?;
        if team.rank() == 0 {
            needs.extend(outlines::needs(variable).into_iter().filter(|_| view.edges));
            let changing =
                curved_coordinates(variable, subjects).into_iter().flatten().filter(|own| !own.is_static());
            needs.extend(changing.flat_map(|own| {
                patches.iter().filter(|patch| patch.is_slice()).map(|patch| curved::need(own, patch))
            }));
        }
        Ok(needs)
    }

    /// Fetches what a view shows of the variable with this name. All ranks call it, and it fails on all if it fails on any.
    /// Only rank 0's frame has values.
    pub fn cut(
        step: &Step,
        name: &str,
        view: &View,
        detail: Detail,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Self> {
        let subjects = source.subjects(step.variables());
        let subject = subjects.choose(Some(name))?;
        let variable = subject.variable;
        let mut frame = Self {
            run: run_name(step),
            step: step.index(),
            time: step.time(),
            date: None,
            parameters: step.parameters().iter().map(Parameter::from).collect(),
            view: view.clone(),
            variable: variable.name().to_owned(),
            kind: subject.kind().map_err(anyhow::Error::msg)?,
            units: field::text(variable, "units").map(str::to_owned),
            outer: Vec::new(),
            shape: drawn_shape(variable).to_vec(),
            components: field::components(variable),
            component: view.component,
            whole: "magnitude".to_owned(),
            rulers: Vec::new(),
            is_sampled: false,
            bounds: None,
            box_units: None,
            has_edges: levels::of(variable).is_some(),
            arrow_choices: Vec::new(),
            size_choices: Vec::new(),
            range: None,
            is_rough: false,
            summary: None,
            parts: Vec::new(),
            scalars: Vec::new(),
            notes: Vec::new(),
            ended_at: Instant::now().checked_sub(step.age()),
        };
        match subject.support {
            Support::Grid => frame.add_grid(step, variable, &subjects, detail, source, team)?,
            _ if team.rank() > 0 => team.agree(Ok::<_, slabwire::Error>(()))?,
            _ => team.agree(frame.add_mesh(step, &subject, &subjects, detail, source))?,
        }
        match (team.rank() == 0).then(|| dates::of(step)).flatten() {
            Some(Ok(date)) => frame.date = Some(date),
            Some(Err(why)) => frame.notes.push(why),
            None => {}
        }
        Ok(frame)
    }

    /// Adds the summary of the whole field, whose extremes then belong to the frame's range.
    pub fn add_summary(&mut self, summary: Option<Arc<Summary>>) {
        let statistics = summary.iter().filter_map(|summary| summary.statistics).flatten();
        self.range =
            range(Vec::from_iter(self.range.into_iter().flat_map(<[f64; 2]>::from).chain(statistics)).iter());
        self.summary = summary;
    }

    fn add_grid(
        &mut self,
        step: &Step,
        variable: &Variable,
        subjects: &Subjects,
        detail: Detail,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<()> {
        let view = &self.view;
        let quantity = Quantity::of_grid(variable, view, source);
        let need = |patch: &Patch| reduced::need_of(view, patch, variable, quantity.as_ref(), team);
        let mut patches = patches(variable, view, detail.cells, quantity.is_some());
        for patch in patches.iter_mut().filter(|_| detail.is_rough) {
            if let Some(rough) = patch.rough(drawn_shape(variable))
                && team.any(!need(patch).is_ok_and(|need| is_subscribed(step, &need)))
            {
                *patch = rough;
                self.is_rough = true;
            }
        }
        self.notes = field::mismatches(variable);
        self.notes
            .extend(variable.shape().contains(&0).then(|| "It has no elements in this step.".to_owned()));
        let mut fetch_all = || {
            let rulers = if patches.is_empty() {
                Vec::new()
            } else {
                rulers::of(step, variable, true, source, &mut self.notes)?
            };
            self.scalars =
                if self.kind == Kind::Scalar { scalars::read(step, variable)? } else { Vec::new() };
            let mut values = Vec::new();
            fetch_each(step, &patches.iter().map(need).collect::<Result<Vec<_>, _>>()?, |place, array| {
                values.push(match quantity.as_ref().filter(|_| patches[place].blocks.is_some()) {
                    Some(quantity) => quantity.unpack(array)?,
                    None => field::scalars(array, variable, view.component)?,
                });
                Ok(())
            })?;
            Ok::<_, slabwire::Error>((rulers, values))
        };
        let (rulers, values) = match team.agree(fetch_all()) {
            // The writer cannot, for example, take the length of a vector whose components lie on different ranks.
            Err(error) if is_lasting(&error) && patches.iter().any(|patch| patch.blocks.is_some()) => {
                source.irreducible.insert(variable.name().to_owned());
                return self.add_grid(step, variable, subjects, detail, source, team);
            }
            fetched => fetched?,
        };
        let mut rulers = rulers.into_iter();
        let outer = view.outer_indices(variable).into_iter().zip(&mut rulers);
        self.outer = outer
            .map(|(index, ruler)| OuterAxis {
                extent: ruler.count,
                index,
                position: ruler.position(index),
                width: (ruler.edge(index + 1) - ruler.edge(index)).abs(),
                ruler,
            })
            .collect();
        self.rulers = rulers.collect();
        let part = |(patch, values)| Part::new(patch, &self.rulers, team.gather(values));
        self.parts = patches.into_iter().zip(values).map(part).collect();
        self.range = range(self.parts.iter().flat_map(|part| &part.values));
        let coordinates = curved_coordinates(variable, subjects);
        let has_outlines = self.has_edges && view.edges;
        if has_outlines || coordinates.iter().any(Option::is_some) {
            team.agree(if team.rank() == 0 {
                self.add_shapes(step, variable, &coordinates, source)
            } else {
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Bends the slices of a curvilinear grid, and outlines the blocks of an adaptive one.
    fn add_shapes(
        &mut self,
        step: &Step,
        variable: &Variable,
        coordinates: &[Option<&Variable>],
        source: &mut Source,
    ) -> slabwire::Result<()> {
        for slice in self.parts.iter_mut().filter(|part| part.patch.is_slice()) {
            let is_static = coordinates.iter().flatten().all(|own| own.is_static());
            let key =
                is_static.then(|| format!("{:?} {:?} {:?}", self.variable, slice.patch, slice.positions));
            if let Some((warp, cells)) =
                source.warps.get(key, || curved::warp(step, slice, &self.rulers, coordinates))?
            {
                slice.warp = Some(warp);
                slice.shapes.cells = cells;
            }
        }
        if self.view.edges {
            outlines::draw(step, variable, field::extents(variable).len(), &mut self.parts)?;
        }
        Ok(())
    }

    fn add_mesh(
        &mut self,
        step: &Step,
        subject: &Subject,
        subjects: &Subjects,
        detail: Detail,
        source: &mut Source,
    ) -> slabwire::Result<()> {
        let view = MeshView::new(&self.view, subject, subjects, detail.cells);
        let scene = view.cut(step, source, &mut self.notes)?;
        self.box_units = field::text(view.points(), "units").map(str::to_owned);
        (self.whole, self.components) = rows::components(subject.variable);
        self.is_sampled = matches!(subject.support, Support::Mesh { has_cells: true, .. });
        self.has_edges = self.is_sampled;
        let siblings = subjects.siblings(subject);
        let names = |is_fit: &dyn Fn(&Variable) -> bool| {
            Vec::from_iter(siblings.iter().filter(|own| is_fit(own)).map(|own| own.name().to_owned()))
        };
        self.arrow_choices = names(&rows::is_vector);
        self.size_choices = names(&|own| !self.is_sampled && field::is_numeric(own));
        self.rulers = scene.rulers;
        self.shape = scene.shape;
        self.parts = scene.parts;
        self.range = scene.range;
        self.bounds = scene.bounds;
        Ok(())
    }
}

fn patches(variable: &Variable, view: &View, cells: usize, can_reduce: bool) -> Vec<Patch> {
    if field::kind(variable) == Ok(Kind::Scalar) || variable.shape().contains(&0) {
        return Vec::new();
    }
    let mut patches = view.patches(drawn_shape(variable), cells, levels::of(variable).is_some());
    let is_coarse =
        |patch: &&mut Patch| patch.role == Role::Volume && patch.strides.iter().any(|stride| *stride > 1);
    if let Some(volume) = patches.iter_mut().find(is_coarse).filter(|_| can_reduce) {
        volume.blocks = Some(if view.peaks { Blocks::Maxima } else { Blocks::Means });
    }
    patches
}

/// The curved coordinate of each axis that is drawn, if it has one.
fn curved_coordinates<'a>(variable: &Variable, subjects: &Subjects<'a>) -> Vec<Option<&'a Variable>> {
    let mut all = field::curved_coordinates(variable, |name| subjects.find(name));
    all.split_off(all.len() - drawn_shape(variable).len())
}

/// Returns the id of a step's run, as frames give it.
pub fn run_name(step: &Step) -> String {
    format!("{:x}", step.run())
}

impl From<&slabwire::Parameter> for Parameter {
    fn from(own: &slabwire::Parameter) -> Self {
        let kind = match own.element_type() {
            ElementType::Bool => ParameterKind::Switch,
            ElementType::I64 => ParameterKind::Integer,
            _ => ParameterKind::Number,
        };
        Self { name: own.name().to_owned(), kind, value: own.value(), range: own.range().into_inner() }
    }
}
