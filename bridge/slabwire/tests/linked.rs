//! Rust's nodes are handled by their addresses, so these tests count them.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use slabwire::{Node, Result};
use slabwire_group::linked::packets::{self, EARLIER};
use slabwire_group::linked::rust::heap::RustHeap;

type Shared<T> = Rc<RefCell<T>>;

thread_local! {
    /// Trunks and leaves.
    static ALIVE: Cell<[isize; 2]> = const { Cell::new([0; 2]) };
}

#[derive(Node)]
struct Trunk {
    name: String,
    leaves: Vec<Shared<Leaf>>,
}

#[derive(Node)]
struct Leaf {
    value: u8,
    trunk: Option<Shared<Trunk>>,
}

#[derive(Default, Node)]
struct Item {
    next: Option<Shared<Item>>,
    previous: Weak<RefCell<Item>>,
    own: Weak<RefCell<Item>>,
}

fn count(kind: usize, change: isize) {
    let mut alive = ALIVE.get();
    alive[kind] += change;
    ALIVE.set(alive);
}

impl Default for Trunk {
    fn default() -> Self {
        count(0, 1);
        Self { name: "oak".into(), leaves: Vec::new() }
    }
}

impl Default for Leaf {
    fn default() -> Self {
        count(1, 1);
        Self { value: 7, trunk: None }
    }
}

impl Drop for Trunk {
    fn drop(&mut self) {
        count(0, -1);
    }
}

impl Drop for Leaf {
    fn drop(&mut self) {
        count(1, -1);
    }
}

fn sent<N: Node>(root: &Shared<N>, packet_size: usize) -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    let keep = |packet| {
        packets.push(packet);
        Ok(true)
    };
    RustHeap::new().unwrap().lend(root, |heap, root| packets::encode(heap, root, packet_size, keep)).unwrap();
    packets
}

fn rebuilt<N: Node>(packets: Vec<Vec<u8>>) -> Result<Option<Shared<N>>> {
    let mut packets = packets.into_iter();
    let next = || Ok(packets.next().unwrap_or_default());
    RustHeap::new()?.adopt(|heap| packets::decode(heap, next)).map(|(root, _)| root)
}

/// A trunk that has each of its leaves twice. They lead back to it.
fn tree(leaves: usize, packet_size: usize) -> Vec<Vec<u8>> {
    let trunk = Shared::<Trunk>::default();
    for leaf in std::iter::repeat_with(Shared::<Leaf>::default).take(leaves) {
        leaf.borrow_mut().trunk = Some(trunk.clone());
        trunk.borrow_mut().leaves.extend([leaf.clone(), leaf]);
    }
    let packets = sent(&trunk, packet_size);
    fell(trunk);
    packets
}

fn fell(trunk: Shared<Trunk>) {
    for leaf in trunk.take().leaves.drain(..) {
        leaf.take().trunk.take().into_iter().for_each(fell);
    }
}

#[test]
fn each_node_is_owned_by_its_links_alone() {
    let trunk = rebuilt::<Trunk>(tree(1000, 100)).unwrap().unwrap();
    assert_eq!((ALIVE.get(), Rc::strong_count(&trunk)), ([1, 1000], 1001));
    assert!(trunk.borrow().leaves.iter().all(|leaf| Rc::strong_count(leaf) == 2));
    fell(trunk);
    assert_eq!(ALIVE.get(), [0, 0]);
}

#[test]
fn a_long_list_that_only_weak_links_lead_to_is_dropped_without_recursion() {
    let items = Vec::from_iter(std::iter::repeat_with(Shared::<Item>::default).take(300_000));
    for pair in items.windows(2) {
        pair[0].borrow_mut().next = Some(pair[1].clone());
        pair[1].borrow_mut().previous = Rc::downgrade(&pair[0]);
        pair[0].borrow_mut().own = Rc::downgrade(&pair[0]);
    }
    let mut packets = sent(items.last().unwrap(), 1000);
    let last = rebuilt::<Item>(packets.clone()).unwrap().unwrap();
    assert!(Rc::strong_count(&last) == 1 && last.borrow().previous.upgrade().is_none());
    packets.pop();
    assert!(rebuilt::<Item>(packets).is_err());
}

