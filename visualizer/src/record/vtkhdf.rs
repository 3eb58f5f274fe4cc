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

use std::path::{Path, PathBuf};

use hdf5_metno::types::FixedAscii;
use hdf5_metno::{File, Group, Result};
use slabwire::{Element, ElementType};

use super::disk_space;
use super::new_rows::NewRows;
use super::table::{Column, Mesh, Table, complete};

const SERIES_GROUP: &str = "/Series";
const TIMES: &str = "Steps/Values";

/// The disk space for what no dataset accounts for: the groups, and the blocks from which HDF5 hands out small pieces.
const SPARE_BYTES: u64 = 32 << 10;

/// VTK's cell types for 0 to 3 axes, and the order of their corners, with x in the lowest bit.
const CELL_TYPES: [u8; 4] = [1, 3, 9, 12];
const CORNERS: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

pub struct Recording {
    pub path: PathBuf,
    disk: DiskFile,
    file: File,
    root: Group,
    mesh: Mesh,
    pub columns: Vec<Column>,
    pub scalars: Vec<Column>,
    steps: i64,
    /// Where the newest geometry starts: its part, points, cells and connectivity.
    geometry: Option<[usize; 4]>,
    /// Whether HDF5 holds no part of an unfinished step.
    is_whole: bool,
}

/// A step that has its disk space reserved, and has not been written.
pub struct Prepared {
    additions: Vec<NewRows>,
    time: NewRows,
    geometry: Option<[usize; 4]>,
}

/// The same file, opened without HDF5. It is removed if it never got a whole step, since VTK could not read it.
struct DiskFile {
    path: PathBuf,
    handle: std::fs::File,
    has_step: bool,
}

/// Collects what a step adds to the datasets.
struct Plan<'a> {
    root: &'a Group,
    additions: Vec<NewRows>,
}

type Columns<'a> = &'a [(Column, Vec<u8>)];

impl Recording {
    pub fn create(path: &Path, table: &Table, scalars: Columns) -> anyhow::Result<Self> {
        let disk =
            DiskFile { path: path.to_owned(), handle: std::fs::File::create_new(path)?, has_step: false };
        // HDF5 empties the file again. This only gives a plain error in place of its obscure one.
        disk_space::reserve(&disk.handle, 0, SPARE_BYTES)?;
        let file = File::create(path)?;
        disk_space::reserve(&disk.handle, disk.handle.metadata()?.len(), SPARE_BYTES)?;
        let root = file.create_group("VTKHDF")?;
        root.new_attr_builder().with_data(&[2i64, 2]).create("Version")?;
        // The count and the times' header are made one after the other, so that HDF5 flushes both in one write.
        root.create_group("Steps")?.new_attr::<i64>().create("NSteps")?.write_scalar(&0)?;
        NewRows::new(&root, TIMES, &[], ElementType::F64, Vec::new())?.write(&root)?;
        if let Mesh::Image(axes) = &table.mesh {
            root.new_attr::<FixedAscii<9>>().create("Type")?.write_scalar(&ascii::<9>("ImageData")?)?;
            describe_image(&root, axes)?;
            file.create_group(SERIES_GROUP)?;
        } else {
            root.new_attr::<FixedAscii<16>>()
                .create("Type")?
                .write_scalar(&ascii::<16>("UnstructuredGrid")?)?;
        }
        for group in [
            "PointData",
            "FieldData",
            "Steps/PointDataOffsets",
            "Steps/FieldDataOffsets",
            "Steps/FieldDataSizes",
        ] {
            root.create_group(group)?;
        }
        let [columns, scalars] =
            [&table.columns, scalars].map(|own| own.iter().map(|(column, _)| column.clone()).collect());
        Ok(Self {
            path: path.to_owned(),
            disk,
            file,
            root,
            mesh: table.mesh.clone(),
            columns,
            scalars,
            steps: 0,
            geometry: None,
            is_whole: false,
        })
    }

    pub fn takes(&self, table: &Table) -> bool {
        self.mesh == table.mesh && table.columns.iter().all(|(column, _)| self.columns.contains(column))
    }

