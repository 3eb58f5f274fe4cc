//! A reader's question about a mesh, and a writer rank's answer to it. The bytes of an answer are part of the wire.
//!
//! An answer is a row of sections, each a length (u64) and that many bytes. A piece has five, and one for each field:
//! its counts (u64), its bounds (f64), its cells' nodes (u32), its global ids (i64), its points, and the fields' rows.
//! The counts are that of its points, and then a type and a count for each list of cells.
//! What the reader already has is left empty, and a piece of which nothing is taken is left out.

use std::collections::VecDeque;
use std::sync::Arc;

use super::extraction::{self, Taken};
use super::stored::{self, Rows};
use super::{Association, CellType, Portion, names};
use crate::allocation::Purpose::Array;
use crate::allocation::reserve;
use crate::manifest::{Blocks, Layout};
use crate::numbers::each;
use crate::{Result, with_number_type};

/// A rank remembers what was taken of static meshes for this many questions, within this many bytes.
const MAX_REMEMBERED: (usize, usize) = (32, 64 << 20);

#[derive(Debug, Clone, PartialEq)]
pub struct MeshQuestion {
    pub mesh: String,
    pub portion: Portion,
    /// The fields to send come first, and then any others that conditions name.
    pub fields: Vec<(String, Association)>,
    pub sent_fields: usize,
    /// The mesh is static, but this step has new positions for its points.
    pub is_moved: bool,
    pub is_particles: bool,
    /// The reader has this portion's cells from an earlier answer, and its points too unless they have moved.
    pub has_geometry: bool,
}

/// One piece in an answer.
#[derive(Debug, Clone)]
pub struct AnsweredPiece<'a> {
    pub point_count: usize,
    pub cell_counts: Vec<(CellType, usize)>,
    pub bounds: Option<[[f64; 3]; 2]>,
    pub nodes: &'a [u8],
    pub global_ids: &'a [u8],
    pub points: &'a [u8],
    pub fields: Vec<&'a [u8]>,
}

/// What was taken of static meshes, so that later steps only need their rows picked. The newest is last.
#[derive(Debug, Default)]
pub struct Remembered(VecDeque<(String, Portion, Arc<Vec<Taken>>)>);

impl MeshQuestion {
    /// Whether every step of a static mesh gives the same cells.
    pub fn has_lasting_cells(&self) -> bool {
        self.portion.conditions.is_empty() && !(self.is_moved && self.portion.depends_on_positions())
    }

    /// Whether a peer's question is one that a reader could have made.
    pub fn is_sound(&self) -> bool {
        let is_listed = |name: &String| self.fields.iter().any(|(field, _)| field == name);
        self.sent_fields <= self.fields.len()
            && self.portion.conditions.iter().all(|(name, _)| is_listed(name))
    }

    /// The names of the variables that the answer is made from.
    pub fn variables(&self) -> Vec<String> {
        let geometry = [names::PIECES, names::POINTS, names::MOVED_POINTS, names::GLOBAL_IDS, names::GHOSTS];
        let parts =
            geometry.into_iter().map(String::from).chain(CellType::ALL.iter().copied().map(names::cells));
        let parts = parts.chain(self.fields.iter().map(|(field, _)| field.clone()));
        parts.map(|part| names::of(&self.mesh, &part)).collect()
    }

    pub fn answer<'a>(
        &'a self,
        layout: &'a Layout,
        blocks: Blocks<'a>,
        remembered: &mut Remembered,
    ) -> Result<Vec<u8>> {
        let pieces =
            stored::pieces(&self.mesh, &self.fields, self.is_moved, self.is_particles, layout, blocks)?;
        let known = remembered.find(self).filter(|taken| self.has_geometry && taken.len() == pieces.len());
        let (taken, nodes) = match known {
            Some(taken) => (taken, Vec::new()),
            None => {
                let extracted = pieces.iter().map(|piece| extraction::extract(piece, &self.portion));
                let (taken, nodes) = extracted.collect::<Result<(Vec<_>, Vec<_>)>>()?;
                (Arc::new(taken), nodes)
            }
        };
        if self.has_lasting_cells() && layout.statics.contains_key(&names::of(&self.mesh, names::PIECES)) {
            remembered.add(self, &taken);
        }
        let needs_points = self.is_moved || !self.has_geometry;
        let mut answer = Answer(Vec::new());
        for (place, (piece, taken)) in pieces.iter().zip(&*taken).enumerate() {
            let point_count = taken.points.as_ref().map_or(piece.point_count, Vec::len);
            if point_count == 0 && !self.portion.has_bounds {
                continue;
            }
            let cell_counts =
                taken.cell_counts.iter().flat_map(|&(cell_type, count)| [cell_type as u64, count as u64]);
            answer.add(&Vec::from_iter([point_count as u64].into_iter().chain(cell_counts)))?;
            answer.add(
                (self.portion.has_bounds && needs_points).then(|| extraction::bounds(piece)).as_slice(),
            )?;
            answer.add(if self.has_geometry { &[][..] } else { &nodes[place] })?;
            answer.add_ids(piece.global_ids.filter(|_| !self.has_geometry), &taken.points)?;
            answer.add_rows(Some(piece.points).filter(|_| needs_points), &taken.points)?;
            for (field, _) in &self.fields[..self.sent_fields] {
                let (on, rows) = piece.fields[&**field];
                answer.add_rows(
                    Some(rows),
                    if on == Association::Points { &taken.points } else { &taken.cells },
                )?;
            }
        }
        Ok(answer.0)
    }
}

