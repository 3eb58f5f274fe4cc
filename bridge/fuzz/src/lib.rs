//! One entry to every decoder, for the seeded tests and for the fuzzer.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Weak;

use slabwire::raw::parse_coupling_file;
use slabwire::{Node, Selection};
use slabwire_data::compression::{Bound, Codec, Predicting, Shuffling};
use slabwire_data::manifest::{Layout, Manifest};
use slabwire_data::outline::{Outline, OutlineChange};
use slabwire_data::question::{Question, ReductionQuestion};
use slabwire_group::linked::packets;
use slabwire_group::linked::rust::heap::RustHeap;
use slabwire_slab::Plan;
use slabwire_stream::spool::record::{RecordReader, decode_head};
use slabwire_wire::Conversation;
use slabwire_wire::message::Message;
use slabwire_wire::report::Content;

/// Its links are weak, so a cycle does not leak.
#[derive(Default, Node)]
struct Sample {
    value: u16,
    name: String,
    links: Vec<Weak<RefCell<Sample>>>,
}

/// The first byte picks a decoder for the rest. What decodes is then checked and used, as a peer's would be.
pub fn decode_any(bytes: &[u8]) {
    let Some((decoder, bytes)) = bytes.split_first() else { return };
    match decoder % 8 {
        0 => Conversation::new(true).receive(bytes).into_iter().flatten().for_each(use_message),
        1 => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            runtime.expect("it needs no resources").block_on(slabwire_link::decode_any(bytes));
        }
        2 => drop(parse_coupling_file(
            &String::from_utf8_lossy(bytes),
            Path::new("run.toml"),
            Default::default(),
        )),
        3 => drop(read_records(bytes)),
        // Behind the checksum.
        4 => [1, 2].into_iter().for_each(|format| drop(decode_head(bytes, format))),
        6 => decompress(bytes),
        7 => (0..3).for_each(|fields| drop(slabwire_data::mesh::answer::read(bytes, fields))),
        _ => RustHeap::<Sample>::new().into_iter().for_each(|heap| {
            let mut packet = bytes.to_vec();
            drop(heap.adopt(|heap| packets::decode(heap, || Ok(std::mem::take(&mut packet)))))
        }),
    }
}

fn decompress(chunk: &[u8]) {
    for (width, is_float) in [(2, false), (4, false), (4, true), (8, false), (8, true)] {
        let bound = is_float.then_some(Bound::Absolute(0.5));
        let predicting =
            Predicting { width, is_float, is_complex: false, bound, marks: [None; 3], max_raw: 1 << 16 };
        Codec::Predicting(predicting).decode(chunk);
        Codec::Shuffling(Shuffling { width, tolerance: is_float.then_some(0.5) }).decode(chunk);
    }
}

/// Computes it from a block of ones, and merges the result with itself and with those ones.
fn reduce(ReductionQuestion { computation, shares, .. }: &ReductionQuestion) {
    let block = [1; 1 << 10];
    let limit = 1 << 20;
    for (share, _) in shares {
        if let Ok(partial) = computation.compute(share, &Layout::default(), &|_, _| Some(&block), limit) {
            drop(computation.merge(&[&partial, &partial], true, limit));
            drop(computation.merge(&[&partial[..], &block[..partial.len().min(block.len())]], true, limit));
        }
    }
}

fn use_message(message: Message) {
    match message {
        Message::Fetch(fetches) => {
            for (pattern, end) in
                fetches.iter().flat_map(|fetch| &fetch.cuts).filter_map(|cut| cut.pattern().ok())
            {
                if end < 1 << 16 {
                    pattern.gather(&vec![0; end], 0, &mut vec![0; pattern.bytes()]);
                }
            }
        }
        Message::Manifest(manifest) if manifest.is_sound(4) => plan(&manifest),
        Message::Report(report) => {
            for span in report.spans {
                if let Content::Changed(change) = span.content {
                    use_change(&change);
                }
            }
        }
        Message::Outline(change) => use_change(&change),
        Message::Ask(ask) => match &ask.question {
            Question::Reduction(question) if question.computation.is_sound() => reduce(question),
            _ => {}
        },
        Message::Wanted(wanted) => wanted
            .subscriptions
            .iter()
            .filter(|subscription| subscription.is_sound())
            .for_each(|subscription| drop(subscription.strides(&[5, 0, 3]))),
        _ => {}
    }
}

fn use_change(change: &OutlineChange) {
    if change.is_sound(4) {
        let outline = Outline::default().changed_by(change);
        if let Ok(mut merged) = Outline::merge(&[(0, &outline), (4, &outline)]) {
            plan(&merged.to_manifest(None));
            merged.shorten(0..8);
        }
    }
}

fn read_records(bytes: &[u8]) -> std::io::Result<()> {
    let mut reader = RecordReader::new(std::io::Cursor::new(bytes), Default::default())?;
    while let Some(record) = reader.next_record()? {
        reader.locate(&record)?;
    }
    Ok(())
}

fn plan(manifest: &Manifest) {
    for array in manifest.variables.iter().map(|variable| &variable.array) {
        if let Ok(section) = Selection::all().resolve(&array.shape, 0, 1) {
            let _ = Plan::new(&section, &array.shape, array.tile(), &array.blocks, array.element.size());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    const GOLDEN: [&str; 3] = [
        include_str!("../../wire/src/v1/golden.txt"),
        include_str!("../../wire/src/v1/variants.txt"),
        include_str!("../../wire/src/v2/golden.txt"),
    ];

    #[test]
    fn a_linked_structure_keeps_its_bytes() {
        let nodes = [1, 2, 3, 4].map(|value| Rc::new(RefCell::new(Sample { value, ..Sample::default() })));
        for (node, targets) in nodes.iter().zip([&[0, 1, 2][..], &[3, 0], &[1], &[]]) {
            node.borrow_mut().links.extend(targets.iter().map(|&target| Rc::downgrade(&nodes[target])));
        }
        let [root, ..] = &nodes;
        root.borrow_mut().links.push(Weak::new());
        root.borrow_mut().name.push('a');
        let mut bytes = Vec::new();
        let keep = |packet| {
            bytes = packet;
            Ok(true)
        };
        RustHeap::new().unwrap().lend(root, |heap, root| packets::encode(heap, root, 1000, keep)).unwrap();
        assert_eq!(include_str!("../seeds.txt").lines().last().unwrap(), format!("05{}", hex::encode(bytes)));
    }

    #[test]
    fn no_decoder_panics_on_damaged_input() {
        let seeds = include_str!("../seeds.txt").lines().map(str::to_owned);
        let messages = GOLDEN.iter().flat_map(|file| file.lines()).map(|line| format!("00{line}"));
        let chunks =
            include_str!("../../data/src/compression/golden.txt").lines().map(|line| format!("06{line}"));
        let seeds: Vec<Vec<u8>> =
            seeds.chain(messages).chain(chunks).map(|line| hex::decode(line).unwrap()).collect();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let mut bytes = rng.choice(&seeds).unwrap().clone();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(1..=bytes.len());
                let new = match rng.u8(..4) {
                    0 => vec![],
                    1 => [&[253][..], &(u64::MAX >> rng.u32(..64)).to_le_bytes()].concat(),
                    _ => vec![rng.u8(..) >> rng.u32(..8)],
                };
                bytes.splice(at..bytes.len().min(at + rng.usize(..2)), new);
            }
            decode_any(&bytes);
        }
    }
}
