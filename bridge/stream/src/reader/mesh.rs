//! A mesh as a reader gets it: the pieces joined, and their nodes renumbered.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::mesh::answer::{self, AnsweredPiece};
use slabwire_data::mesh::{Association, CellType, names};
use slabwire_data::numbers::each;
use slabwire_data::{ElementType, Error, Result, Variable};

use super::array::Array;
use super::mesh_inquiry::{Answers, MeshInquiry};

/// The selected part of a mesh, with the pieces of all ranks joined. Its arrays belong to the caller.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mesh {
    /// A row of coordinates for each point.
    pub points: Array,
    /// For each type, a row of `i64` for each cell, which count the rows of `points`. Particles have no cells.
    pub cells: BTreeMap<CellType, Array>,
    /// Each point's id as an `i64`, if the writer gave any. Points with the same id have been merged.
    pub global_ids: Option<Array>,
    /// The fields that have a row for each point.
    pub point_data: BTreeMap<String, Array>,
    /// The fields that have a row for each cell, in the order of `cells`.
    pub cell_data: BTreeMap<String, Array>,
    /// The corners of the box around the whole mesh, if they were asked for.
    #[doc(hidden)]
    pub bounds: Option<[[f64; 3]; 2]>,
}

/// All that has come of a mesh. Joining it takes a while, so that is left to the user's thread.
#[derive(Debug)]
pub struct MeshPieces {
    pub(super) inquiry: Arc<MeshInquiry>,
    pub(super) answers: Arc<Answers>,
    /// The earlier answers that have what these leave out.
    pub(super) geometry: Option<Arc<Answers>>,
}

/// Where a point or a cell of the joined mesh comes from: its piece, and its row there.
type Origin = (u32, u32);

impl Mesh {
    /// Its arrays, each with the last part of its variable's name.
    #[doc(hidden)]
    pub fn into_arrays(self) -> Vec<(String, Array)> {
        let mut arrays = vec![(names::POINTS.to_owned(), self.points)];
        arrays.extend(self.cells.into_iter().map(|(cell_type, nodes)| (names::cells(cell_type), nodes)));
        arrays.extend(self.global_ids.map(|ids| (names::GLOBAL_IDS.to_owned(), ids)));
        arrays.extend(self.point_data.into_iter().chain(self.cell_data));
        arrays
    }
}

impl MeshPieces {
    pub fn join(&self) -> Result<Mesh> {
        let inquiry = &*self.inquiry;
        let pieces = self.pieces().ok_or_else(|| {
            Error::Network(format!(
                "the writer has sent faulty pieces of {:?}; check that its spool is whole",
                inquiry.points.name
            ))
        })?;
        let (points, numbers) = number_points(&pieces, inquiry.has_global_ids)?;

        let mut cell_types =
            BTreeSet::from_iter(pieces.iter().flat_map(|piece| &piece.cell_counts).map(|(own, _)| *own));
        cell_types
            .extend(inquiry.cell_types.iter().filter(|own| !inquiry.is_surface() || own.faces().is_empty()));
        let mut cells = BTreeMap::new();
        let mut cell_origins = Vec::new();
        for cell_type in cell_types {
            let (mut nodes, mut origins) = cells_of(cell_type, &pieces, &numbers, inquiry.first_node)?;
            if inquiry.is_surface() && inquiry.has_global_ids {
                drop_shared_faces(cell_type, &mut nodes, &mut origins)?;
            }
            let mut array = Array::fresh(ElementType::I64, vec![origins.len(), cell_type.nodes()])?;
            array.bytes_mut().copy_from_slice(bytemuck::cast_slice(&nodes));
            cells.insert(cell_type, array);
            allocation::reserve(&mut cell_origins, origins.len(), Purpose::Array)?;
            cell_origins.append(&mut origins);
        }

        let ids = || gather(ElementType::I64, &[], &points, |piece| pieces[piece].global_ids);
        let (element, row) = form(&inquiry.points);
        let mut mesh = Mesh {
            points: gather(element, row, &points, |piece| pieces[piece].points)?,
            cells,
            global_ids: inquiry.has_global_ids.then(ids).transpose()?,
            point_data: BTreeMap::new(),
            cell_data: BTreeMap::new(),
            bounds: pieces
                .iter()
                .filter_map(|piece| piece.bounds)
                .filter(|[low, high]| low[0] <= high[0])
                .reduce(|a, b| {
                    [
                        std::array::from_fn(|axis| a[0][axis].min(b[0][axis])),
                        std::array::from_fn(|axis| a[1][axis].max(b[1][axis])),
                    ]
                }),
        };
        for (place, (name, on, variable)) in inquiry.fields.iter().enumerate() {
            let (fields, origins) = match on {
                Association::Points => (&mut mesh.point_data, &points),
                Association::Cells => (&mut mesh.cell_data, &cell_origins),
            };
            let (element, row) = form(variable);
            fields.insert(name.clone(), gather(element, row, origins, |piece| pieces[piece].fields[place])?);
        }
        Ok(mesh)
    }

