//! Finds the faces that belong to only one cell.

use super::CellType;
use crate::Result;
use crate::allocation::Purpose::Array;
use crate::allocation::{reserve, zeroed};

/// A face is named by its cell's place among all lists, times this, plus its own place in that cell.
const FACES: u32 = 8;

/// Some cells of one type.
#[derive(Debug)]
pub(super) struct CellList {
    pub cell_type: CellType,
    pub nodes: Vec<u32>,
    /// For each, the cell of the piece that it is, or is a face of.
    pub parents: Vec<u32>,
}

impl CellList {
    pub fn new(cell_type: CellType) -> Self {
        Self { cell_type, nodes: Vec::new(), parents: Vec::new() }
    }

    pub fn push(&mut self, parent: u32, nodes: impl ExactSizeIterator<Item = u32>) -> Result<()> {
        reserve(&mut self.nodes, nodes.len(), Array)?;
        reserve(&mut self.parents, 1, Array)?;
        self.nodes.extend(nodes);
        self.parents.push(parent);
        Ok(())
    }

    /// `is_kept` is given each cell's parent, in order.
    pub fn retain(&mut self, mut is_kept: impl FnMut(u32) -> bool) {
        let width = self.cell_type.nodes();
        let mut kept = 0;
        for cell in 0..self.parents.len() {
            if is_kept(self.parents[cell]) {
                self.parents[kept] = self.parents[cell];
                self.nodes.copy_within(cell * width..(cell + 1) * width, kept * width);
                kept += 1;
            }
        }
        self.parents.truncate(kept);
        self.nodes.truncate(kept * width);
    }
}

/// Replaces the solids by their outer faces. Other cells stay as they are.
///
/// The faces are sorted into a bucket for each point, by their lowest corner. So only a few need comparing with each other.
pub(super) fn outer_faces(lists: Vec<CellList>, point_count: usize) -> Result<Vec<CellList>> {
    let (solids, mut others): (Vec<_>, Vec<_>) =
        lists.into_iter().partition(|list| !list.cell_type.faces().is_empty());
    let mut ends = zeroed::<u32>(point_count, Array)?;
    for_each_face(&solids, |_, lowest| ends[lowest] += 1);
    let mut total = 0;
    // Each entry becomes the start of its bucket, and then moves to the end as the bucket fills.
    ends.iter_mut().for_each(|count| total += std::mem::replace(count, total));
    let mut buckets = zeroed::<u32>(total as usize, Array)?;
    for_each_face(&solids, |face, lowest| {
        buckets[ends[lowest] as usize] = face;
        ends[lowest] += 1;
    });

    let mut outer = Vec::new();
    let mut keys = Vec::new();
    let mut start = 0;
    for end in ends {
        let bucket = &buckets[std::mem::replace(&mut start, end as usize)..end as usize];
        keys.clear();
        reserve(&mut keys, bucket.len(), Array)?;
        keys.extend(bucket.iter().map(|&face| (key_of(find(&solids, face).1), face)));
        keys.sort_unstable();
        reserve(&mut outer, keys.len(), Array)?;
        outer.extend(keys.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1).map(|same| same[0].1));
    }
    outer.sort_unstable();
    let mut faces = [CellType::Triangle, CellType::Quad].map(CellList::new);
    for face in outer {
        let (parent, corners) = find(&solids, face);
        faces[corners.len() - 3].push(parent, corners)?;
    }
    others.extend(faces.into_iter().filter(|list| !list.parents.is_empty()));
    Ok(others)
}

/// Hands each face's name and lowest corner to `visit`.
fn for_each_face(solids: &[CellList], mut visit: impl FnMut(u32, usize)) {
    let mut cell = 0;
    for list in solids {
        let faces = list.cell_type.faces();
        for nodes in list.nodes.chunks_exact(list.cell_type.nodes()) {
            for (place, corners) in faces.iter().enumerate() {
                let lowest = corners.iter().fold(u32::MAX, |lowest, corner| lowest.min(nodes[*corner]));
                visit(cell * FACES + place as u32, lowest as usize);
            }
            cell += 1;
        }
    }
}

/// Returns a face's parent and corners.
fn find(solids: &[CellList], face: u32) -> (u32, impl ExactSizeIterator<Item = u32>) {
    let mut cell = (face / FACES) as usize;
    let mut list = 0;
    while cell >= solids[list].parents.len() {
        cell -= solids[list].parents.len();
        list += 1;
    }
    let CellList { cell_type, nodes, parents } = &solids[list];
    let nodes = &nodes[cell * cell_type.nodes()..];
    (parents[cell], cell_type.faces()[(face % FACES) as usize].iter().map(|corner| nodes[*corner]))
}

/// Two cells share a face if its keys are equal.
fn key_of(corners: impl Iterator<Item = u32>) -> u128 {
    let mut key = [u32::MAX; 4];
    key.iter_mut().zip(corners).for_each(|(part, corner)| *part = corner);
    key.sort_unstable();
    bytemuck::cast(key)
}
