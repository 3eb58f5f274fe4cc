//! `--record`: the ranks fetch their parts of each step, and rank 0 writes them as temporal VTKHDF.

mod choice;
mod geometry;
mod grids;
mod levels;
mod meshes;
mod region;
mod series;
mod table;
mod vtkhdf;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use choice::{Chosen, spatial_axes};
use geometry::{Cells, Geometry, Points};
use region::Span;
use series::Series;
use slabwire::raw::Query;
use slabwire::{Association, Axis, ElementType, Policy, Step, Variable};
use table::{Table, Values};

use crate::rows;
use crate::source::{Need, Source, fetch, may_be_kept};
use crate::subject::{Positions, Subjects, is_rows};
use crate::team::ViewerRanks;
use crate::view::own_share;

/// Variables that come and go stay subscribed, up to this many.
const MAX_REMEMBERED: usize = 4096;

pub struct Recorder {
    /// The variables and meshes to record. An empty list means all of them.
    names: Vec<String>,
    region: Vec<Span>,
    /// Only rank 0 writes it.
    series: Series,
    has_begun: bool,
    may_overwrite: bool,
    /// The static variables, which are fetched once in each run. Only rank 0 has their bytes.
    statics: HashMap<String, Vec<u8>>,
    /// The subscription for each variable, including those that the last step lacked.
    needs: BTreeMap<String, Need>,
    policy: Policy,
    lost_steps: usize,
}

/// What has been fetched of a step. Only rank 0 has its values.
#[derive(Default)]
struct Contents {
    tables: Vec<Table>,
    scalars: Vec<Values>,
    /// The geometry of each set of particles, by the name of its positions.
    particles: HashMap<String, Arc<Geometry>>,
}

impl Recorder {
    pub fn new(
        path: &Path,
        names: &[String],
        region: Option<&str>,
        may_overwrite: bool,
        policy: Policy,
        team: &ViewerRanks,
    ) -> anyhow::Result<Self> {
        let region = region.map(region::parse).transpose()?.unwrap_or_default();
        let series = Series::new(path);
        if team.rank() == 0 {
            series.check(may_overwrite)?;
        }
        Ok(Self {
            names: names.to_vec(),
            region,
            series,
            has_begun: false,
            may_overwrite,
            statics: HashMap::new(),
            needs: BTreeMap::new(),
            policy,
            lost_steps: 0,
        })
    }

    pub fn needs(&mut self, subjects: &Subjects, team: &ViewerRanks) -> slabwire::Result<Vec<Need>> {
        let mut needs = Vec::new();
        for chosen in choice::choose(subjects, &self.names) {
            match chosen {
                Chosen::Array(variable) => {
                    let positions =
                        is_rows(variable).then(|| subjects.positions(variable).ok().flatten()).flatten();
                    let all = positions.into_iter().flatten().map(|(own, _)| own).chain([variable]);
                    for own in all.filter(|own| !own.is_static()) {
                        needs.push(self.need(own, team)?);
                    }
                }
                _ if team.rank() > 0 => {}
                Chosen::Mesh(name, fields) => {
                    needs.push((name.to_owned(), Query::Mesh(meshes::selection(fields))))
                }
                Chosen::Levels(grid) => needs.extend(levels::needs(grid)),
            }
        }
        if self.needs.len() > MAX_REMEMBERED {
            self.needs.clear();
        }
        self.needs.extend(needs.into_iter().map(|need| (need.0.clone(), need)));
        Ok(self.needs.values().cloned().collect())
    }

    /// Forgets the files, static variables and subscriptions of the run before.
    pub fn begin_run(&mut self) {
        self.series.close_files();
        self.statics.clear();
        self.needs.clear();
    }

