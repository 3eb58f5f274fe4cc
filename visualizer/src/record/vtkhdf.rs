//! One VTKHDF file, as <https://docs.vtk.org/en/latest/vtk_file_formats/vtkhdf_file_format> lays it out.
//!
//! Every dataset only grows. A step's data is flushed before `NSteps` counts it, so a recorder that is killed leaves the
//! steps before readable. VTK corrupts its memory if there are more times than `NSteps`, so those two change together.
//!
//! A step is first prepared, which reserves its disk space and changes nothing that HDF5 knows of. So a full disk, a
//! quota or a size limit stops the recorder between two steps.
//!
//! VTK expects the arrays of an image with one step to have no time axis. So the first step is written twice: without
//! that axis in `PointData`, and with it in the group `/Series`. At the second step, that group replaces `PointData`.

mod amr;
mod attributes;
mod disk_space;
mod image;
mod new_rows;
mod plan;
mod unstructured;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5_metno::{File, Group, Result};
use new_rows::NewRows;
use plan::Plan;
use serde_json::json;
use slabwire::{Association, Attribute, ElementType};
use unstructured::Offsets;

use super::geometry::Geometry;
use super::table::{Column, Table, Values, complete};

const SERIES_GROUP: &str = "/Series";
const TIMES: &str = "Steps/Values";

/// The disk space for what no dataset accounts for: the groups, and the blocks from which HDF5 hands out small pieces.
const SPARE_BYTES: u64 = 32 << 10;

/// Lines of JSON, one for each attribute that has changed since the step before. A dataset has those of its first step.
const CHANGES: &str = "/AttributeChanges";

type Attributes = BTreeMap<String, Attribute>;

pub struct Recording {
    pub path: PathBuf,
    disk: DiskFile,
    file: File,
    root: Group,
    owner: Option<String>,
    pub columns: Vec<Column>,
    pub scalars: Vec<Column>,
    /// The attributes that the columns and the scalars had in the first step.
    first_attributes: BTreeMap<String, Attributes>,
    /// The points of the first step, for which the static columns are stored.
    first_points: usize,
    steps: usize,
    newest: Newest,
    /// Whether HDF5 holds no part of an unfinished step.
    is_whole: bool,
}

/// What the next step is compared with.
#[derive(Clone)]
struct Newest {
    geometry: Arc<Geometry>,
    offsets: Option<Offsets>,
    /// The spacing of each level that the file has.
    spacings: Vec<[f64; 3]>,
    /// The attributes of each column and scalar.
    attributes: BTreeMap<String, Attributes>,
}

/// A step that has its disk space reserved, and has not been written.
pub struct Prepared {
    additions: Vec<NewRows>,
    time: NewRows,
    newest: Newest,
}

/// The same file, opened without HDF5. It is removed if it never got a whole step, since VTK could not read it.
struct DiskFile {
    path: PathBuf,
    handle: std::fs::File,
    has_step: bool,
}

impl Recording {
    pub fn create(path: &Path, table: &Table, scalars: &[Values]) -> anyhow::Result<Self> {
        let disk =
            DiskFile { path: path.to_owned(), handle: std::fs::File::create_new(path)?, has_step: false };
        // HDF5 empties the file again. This only gives a plain error in place of its obscure one.
        disk_space::reserve(&disk.handle, 0, SPARE_BYTES)?;
        let file = File::create(path)?;
        disk_space::reserve(&disk.handle, disk.handle.metadata()?.len(), SPARE_BYTES)?;
        let root = file.create_group("VTKHDF")?;
        attributes::list(&root, "Version", &[2i64, 2])?;
        // The count and the times' header are made one after the other, so that HDF5 flushes both in one write.
        root.create_group("Steps")?.new_attr::<i64>().create("NSteps")?.write_scalar(&0)?;
        NewRows::new(&root, TIMES, &[], ElementType::F64, Vec::new())?.write(&root)?;
        match &*table.geometry {
            Geometry::Image(own) => {
                image::describe(&root, own)?;
                file.create_group(SERIES_GROUP)?;
            }
            Geometry::Unstructured { .. } => attributes::write_word(&root, "Type", b"UnstructuredGrid")?,
            Geometry::Levels { origin, .. } => amr::describe(&root, *origin)?,
        }
        let named = |own: &Values| Some((own.column.name.clone(), own.attributes.clone()?));
        let first_attributes = table.columns.iter().chain(scalars).filter_map(named).collect();
        let [columns, scalars] =
            [&table.columns, scalars].map(|all| Vec::from_iter(all.iter().map(|own| own.column.clone())));
        let has_cell_data = columns.iter().any(|column| column.on == Association::Cells);
        let groups = [
            "PointData",
            "FieldData",
            "Steps/PointDataOffsets",
            "Steps/FieldDataOffsets",
            "Steps/FieldDataSizes",
        ];
        for group in groups
            .into_iter()
            .chain(["CellData", "Steps/CellDataOffsets"].into_iter().filter(|_| has_cell_data))
        {
            root.create_group(group)?;
        }
        let newest = Newest {
            geometry: table.geometry.clone(),
            offsets: None,
            spacings: Vec::new(),
            attributes: BTreeMap::new(),
        };
        let owner = table.owner.clone();
        Ok(Self {
            path: path.to_owned(),
            disk,
            file,
            root,
            owner,
            columns,
            scalars,
            first_attributes,
            first_points: table.geometry.counts()[0],
            steps: 0,
            newest,
            is_whole: false,
        })
    }

