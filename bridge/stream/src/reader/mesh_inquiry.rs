//! What a reader asks the writer's ranks about a mesh in one step, and what it recalls from earlier steps.

use std::collections::VecDeque;
use std::sync::Arc;

use slabwire_data::manifest::Manifest;
use slabwire_data::mesh::answer::MeshQuestion;
use slabwire_data::mesh::{Association, CellType, MeshSelection, Portion, names};
use slabwire_data::{Error, Result, Variable};

/// The most portions of meshes that a reader rank recalls.
const MAX_RECALLED: usize = 32;

/// A selection, matched with the variables that one step has of its mesh.
#[derive(Debug)]
pub struct MeshInquiry {
    question: MeshQuestion,
    pub(super) pieces: Arc<Variable>,
    pub(super) points: Arc<Variable>,
    pub(super) cell_types: Vec<CellType>,
    pub(super) has_global_ids: bool,
    pub(super) fields: Vec<(String, Association, Arc<Variable>)>,
    pub(super) first_node: u32,
    /// This rank and the number of ranks, if they share the mesh.
    share: Option<(usize, usize)>,
}

/// The answers of the ranks that were asked, in their order, and how many fields each has.
#[derive(Debug)]
pub struct Answers {
    pub bytes: Vec<Vec<u8>>,
    pub fields: usize,
}

/// What earlier answers have shown. The inquiry that was used last is at the end.
#[derive(Debug, Default)]
pub(super) struct Recall(VecDeque<Recalled>);

#[derive(Debug)]
struct Recalled {
    inquiry: Arc<MeshInquiry>,
    /// The size of the last answers, by which room is made for the next.
    bytes: usize,
    /// For a static mesh, the answers that had its cells.
    geometry: Option<Arc<Answers>>,
}

impl MeshInquiry {
    /// Returns `None` if the step has no such mesh. A field that the step lacks is absent from the result.
    pub fn new(
        manifest: &Manifest,
        mesh: &str,
        selection: &MeshSelection,
        place: (usize, usize),
    ) -> Option<Result<Self>> {
        let find = |part: &str| {
            manifest
                .find(&names::of(mesh, part))
                .filter(|own| own.mesh() == Some(mesh) && !own.shape().is_empty())
        };
        let pieces = find(names::PIECES)?.clone();
        let placed = find(names::POINTS)?;
        let moved = find(names::MOVED_POINTS);
        let lists =
            Vec::from_iter(CellType::ALL.iter().filter_map(|&own| Some((own, find(&names::cells(own))?))));
        let cells: usize = lists.iter().map(|(_, nodes)| nodes.shape()[0]).sum();

        let prefix = names::all_fields(mesh);
        let field_of = |variable: &Arc<Variable>| {
            let name = variable.name.strip_prefix(&prefix).filter(|name| find(name).is_some())?;
            Some((name.to_owned(), variable.association()?, variable.clone()))
        };
        let all = Vec::from_iter(manifest.variables.iter().filter_map(field_of));
        let is_sent = |name: &String| selection.fields.as_ref().is_none_or(|wanted| wanted.contains(name));
        let is_tested = |name: &String| selection.portion.conditions.iter().any(|(field, _)| field == name);
        let fields = Vec::from_iter(all.iter().filter(|(name, ..)| is_sent(name)).cloned());
        let used = Vec::from_iter(
            fields.iter().chain(all.iter().filter(|(name, ..)| is_tested(name) && !is_sent(name))),
        );
        if let Some((name, _)) =
            selection.portion.conditions.iter().find(|(name, _)| used.iter().all(|(own, ..)| own != name))
        {
            let known = Vec::from_iter(all.iter().map(|(name, ..)| name).take(50));
            return Some(Err(Error::Invalid(format!(
                "mesh {mesh:?} has no field {name:?} to filter by; choose one of {known:?}"
            ))));
        }
        let ids = find(names::GLOBAL_IDS);
        let on_points = moved.into_iter().chain(ids).map(|variable| (Association::Points, variable));
        for (on, variable) in on_points.chain(used.iter().map(|(_, on, variable)| (*on, variable))) {
            let needed = if on == Association::Points { placed.shape()[0] } else { cells };
            if variable.shape()[0] != needed {
                return Some(Err(Error::Invalid(format!(
                    "{:?} has {} rows, but its mesh has {needed} {}; put it on every rank that has a piece",
                    variable.name,
                    variable.shape()[0],
                    on.name()
                ))));
            }
        }
        let question = MeshQuestion {
            mesh: mesh.to_owned(),
            portion: selection.portion.clone(),
            fields: used.iter().map(|(name, on, _)| (name.clone(), *on)).collect(),
            sent_fields: fields.len(),
            is_moved: moved.is_some(),
            is_particles: lists.is_empty(),
            has_geometry: false,
        };
        Some(Ok(Self {
            question,
            pieces,
            points: moved.unwrap_or(placed).clone(),
            cell_types: lists.into_iter().map(|(cell_type, _)| cell_type).collect(),
            has_global_ids: ids.is_some(),
            fields,
            first_node: selection.first_node,
            share: selection.is_shared.then_some(place),
        }))
    }

