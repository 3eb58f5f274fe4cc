//! `--record`: the ranks fetch their parts of each step, and rank 0 writes them as temporal VTKHDF.

mod disk_space;
mod new_rows;
mod region;
mod table;
mod vtkhdf;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;
use region::Span;
use slabwire::{Axis, Policy, Step, Variable};
use table::{Column, Mesh, Table};
use vtkhdf::Recording;

use crate::field;
use crate::rulers::{self, Ruler};
use crate::source::{Need, Source, fetch, may_be_kept};
use crate::team::ViewerRanks;
use crate::view::own_share;

/// Files that a step did not use stay open, up to this many. A mesh that comes back after more gets a new file.
const MAX_IDLE: usize = 16;

/// Variables that come and go stay subscribed, up to this many.
const MAX_REMEMBERED: usize = 4096;

pub struct Recorder {
    path: PathBuf,
    /// The variables to record. An empty list means all of them.
    names: Vec<String>,
    region: Vec<Span>,
    /// The open files, with the one used last at the end. Only rank 0 has any.
    open: Vec<Recording>,
    /// How many files have been created.
    files: usize,
    has_begun: bool,
    may_overwrite: bool,
    /// The time of the last step that the open files have.
    last_time: Option<f64>,
    /// The static variables, which are fetched once in each run. Only rank 0 has their bytes.
    statics: HashMap<String, Values>,
    /// The subscription for each variable, including those that the last step lacked.
    needs: BTreeMap<String, Need>,
    policy: Policy,
    lost_steps: usize,
}