    /// Whether the table can be this file's next step.
    pub fn takes(&self, table: &Table) -> bool {
        self.has_columns_of(table)
            && match (&*self.newest.geometry, &*table.geometry) {
                (Geometry::Image(own), Geometry::Image(new)) => own == new,
                (
                    own @ Geometry::Unstructured { .. },
                    new @ (Geometry::Image(_) | Geometry::Unstructured { .. }),
                ) => own.grid_counts() == new.grid_counts(),
                (
                    Geometry::Levels { origin, axes, .. },
                    Geometry::Levels { origin: new_origin, axes: new_axes, levels },
                ) => {
                    (origin, axes) == (new_origin, new_axes)
                        && amr::spacings_with(&self.newest.spacings, levels).is_some()
                }
                _ => false,
            }
    }

    /// Whether the table is this file's image in another place. An image cannot move.
    pub fn has_moved_to(&self, table: &Table) -> bool {
        let Geometry::Image(own) = &*self.newest.geometry else { return false };
        self.has_columns_of(table) && table.geometry.grid_counts() == Some(own.counts())
    }

    /// Writes an image's steps again with their points, and puts that file in its place. If that fails, the image stays.
    pub fn into_unstructured(self) -> anyhow::Result<Self> {
        let Geometry::Image(image) = &*self.newest.geometry else { return Ok(self) };
        let geometry = Arc::new(image.unstructured());
        let path = self.path.with_extension(format!("{}.partial", std::process::id()));
        let times = self.root.dataset(TIMES)?.read_raw::<f64>()?;
        let copy = || -> anyhow::Result<Self> {
            let mut copy = None;
            for (step, &time) in times.iter().enumerate() {
                let (columns, scalars) = self.read_image_step(step)?;
                let table = Table { owner: None, geometry: geometry.clone(), columns };
                let mut own = copy.map_or_else(|| Self::create(&path, &table, &scalars), Ok)?;
                let mut prepared = own.prepare(table, scalars, time)?;
                if step == 0 && self.root.link_exists(CHANGES) {
                    let changes = self.root.dataset(CHANGES)?.read_raw::<u8>()?;
                    prepared.additions.push(NewRows::new(&own.root, CHANGES, &[], ElementType::U8, changes)?);
                }
                own.append(prepared)?;
                copy = Some(own);
            }
            let mut copy = copy.ok_or_else(|| anyhow::anyhow!("it has no step"))?;
            std::fs::rename(&path, &self.path)?;
            copy.path.clone_from(&self.path);
            copy.newest.attributes.clone_from(&self.newest.attributes);
            Ok(copy)
        };
        // The first error is the one to report.
        copy().inspect_err(|_| _ = std::fs::remove_file(&path))
    }

