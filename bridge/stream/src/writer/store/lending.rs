//! Lends blocks to the links: a chunk points into the block, which saves packing it.
//!
//! A lent block's memory is free only when the last of those chunks has arrived. A frozen reader must not stop the
//! writer, so room for three steps is never lent.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::accounting::{Charge, StoredBlock};
use super::memory::Memory;

/// Fewer bytes than this are packed, not lent.
const MIN_LOAN: usize = 32 << 10;

/// What a chunk holds on to.
struct Loan {
    block: Arc<StoredBlock>,
    _charge: Arc<Charge>,
}

/// Returns this range of the block without a copy, if it is long enough and there is memory to spare.
pub(super) fn lend(block: &Arc<StoredBlock>, range: Range<usize>, memory: &Memory) -> Option<Bytes> {
    if range.len() < MIN_LOAN {
        return None;
    }
    let mut loan = block.loan.lock();
    let charge = loan.upgrade().or_else(|| memory.charge_loan(block.bytes.len()).map(Arc::new))?;
    *loan = Arc::downgrade(&charge);
    Some(Bytes::from_owner(Loan { block: block.clone(), _charge: charge }).slice(range))
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.block.bytes
    }
}

#[cfg(test)]
mod tests {
    use slabwire_data::manifest::Kind;
    use slabwire_job::Shared;

    use super::*;
    use crate::settings::WriterSettings;
    use crate::writer::draft::Draft;
    use crate::writer::put::{Place, Put};
    use crate::writer::store::Store;

    #[test]
    fn chunks_that_never_arrive_keep_their_bytes_within_memory_and_cost_no_step() {
        let store = Shared::new(
            Store::new(WriterSettings {
                memory: slabwire_job::MemoryCap(Some(7 << 20)),
                ..WriterSettings::for_tests()
            }),
            Default::default(),
        );
        let mut draft = Draft::default();
        let mut frozen = Vec::new();
        let count = [1 << 20];
        for step in 0..20u8 {
            let values = vec![step; count[0]];
            let put = Put {
                kind: Kind::Put,
                name: "u",
                block: &slabwire_data::Block::new(&values, &count),
                shape: &count,
                place: Place::At(&[0]),
            };
            draft.begin(&store, None, None).unwrap();
            draft.add(&store, draft.copy(&store, put).unwrap()).unwrap();
            draft.end(&store, true, store.now()).unwrap();
            frozen.extend(store.lock().lend(Some(step.into()), 0, MIN_LOAN, 0..MIN_LOAN));
        }
        assert!(frozen.iter().map(|chunk| chunk[0]).eq([0u8, 1, 2]));
        let (held, limit) = store.lock().audit();
        assert!(held + frozen.len() * count[0] <= limit);
        drop(frozen);
        assert_eq!(store.lock().charged_elsewhere(), 0);
    }
}
