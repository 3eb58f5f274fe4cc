//! What a reader can have a writer rank work out, in place of fetching the bytes that it is made from.

use crate::mesh::answer::MeshQuestion;

#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    Mesh(MeshQuestion),
}
