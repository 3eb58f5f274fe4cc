//! Divides a box among blocks that may overlap or leave holes.

use crate::Region;

/// Splits `whole` into disjoint regions, each with the position of the first of `blocks` that covers it,
/// or `None` in a hole. Neither `whole` nor any block is empty, and the blocks lie inside it.
///
/// Halving at block faces takes O(n log n) for a grid of n blocks and leaves each block in one piece.
pub(crate) fn cover(whole: Region, blocks: &[Region]) -> Vec<(Region, Option<usize>)> {
    let mut pieces = Vec::new();
    let mut open = vec![(whole, (0..blocks.len()).collect::<Vec<_>>())];
    while let Some((region, mut touching)) = open.pop() {
        if let Some(hiding) = touching.iter().position(|&block| blocks[block].contains(&region)) {
            touching.truncate(hiding + 1);
        }
        let Some((axis, face)) = best_face(&region, touching.iter().map(|&block| &blocks[block])) else {
            pieces.push((region, touching.first().copied()));
            continue;
        };
        let mut low = region.clone();
        let mut high = region;
        low.count[axis] = face - low.start[axis];
        high.count[axis] -= low.count[axis];
        high.start[axis] = face;
        open.push((high, touching.iter().copied().filter(|&block| blocks[block].end(axis) > face).collect()));
        touching.retain(|&block| blocks[block].start[axis] < face);
        open.push((low, touching));
    }
    pieces
}

/// Chooses the axis and the index at which to halve `region`. On each axis the candidate is the median of the blocks'
/// faces, and the candidate that cuts through the fewest blocks wins.
fn best_face<'a>(
    region: &Region,
    blocks: impl Iterator<Item = &'a Region> + Clone,
) -> Option<(usize, usize)> {
    let median = |axis: usize| {
        let mut faces: Vec<usize> = (blocks.clone())
            .flat_map(|block| [block.start[axis], block.end(axis)])
            .filter(|&face| region.start[axis] < face && face < region.end(axis))
            .collect();
        let middle = faces.len() / 2;
        (!faces.is_empty()).then(|| (axis, *faces.select_nth_unstable(middle).1))
    };
    (0..region.start.len()).filter_map(median).min_by_key(|&(axis, face)| {
        blocks.clone().filter(|block| block.start[axis] < face && face < block.end(axis)).count()
    })
}
