//! One rank's piece of a mesh, as the user gives it, and the checks on it.

use super::{CellType, names};
use crate::numbers::{each, is_integer};
use crate::{Block, ElementType, Error, Result, with_number_type};

/// The most points and the most cells in one piece. It lets 32 bits name any node, and any face of a cell.
pub(super) const MAX_ITEMS: usize = 1 << 29;

/// One rank's piece of a mesh, in its own numbering. With no cells, its points are particles.
#[derive(Debug, Clone)]
pub struct Piece<'a> {
    points: Block<'a>,
    cells: Vec<(CellType, Block<'a>)>,
    global_ids: Option<Block<'a>>,
    ghosts: Option<Block<'a>>,
    first_node: u32,
}

/// Where a field has its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Association {
    /// One row for each point or particle.
    Points,
    /// One row for each cell, list after list.
    Cells,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PieceSize {
    pub points: usize,
    pub cells: usize,
}

impl<'a> Piece<'a> {
    /// `points` has a row of one to three reals for each point: x, y and z.
    pub fn new(points: Block<'a>) -> Self {
        Self { points, cells: Vec::new(), global_ids: None, ghosts: None, first_node: 0 }
    }

    /// Adds cells of one type. `nodes` has a row of 32-bit or 64-bit integers for each, which count the points from 0.
    pub fn cells(mut self, cell_type: CellType, nodes: Block<'a>) -> Self {
        self.cells.push((cell_type, nodes));
        self
    }

    /// Gives each point an integer. Readers merge the points that have the same one.
    pub fn global_ids(self, ids: Block<'a>) -> Self {
        Self { global_ids: Some(ids), ..self }
    }

    /// Gives each cell, or each particle, a boolean or an integer. Readers leave out those for which it is not 0.
    pub fn ghosts(self, flags: Block<'a>) -> Self {
        Self { ghosts: Some(flags), ..self }
    }

    /// The cells count the points from 1, as Fortran does.
    pub fn numbered_from_one(self) -> Self {
        Self { first_node: 1, ..self }
    }

    #[doc(hidden)]
    pub fn first_node(&self) -> u32 {
        self.first_node
    }