    pub(super) fn is_surface(&self) -> bool {
        self.question.portion.is_surface
    }

    pub(super) fn is_moved(&self) -> bool {
        self.question.is_moved
    }

    /// Returns whom to ask what. `holders` are the ranks that have a piece.
    ///
    /// For a share, the holders are laid end to end, and each of the reader's ranks takes an equal stretch of them.
    pub(super) fn questions(&self, holders: &[usize], has_geometry: bool) -> Vec<(usize, MeshQuestion)> {
        let (rank, ranks) = self.share.unwrap_or((0, 1));
        let stretch = rank * holders.len()..(rank + 1) * holders.len();
        let question = |(place, &holder): (usize, &usize)| {
            let [from, to] =
                [stretch.start, stretch.end].map(|end| end.saturating_sub(place * ranks).min(ranks));
            let fraction = (to - from < ranks).then_some([from, to, ranks]);
            let portion = Portion { fraction, ..self.question.portion.clone() };
            (from < to).then(|| (holder, MeshQuestion { portion, has_geometry, ..self.question.clone() }))
        };
        holders.iter().enumerate().filter_map(question).collect()
    }

    fn is_lasting(&self) -> bool {
        self.pieces.is_static() && self.question.has_lasting_cells()
    }

    /// Whether both take the same portion of the same mesh, whatever their fields, and whether or not it has moved.
    fn is_like(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.question, &other.question);
        (&own.mesh, &own.portion, self.share) == (&theirs.mesh, &theirs.portion, other.share)
            && (!self.pieces.is_static() || self.pieces.array == other.pieces.array)
            && self.pieces.is_static() == other.pieces.is_static()
    }
}

impl Answers {
    pub fn len(&self) -> usize {
        self.bytes.iter().map(Vec::len).sum()
    }
}

impl Recall {
    /// About how many bytes the answers will have, if there have been any like them.
    pub fn size(&self, inquiry: &MeshInquiry) -> Option<usize> {
        self.0.iter().find(|recalled| recalled.is_of(inquiry)).map(|recalled| recalled.bytes)
    }

    pub fn geometry(&self, inquiry: &MeshInquiry) -> Option<Arc<Answers>> {
        // Answers from before a mesh moved have its cells too. But those from after lack the points that it was put with.
        let serves = |recalled: &&Recalled| {
            recalled.inquiry.is_like(inquiry) && (inquiry.is_moved() || !recalled.inquiry.is_moved())
        };
        self.0
            .iter()
            .filter(serves)
            .find_map(|recalled| recalled.geometry.clone())
            .filter(|_| inquiry.is_lasting())
    }

    /// Notes the answers to an inquiry, and the `geometry` that they rely on, if any. What it keeps of other inquiries takes
    /// at most `room` bytes.
    pub fn add(
        &mut self,
        inquiry: &Arc<MeshInquiry>,
        answers: &Arc<Answers>,
        geometry: &Option<Arc<Answers>>,
        room: usize,
    ) {
        self.0.retain(|recalled| !recalled.is_of(inquiry));
        let kept = |all: &VecDeque<Recalled>| {
            all.iter().flat_map(|own| &own.geometry).map(|own| own.len()).sum::<usize>()
        };
        while self.0.len() >= MAX_RECALLED || kept(&self.0) > room {
            self.0.pop_front();
        }
        let geometry = inquiry.is_lasting().then(|| geometry.as_ref().unwrap_or(answers).clone());
        self.0.push_back(Recalled { inquiry: inquiry.clone(), bytes: answers.len(), geometry });
    }
}

impl Recalled {
    fn is_of(&self, inquiry: &MeshInquiry) -> bool {
        self.inquiry.is_like(inquiry) && self.inquiry.is_moved() == inquiry.is_moved()
    }
}
