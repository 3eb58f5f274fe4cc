//! Explicit Euler steps with a seven-point Laplacian. Each cell's arithmetic is the same on any number of
//! ranks, and so is the result, bit for bit.

use anyhow::Context;
use mpi::topology::SimpleCommunicator;

use crate::domain::Domain;

/// The diffusion coefficients, for a cell width and a time step of 1. The scheme is stable below 1/6.
const DIFFUSION_U: f64 = 0.12;
const DIFFUSION_V: f64 = 0.06;

/// Balls of v from which the pattern grows: centre and radius, in 64ths of the side. They are uneven, so
/// that no two slices look alike.
const SEEDS: [([usize; 3], usize); 5] =
    [([32, 32, 32], 7), ([14, 30, 47], 5), ([34, 11, 17], 5), ([50, 49, 30], 6), ([29, 52, 54], 4)];

pub struct Solver {
    pub u: Vec<f64>,
    pub v: Vec<f64>,
    pub time: f64,
    next_u: Vec<f64>,
    next_v: Vec<f64>,
    domain: Domain,
    pub feed: f64,
    pub kill: f64,
}

impl Solver {
    pub fn new(domain: Domain, feed: f64, kill: f64) -> anyhow::Result<Self> {
        let field = |value: f64| {
            let mut field = Vec::new();
            let cells = domain.padded.iter().product();
            field.try_reserve_exact(cells).with_context(|| {
                format!("no memory for {:?} cells; lower --size, or use more nodes", domain.count)
            })?;
            field.resize(cells, value);
            anyhow::Ok(field)
        };
        let mut u = field(1.0)?;
        let mut v = field(0.0)?;
        let [rows, columns, layers] = domain.count.map(|cells| 1..cells + 1);
        for (i, j) in rows.flat_map(|i| columns.clone().map(move |j| (i, j))) {
            for cell in layers.clone().map(|k| [i, j, k]).filter(|&cell| is_seeded(&domain, cell)) {
                u[domain.offset(cell)] = 0.5;
                v[domain.offset(cell)] = 0.25;
            }
        }
        Ok(Self { u, v, time: 0.0, next_u: field(0.0)?, next_v: field(0.0)?, domain, feed, kill })
    }

    pub fn advance(&mut self, iterations: u64, world: &SimpleCommunicator) {
        for _ in 0..iterations {
            self.domain.exchange(&mut self.u, world);
            self.domain.exchange(&mut self.v, world);
            for i in 1..=self.domain.count[0] {
                (1..=self.domain.count[1]).for_each(|j| self.advance_row(self.domain.offset([i, j, 1])));
            }
            std::mem::swap(&mut self.u, &mut self.next_u);
            std::mem::swap(&mut self.v, &mut self.next_v);
            self.time += 1.0;
        }
    }

    fn advance_row(&mut self, first: usize) {
        let len = self.domain.count[2];
        let plane = self.domain.offset([1, 0, 0]);
        let row = self.domain.padded[2];
        let rows = [first, first - plane, first + plane, first - row, first + row, first - 1, first + 1];
        let u = rows.map(|at| &self.u[at..at + len]);
        let v = rows.map(|at| &self.v[at..at + len]);
        let next_u = &mut self.next_u[first..first + len];
        let next_v = &mut self.next_v[first..first + len];
        for k in 0..len {
            let laplacian =
                |f: &[&[f64]; 7]| f[1][k] + f[2][k] + f[3][k] + f[4][k] + f[5][k] + f[6][k] - 6.0 * f[0][k];
            let reaction = u[0][k] * v[0][k] * v[0][k];
            next_u[k] = u[0][k] + (DIFFUSION_U * laplacian(&u) - reaction + self.feed * (1.0 - u[0][k]));
            next_v[k] =
                v[0][k] + (DIFFUSION_V * laplacian(&v) + reaction - (self.feed + self.kill) * v[0][k]);
        }
    }
}

fn is_seeded(domain: &Domain, cell: [usize; 3]) -> bool {
    let size = domain.shape[0];
    SEEDS.iter().any(|(centre, radius)| {
        let apart = |axis: usize| (64 * (domain.start[axis] + cell[axis] - 1)).abs_diff(centre[axis] * size);
        (0..3).map(|axis| apart(axis).pow(2)).sum::<usize>() <= (radius * size).pow(2)
    })
}
