//! Merges the children's descriptions of a step into one, and answers readers' questions about what that left out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use slabwire_data::manifest::{Arrangement, Attributes};
use slabwire_data::outline::{Detail, Outline};
use slabwire_wire::report::{Content, Report};

use crate::writer::child::Child;
use crate::writer::descriptions::{ByAddress, Described, Description};

#[derive(Debug)]
pub(super) struct Merger {
    /// The ranks that each child speaks for.
    children: Vec<Range<usize>>,
    /// The last outlines that were merged, whether that was flat, and what came of it.
    last: Option<(Vec<ByAddress<Outline>>, bool, Description)>,
    /// The last attributes that any child gave each variable.
    attributes: BTreeMap<String, Arc<Attributes>>,
}

impl Merger {
    pub fn new(children: Vec<Range<usize>>) -> Self {
        Self { children, last: None, attributes: BTreeMap::new() }
    }

    /// Ranks mostly give the same attributes. This makes a report share those that another child has sent before.
    pub fn share_attributes(&mut self, report: &mut Report) {
        for span in &mut report.spans {
            let Content::Changed(change) = &mut span.content else { continue };
            for (name, theirs) in &mut change.attributes {
                match (theirs, self.attributes.get(name)) {
                    (Some(theirs), Some(known)) if theirs == known => *theirs = known.clone(),
                    (Some(theirs), _) => drop(self.attributes.insert(name.clone(), theirs.clone())),
                    (None, _) => {}
                }
            }
        }
    }

    /// Describes the first of these steps, and those after it that are alike, if every child has.
    pub fn describe(&mut self, children: &[Child], steps: Range<u64>, is_flat: bool) -> Option<Described> {
        let parts: Vec<_> =
            children.iter().map(|child| child.descriptions.get(steps.start)).collect::<Option<_>>()?;
        let steps = steps.start..parts.iter().map(|&(.., end)| end).fold(steps.end, u64::min);
        let first_index = parts[0].1;
        let description = if parts.iter().any(|(part, ..)| **part == Description::Aborted) {
            Description::Aborted
        } else if let Some(child) = parts.iter().position(|&(_, index, _)| index != first_index) {
            let reason = format!(
                "rank {} gives it the index {first_index}, but rank {} gives {}; every rank must end every step",
                self.children[0].start, self.children[child].start, parts[child].1
            );
            Description::Void(reason.into())
        } else {
            self.merge(parts.iter().map(|&(part, ..)| part), is_flat)?
        };
        let stamps = children[0].descriptions.stamps(steps.clone()).copied().collect();
        Some(Described { steps, first_index, description, stamps })
    }

    /// Returns `None` if the outline is to be flat, and a child has yet to send its own again that way.
    fn merge<'a>(
        &mut self,
        parts: impl Iterator<Item = &'a Description>,
        is_flat: bool,
    ) -> Option<Description> {
        let mut outlines = Vec::with_capacity(self.children.len());
        for part in parts {
            match part {
                Description::Whole(outline) if outline.0.detail != Detail::Short || !is_flat => {
                    outlines.push(outline.clone())
                }
                Description::Whole(_) => return None,
                void => return Some(void.clone()),
            }
        }
        if let [only] = &outlines[..] {
            return Some(Description::Whole(only.clone()));
        }
        if self.last.as_ref().is_none_or(|(last, was_flat, _)| *last != outlines || *was_flat != is_flat) {
            let ranks = self.children[0].start..self.children[self.children.len() - 1].end;
            let firsts = self.children.iter().map(|ranks| ranks.start);
            let parts = Vec::from_iter(firsts.zip(outlines.iter().map(|own| &*own.0)));
            let merged = Outline::merge(&parts).and_then(|mut outline| {
                if !is_flat {
                    outline.detail = Detail::Short;
                }
                // Rank 0's outline goes to the readers whole, so that they need not all ask rank 0 about it.
                if outline.detail != Detail::Flat && ranks.start > 0 {
                    outline.shorten(ranks.clone());
                }
                outline.fitted(ranks)
            });
            let description = match merged {
                Ok(outline) => Description::Whole(ByAddress(Arc::new(outline))),
                Err(reason) => Description::Void(reason.into()),
            };
            self.last = Some((outlines, is_flat, description));
        }
        self.last.as_ref().map(|(.., description)| description.clone())
    }
}

/// All that the children have said of a variable in a step, unless that has been forgotten. With `None` for the step,
/// it is a static variable.
pub(super) fn arrangement(children: &[Child], step: Option<u64>, name: &str) -> Option<Arrangement> {
    let mut whole = None;
    for child in children {
        let outline = match step.map(|step| child.descriptions.get(step)) {
            None => child.descriptions.newest()?,
            Some(Some((Description::Whole(outline), ..))) => &outline.0,
            Some(_) => return None,
        };
        if let Some(part) = outline.arrays.get(name) {
            whole.get_or_insert_with(|| part.emptied()).extend(name, part).ok()?;
        }
    }
    whole.map(|whole| whole.array)
}
