//! The writer's calls for meshes, particles and adaptive grids. They check the user's arrays, and put them as variables.

use std::collections::{HashMap, HashSet};

use slabwire_data::levels::{self, LEVEL, LEVEL_OF, MAX_LEVEL};
use slabwire_data::manifest::Kind;
use slabwire_data::mesh::{PieceSize, names};
use slabwire_stream::writer::put::{Place, Put};

use crate::{Association, Attribute, Block, Error, Piece, Result};

/// The start of every block of rows.
const CORNER: [usize; 64] = [0; 64];

/// The size of this rank's pieces.
#[derive(Debug, Default)]
pub(super) struct Meshes {
    statics: HashMap<String, PieceSize>,
    in_step: HashMap<String, PieceSize>,
    /// The fields and moved points that the open step has.
    fields: HashSet<String>,
    /// The levels whose attributes have been set.
    levels: HashSet<String>,
}

/// What these calls need of a writer.
pub(super) trait Streams {
    /// Puts all of the blocks, or none. A subscription to `group` also wants them whole.
    fn put_together(&mut self, puts: &[Put], group: Option<&str>) -> Result<()>;

    fn describe(&mut self, variable: &str, key: &str, value: Attribute) -> Result<()>;
}

impl Meshes {
    pub fn end_step(&mut self) {
        self.in_step.clear();
        self.fields.clear();
    }

    pub fn put_piece(
        &mut self,
        streams: &mut impl Streams,
        kind: Kind,
        mesh: &str,
        piece: &Piece,
    ) -> Result<()> {
        let size = piece.check(mesh)?;
        if let Some((known, points)) =
            self.statics.get(mesh).zip(piece.lone_points()).filter(|_| kind == Kind::Append)
        {
            let name = names::of(mesh, names::MOVED_POINTS);
            self.check_rows(&name, points, known.points, Association::Points)?;
            return self.put_rows(streams, mesh, name, points, mesh);
        }
        if self.statics.contains_key(mesh) {
            return Err(Error::Invalid(format!(
                "mesh {mesh:?} is static, and this rank has put its piece; to move it, give put_mesh only its points"
            )));
        }
        if self.in_step.contains_key(mesh) {
            return Err(Error::Invalid(format!(
                "this rank has put its piece of mesh {mesh:?} in this step; join its pieces into one"
            )));
        }
        let table = piece.table();
        let table_count = [table.len(), 2];
        let table = Block::new(table.as_flattened(), &table_count);
        let blocks = piece.blocks().into_iter().chain([(names::PIECES.to_owned(), &table)]);
        let blocks = Vec::from_iter(blocks.map(|(part, block)| (names::of(mesh, &part), block)));
        streams.put_together(
            &Vec::from_iter(blocks.iter().map(|(name, block)| rows(kind, name, block))),
            Some(mesh),
        )?;
        blocks.iter().try_for_each(|(name, _)| streams.describe(name, names::MESH, mesh.into()))?;
        let sizes = if kind.is_static() { &mut self.statics } else { &mut self.in_step };
        sizes.insert(mesh.to_owned(), size);
        streams.describe(
            &names::of(mesh, names::PIECES),
            names::FIRST_NODE,
            i64::from(piece.first_node()).into(),
        )
    }

    pub fn put_field(
        &mut self,
        streams: &mut impl Streams,
        mesh: &str,
        field: &str,
        values: &Block,
        on: Association,
    ) -> Result<()> {
        names::check_mesh(mesh)?;
        names::check_field(field)?;
        let name = names::of(mesh, field);
        let size = self.statics.get(mesh).or(self.in_step.get(mesh));
        if size.is_none() && values.count.first() != Some(&0) {
            return Err(Error::Usage(format!(
                "this rank has no piece of mesh {mesh:?} for the field {field:?}; call put_mesh or put_static_mesh first"
            )));
        }
        self.check_rows(&name, values, size.map_or(0, |size| size.rows(on)), on)?;
        self.put_rows(streams, mesh, name.clone(), values, &names::all_fields(mesh))?;
        streams.describe(&name, names::ASSOCIATION, on.name().into())
    }

    pub fn put_level(&mut self, streams: &mut impl Streams, level: usize, put: Put) -> Result<()> {
        let grid = put.name;
        slabwire_data::check_name("a variable", grid)?;
        if level > MAX_LEVEL {
            return Err(Error::Invalid(format!(
                "{grid:?} cannot have the level {level}; count levels from 0 to {MAX_LEVEL}"
            )));
        }
        let name = levels::name(grid, level);
        streams.put_together(&[Put { name: &name, ..put }], Some(grid))?;
        if !self.levels.contains(&name) {
            streams.describe(&name, LEVEL_OF, grid.into())?;
            streams.describe(&name, LEVEL, (level as i64).into())?;
            self.levels.insert(name);
        }
        Ok(())
    }

    fn check_rows(&self, name: &str, block: &Block, needed: usize, on: Association) -> Result<()> {
        if self.fields.contains(name) {
            return Err(Error::Invalid(format!("this rank has put {name:?} in this step; put it once")));
        }
        if block.count.first() != Some(&needed) || block.count[1..].contains(&0) {
            return Err(Error::Invalid(format!(
                "{name:?} has the shape {:?}, but this rank's piece has {needed} {}; give a row for each",
                block.count,
                on.name()
            )));
        }
        Ok(())
    }

    fn put_rows(
        &mut self,
        streams: &mut impl Streams,
        mesh: &str,
        name: String,
        block: &Block,
        group: &str,
    ) -> Result<()> {
        streams.put_together(&[rows(Kind::Append, &name, block)], Some(group))?;
        streams.describe(&name, names::MESH, mesh.into())?;
        self.fields.insert(name);
        Ok(())
    }
}

fn rows<'a>(kind: Kind, name: &'a str, block: &'a Block<'a>) -> Put<'a> {
    Put {
        kind,
        name,
        block,
        shape: block.count,
        place: Place::At(&CORNER[..block.count.len().min(CORNER.len())]),
    }
}
