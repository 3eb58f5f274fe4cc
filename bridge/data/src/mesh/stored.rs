//! The pieces that a rank holds of a mesh in one step. A replay holds those of all ranks.
//!
//! Their blocks may come from a spool or from plain calls of `append`, so nothing about them is taken on trust.

use std::collections::HashMap;

use super::piece::MAX_ITEMS;
use super::{Association, CellType, names};
use crate::manifest::{Arrangement, Blocks, Layout};
use crate::numbers::each;
use crate::{ElementType, Error, Result};

#[derive(Debug, Clone, Copy)]
pub(super) struct Rows<'a> {
    pub element: &'a ElementType,
    pub bytes: &'a [u8],
    /// The elements in each row.
    pub width: usize,
}

#[derive(Debug)]
pub(super) struct StoredPiece<'a> {
    pub point_count: usize,
    pub points: Rows<'a>,
    pub cells: Vec<(CellType, Rows<'a>)>,
    pub first_node: u64,
    /// Whether the mesh has no cells on any rank.
    pub is_particles: bool,
    pub global_ids: Option<Rows<'a>>,
    pub ghosts: Option<Rows<'a>>,
    pub fields: HashMap<&'a str, (Association, Rows<'a>)>,
}

/// Hands out each variable's blocks in the order of their rows.
struct Dealer<'a> {
    mesh: &'a str,
    layout: &'a Layout,
    blocks: Blocks<'a>,
    /// For each variable, the slots that are left, with the next one last.
    left: HashMap<String, Vec<usize>>,
}

impl Rows<'_> {
    const NONE: Rows<'static> = Rows { element: &ElementType::U32, bytes: &[], width: 1 };

    pub fn row_bytes(&self) -> usize {
        self.width * self.element.size()
    }

    pub fn len(&self) -> usize {
        self.bytes.len().checked_div(self.row_bytes()).unwrap_or(0)
    }
}

pub(super) fn pieces<'a>(
    mesh: &'a str,
    fields: &'a [(String, Association)],
    is_moved: bool,
    is_particles: bool,
    layout: &'a Layout,
    blocks: Blocks<'a>,
) -> Result<Vec<StoredPiece<'a>>> {
    let mut dealer = Dealer { mesh, layout, blocks, left: HashMap::new() };
    let attributes = layout.attributes.get(&names::of(mesh, names::PIECES));
    let first_node = attributes.and_then(|own| own.get(names::FIRST_NODE)?.numbers()?.first().copied());
    let mut pieces = Vec::new();
    while let Some(table) = dealer.next(names::PIECES) {
        let mut piece = StoredPiece {
            point_count: 0,
            points: Rows::NONE,
            cells: Vec::new(),
            first_node: first_node.unwrap_or(0.0) as u64,
            is_particles,
            global_ids: None,
            ghosts: None,
            fields: HashMap::new(),
        };
        for [code, count] in each::<[u64; 2]>(table.bytes) {
            let count = count as usize;
            match (code, CellType::from_code(code)) {
                (names::POINTS_CODE, _) => piece.point_count = count,
                (names::GHOSTS_CODE, _) => piece.ghosts = Some(dealer.take(names::GHOSTS, count)?),
                (_, Some(cell_type)) => {
                    piece.cells.push((cell_type, dealer.take(&names::cells(cell_type), count)?))
                }
                (_, None) => return Err(dealer.misfit(names::PIECES)),
            }
        }
        let points = piece.point_count;
        let cells = piece.cell_count();
        if points.max(cells) > MAX_ITEMS {
            return Err(dealer.misfit(names::PIECES));
        }
        piece.points = dealer.take(if is_moved { names::MOVED_POINTS } else { names::POINTS }, points)?;
        if dealer.variable(names::GLOBAL_IDS).is_some() {
            piece.global_ids = Some(dealer.take(names::GLOBAL_IDS, points)?);
        }
        for (field, on) in fields {
            let rows = dealer.take(field, if *on == Association::Points { points } else { cells })?;
            piece.fields.insert(field, (*on, rows));
        }
        pieces.push(piece);
    }
    Ok(pieces)
}

impl StoredPiece<'_> {
    pub fn cell_count(&self) -> usize {
        self.cells.iter().map(|(_, nodes)| nodes.len()).sum()
    }
}

impl<'a> Dealer<'a> {
    fn variable(&self, part: &str) -> Option<&'a Arrangement> {
        self.layout.find(&names::of(self.mesh, part))
    }

    fn next(&mut self, part: &str) -> Option<Rows<'a>> {
        let array = self.variable(part)?;
        let left = self.left.entry(part.to_owned()).or_insert_with(|| {
            let mut blocks = Vec::from_iter(&array.blocks);
            blocks.sort_by_key(|block| std::cmp::Reverse(&block.region.start));
            blocks.into_iter().map(|block| block.slot).collect()
        });
        let bytes = (self.blocks)(array.kind.is_static(), left.pop()?)?;
        Some(Rows { element: &array.element, bytes, width: array.shape.iter().skip(1).product() })
    }

    fn take(&mut self, part: &str, count: usize) -> Result<Rows<'a>> {
        if count == 0 {
            return Ok(Rows::NONE);
        }
        let rows = self
            .next(part)
            .filter(|rows| rows.len() == count && count * rows.row_bytes() == rows.bytes.len());
        rows.ok_or_else(|| self.misfit(part))
    }

    fn misfit(&self, part: &str) -> Error {
        Error::Invalid(format!(
            "{:?} does not fit a rank's piece of its mesh; put it on every rank that has a piece, with the calls for meshes",
            names::of(self.mesh, part)
        ))
    }
}
