//! Where the values of one step of one file lie.

use slabwire::CellType;

/// The cells of a grid with 0 to 3 axes, and the order of their corners, with x in the lowest bit.
const GRID_CELLS: [CellType; 4] = [CellType::Vertex, CellType::Line, CellType::Quad, CellType::Hexahedron];
const CORNERS: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

#[derive(Debug, Clone, PartialEq)]
pub enum Geometry {
    Image(Image),
    Unstructured {
        points: Points,
        cells: Cells,
    },
    /// The levels of an adaptive grid, with the coarsest first. The origin is the lowest corner of the domain.
    Levels {
        origin: [f64; 3],
        axes: usize,
        levels: Vec<Level>,
    },
}

/// An evenly spaced grid.
#[derive(Debug, Clone, PartialEq)]
pub struct Image {
    /// The first position, the spacing and the count of each axis, with the slowest first.
    pub axes: [(f64, f64, usize); 3],
    /// Which of VTK's x, y and z each of those is.
    pub directions: [usize; 3],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Points {
    /// Every combination of the positions along three axes, which are ordered as those of an [`Image`].
    Product { positions: [Vec<f64>; 3], directions: [usize; 3] },
    /// The bytes of each point's x, y and z. Unlike numbers, these are equal to themselves even if they are NaN.
    Listed(Vec<u8>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Cells {
    /// Those between the points of a grid that has so many along each axis, with the slowest first.
    Grid([usize; 3]),
    /// One for each of so many particles.
    Vertices(usize),
    Listed(Vec<(CellType, Vec<i64>)>),
}

/// One level of an adaptive grid. Its numbers have x first.
#[derive(Debug, Clone, PartialEq)]
pub struct Level {
    pub spacing: [f64; 3],
    /// The first and the last cell of each block along each axis.
    pub boxes: Vec<[[i64; 2]; 3]>,
}

impl Geometry {
    /// How many points and how many cells may have values.
    pub fn counts(&self) -> [usize; 2] {
        match self {
            Self::Image(image) => [image.counts().iter().product(), 0],
            Self::Unstructured { points, cells: Cells::Listed(lists) } => {
                [points.count(), lists.iter().map(|(cell_type, nodes)| nodes.len() / cell_type.nodes()).sum()]
            }
            Self::Unstructured { cells: Cells::Vertices(count), .. } => [*count; 2],
            Self::Unstructured { points, .. } => [points.count(), 0],
            Self::Levels { levels, .. } => [0, levels.iter().map(Level::cells).sum()],
        }
    }

    /// The points along each axis, if it is a grid.
    pub fn grid_counts(&self) -> Option<[usize; 3]> {
        match self {
            Self::Image(image) => Some(image.counts()),
            Self::Unstructured { cells: Cells::Grid(counts), .. } => Some(*counts),
            _ => None,
        }
    }
}

impl Image {
    pub fn counts(&self) -> [usize; 3] {
        self.axes.map(|(.., count)| count)
    }

    /// The same grid, in the form that may differ from step to step.
    pub fn unstructured(&self) -> Geometry {
        let along = |(first, spacing, count): (f64, f64, usize)| {
            (0..count).map(|index| first + spacing * index as f64).collect()
        };
        let points = Points::Product { positions: self.axes.map(along), directions: self.directions };
        Geometry::Unstructured { points, cells: Cells::Grid(self.counts()) }
    }
}

impl Points {
    pub fn listed(points: &[[f64; 3]]) -> Self {
        Self::Listed(bytemuck::cast_slice(points).to_vec())
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Product { positions, .. } => positions.iter().map(Vec::len).product(),
            Self::Listed(bytes) => bytes.len() / size_of::<[f64; 3]>(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Listed(bytes) => bytes.clone(),
            Self::Product { positions, directions } => {
                let points = each_index(positions.each_ref().map(Vec::len))
                    .map(|index| turned([0, 1, 2].map(|axis| positions[axis][index[axis]]), *directions));
                bytemuck::cast_slice(&Vec::from_iter(points)).to_vec()
            }
        }
    }
}

impl Cells {
    /// The nodes of the cells of each type.
    pub fn lists(&self) -> Vec<(CellType, Vec<i64>)> {
        match self {
            Self::Listed(lists) => lists.clone(),
            Self::Vertices(count) => vec![(CellType::Vertex, (0..*count as i64).collect())],
            Self::Grid([slow, middle, fast]) => vec![grid_cells([*fast, *middle, *slow])],
        }
    }
}

impl Level {
    pub fn cells(&self) -> usize {
        let cells =
            |sides: &[[i64; 2]; 3]| sides.iter().map(|[first, last]| last - first + 1).product::<i64>();
        self.boxes.iter().map(cells).sum::<i64>() as usize
    }
}

/// Every index of a grid, in the order of its values.
pub fn each_index([slow, middle, fast]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..slow).flat_map(move |i| (0..middle).flat_map(move |j| (0..fast).map(move |k| [i, j, k])))
}

/// Returns x, y and z, from a number for each of a grid's axes.
pub fn turned(along_axes: [f64; 3], directions: [usize; 3]) -> [f64; 3] {
    let mut point = [0.0; 3];
    (0..3).for_each(|axis| point[directions[axis]] = along_axes[axis]);
    point
}

/// `counts` has the fastest axis first.
fn grid_cells(counts: [usize; 3]) -> (CellType, Vec<i64>) {
    let strides = [1, counts[0], counts[0] * counts[1]];
    let long = Vec::from_iter((0..3).filter(|&axis| counts[axis] > 1));
    let is_first_corner =
        |point: &usize| long.iter().all(|&axis| point / strides[axis] % counts[axis] + 1 < counts[axis]);
    let reach = |corner: &usize| {
        long.iter().enumerate().map(|(bit, &axis)| (corner >> bit & 1) * strides[axis]).sum::<usize>()
    };
    let reaches = Vec::from_iter(CORNERS[..1 << long.len()].iter().map(reach));
    let firsts = (0..counts.iter().product()).filter(is_first_corner);
    let nodes = firsts.flat_map(|first| reaches.iter().map(move |reach| (first + reach) as i64));
    (GRID_CELLS[long.len()], nodes.collect())
}