    pub fn finish(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.lost_steps == 0,
            "{} steps are not in the recording; see above",
            self.lost_steps
        );
        Ok(())
    }

    /// Records one step. All ranks call it.
    pub fn record(&mut self, step: &Step, source: &mut Source, team: &ViewerRanks) -> anyhow::Result<()> {
        let subjects = source.subjects(step.variables());
        let chosen = choice::choose(&subjects, &self.names);
        if chosen.is_empty() && !self.names.is_empty() {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.check_region(&subjects, &chosen)?;
            // Earlier files are removed only after the check, so that a mistake in the command costs nothing.
            let removes = self.may_overwrite && team.rank() == 0;
            team.agree(if removes { self.series.remove_earlier_files() } else { Ok(()) })?;
        }
        let Contents { tables, scalars, .. } =
            match self.fetch_contents(step, &subjects, chosen, source, team) {
                Ok(contents) => contents,
                Err(error) if self.policy == Policy::All && may_be_kept(&error) => {
                    return Err(error.context(not_recorded(step)));
                }
                Err(error) => {
                    if team.rank() == 0 {
                        eprintln!("slabwire-view: step {} is not recorded: {error}", step.index());
                    }
                    // Steps before the first recorded one do not count as lost. The subscriptions may not yet have
                    // reached a writer that retains only what is subscribed.
                    self.lost_steps += usize::from(self.series.files > 0 && self.policy == Policy::All);
                    return Ok(());
                }
            };
        let time = step.time().unwrap_or(step.index() as f64);
        let appended =
            if team.rank() == 0 { self.series.append(tables, &scalars, step.index(), time) } else { Ok(()) };
        team.agree(appended).with_context(|| not_recorded(step))
    }

    fn fetch_contents<'a>(
        &mut self,
        step: &Step,
        subjects: &Subjects<'a>,
        chosen: Vec<Chosen<'a>>,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Contents> {
        let mut contents = Contents::default();
        contents.scalars.push(Values::number("step", ElementType::U64, step.index().to_le_bytes()));
        for parameter in step.parameters() {
            contents.scalars.push(Values::number(
                parameter.name(),
                ElementType::F64,
                parameter.value().to_le_bytes(),
            ));
        }
        for chosen in chosen {
            let tables = match chosen {
                Chosen::Array(variable) if is_rows(variable) => {
                    self.fetch_rows(step, subjects, variable, &mut contents, source, team)?;
                    continue;
                }
                Chosen::Array(variable) => {
                    self.fetch_grid(step, variable, &mut contents, source, team)?;
                    continue;
                }
                _ if team.rank() > 0 => Ok(Vec::new()),
                Chosen::Mesh(name, fields) => meshes::tables(step, name, meshes::selection(fields)),
                Chosen::Levels(grid) => levels::table(step, grid).map(|table| vec![table]),
            };
            contents.tables.extend(team.agree(tables)?);
        }
        let has = |key: &&str| {
            let mut columns = contents.tables.iter().flat_map(|table| &table.columns);
            columns.any(|own| own.attributes.as_ref().is_some_and(|own| own.contains_key(*key)))
        };
        for key in [table::ERROR_BOUND, table::RELATIVE_ERROR_BOUND]
            .into_iter()
            .filter(has)
            .filter(|_| team.rank() == 0)
        {
            source.warn_once(format!(
                "the setting `compression` rounds the recorded values; the attribute {key} says by how much"
            ));
        }
        Ok(contents)
    }

    fn fetch_grid(
        &mut self,
        step: &Step,
        variable: &Variable,
        contents: &mut Contents,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<()> {
        let (points, columns) = self.fetch_columns(step, variable, team)?;
        if spatial_axes(variable) == 0 {
            contents.scalars.extend(columns);
            return Ok(());
        }
        let is_needed = points > 0 && team.rank() == 0;
        let geometry = is_needed.then(|| grids::geometry(step, variable, &self.spans(variable), source));
        if let Some(geometry) = team.agree(geometry.transpose())? {
            contents.tables.push(Table { owner: None, geometry: Arc::new(geometry), columns });
        }
        Ok(())
    }

    fn fetch_rows<'a>(
        &mut self,
        step: &Step,
        subjects: &Subjects<'a>,
        variable: &'a Variable,
        contents: &mut Contents,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<()> {
        let (count, columns) = self.fetch_columns(step, variable, team)?;
        let count = if team.rank() == 0 { count } else { 0 };
        let no_positions = || {
            "no appended variable with as many rows holds positions; append one named \"position\"".to_owned()
        };
        let (owner, geometry) =
            match subjects.positions(variable).and_then(|found| found.ok_or_else(no_positions)) {
                Ok(positions) => {
                    let owner = positions[0].0.name();
                    if !contents.particles.contains_key(owner) {
                        let points = self.fetch_points(step, &positions, count, team)?;
                        let geometry = Geometry::Unstructured { points, cells: Cells::Vertices(count) };
                        contents.particles.insert(owner.to_owned(), Arc::new(geometry));
                    }
                    (Some(owner.to_owned()), contents.particles[owner].clone())
                }
                Err(why) => {
                    if team.rank() == 0 {
                        source.warn_once(format!(
                            "{:?} is recorded with no place in space, because {why}",
                            variable.name()
                        ));
                    }
                    // The format wants a point for each row. With no cells, ParaView draws none of them.
                    let points = Points::listed(&vec![[0.0; 3]; count]);
                    (None, Arc::new(Geometry::Unstructured { points, cells: Cells::Listed(Vec::new()) }))
                }
            };
        contents.tables.push(Table { owner, geometry, columns });
        Ok(())
    }

    fn fetch_points(
        &mut self,
        step: &Step,
        positions: &Positions,
        count: usize,
        team: &ViewerRanks,
    ) -> anyhow::Result<Points> {
        let mut points = vec![[0.0; 3]; count];
        let mut axis = 0;
        for columns in positions.chunk_by(|a, b| a.0 == b.0) {
            let bytes = self.fetch_bytes(step, columns[0].0, team)?;
            for (variable, field) in columns {
                axis = rows::read_vectors(&bytes, variable, *field, axis, &mut points);
            }
        }
        Ok(Points::listed(&points))
    }

    /// Returns at how many points the variable is recorded, and its values there.
    fn fetch_columns(
        &mut self,
        step: &Step,
        variable: &Variable,
        team: &ViewerRanks,
    ) -> anyhow::Result<(usize, Vec<Values>)> {
        let bytes = self.fetch_bytes(step, variable, team)?;
        let spans = self.spans(variable);
        let counts = Vec::from_iter(
            spans.iter().zip(variable.shape()).map(|(span, &extent)| span.indices(extent).len()),
        );
        let (points, width) = counts.split_at(spatial_axes(variable));
        let error_bound = step.error_bound(variable);
        let columns =
            table::columns(variable, Association::Points, width.iter().product(), bytes, error_bound);
        Ok((points.iter().product(), columns))
    }

    fn fetch_bytes(
        &mut self,
        step: &Step,
        variable: &Variable,
        team: &ViewerRanks,
    ) -> anyhow::Result<Vec<u8>> {
        if let Some(known) = self.statics.get(variable.name()) {
            return Ok(known.clone());
        }
        let own = fetch(step, &self.need(variable, team)?, |array| {
            // A variable with no axes cannot be divided among the ranks, so rank 0's copy is used.
            Ok(if variable.shape().is_empty() && team.rank() > 0 { &[] } else { array.bytes() }.to_vec())
        });
        let bytes = team.gather(team.agree(own)?);
        if variable.is_static() {
            self.statics.insert(variable.name().to_owned(), bytes.clone());
        }
        Ok(bytes)
    }

    fn check_region(&self, subjects: &Subjects, chosen: &[Chosen]) -> anyhow::Result<()> {
        let shapes = Vec::from_iter(
            subjects.variables.iter().map(|variable| (variable.name(), variable.shape())).take(50),
        );
        let selects = |chosen: &Chosen| {
            let Chosen::Array(own) = chosen else { return false };
            let has_values =
                self.region.iter().zip(own.shape()).all(|(span, &extent)| span.indices(extent).len() > 0);
            spatial_axes(own) == self.region.len() && (is_rows(own) || has_values)
        };
        anyhow::ensure!(
            self.region.is_empty() || chosen.iter().any(selects),
            "--region selects nothing; it needs an entry for each axis, each below that axis's extent, and it cuts no \
             mesh or adaptive grid; the variables are {shapes:?}"
        );
        Ok(())
    }

    /// Returns the part to record along each axis. `--region` applies to the variables that have as many axes in
    /// space as it has entries.
    fn spans(&self, variable: &Variable) -> Vec<Span> {
        let region = if spatial_axes(variable) == self.region.len() { &self.region[..] } else { &[] };
        (0..variable.shape().len()).map(|axis| region.get(axis).copied().unwrap_or(Span::ALL)).collect()
    }

    fn need(&self, variable: &Variable, team: &ViewerRanks) -> slabwire::Result<Need> {
        let axes: Vec<Axis> = self.spans(variable).into_iter().map(Span::axis).collect();
        Ok((variable.name().to_owned(), own_share(axes, team)?.into()))
    }
}

fn not_recorded(step: &Step) -> String {
    format!("the recording stops before step {}, which stays kept if `keep_for` names this job", step.index())
}