/// A variable's selected bytes, and a particle variable's also as real numbers.
type Values = (Vec<u8>, Vec<f64>);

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
        let own = Self {
            path: path.to_owned(),
            names: names.to_vec(),
            region,
            open: Vec::new(),
            files: 0,
            has_begun: false,
            may_overwrite,
            last_time: None,
            statics: HashMap::new(),
            needs: BTreeMap::new(),
            policy,
            lost_steps: 0,
        };
        if team.rank() == 0 {
            if let Some(earlier) = own.earlier_files().next().filter(|_| !may_overwrite) {
                anyhow::bail!("{} exists; choose another name, or give --overwrite", earlier.display());
            }
            // A folder that cannot be written to should show now, and not after hours of waiting for the simulation.
            let trial = path.with_extension(std::process::id().to_string());
            std::fs::File::create_new(&trial)
                .and_then(|_| std::fs::remove_file(&trial))
                .with_context(|| cannot_write(path))?;
        }
        Ok(own)
    }

    pub fn needs(&mut self, variables: &[&Variable], team: &ViewerRanks) -> slabwire::Result<Vec<Need>> {
        let changing = self.chosen(variables).into_iter().filter(|variable| !variable.is_static());
        let needs = changing.map(|variable| self.need(variable, team)).collect::<Result<Vec<_>, _>>()?;
        if self.needs.len() > MAX_REMEMBERED {
            self.needs.clear();
        }
        self.needs.extend(needs.into_iter().map(|need| (need.0.clone(), need)));
        Ok(self.needs.values().cloned().collect())
    }

    /// Forgets the files, static variables and subscriptions of the run before.
    pub fn begin_run(&mut self) {
        self.open.clear();
        self.last_time = None;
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
        let all = Vec::from_iter(step.variables());
        let chosen = self.chosen(&all);
        if chosen.is_empty() && !self.names.is_empty() {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.check(&all, &chosen)?;
            // Earlier files are removed only after the check, so that a mistake in the command costs nothing.
            let mut earlier = self.earlier_files().filter(|_| self.may_overwrite && team.rank() == 0);
            team.agree(
                earlier.try_for_each(|path| std::fs::remove_file(&path).with_context(|| cannot_write(&path))),
            )?;
        }
        let number = |name: &str, element, bytes: [u8; 8]| {
            (
                Column { name: name.to_owned(), element, components: 1, units: None, is_static: false },
                bytes.to_vec(),
            )
        };
        let mut scalars = vec![number("step", slabwire::ElementType::U64, step.index().to_le_bytes())];
        scalars.extend(
            step.parameters()
                .iter()
                .map(|own| number(own.name(), slabwire::ElementType::F64, own.value().to_le_bytes())),
        );
        let mut tables = Vec::new();
        for variable in chosen {
            let rulers = if is_rows(variable) || team.rank() > 0 {
                Ok(Vec::new())
            } else {
                rulers::for_recording(step, variable, source)
            };
            let (rulers, (bytes, reals)) = match team
                .agree(rulers)
                .and_then(|rulers| Ok((rulers, self.values(step, variable, team)?)))
            {
                Ok(_) if team.rank() > 0 => continue,
                Ok(found) => found,
                Err(error) if self.policy == Policy::All && may_be_kept(&error) => {
                    return Err(error.context(not_recorded(step)));
                }
                Err(error) => {
                    (team.rank() == 0)
                        .then(|| eprintln!("slabwire-view: step {} is not recorded: {error}", step.index()));
                    // Steps before the first recorded one do not count as lost. The subscriptions may not yet have
                    // reached a writer that retains only what is subscribed.
                    self.lost_steps += usize::from(self.files > 0 && self.policy == Policy::All);
                    return Ok(());
                }
            };
            let spans = self.spans(variable);
            let shape = variable.shape();
            let counts =
                Vec::from_iter(spans.iter().zip(shape).map(|(span, &extent)| span.indices(extent).len()));
            let (points, width) = counts.split_at(if is_rows(variable) { 1 } else { rulers.len().min(3) });
            let points = points.iter().product();
            let columns = table::columns(variable, width.iter().product(), bytes);
            if is_rows(variable) {
                let rows = field::is_points(variable).then(|| reals.chunks_exact(shape[1]));
                let positions = rows.map(|rows| {
                    rows.flat_map(|at| [at[0], at[1], at.get(2).copied().unwrap_or(0.0)]).collect()
                });
                tables.push(Table { mesh: Mesh::Rows, points, positions, columns });
            } else if rulers.is_empty() {
                scalars.extend(columns);
            } else if points > 0 {
                tables.push(Table { mesh: mesh(&rulers, &spans), points, positions: None, columns });
            }
        }
        let time = step.time().unwrap_or(step.index() as f64);
        let appended =
            if team.rank() == 0 { self.append(tables, &scalars, step.index(), time) } else { Ok(()) };
        team.agree(appended).with_context(|| not_recorded(step))
    }

    /// Returns the variables to record. Grids with the most axes come first, and so get the file that the user has
    /// named. Static coordinates are left out, since they are part of their meshes.
    fn chosen<'v>(&self, variables: &[&'v Variable]) -> Vec<&'v Variable> {
        let is_coordinate = |own: &Variable| {
            let names_it = |other: &&Variable| {
                field::coordinates(other)
                    .iter()
                    .zip(other.shape())
                    .take(3)
                    .any(|(name, extent)| *name == Some(own.name()) && own.shape() == [*extent])
            };
            own.is_static() && variables.iter().any(names_it)
        };
        let is_chosen = |own: &&Variable| {
            if self.names.is_empty() {
                !is_coordinate(own)
            } else {
                self.names.iter().any(|name| name == own.name())
            }
        };
        let mut chosen = Vec::from_iter(variables.iter().copied().filter(is_chosen));
        chosen.sort_by_key(|own| {
            (own.is_static(), std::cmp::Reverse((spatial_axes(own), field::is_points(own))))
        });
        chosen
    }

    fn check(&self, all: &[&Variable], chosen: &[&Variable]) -> anyhow::Result<()> {
        let shapes = Vec::from_iter(all.iter().map(|variable| (variable.name(), variable.shape())).take(50));
        let selects = |own: &&Variable| {
            is_rows(own)
                || self.region.iter().zip(own.shape()).all(|(span, &extent)| span.indices(extent).len() > 0)
        };
        anyhow::ensure!(
            self.region.is_empty()
                || chosen.iter().filter(|own| spatial_axes(own) == self.region.len()).any(selects),
            "--region selects nothing; it needs an entry for each axis, each below that axis's extent, and the variables are {shapes:?}"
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
        Ok((variable.name().to_owned(), own_share(axes, team)?))
    }

    fn values(&mut self, step: &Step, variable: &Variable, team: &ViewerRanks) -> anyhow::Result<Values> {
        if let Some(known) = self.statics.get(variable.name()) {
            return Ok(known.clone());
        }
        let own = fetch(step, &self.need(variable, team)?, |array| {
            // A variable with no axes cannot be divided among the ranks, so rank 0's copy is used.
            let bytes = if variable.shape().is_empty() && team.rank() > 0 { &[] } else { array.bytes() };
            Ok((bytes.to_vec(), if field::is_points(variable) { field::reals(array)? } else { Vec::new() }))
        });
        let (bytes, reals) = team.agree(own)?;
        let values = (team.gather(bytes), team.gather(reals));
        if variable.is_static() {
            self.statics.insert(variable.name().to_owned(), values.clone());
        }
        Ok(values)
    }

    /// Appends each table to the open file that has its mesh and columns, or else to a new file.
    fn append(
        &mut self,
        mut tables: Vec<Table>,
        scalars: &[(Column, Vec<u8>)],
        index: u64,
        time: f64,
    ) -> anyhow::Result<()> {
        // VTK finds a step by its time, so it would show the earlier of two steps for both.
        if let Some(last) = self.last_time.replace(time).filter(|&last| time <= last) {
            eprintln!("The time of step {index} is {time}, which is not after {last}, so a new file begins.");
            self.open.clear();
        }
        let mut idle = Vec::new();
        let mut used = Vec::new();
        for recording in std::mem::take(&mut self.open) {
            match table::join(&mut tables, |table| recording.takes(table)) {
                Some(table) => used.push((recording, table)),
                None => idle.push(recording),
            }
        }
        while let Some(table) = table::join(&mut tables, |_| true) {
            used.push((self.create(&table, scalars, index)?, table));
        }
        if !scalars
            .iter()
            .all(|(scalar, _)| used.iter().any(|(recording, _)| recording.scalars.contains(scalar)))
        {
            let empty = Table { mesh: Mesh::Rows, points: 0, positions: None, columns: Vec::new() };
            let fits = |own: &Recording| {
                own.columns.is_empty() && scalars.iter().all(|(scalar, _)| own.scalars.contains(scalar))
            };
            let recording = match idle.iter().position(fits) {
                Some(place) => idle.remove(place),
                None => self.create(&empty, scalars, index)?,
            };
            used.push((recording, empty));
        }
        self.open = idle.split_off(idle.len().saturating_sub(MAX_IDLE));
        // Disk space is reserved for every file before any is written, so that the step is in all of them or in none.
        let mut prepared = Vec::new();
        for (recording, table) in used {
            let step = recording
                .prepare(table, scalars.to_vec(), time)
                .with_context(|| cannot_write(&recording.path))?;
            prepared.push((step, recording));
        }
        for (step, mut recording) in prepared {
            recording.append(step).with_context(|| cannot_write(&recording.path))?;
            self.open.push(recording);
        }
        Ok(())
    }

    fn create(
        &mut self,
        table: &Table,
        scalars: &[(Column, Vec<u8>)],
        index: u64,
    ) -> anyhow::Result<Recording> {
        let columns = if table.columns.is_empty() { scalars } else { &table.columns };
        let path = self.path_of(self.files);
        let names = Vec::from_iter(columns.iter().map(|(column, _)| &column.name));
        eprintln!("Recording {names:?} in {}, from step {index}", path.display());
        self.files += 1;
        Recording::create(&path, table, scalars).with_context(|| cannot_write(&path))
    }

    /// Lists the files that an earlier recording under this name has left.
    fn earlier_files(&self) -> impl Iterator<Item = PathBuf> {
        let parts = (1..).map(|number| self.path_of(number)).take_while(|path| path.exists());
        self.path.exists().then(|| self.path.clone()).into_iter().chain(parts)
    }

    /// Returns the path of the file with this number: `out.vtkhdf`, `out.part1.vtkhdf`, and so on.
    fn path_of(&self, number: usize) -> PathBuf {
        let extension = self.path.extension().unwrap_or("vtkhdf".as_ref()).display();
        if number == 0 {
            self.path.clone()
        } else {
            self.path.with_extension(format!("part{number}.{extension}"))
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write {}; check the folder, its space, quota and permissions, and `ulimit -f`",
        path.display()
    )
}

fn not_recorded(step: &Step) -> String {
    format!("the recording stops before step {}, which stays kept if `keep_for` names this job", step.index())
}

fn is_rows(variable: &Variable) -> bool {
    variable.is_appended() || field::is_points(variable)
}

/// Returns how many of a variable's axes span space. Any further axes count as components.
fn spatial_axes(variable: &Variable) -> usize {
    if is_rows(variable) { 1 } else { field::extents(variable).len().min(3) }
}

fn mesh(rulers: &[Ruler], spans: &[Span]) -> Mesh {
    let mut positions = [(); 3].map(|()| vec![0.0]);
    let mut spacings = [Some(1.0); 3];
    for (axis, (ruler, span)) in (3 - rulers.len().min(3)..3).zip(rulers.iter().zip(spans)) {
        positions[axis] = span.indices(ruler.count).map(|index| ruler.position(index)).collect();
        spacings[axis] = ruler.spacing().map(|spacing| spacing * span.step as f64);
    }
    match spacings {
        [Some(z), Some(y), Some(x)] => {
            Mesh::Image([0, 1, 2].map(|axis| (positions[axis][0], [z, y, x][axis], positions[axis].len())))
        }
        _ => Mesh::Stretched(positions),
    }
}
