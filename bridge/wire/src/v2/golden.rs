//! The bytes of every message. A release that changes them cannot talk to earlier ones.

use std::sync::Arc;

use slabwire_data::compression::{Bound, Codec, Predicting};
use slabwire_data::manifest::{Arrangement, Branch, Kind};
use slabwire_data::mesh::answer::MeshQuestion;
use slabwire_data::mesh::{Association, Portion};
use slabwire_data::outline::{Detail, OutlineChange, OutlinedArray};
use slabwire_data::question::{Question, ReductionQuestion};
use slabwire_data::reduction::{Computation, Fold, Operation, Share, Source};
use slabwire_data::{Attribute, ElementType};
use slabwire_peer::Contact;
use slabwire_slab::{Cut, CutPiece, Placement, Region};

use crate::Conversation;
use crate::message::{Ask, Fetch, Found, Lookup, Message};
use crate::post::Batch;
use crate::status::{JobStatus, RouteStatus};

fn examples() -> Vec<Message> {
    let portion = Portion {
        within: Some(([0.0; 3], [1.0, 2.0, 3.0])),
        plane: Some(([0.5; 3], [0.0, 0.0, 1.0])),
        conditions: vec![("type".into(), 2.0..=3.0)],
        is_surface: true,
        gap: 3,
        fraction: Some([1, 2, 5]),
        has_bounds: false,
    };
    let question = MeshQuestion {
        mesh: "body".into(),
        portion,
        fields: vec![("T".into(), Association::Points), ("type".into(), Association::Cells)],
        sent_fields: 1,
        is_moved: true,
        is_particles: false,
        has_geometry: true,
    };
    let contacts = vec![(3, Contact { node: 9, addresses: vec![([10, 0, 0, 1], 7100).into()] })];
    let region = Region { start: vec![2], count: vec![6] };
    let blocks = vec![Placement { rank: 3, slot: 1, region: region.clone() }];
    let branches = vec![Branch { ranks: 1..3, bounds: region.clone(), first_row: 2, version: 7 }];
    let array = Arrangement {
        kind: Kind::Append,
        element: ElementType::F64,
        shape: vec![8],
        tile: None,
        blocks: blocks.clone(),
        branches: branches.clone(),
    };
    let change = OutlineChange {
        arrays: [("u".into(), Some(Arc::new(OutlinedArray { first_rank: 1, array }))), ("v".into(), None)]
            .into(),
        attributes: [("u".into(), Some(Arc::new([("units".into(), Attribute::from("K"))].into())))].into(),
        declined: ["v".into()].into(),
        edition: Some(2),
        controls: Arc::default(),
        detail: Detail::Short,
    };
    let route = RouteStatus { hubs: 1, bulk: "b".into(), why: "w".into(), ..RouteStatus::default() };
    vec![
        Message::Start { run: 9, ranks: 4 },
        Message::Contacts(Arc::new(contacts.clone())),
        Message::Outline(Arc::new(change)),
        Message::Lookup(Lookup {
            ticket: 5,
            step: Some(4),
            variable: "u".into(),
            ranks: 1..3,
            within: region,
        }),
        Message::Found(Found { ticket: 5, blocks, branches, contacts, has_more: false }),
        Message::Damaged(5, "x".into()),
        Message::Status(Box::new(JobStatus { job: "j".into(), route: Some(route), ..JobStatus::default() })),
        Message::Shortcut(7100, [7; 16]),
        Message::ShortcutWorks,
        Message::NumberedPosts(3, Batch { from: 1, confirmed: 2, ..Batch::default() }),
        Message::Ask(Box::new(Ask {
            ticket: 4,
            step: 9,
            urgent: true,
            limit: 1 << 20,
            question: Question::Mesh(question),
        })),
        Message::Answer(4, Ok(300)),
    ]
    .into_iter()
    .chain(fetches())
    .chain(reductions())
    .collect()
}

fn cut() -> Cut {
    Cut { slot: 1, table: Vec::new(), whole: CutPiece::Run { offset: 8, bytes: 96 } }
}

fn fetches() -> [Message; 2] {
    [Bound::Absolute(0.5), Bound::Relative(0.01)].map(|bound| {
        let marks = [Some(-999.0), None, None];
        let codec = Predicting {
            width: 8,
            is_float: true,
            is_complex: false,
            bound: Some(bound),
            marks,
            max_raw: 1 << 20,
        };
        Message::Fetch(vec![Fetch {
            ticket: 1,
            step: Some(3),
            plan: 2,
            cuts: vec![cut()],
            forget: vec![1],
            urgent: false,
            codec: Some(Codec::Predicting(codec)),
            sides: vec![[1, 3, 4]],
        }])
    })
}

fn reductions() -> impl Iterator<Item = Message> {
    let operations = [
        Operation::Stats,
        Operation::Histogram { bins: 9, range: Some((0.5, 2.0)), is_log: true },
        Operation::WholeHistogram { bins: 9, range: (0.0, 2.0) },
        Operation::Between { low: 0.0, high: 2.0 },
    ];
    let folds = [Fold::Mean, Fold::Sum, Fold::Min, Fold::Max, Fold::Count]
        .map(|fold| Operation::Fold { fold, factors: vec![2, 3] });
    operations.into_iter().chain(folds).map(|operation| {
        let source = Source {
            variable: "u".into(),
            is_static: false,
            element: ElementType::F64,
            width: 1,
            is_magnitude: false,
            marks: vec![-999.0],
            weights: matches!(operation, Operation::Fold { fold: Fold::Mean, .. })
                .then(|| ("w".into(), vec![0.0])),
            ghosts: Some("g".into()),
        };
        let computation = Arc::new(Computation { source, shape: vec![4, 4], operation });
        let shares =
            vec![(Share { rank: 3, cuts: vec![(cut(), cut())] }, Contact { node: 9, addresses: Vec::new() })];
        let question =
            Question::Reduction(ReductionQuestion { computation, digest: [5, 6], shares, is_final: true });
        Message::Ask(Box::new(Ask { ticket: 4, step: 9, urgent: false, limit: 1 << 20, question }))
    })
}

#[test]
fn every_message_keeps_its_bytes() {
    let golden = Vec::from_iter(include_str!("golden.txt").lines());
    let mut conversation = Conversation::new(true);
    let frames = examples().into_iter().map(|message| hex::encode(conversation.encode(&message).unwrap()));
    assert_eq!(Vec::from_iter(frames), golden);
    for (line, message) in golden.into_iter().zip(examples()) {
        assert_eq!(conversation.receive(&hex::decode(line).unwrap()), Ok(Some(message)));
    }
}