#[test]
fn large_nodes_leave_before_many_have_been_copied() {
    #[derive(Default, Node)]
    struct Blob {
        bytes: Vec<u8>,
        children: Vec<Shared<Blob>>,
    }
    let blob = |len, children| Rc::new(RefCell::new(Blob { bytes: vec![0; len], children }));
    let root = blob(0, Vec::from_iter((0..4).map(|_| blob(1 << 20, Vec::new()))));
    let last = root.borrow().children[3].clone();
    let _unreadable = last.borrow_mut();
    let mut has_left = 0;
    let keep = |packet: Vec<u8>| {
        has_left += packet.len();
        Ok(true)
    };
    assert!(
        RustHeap::new().unwrap().lend(&root, |heap, root| packets::encode(heap, root, 1000, keep)).is_err()
    );
    assert_eq!(has_left >> 20, 2);
}

#[test]
fn a_structure_that_ends_early_leaves_no_node() {
    let packets = tree(1000, 100);
    assert!(packets.len() > 20);
    for arrived in 0..packets.len() {
        assert!(rebuilt::<Trunk>(packets[..arrived].to_vec()).is_err());
        assert_eq!(ALIVE.get(), [0, 0]);
    }
}

#[test]
fn a_link_to_a_node_of_another_kind_is_refused() {
    let mut packets = tree(1, 1000);
    let leaf_to_trunk = packets[0].iter_mut().nth_back(1).unwrap();
    assert_eq!(usize::from(*leaf_to_trunk), EARLIER + 1);
    *leaf_to_trunk -= 1;
    assert!(rebuilt::<Trunk>(packets).err().unwrap().to_string().contains("malformed"));
    assert_eq!(ALIVE.get(), [0, 0]);
}

#[test]
fn no_damaged_byte_leaks_a_node_or_frees_one_twice() {
    let packets = tree(3, 1000);
    for (place, byte) in (0..packets[0].len()).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
        let mut damaged = packets.clone();
        damaged[0][place] = byte;
        rebuilt(damaged).into_iter().flatten().for_each(fell);
        assert_eq!(ALIVE.get(), [0, 0], "byte {place} as {byte}");
    }
}

/// Its `Drop` takes apart every node that it can reach, and keeps some of them for later.
#[derive(Node)]
struct Meddler {
    next: Option<Shared<Meddler>>,
    previous: Weak<RefCell<Meddler>>,
}

thread_local! {
    static KEPT: RefCell<Vec<Shared<Meddler>>> = const { RefCell::new(Vec::new()) };
}

impl Default for Meddler {
    fn default() -> Self {
        count(0, 1);
        drop(KEPT.take());
        Self { next: None, previous: Weak::new() }
    }
}

impl Drop for Meddler {
    fn drop(&mut self) {
        count(0, -1);
        for neighbour in [self.next.take(), self.previous.upgrade()].into_iter().flatten() {
            let cut = neighbour.try_borrow_mut().ok().and_then(|mut neighbour| neighbour.next.take());
            drop(cut);
            drop(KEPT.replace(vec![neighbour]));
        }
    }
}

fn forget_meddlers() {
    while !KEPT.take().is_empty() {}
}

#[test]
fn a_default_and_a_drop_that_meddle_with_other_nodes_free_none_early_or_twice() {
    let nodes = Vec::from_iter(std::iter::repeat_with(Shared::<Meddler>::default).take(300));
    for pair in nodes.windows(2) {
        pair[0].borrow_mut().next = Some(pair[1].clone());
        pair[1].borrow_mut().previous = Rc::downgrade(&pair[0]);
    }
    // Only a weak link leads to the first half, so it is dropped while the receiver still holds addresses.
    let packets = sent(&nodes[150], 100);
    drop(nodes);
    forget_meddlers();
    for arrived in 0..=packets.len() {
        assert_eq!(rebuilt::<Meddler>(packets[..arrived].to_vec()).is_ok(), arrived == packets.len());
        forget_meddlers();
        assert_eq!(ALIVE.get(), [0, 0]);
    }
}