    /// Works out what the step adds, and reserves the disk space for it. If that fails, the file is as it was.
    pub fn prepare(
        &self,
        table: Table,
        scalars: Vec<(Column, Vec<u8>)>,
        time: f64,
    ) -> anyhow::Result<Prepared> {
        let mut plan = Plan { root: &self.root, additions: Vec::new() };
        let image = match &self.mesh {
            Mesh::Image(axes) => {
                Some(order(axes).iter().rev().map(|&axis| axes[axis].2).filter(|&count| count > 1).collect())
            }
            _ => None,
        };
        let image = image.map(|sides: Vec<_>| if sides.is_empty() { vec![1] } else { sides });
        let geometry = image.is_none().then(|| self.plan_geometry(&table, &mut plan)).transpose()?;
        let columns = complete(&self.columns, table.columns, table.points);
        let uses_series_group = image.is_some() && self.steps < 2;
        for (name, (column, bytes)) in names(&columns).iter().zip(columns) {
            let row = Vec::from_iter(
                image.iter().flatten().copied().chain((column.components != 1).then_some(column.components)),
            );
            if uses_series_group && self.steps == 0 {
                plan.add_column(&format!("PointData/{name}"), &column, &row[1..], bytes.clone())?;
            }
            let group = if uses_series_group { SERIES_GROUP } else { "PointData" };
            let offset = if column.is_static && self.steps > 0 {
                0
            } else {
                plan.add_column(&format!("{group}/{name}"), &column, &row, bytes)?
            };
            plan.add(&format!("Steps/PointDataOffsets/{name}"), &[], &[offset as i64])?;
        }
        let scalars = complete(&self.scalars, scalars, 1);
        for (name, (column, bytes)) in names(&scalars).iter().zip(scalars) {
            let offset = plan.add_column(&format!("FieldData/{name}"), &column, &[], bytes)?;
            plan.add(&format!("Steps/FieldDataOffsets/{name}"), &[], &[offset as i64])?;
            plan.add(&format!("Steps/FieldDataSizes/{name}"), &[2], &[1, column.components as i64])?;
        }
        let time = NewRows::new(&self.root, TIMES, &[], ElementType::F64, time.to_le_bytes().to_vec())?;
        // The spare is counted twice. `append` reserves it again with the time, after a flush that may have used one up.
        let bytes: u64 = plan.additions.iter().chain([&time]).map(NewRows::most_bytes).sum();
        self.reserve(bytes + 2 * SPARE_BYTES)?;
        Ok(Prepared { additions: plan.additions, time, geometry })
    }

    pub fn append(&mut self, step: Prepared) -> anyhow::Result<()> {
        self.is_whole = false;
        let written = step.additions.into_iter().map(|rows| rows.write(&self.root));
        let datasets = written.collect::<Result<Vec<_>>>()?;
        self.file.flush()?;
        drop(datasets);
        // A flush may cut the file back to what HDF5 uses.
        self.reserve(step.time.most_bytes() + SPARE_BYTES)?;
        self.steps += 1;
        self.geometry = step.geometry;
        if matches!(self.mesh, Mesh::Image(_)) && self.steps == 2 {
            self.root.unlink("PointData")?;
            self.file.relink(SERIES_GROUP, "/VTKHDF/PointData")?;
        }
        let _times = step.time.write(&self.root)?;
        self.root.group("Steps")?.attr("NSteps")?.write_scalar(&self.steps)?;
        self.file.flush()?;
        self.is_whole = true;
        self.disk.has_step = true;
        Ok(self.disk.handle.set_len(self.file.size())?)
    }

    /// The size that HDF5 gives includes what it has allocated and not yet written.
    fn reserve(&self, bytes: u64) -> std::io::Result<()> {
        disk_space::reserve(&self.disk.handle, self.file.size(), bytes)
    }

