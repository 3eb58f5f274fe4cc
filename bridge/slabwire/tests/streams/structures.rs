//! Records, and structures that are linked by pointers.
#![forbid(unsafe_code, reason = "programs that derive `Record` and `Node` may forbid it")]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use slabwire::{Axis, Block, ElementType, Field, Node, Record, RecordType, Selection};

use crate::site::*;

type Shared<T> = Rc<RefCell<T>>;

#[derive(Debug, Default, Clone, Copy, PartialEq, Record)]
struct Point {
    x: f32,
    y: f32,
}

#[derive(Debug, PartialEq, Record)]
struct Particle {
    charge: i8,
    id: u64,
    path: [Point; 2],
}

#[derive(Debug, PartialEq, Record)]
struct Reordered {
    path: [Point; 2],
    id: u64,
    charge: i8,
}

#[derive(Debug, Record)]
struct Narrower {
    charge: i8,
    id: u32,
    path: [Point; 2],
}

#[derive(Default, Node)]
struct Item {
    value: u64,
    next: Option<Shared<Item>>,
}

#[derive(Default, Node)]
struct Vertex {
    id: u32,
    name: String,
    edges: Vec<Shared<Edge>>,
    parent: Weak<RefCell<Vertex>>,
}

#[derive(Default, Node)]
struct Edge {
    ends: [Option<Shared<Vertex>>; 2],
    bends: Vec<Point>,
}

fn particle(id: u64) -> Particle {
    Particle { charge: -1, id, path: [Point { x: 1.0, y: 2.0 }, Point { x: id as f32, y: 4.0 }] }
}

fn reordered(id: u64) -> Reordered {
    Reordered { charge: -1, id, path: particle(id).path }
}

