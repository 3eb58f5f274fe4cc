//! Meshes and particles. Underneath, a mesh is appended variables, whose names begin with its own and a slash.
//!
//! Each rank's piece is one block of each variable, unless it has no rows there. The variable `pieces` says how many
//! rows each piece has of the others, and so lets any reader renumber the nodes.

pub mod answer;
mod cell_type;
mod extraction;
pub mod names;
mod piece;
mod selection;
mod stored;
mod surface;

pub use cell_type::CellType;
pub use piece::{Association, Piece, PieceSize};
pub use selection::{MeshSelection, Portion};