    /// Plans the step's points and cells. Those of a grid are written once, and every step refers to them.
    fn plan_geometry(&self, table: &Table, plan: &mut Plan) -> Result<[usize; 4]> {
        let [part, points, cells, connectivity] = match (self.geometry, &self.mesh) {
            (Some(known), Mesh::Stretched(_)) => known,
            (_, Mesh::Stretched([z, y, x])) => {
                let points = z
                    .iter()
                    .flat_map(|&z| y.iter().flat_map(move |&y| x.iter().flat_map(move |&x| [x, y, z])));
                let (axes, corners) = cells([x.len(), y.len(), z.len()]);
                plan.add_geometry(&Vec::from_iter(points), axes, &corners)?
            }
            _ => {
                let along_x = || (0..table.points).flat_map(|row| [row as f64, 0.0, 0.0]).collect();
                plan.add_geometry(
                    &table.positions.clone().unwrap_or_else(along_x),
                    0,
                    &Vec::from_iter(0..table.points as i64),
                )?
            }
        };
        for (name, value) in [("PartOffsets", part), ("NumberOfParts", 1), ("PointOffsets", points)] {
            plan.add(&format!("Steps/{name}"), &[], &[value as i64])?;
        }
        plan.add("Steps/CellOffsets", &[1], &[cells as i64])?;
        plan.add("Steps/ConnectivityIdOffsets", &[1], &[connectivity as i64])?;
        Ok([part, points, cells, connectivity])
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

impl Plan<'_> {
    fn add_geometry(&mut self, points: &[f64], axes: usize, corners: &[i64]) -> Result<[usize; 4]> {
        let cells = corners.len() >> axes;
        self.add("NumberOfCells", &[], &[cells as i64])?;
        self.add("NumberOfConnectivityIds", &[], &[corners.len() as i64])?;
        self.add("Offsets", &[], &Vec::from_iter((0..=cells as i64).map(|cell| cell << axes)))?;
        Ok([
            self.add("NumberOfPoints", &[], &[points.len() as i64 / 3])?,
            self.add("Points", &[3], points)?,
            self.add("Types", &[], &vec![CELL_TYPES[axes]; cells])?,
            self.add("Connectivity", &[], corners)?,
        ])
    }

    fn add_column(&mut self, path: &str, column: &Column, row: &[usize], bytes: Vec<u8>) -> Result<usize> {
        let mut rows = NewRows::new(self.root, path, row, column.element.clone(), bytes)?;
        rows.attributes.push(("variable", column.name.clone()));
        rows.attributes.extend(column.units.clone().map(|units| ("units", units)));
        Ok(self.push(rows))
    }

    /// Adds rows of this shape to a dataset. Returns where they start.
    fn add<T: Element + bytemuck::Pod>(&mut self, path: &str, row: &[usize], values: &[T]) -> Result<usize> {
        let bytes = bytemuck::cast_slice(values).to_vec();
        Ok(self.push(NewRows::new(self.root, path, row, T::TYPE, bytes)?))
    }

    fn push(&mut self, rows: NewRows) -> usize {
        let first = rows.first();
        self.additions.push(rows);
        first
    }
}

fn ascii<const N: usize>(text: &str) -> Result<FixedAscii<N>> {
    FixedAscii::from_ascii(text).map_err(|error| error.to_string().into())
}

/// Returns the order of the image's axes, with the fastest first. VTK wants the axes that have one point last.
fn order(axes: &[(f64, f64, usize); 3]) -> [usize; 3] {
    let mut order = [2, 1, 0];
    order.sort_by_key(|&axis| axes[axis].2 == 1);
    order
}

/// Writes an image's attributes. The variable's last axis is x, and `Direction` turns each of the image's axes the
/// right way.
fn describe_image(root: &Group, axes: &[(f64, f64, usize); 3]) -> Result<()> {
    let order = order(axes);
    let extent = order.map(|axis| [0, axes[axis].2 as i64 - 1]);
    let direction =
        [2, 1, 0].map(|world| order.map(|axis| if axis == world { axes[axis].1.signum() } else { 0.0 }));
    root.new_attr_builder().with_data(extent.as_flattened()).create("WholeExtent")?;
    root.new_attr_builder().with_data(&[2, 1, 0].map(|axis| axes[axis].0)).create("Origin")?;
    root.new_attr_builder().with_data(&order.map(|axis| axes[axis].1.abs())).create("Spacing")?;
    root.new_attr_builder().with_data(direction.as_flattened()).create("Direction").map(drop)
}

/// Returns the number of axes that have several points, and the corners of every cell. `counts` has x first.
fn cells(counts: [usize; 3]) -> (usize, Vec<i64>) {
    let strides = [1, counts[0], counts[0] * counts[1]];
    let long = Vec::from_iter((0..3).filter(|&axis| counts[axis] > 1));
    let is_first_corner =
        |point: &usize| long.iter().all(|&axis| point / strides[axis] % counts[axis] + 1 < counts[axis]);
    let reach = |corner: &usize| {
        long.iter().enumerate().map(|(bit, &axis)| (corner >> bit & 1) * strides[axis]).sum::<usize>()
    };
    let reaches = Vec::from_iter(CORNERS[..1 << long.len()].iter().map(reach));
    let firsts = (0..counts.iter().product()).filter(is_first_corner);
    (long.len(), firsts.flat_map(|first| reaches.iter().map(move |reach| (first + reach) as i64)).collect())
}

/// Returns a distinct dataset name for each column. VTKHDF allows neither `/` nor `.` in a name.
fn names(columns: Columns) -> Vec<String> {
    columns.iter().fold(Vec::new(), |mut names, (column, _)| {
        let mut name = column.name.replace(['/', '.'], "_");
        while names.contains(&name) {
            name.push('_');
        }
        names.push(name);
        names
    })
}