    /// Works out what the step adds, and reserves the disk space for it. If that fails, the file is as it was.
    pub fn prepare(&self, table: Table, scalars: Vec<Values>, time: f64) -> anyhow::Result<Prepared> {
        let mut plan = Plan { root: &self.root, steps: self.steps, additions: Vec::new() };
        let geometry = match (&*self.newest.geometry, &*table.geometry) {
            (Geometry::Unstructured { .. }, Geometry::Image(image)) => Arc::new(image.unstructured()),
            _ => table.geometry,
        };
        let mut newest = Newest { geometry: geometry.clone(), ..self.newest.clone() };
        let mut columns = complete(&self.columns, table.columns, geometry.counts());
        let scalars = complete(&self.scalars, scalars, [1, 0]);
        note_changes(&mut plan, &mut newest.attributes, columns.iter().chain(&scalars))?;
        for on in [Association::Points, Association::Cells] {
            let vector = columns.iter_mut().find(|own| {
                own.column.is_vector && own.column.on == on && Some(&own.column.name) != self.owner.as_ref()
            });
            if let Some(attributes) = vector.and_then(|vector| vector.attributes.as_mut()) {
                // VTK's filters use this array unless they are told another.
                attributes.insert("Attribute".into(), "Vectors".into());
            }
        }
        let columns = Vec::from_iter(self.names(&self.columns).into_iter().zip(columns));
        match &*geometry {
            Geometry::Image(own) => self.plan_columns(&mut plan, columns, Some(image::sides(own)))?,
            Geometry::Unstructured { points, cells } => {
                let last = self.newest.offsets.map(|offsets| (&*self.newest.geometry, offsets));
                newest.offsets = Some(unstructured::plan(&mut plan, points, cells, last)?);
                self.plan_columns(&mut plan, columns, None)?;
            }
            Geometry::Levels { levels, axes, .. } => {
                newest.spacings = amr::spacings_with(&newest.spacings, levels).unwrap_or_default();
                amr::plan(&mut plan, &newest.spacings, levels, &columns, *axes < 3)?;
            }
        }
        for (name, scalar) in self.names(&self.scalars).into_iter().zip(scalars) {
            plan.add_to_steps(&format!("FieldDataSizes/{name}"), &[2], &[1, scalar.column.components])?;
            let offset = plan.add_column(&format!("FieldData/{name}"), &[], scalar)?;
            plan.add_to_steps(&format!("FieldDataOffsets/{name}"), &[], &[offset])?;
        }
        let time = NewRows::new(&self.root, TIMES, &[], ElementType::F64, time.to_le_bytes().to_vec())?;
        // The spare is counted twice. `append` reserves it again with the time, after a flush that may have used one up.
        let spares = 2 + newest.spacings.len() - self.newest.spacings.len();
        let bytes: u64 = plan.additions.iter().chain([&time]).map(NewRows::most_bytes).sum();
        self.reserve(bytes + spares as u64 * SPARE_BYTES)?;
        Ok(Prepared { additions: plan.additions, time, newest })
    }

    pub fn append(&mut self, step: Prepared) -> anyhow::Result<()> {
        self.is_whole = false;
        for (number, spacing) in step.newest.spacings.iter().enumerate().skip(self.newest.spacings.len()) {
            amr::create_level(&self.root, number, *spacing)?;
        }
        let written = step.additions.into_iter().map(|rows| rows.write(&self.root));
        let datasets = written.collect::<Result<Vec<_>>>()?;
        self.file.flush()?;
        drop(datasets);
        // A flush may cut the file back to what HDF5 uses.
        self.reserve(step.time.most_bytes() + SPARE_BYTES)?;
        self.steps += 1;
        self.newest = step.newest;
        if matches!(*self.newest.geometry, Geometry::Image(_)) && self.steps == 2 {
            self.root.unlink("PointData")?;
            self.file.relink(SERIES_GROUP, "/VTKHDF/PointData")?;
        }
        let _times = step.time.write(&self.root)?;
        self.root.group("Steps")?.attr("NSteps")?.write_scalar(&(self.steps as i64))?;
        self.file.flush()?;
        self.is_whole = true;
        self.disk.has_step = true;
        Ok(self.disk.handle.set_len(self.file.size())?)
    }

    fn has_columns_of(&self, table: &Table) -> bool {
        self.owner == table.owner && table.columns.iter().all(|own| self.columns.contains(&own.column))
    }

    /// The size that HDF5 gives includes what it has allocated and not yet written.
    fn reserve(&self, bytes: u64) -> std::io::Result<()> {
        disk_space::reserve(&self.disk.handle, self.file.size(), bytes)
    }