    /// Reads the pieces, and checks that all their parts have the right lengths.
    fn pieces(&self) -> Option<Vec<AnsweredPiece<'_>>> {
        let mut pieces = read(&self.answers)?;
        if let Some(geometry) = &self.geometry {
            let earlier = read(geometry).filter(|earlier| earlier.len() == pieces.len())?;
            for (piece, earlier) in pieces.iter_mut().zip(earlier) {
                piece.nodes = earlier.nodes;
                piece.global_ids = earlier.global_ids;
                if !self.inquiry.is_moved() {
                    piece.points = earlier.points;
                    piece.bounds = earlier.bounds;
                }
            }
        }
        pieces.iter().all(|piece| self.is_sound(piece)).then_some(pieces)
    }

    fn is_sound(&self, piece: &AnsweredPiece) -> bool {
        let has_rows = |bytes: &[u8], variable: &Variable, count: usize| {
            let (element, row) = form(variable);
            (element.size() * row.iter().product::<usize>()).checked_mul(count) == Some(bytes.len())
        };
        let cells = piece.cell_counts.iter().map(|(_, count)| count).sum();
        let nodes: usize = piece.cell_counts.iter().map(|(cell_type, count)| cell_type.nodes() * count).sum();
        let mut fields = self.inquiry.fields.iter().zip(&piece.fields);
        piece.nodes.len() == 4 * nodes
            && each::<u32>(piece.nodes).all(|node| (node as usize) < piece.point_count)
            && (!self.inquiry.has_global_ids || piece.global_ids.len() == 8 * piece.point_count)
            && has_rows(piece.points, &self.inquiry.points, piece.point_count)
            && (piece.point_count == 0 || !piece.points.is_empty())
            && fields.all(|((_, on, variable), bytes)| {
                has_rows(bytes, variable, if *on == Association::Points { piece.point_count } else { cells })
            })
    }
}

fn read(answers: &Answers) -> Option<Vec<AnsweredPiece<'_>>> {
    let each_rank = answers.bytes.iter().map(|bytes| answer::read(bytes, answers.fields));
    Some(each_rank.collect::<Option<Vec<_>>>()?.concat())
}

/// A variable's element type, and the shape of one row.
fn form(variable: &Variable) -> (ElementType, &[usize]) {
    (variable.element_type().clone(), &variable.shape()[1..])
}

/// Returns where each point of the joined mesh comes from, and for each piece the new numbers of its points. Of the points
/// with one id, the lowest rank's is kept.
fn number_points(pieces: &[AnsweredPiece], has_ids: bool) -> Result<(Vec<Origin>, Vec<Vec<i64>>)> {
    let mut origins =
        allocation::with_capacity(pieces.iter().map(|piece| piece.point_count).sum(), Purpose::Array)?;
    let mut by_id = HashMap::new();
    let mut numbers = Vec::new();
    for (place, piece) in pieces.iter().enumerate() {
        let mut own = allocation::with_capacity(piece.point_count, Purpose::Array)?;
        let mut ids = each::<i64>(piece.global_ids).filter(|_| has_ids);
        for row in 0..piece.point_count {
            let mut number = origins.len();
            if let Some(id) = ids.next() {
                allocation::reserve_entry(&mut by_id, Purpose::Array)?;
                number = *by_id.entry(id).or_insert(number);
            }
            if number == origins.len() {
                origins.push((place as u32, row as u32));
            }
            own.push(number as i64);
        }
        numbers.push(own);
    }
    Ok((origins, numbers))
}

/// Returns the nodes of all cells of one type, and where each cell comes from.
fn cells_of(
    wanted: CellType,
    pieces: &[AnsweredPiece],
    numbers: &[Vec<i64>],
    first_node: u32,
) -> Result<(Vec<i64>, Vec<Origin>)> {
    let mut nodes = Vec::new();
    let mut origins = Vec::new();
    for (place, (piece, numbers)) in pieces.iter().zip(numbers).enumerate() {
        let mut rest = piece.nodes;
        let mut first_row = 0;
        for &(cell_type, count) in &piece.cell_counts {
            let own;
            (own, rest) = rest.split_at(4 * count * cell_type.nodes());
            if cell_type == wanted {
                allocation::reserve(&mut nodes, own.len() / 4, Purpose::Array)?;
                allocation::reserve(&mut origins, count, Purpose::Array)?;
                nodes.extend(each::<u32>(own).map(|node| numbers[node as usize] + i64::from(first_node)));
                origins.extend((first_row..first_row + count).map(|row| (place as u32, row as u32)));
            }
            first_row += count;
        }
    }
    Ok((nodes, origins))
}

/// A face that two pieces have sent lies between them, and is no part of the outer surface.
fn drop_shared_faces(cell_type: CellType, nodes: &mut Vec<i64>, origins: &mut Vec<Origin>) -> Result<()> {
    if ![CellType::Triangle, CellType::Quad].contains(&cell_type) {
        return Ok(());
    }
    let width = cell_type.nodes();
    let mut keys = allocation::with_capacity(origins.len(), Purpose::Array)?;
    for (cell, corners) in nodes.chunks_exact(width).enumerate() {
        let mut key = [i64::MAX; 4];
        key[..width].copy_from_slice(corners);
        key.sort_unstable();
        keys.push((key, cell));
    }
    keys.sort_unstable();
    let mut is_shared = allocation::zeroed(origins.len(), Purpose::Array)?;
    for same in keys
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|same| origins[same[0].1].0 != origins[same[same.len() - 1].1].0)
    {
        same.iter().for_each(|(_, cell)| is_shared[*cell] = true);
    }
    let mut places = 0..;
    nodes.retain(|_| places.next().is_some_and(|place| !is_shared[place / width]));
    let mut cells = is_shared.into_iter();
    origins.retain(|_| cells.next() == Some(false));
    Ok(())
}

fn gather<'a>(
    element: ElementType,
    row: &[usize],
    origins: &[Origin],
    rows_of: impl Fn(usize) -> &'a [u8],
) -> Result<Array> {
    let size = element.size() * row.iter().product::<usize>();
    let mut array = Array::fresh(element, [&[origins.len()], row].concat())?;
    for (target, &(piece, row)) in array.bytes_mut().chunks_exact_mut(size.max(1)).zip(origins) {
        target.copy_from_slice(&rows_of(piece as usize)[row as usize * size..][..size]);
    }
    Ok(array)
}