/// Reads an answer that has so many fields. It returns `None` if the bytes are not those of one.
pub fn read(mut answer: &[u8], fields: usize) -> Option<Vec<AnsweredPiece<'_>>> {
    let mut pieces = Vec::new();
    while !answer.is_empty() {
        let mut section = || {
            let (len, rest) = answer.split_first_chunk()?;
            let own;
            (own, answer) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
            Some(own)
        };
        let (point_count, cell_counts) = section()?.split_first_chunk()?;
        let cell_counts = each::<[u64; 2]>(cell_counts)
            .map(|[code, count]| Some((CellType::from_code(code)?, u32::try_from(count).ok()? as usize)));
        pieces.push(AnsweredPiece {
            point_count: u32::try_from(u64::from_le_bytes(*point_count)).ok()? as usize,
            cell_counts: cell_counts.collect::<Option<_>>()?,
            bounds: each(section()?).next(),
            nodes: section()?,
            global_ids: section()?,
            points: section()?,
            fields: (0..fields).map(|_| section()).collect::<Option<_>>()?,
        });
    }
    Some(pieces)
}

struct Answer(Vec<u8>);

impl Answer {
    fn begin(&mut self, len: usize) -> Result<()> {
        reserve(&mut self.0, 8 + len, Array)?;
        self.0.extend((len as u64).to_le_bytes());
        Ok(())
    }

    fn add<T: bytemuck::Pod>(&mut self, values: &[T]) -> Result<()> {
        self.begin(size_of_val(values))?;
        self.0.extend_from_slice(bytemuck::cast_slice(values));
        Ok(())
    }

    fn add_rows(&mut self, rows: Option<Rows>, taken: &Option<Vec<u32>>) -> Result<()> {
        let (Some(rows), Some(taken)) = (rows, taken) else {
            return self.add(rows.map_or(&[][..], |rows| rows.bytes));
        };
        let size = rows.row_bytes();
        self.begin(taken.len() * size)?;
        taken.iter().for_each(|&row| self.0.extend_from_slice(&rows.bytes[row as usize * size..][..size]));
        Ok(())
    }

    fn add_ids(&mut self, ids: Option<Rows>, taken: &Option<Vec<u32>>) -> Result<()> {
        let mut picked = Self(Vec::new());
        picked.add_rows(ids, taken)?;
        let Some(Rows { element, .. }) = ids else { return self.begin(0) };
        let picked = &picked.0[8..];
        self.begin(8 * picked.len() / element.size())?;
        with_number_type!(
            element,
            |T| self.0.extend(each::<T>(picked).flat_map(|id| (id as i64).to_le_bytes())),
            ()
        );
        Ok(())
    }
}

impl Remembered {
    fn find(&self, question: &MeshQuestion) -> Option<Arc<Vec<Taken>>> {
        let found =
            self.0.iter().find(|(mesh, portion, _)| (mesh, portion) == (&question.mesh, &question.portion));
        found.filter(|_| question.has_lasting_cells()).map(|(.., taken)| taken.clone())
    }

    fn add(&mut self, question: &MeshQuestion, taken: &Arc<Vec<Taken>>) {
        self.0.retain(|(mesh, portion, _)| (mesh, portion) != (&question.mesh, &question.portion));
        self.0.push_back((question.mesh.clone(), question.portion.clone(), taken.clone()));
        let bytes = |taken: &Taken| {
            4 * [&taken.points, &taken.cells].into_iter().flatten().map(Vec::len).sum::<usize>()
        };
        let total = |all: &VecDeque<(_, _, Arc<Vec<Taken>>)>| {
            all.iter().flat_map(|(.., taken)| &**taken).map(bytes).sum::<usize>()
        };
        while self.0.len() > MAX_REMEMBERED.0 || total(&self.0) > MAX_REMEMBERED.1 {
            self.0.pop_front();
        }
    }
}