    /// Plans the values on the points and the cells. A step of an image is one row, which has these sides.
    fn plan_columns(
        &self,
        plan: &mut Plan,
        columns: Vec<(String, Values)>,
        sides: Option<Vec<usize>>,
    ) -> Result<()> {
        let uses_series_group = sides.is_some() && self.steps < 2;
        for (name, values) in columns {
            let Column { on, components, is_static, .. } = values.column;
            let data = if on == Association::Cells { "CellData" } else { "PointData" };
            let row = Vec::from_iter(
                sides.iter().flatten().copied().chain((components != 1).then_some(components)),
            );
            if uses_series_group && self.steps == 0 {
                plan.add_column(&format!("{data}/{name}"), &row[1..], values.clone())?;
            }
            let group = if uses_series_group { SERIES_GROUP } else { data };
            let first_bytes = self.first_points * components * values.column.element.size();
            let is_stored = is_static
                && self.steps > 0
                && values.attributes.is_some()
                && values.bytes.len() == first_bytes;
            let offset =
                if is_stored { 0 } else { plan.add_column(&format!("{group}/{name}"), &row, values)? };
            plan.add_to_steps(&format!("{data}Offsets/{name}"), &[], &[offset])?;
        }
        Ok(())
    }

    /// Returns the columns and the scalars of one of an image's steps, with the attributes of its first step.
    fn read_image_step(&self, step: usize) -> Result<(Vec<Values>, Vec<Values>)> {
        let read = |group: &str, offsets: &str, columns: &[Column], rows: fn(&Column) -> usize| {
            let each = self.names(columns).into_iter().zip(columns).map(|(name, column)| {
                let offsets = self.root.dataset(&format!("Steps/{offsets}/{name}"))?;
                let first = offsets.read_slice_1d::<i64, _>(step..step + 1)?[0] as usize;
                let dataset = self.root.dataset(&format!("{group}/{name}"))?;
                let bytes = new_rows::read(&dataset, &column.element, first..first + rows(column))?;
                Ok(Values {
                    column: column.clone(),
                    bytes,
                    attributes: self.first_attributes.get(&column.name).cloned(),
                })
            });
            each.collect::<Result<Vec<_>>>()
        };
        let group = if self.steps < 2 { SERIES_GROUP } else { "PointData" };
        let columns = read(group, "PointDataOffsets", &self.columns, |_| 1)?;
        Ok((columns, read("FieldData", "FieldDataOffsets", &self.scalars, |column| column.components)?))
    }

    /// Returns a distinct dataset name for each column. A mesh's fields have their own names, and VTKHDF allows neither
    /// `/` nor `.` in a name.
    fn names(&self, columns: &[Column]) -> Vec<String> {
        let prefix = self.owner.as_ref().map(|owner| format!("{owner}/")).unwrap_or_default();
        columns.iter().fold(Vec::new(), |mut names, column| {
            let mut name = column.name.strip_prefix(&prefix).unwrap_or(&column.name).replace(['/', '.'], "_");
            while names.contains(&name) {
                name.push('_');
            }
            names.push(name);
            names
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.is_whole {
            // This frees the space of a step that was prepared and never written. A file that stays too long is readable.
            _ = self.disk.handle.set_len(self.file.size());
        } else {
            // Closing would flush half a step. HDF5 never closes a file that still has a handle, even at exit.
            std::mem::forget(self.file.clone());
        }
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        if !self.has_step {
            // The error that led here is the one to report.
            _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Plans a line for each attribute that differs from the known ones, and brings those up to date.
fn note_changes<'a>(
    plan: &mut Plan,
    known: &mut BTreeMap<String, Attributes>,
    columns: impl Iterator<Item = &'a Values>,
) -> Result<()> {
    let mut lines = String::new();
    for (name, attributes) in columns.filter_map(|own| Some((&own.column.name, own.attributes.as_ref()?))) {
        let Some(old) = known.insert(name.clone(), attributes.clone()) else { continue };
        // They are compared as JSON, in which NaN equals itself.
        for (key, value) in attributes.iter().map(|(key, value)| (key, attributes::to_json(value))) {
            if old.get(key).map(attributes::to_json).as_ref() != Some(&value) {
                lines += &format!(
                    "{}\n",
                    json!({"step": plan.steps, "variable": name, "attribute": key, "value": value})
                );
            }
        }
    }
    if !lines.is_empty() {
        plan.add(CHANGES, &[], lines.as_bytes())?;
    }
    Ok(())
}
