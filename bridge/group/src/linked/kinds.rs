//! The types of a structure's nodes, and how those of two sides are matched.

use slabwire_data::{ElementType, Error, Result};
use slabwire_wire::{frozen_struct, v1};

/// A type of node.
#[derive(Debug, Clone)]
pub struct Kind {
    /// A record of the fields that are not pointers.
    pub plain: ElementType,
    /// Arrays of any length that a node owns.
    pub lists: Vec<(String, ElementType)>,
    /// Pointers to any number of nodes, with the place of their kind.
    pub links: Vec<(String, usize)>,
}

frozen_struct!(KindV1 for Kind {
    plain: v1::ElementType,
    lists: Vec<(String, v1::ElementType)>,
    links: Vec<(String, usize)>,
});

/// How a kind's members travel.
pub(super) struct WireLayout {
    /// The size of the plain fields on the wire.
    pub size: usize,
    pub size_in_memory: usize,
    /// Whether the plain fields have the same layout in memory as on the wire.
    pub is_as_sent: bool,
    /// The places of the lists, in the order of their names.
    pub lists: Vec<usize>,
    /// The places of the links, in the order of their names, each with the kind of its targets.
    pub links: Vec<(usize, usize)>,
}

impl WireLayout {
    pub fn of(kind: &Kind) -> Self {
        let plain = kind.plain.on_wire();
        Self {
            size: plain.size(),
            size_in_memory: kind.plain.size(),
            is_as_sent: kind.plain == plain,
            lists: by_name(&kind.lists),
            links: by_name(&kind.links).into_iter().map(|link| (link, kind.links[link].1)).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0 && self.lists.is_empty() && self.links.is_empty()
    }
}

fn by_name<T>(members: &[(String, T)]) -> Vec<usize> {
    let mut places = Vec::from_iter(0..members.len());
    places.sort_by_key(|&place| &members[place].0);
    places
}

pub(super) fn on_wire(kinds: &[Kind]) -> Vec<Kind> {
    let sorted = |Kind { plain, lists, links }: &Kind| Kind {
        plain: plain.on_wire(),
        lists: by_name(lists)
            .into_iter()
            .map(|list| (lists[list].0.clone(), lists[list].1.on_wire()))
            .collect(),
        links: by_name(links).into_iter().map(|link| links[link].clone()).collect(),
    };
    kinds.iter().map(sorted).collect()
}

/// Checks that the kinds that were sent match those that are wanted. Kinds have no names, so they are paired by the
/// links that lead to them.
pub(super) fn check(sent: &[Kind], wanted: &[Kind]) -> Result<()> {
    let mismatch =
        |name: &str, how: &str| Error::Mismatch(format!("field {name:?} {how}; make the nodes agree"));
    let mut pairs = vec![(0, 0)];
    let mut next = 0;
    while let Some(&(theirs, ours)) = pairs.get(next) {
        let theirs = sent.get(theirs).ok_or_else(|| mismatch("root", "has no type"))?;
        let ours = &wanted[ours];
        theirs.plain.check_same(&ours.plain)?;
        let sent_names = member_names(theirs);
        let wanted_names = member_names(ours);
        if sent_names != wanted_names {
            return Err(match wanted_names.iter().find(|member| !sent_names.contains(member)) {
                Some((name, form)) => {
                    mismatch(name, &format!("is wanted as {form}, but was not sent as one"))
                }
                None => mismatch(
                    sent_names
                        .iter()
                        .find(|member| !wanted_names.contains(member))
                        .map_or("", |(name, _)| name),
                    "was sent, but is not wanted",
                ),
            });
        }
        for ((name, sent), (_, wanted)) in theirs.lists.iter().zip(&ours.lists) {
            sent.check_same(wanted)
                .map_err(|error| Error::Mismatch(format!("in field {name:?}, {error}")))?;
        }
        for ((name, sent), (_, wanted)) in theirs.links.iter().zip(&ours.links) {
            match pairs.iter().find(|pair| pair.0 == *sent || pair.1 == *wanted) {
                None => pairs.push((*sent, *wanted)),
                Some(pair) if *pair == (*sent, *wanted) => {}
                Some(_) => return Err(mismatch(name, "points to another type of node on each side")),
            }
        }
        next += 1;
    }
    Ok(())
}

/// Returns the name of each list and link, and which of the two it is.
fn member_names(kind: &Kind) -> Vec<(&String, &str)> {
    let lists = kind.lists.iter().map(|(name, _)| (name, "a list"));
    lists.chain(kind.links.iter().map(|(name, _)| (name, "a link"))).collect()
}