#[test]
fn records_in_messages_match_by_name_and_a_mismatch_names_the_field() {
    Site::new("").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            (0..3).for_each(|_| group.send(&[particle(1), particle(2)], 1, 0, PATIENCE).unwrap());
            group.broadcast(&[particle(3)], 0, PATIENCE).unwrap();
        } else {
            assert_eq!(
                group.recv::<Reordered>(None, None, PATIENCE).unwrap().0,
                [reordered(1), reordered(2)]
            );
            assert_says(
                group.recv::<Narrower>(None, None, PATIENCE),
                &["field \"id\" was sent as uint64, but is wanted as uint32"],
            );
            assert_says(
                group.recv::<Point>(None, None, PATIENCE),
                &["field \"x\" is wanted, but was not sent"],
            );
            assert_eq!(group.broadcast::<Reordered>(&[], 0, PATIENCE).unwrap(), [reordered(3)]);
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn a_variable_of_records_is_cut_like_any_other() {
    Site::keeping().couple(
        (2, |writer, rank| {
            let own = [0, 1, 2].map(|place| particle(3 * rank as u64 + place));
            writer.begin_step(None).unwrap();
            writer.put("u", Block::records(&own, &[3]).unwrap(), &[6], &[3 * rank]).unwrap();
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            let array = next(reader).get("u", &Selection::new([Axis::every(2)]), PATIENCE).unwrap();
            assert_eq!(array.records::<Reordered>().unwrap(), [0, 2, 4].map(reordered));
            assert_says(array.records::<Narrower>(), &["field \"id\""]);
        }),
    );
}

#[test]
fn large_records_lose_their_padding_too() {
    const LEN: usize = 50_000;
    let wide = Field { name: "wide".into(), element: ElementType::U8, shape: vec![LEN], offset: 8 };
    let first = Field { name: "first".into(), element: ElementType::U8, shape: vec![], offset: 1 };
    let element = ElementType::Record(RecordType::new(LEN + 16, [wide, first]).unwrap());
    let bytes = Vec::from_iter((0..3 * (LEN + 16)).map(|place| (place % 251) as u8));
    Site::keeping().couple(
        (1, |writer, _| {
            writer.begin_step(None).unwrap();
            writer.put("u", Block::from_bytes(&bytes, element.clone(), &[3]), &[3], &[0]).unwrap();
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            let packed =
                bytes.chunks(LEN + 16).flat_map(|record| record[8..][..LEN].iter().chain(&record[1..2]));
            assert!(next(reader).array("u").unwrap().bytes().iter().eq(packed));
        }),
    );
}

#[test]
fn a_record_type_is_checked() {
    let field =
        |name: &str, offset| Field { name: name.into(), element: ElementType::F64, shape: vec![], offset };
    assert_says(RecordType::new(16, [field("a", 0), field("b", 4)]), &["\"a\" and \"b\" overlap"]);
    assert_says(RecordType::new(16, [field("a", 0), field("a", 8)]), &["two fields named \"a\""]);
    assert_says(RecordType::new(16, [field("a", usize::MAX)]), &["in a record of 16"]);
}

#[test]
fn a_list_of_a_million_nodes_arrives() {
    // Taking each link keeps the drop from recursing.
    let values = |head| {
        Vec::from_iter(
            std::iter::successors(head, |item: &Shared<Item>| item.borrow_mut().next.take())
                .map(|item| item.borrow().value),
        )
    };
    Site::new("").groups(&[1, 1], |group| {
        let head = if group.rank() == 0 {
            let head = (0..1_000_000)
                .rev()
                .fold(None, |next, value| Some(Rc::new(RefCell::new(Item { value, next }))));
            group.send_linked(head.as_ref().unwrap(), 1, 0, PATIENCE).unwrap();
            head
        } else {
            group.recv_linked(None, None, PATIENCE).unwrap().0
        };
        assert!(values(head).into_iter().eq(0..1_000_000));
        group.close(PATIENCE).unwrap();
    });
}

fn graph(vertices: usize) -> Shared<Vertex> {
    let mut rng = fastrand::Rng::with_seed(3);
    let all = Vec::from_iter(
        (0..vertices as u32)
            .map(|id| Rc::new(RefCell::new(Vertex { id, name: format!("é{id}"), ..Vertex::default() }))),
    );
    for (from, to) in Vec::from_iter((0..3 * vertices).map(|edge| {
        (edge % vertices, if edge < vertices { (edge + 1) % vertices } else { rng.usize(..vertices) })
    })) {
        let ends = [from, to].map(|end| Some(all[end].clone()));
        let edge =
            Rc::new(RefCell::new(Edge { ends, bends: vec![Point { x: from as f32, y: to as f32 }; to % 3] }));
        [from, to].into_iter().for_each(|end| all[end].borrow_mut().edges.push(edge.clone()));
        all[to].borrow_mut().parent = Rc::downgrade(&all[from]);
    }
    all[0].clone()
}

/// Everything in it, with each address replaced by the order in which it was first met.
fn outline(root: Shared<Vertex>) -> Vec<String> {
    let mut numbers = HashMap::from([(Rc::as_ptr(&root).addr(), 0)]);
    let mut stack = vec![root];
    let mut lines = Vec::new();
    let mut number = |address: usize| {
        let next = numbers.len();
        (*numbers.entry(address).or_insert(next), numbers.len() > next)
    };
    while let Some(vertex) = stack.pop() {
        let Vertex { id, name, edges, parent } = &*vertex.borrow();
        lines.push(format!("{id} {name} {:?}", parent.upgrade().map(|parent| parent.borrow().id)));
        for edge in edges {
            lines.push(format!("{:?} {:?}", number(Rc::as_ptr(edge).addr()), edge.borrow().bends));
            for end in edge.borrow().ends.iter().flatten() {
                let (number, is_new) = number(Rc::as_ptr(end).addr());
                lines.push(number.to_string());
                stack.extend(is_new.then(|| end.clone()));
            }
        }
    }
    lines
}

#[test]
fn a_graph_keeps_its_shared_nodes_and_its_cycles() {
    Site::new("packet_size = \"1 KiB\"").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            let root = graph(2000);
            (0..2).for_each(|tag| group.send_linked(&root, 1, tag, PATIENCE).unwrap());
            let _held = root.borrow_mut();
            assert_says(group.send_linked(&root, 1, 0, PATIENCE), &["Vertex is borrowed mutably"]);
        } else {
            let (root, status) = group.recv_linked::<Vertex>(Some(0), Some(1), PATIENCE).unwrap();
            assert!(status.count == 8000 && outline(root.unwrap()) == outline(graph(2000)));
            assert_says(
                group.recv_linked::<Item>(None, None, PATIENCE).map(drop),
                &["field \"value\" is wanted"],
            );
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn a_structure_that_is_given_up_or_outgrows_the_receiver_s_room_leaves_the_next_one_whole() {
    Site::new("packet_size = \"1 KiB\"\nmemory = \"64 KiB\"").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            let last = Shared::<Item>::default();
            let head = (1..2000)
                .fold(last.clone(), |next, value| Rc::new(RefCell::new(Item { value, next: Some(next) })));
            let held = last.borrow_mut();
            assert_says(group.send_linked(&head, 1, 0, PATIENCE), &["borrowed mutably"]);
            drop(held);
            group.send_linked(&head, 1, 0, PATIENCE).unwrap();
        } else {
            assert_says(group.recv_linked::<Item>(None, None, PATIENCE).map(drop), &["gave up"]);
            assert_eq!(group.recv_linked::<Item>(None, None, PATIENCE).unwrap().1.count, 2000);
        }
        group.close(PATIENCE).unwrap();
    });
}
