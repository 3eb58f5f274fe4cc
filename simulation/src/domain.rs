//! The Cartesian decomposition of a periodic cube, and the exchange of halos.

use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

/// One rank's box. With more ranks than the cube can be divided among, the last ones hold no cells.
#[derive(Debug, Clone, Copy)]
pub struct Domain {
    pub shape: [usize; 3],
    pub start: [usize; 3],
    pub count: [usize; 3],
    /// The count, with a ghost cell on each side.
    pub padded: [usize; 3],
    /// The ranks below and above on each axis.
    neighbours: [[usize; 2]; 3],
}

impl Domain {
    pub fn new(size: usize, rank: usize, ranks: usize) -> Self {
        let grid = grid(ranks).map(|parts| parts.min(size));
        let strides = [grid[1] * grid[2], grid[2], 1];
        let place: [usize; 3] = std::array::from_fn(|axis| rank / strides[axis] % grid[axis]);
        let edge = |axis: usize, part: usize| size * part / grid[axis];
        let start = std::array::from_fn(|axis| edge(axis, place[axis]));
        let is_idle = rank >= grid.iter().product();
        let count =
            std::array::from_fn(|axis| if is_idle { 0 } else { edge(axis, place[axis] + 1) - start[axis] });
        let neighbours = std::array::from_fn(|axis| {
            let row = rank - place[axis] * strides[axis];
            [grid[axis] - 1, 1].map(|shift| row + (place[axis] + shift) % grid[axis] * strides[axis])
        });
        Self { shape: [size; 3], start, count, padded: count.map(|cells| cells + 2), neighbours }
    }

    /// Returns a cell's index in a field. The coordinates count the ghost cells too.
    pub fn offset(&self, [i, j, k]: [usize; 3]) -> usize {
        (i * self.padded[1] + j) * self.padded[2] + k
    }

    /// Fills the ghost cells of `field` that share a face with the box.
    pub fn exchange(&self, field: &mut [f64], world: &SimpleCommunicator) {
        if self.count.contains(&0) {
            return;
        }
        for (axis, [below, above]) in self.neighbours.into_iter().enumerate() {
            let last = self.count[axis];
            for (layer, to, ghost, from) in [(1, below, last + 1, above), (last, above, 0, below)] {
                let sent: Vec<f64> = self.face(axis, layer).map(|cell| field[cell]).collect();
                let mut received = vec![0.0; sent.len()];
                let [to, from] = [to, from].map(|rank| world.process_at_rank(rank as i32));
                send_receive_into(&sent[..], &to, &mut received[..], &from);
                self.face(axis, ghost).zip(received).for_each(|(cell, value)| field[cell] = value);
            }
        }
    }

    /// Returns the indices of the cells in one layer across an axis.
    fn face(&self, axis: usize, layer: usize) -> impl Iterator<Item = usize> {
        let range =
            move |other: usize| if other == axis { layer..layer + 1 } else { 1..self.count[other] + 1 };
        range(0).flat_map(move |i| range(1).flat_map(move |j| range(2).map(move |k| self.offset([i, j, k]))))
    }
}

/// Returns the three factors of `ranks` that make the boxes nearest to cubes, largest first.
fn grid(ranks: usize) -> [usize; 3] {
    let divisors = |n: usize| (1..=n.isqrt()).filter(move |&divisor| n.is_multiple_of(divisor));
    let grids = divisors(ranks).flat_map(|c| divisors(ranks / c).map(move |b| [ranks / c / b, b, c]));
    grids.min_by_key(|grid| grid.iter().sum::<usize>()).unwrap_or([ranks, 1, 1])
}