    /// Returns its points, if it has nothing else.
    #[doc(hidden)]
    pub fn lone_points(&self) -> Option<&Block<'a>> {
        (self.cells.is_empty() && self.global_ids.is_none() && self.ghosts.is_none()).then_some(&self.points)
    }

    /// Its blocks, each with the last part of its variable's name.
    #[doc(hidden)]
    pub fn blocks(&self) -> Vec<(String, &Block<'a>)> {
        let mut blocks = vec![(names::POINTS.to_owned(), &self.points)];
        blocks.extend(self.cells.iter().map(|(cell_type, nodes)| (names::cells(*cell_type), nodes)));
        blocks.extend(self.global_ids.iter().map(|ids| (names::GLOBAL_IDS.to_owned(), ids)));
        blocks.extend(self.ghosts.iter().map(|flags| (names::GHOSTS.to_owned(), flags)));
        blocks
    }

    /// Its rows of [`names::PIECES`]. It must have been checked.
    #[doc(hidden)]
    pub fn table(&self) -> Vec<[u64; 2]> {
        let row = |code: u64, block: &Block| [code, block.count[0] as u64];
        let mut table = vec![row(names::POINTS_CODE, &self.points)];
        table.extend(self.cells.iter().map(|(cell_type, nodes)| row(*cell_type as u64, nodes)));
        table.extend(self.ghosts.iter().map(|flags| row(names::GHOSTS_CODE, flags)));
        table
    }

    #[doc(hidden)]
    pub fn check(&self, mesh: &str) -> Result<PieceSize> {
        names::check_mesh(mesh)?;
        self.size().map_err(|problem| Error::Invalid(format!("mesh {mesh:?} {problem}")))
    }

    fn size(&self) -> Result<PieceSize, String> {
        let element = self.points.stored_type();
        let (&[points, 1..=3], ElementType::F32 | ElementType::F64) = (self.points.count, &element) else {
            return Err(format!(
                "has points of {element} with the shape {:?}; give a row of 1 to 3 reals for each point",
                self.points.count
            ));
        };
        let mut size = PieceSize { points, cells: 0 };
        for (place, (cell_type, nodes)) in self.cells.iter().enumerate() {
            let element = nodes.stored_type();
            let is_fit = nodes.count.get(1..) == Some(&[cell_type.nodes()]);
            if !is_fit || !is_integer(&element) || element.size() < 4 {
                return Err(format!(
                    "has {cell_type} cells of {element} with the shape {:?}; give a row of {} integers of 32 or 64 bits for each",
                    nodes.count,
                    cell_type.nodes()
                ));
            }
            if self.cells[..place].iter().any(|(earlier, _)| earlier == cell_type) {
                return Err(format!("has two lists of {cell_type} cells; join them"));
            }
            size.cells = size.cells.saturating_add(nodes.count[0]);
        }
        if size.points.max(size.cells) > MAX_ITEMS {
            return Err(format!(
                "has {} points and {} cells on this rank, but the limit is {MAX_ITEMS} of each; use more ranks",
                size.points, size.cells
            ));
        }
        check_list(&self.global_ids, names::GLOBAL_IDS, size.points, "point")?;
        match size.cells {
            0 if !self.cells.is_empty() => check_list(&self.ghosts, names::GHOSTS, 0, "cell")?,
            0 => check_list(&self.ghosts, names::GHOSTS, size.points, "particle")?,
            cells => check_list(&self.ghosts, names::GHOSTS, cells, "cell")?,
        }
        self.cells.iter().try_for_each(|(cell_type, nodes)| self.check_nodes(*cell_type, nodes, points))?;
        Ok(size)
    }

    fn check_nodes(&self, cell_type: CellType, nodes: &Block, points: usize) -> Result<(), String> {
        let first = self.first_node;
        let element = nodes.stored_type();
        // A negative number becomes a huge one.
        let is_outside = |node: i64| node.wrapping_sub(first.into()) as u64 >= points as u64;
        nodes.scan(|before, bytes| {
            let found = with_number_type!(
                &element,
                |T| {
                    // The first pass has no branch, so that it is vectorised.
                    let has_fault = each::<T>(bytes).fold(false, |any, node| any | is_outside(node as i64));
                    let faults = each::<T>(bytes).enumerate().filter(|(_, node)| is_outside(*node as i64));
                    faults.take(has_fault.into()).next().map(|(place, node)| (place, node.to_string()))
                },
                None
            );
            let Some((place, node)) = found else { return Ok(()) };
            Err(format!(
                "has the node {node} in its {cell_type} cell {}, but this rank's piece has {points} points; \
                 number them from {first}, within the piece",
                (before + place) / cell_type.nodes() + first as usize
            ))
        })
    }
}

fn check_list(list: &Option<Block>, name: &str, length: usize, item: &str) -> Result<(), String> {
    let Some(list) = list else { return Ok(()) };
    let element = list.stored_type();
    let is_whole = is_integer(&element) || (name == names::GHOSTS && element == ElementType::Bool);
    if list.count == [length] && (is_whole || length == 0) {
        return Ok(());
    }
    Err(format!(
        "has {name} of {element} with the shape {:?}; give {length} integers, one for each {item}",
        list.count
    ))
}

impl Association {
    /// "points" or "cells".
    pub fn name(self) -> &'static str {
        match self {
            Self::Points => "points",
            Self::Cells => "cells",
        }
    }
}

impl std::str::FromStr for Association {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Points, Self::Cells].into_iter().find(|own| own.name() == name);
        known.ok_or_else(|| {
            Error::Invalid(format!("a field cannot be on {name:.100?}; use \"points\" or \"cells\""))
        })
    }
}

impl PieceSize {
    pub fn rows(self, on: Association) -> usize {
        match on {
            Association::Points => self.points,
            Association::Cells => self.cells,
        }
    }
}
