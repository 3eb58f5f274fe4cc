//! What a reader asks a writer rank to work out from its blocks.

use std::sync::Arc;

use slabwire_peer::Contact;

use crate::mesh::answer::MeshQuestion;
use crate::reduction::{Computation, Share};

#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    Mesh(MeshQuestion),
    Reduction(ReductionQuestion),
}

/// The rank that is asked computes the first share, and asks other ranks for the rest.
#[derive(Debug, Clone, PartialEq)]
pub struct ReductionQuestion {
    pub computation: Arc<Computation>,
    /// Names the shares.
    pub digest: [u64; 2],
    /// The shares, each with where its rank is. They are left out if this link has had them lately.
    pub shares: Vec<(Share, Contact)>,
    /// Whether the asker is the reader, and so wants the result and not a partial one.
    pub is_final: bool,
}
