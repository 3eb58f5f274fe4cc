//! One of two jobs, "near" and "far", that exchange linked structures. Rank 0 of "near" prints the times.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use slabwire::{FOREVER, Group, Node, Options, Record, Result};

use crate::statistics::median;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    job: String,
    /// Send linked structures of this many nodes
    #[arg(long)]
    nodes: usize,
}

type Link = Option<Rc<RefCell<Cell>>>;

#[derive(Default, Node)]
struct Cell {
    value: f64,
    next: Link,
    other: Link,
}

/// A cell that is sent as a message of its own. A link is the number of its target, counted from 1, or 0 for none.
#[derive(Record)]
struct CellMessage {
    value: f64,
    links: [u32; 2],
}

pub fn run(Arguments { file, job, nodes }: Arguments) -> anyhow::Result<serde_json::Value> {
    let group = Group::open(file, &["near", "far"], Options::new(&job), FOREVER)?;
    let figures = linked(&group, nodes)?;
    group.close(FOREVER)?;
    Ok(figures)
}

/// Times each form of structure, sent whole and cell by cell. The clock runs until the receiver has confirmed all of
/// it.
fn linked(group: &Group, nodes: usize) -> Result<serde_json::Value> {
    let mut figures = serde_json::Map::new();
    for name in ["list", "mesh", "random"] {
        let own = if group.rank() == 0 { build(nodes, name) } else { None };
        let mut times = [Vec::new(), Vec::new()];
        for is_whole in [true, false].repeat(5) {
            group.barrier(FOREVER)?;
            let start = Instant::now();
            let received = match (&own, is_whole) {
                (Some(root), true) => group.send_linked(root, 1, 0, FOREVER).map(|()| None)?,
                (Some(root), false) => send_singly(group, root).map(|()| None)?,
                (None, true) => group.recv_linked(None, None, FOREVER)?.0,
                (None, false) => receive_singly(group)?,
            };
            group.barrier(FOREVER)?;
            times[usize::from(is_whole)].push(start.elapsed().as_secs_f64());
            assert_eq!(dismantle(received), group.rank() * nodes);
            // glibc finishes freeing small blocks at the next large allocation, which would be in the next turn's time.
            drop(std::hint::black_box(Vec::<u8>::with_capacity(64 << 10)));
        }
        for (way, times) in ["singly", "whole"].into_iter().zip(times) {
            figures.insert(format!("{name}_{way}"), median(times).into());
        }
        dismantle(own);
    }
    Ok(figures.into())
}

/// Builds a list of cells. In a mesh, each cell also points to the one a row further on, round a torus. In a random
/// graph, it also points to a random cell.
fn build(nodes: usize, form: &str) -> Link {
    let cells = Vec::from_iter(
        (0..nodes).map(|value| Rc::new(RefCell::new(Cell { value: value as f64, ..Cell::default() }))),
    );
    let mut rng = fastrand::Rng::with_seed(1);
    for (place, cell) in cells.iter().enumerate() {
        let other = match form {
            "mesh" => Some((place + nodes.isqrt()) % nodes),
            "random" => Some(rng.usize(..nodes)),
            _ => None,
        };
        let mut cell = cell.borrow_mut();
        cell.next = cells.get(place + 1).cloned();
        cell.other = other.map(|other| cells[other].clone());
    }
    cells.first().cloned()
}

/// Unlinks the cells so that they are freed, and returns how many were in the right place.
fn dismantle(root: Link) -> usize {
    let cells = Vec::from_iter(std::iter::successors(root, |cell| cell.borrow_mut().next.take()));
    cells.iter().for_each(|cell| cell.borrow_mut().other = None);
    cells.iter().zip(0..).filter(|(cell, place)| cell.borrow().value == f64::from(*place)).count()
}

/// Sends each cell as a message of its own. The sends do not wait for their receives, so the link is
/// never idle.
fn send_singly(group: &Group, root: &Rc<RefCell<Cell>>) -> Result<()> {
    let mut numbers = HashMap::from([(Rc::as_ptr(root), 1)]);
    let mut queue = VecDeque::from([root.clone()]);
    while let Some(cell) = queue.pop_front() {
        let cell = cell.borrow();
        let links = [&cell.next, &cell.other].map(|link| {
            let Some(target) = link else { return 0 };
            let next = numbers.len() as u32 + 1;
            *numbers.entry(Rc::as_ptr(target)).or_insert_with(|| {
                queue.push_back(target.clone());
                next
            })
        });
        group.send(&[CellMessage { value: cell.value, links }], 1, 0, FOREVER)?;
    }
    Ok(())
}

fn receive_singly(group: &Group) -> Result<Link> {
    let mut cells = vec![Rc::<RefCell<Cell>>::default()];
    let mut filled = 0;
    while filled < cells.len() {
        let CellMessage { value, links } = group.recv(Some(0), Some(0), FOREVER)?.0.remove(0);
        let [next, other] = links.map(|number| {
            cells.resize_with(cells.len().max(number as usize), Rc::default);
            (number > 0).then(|| cells[number as usize - 1].clone())
        });
        cells[filled].replace(Cell { value, next, other });
        filled += 1;
    }
    Ok(cells.first().cloned())
}
