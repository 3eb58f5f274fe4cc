//! Blocks that chunks point into, which saves packing them. Such a block's memory is free only when the last of those
//! chunks has arrived. So that a frozen reader harms nobody, only what is left beside three steps is ever lent.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Charge, Store, StoredBlock, cost};

/// Shorter runs are packed.
const LEAST: usize = 32 << 10;

/// What a chunk holds on to.
struct Loan {
    block: Arc<StoredBlock>,
    _charge: Arc<Charge>,
}

impl Store {
    /// This range of a block without a copy, if the block has at least `least_len` bytes and may be lent.
    pub fn lend(
        &self,
        step: Option<u64>,
        slot: usize,
        least_len: usize,
        range: Range<usize>,
    ) -> Option<Bytes> {
        let block = self.stored_block(step, slot).ok()?;
        if range.len() < LEAST || block.bytes.len() < least_len || self.has_spool() {
            return None;
        }
        let mut loan = block.loan.lock();
        let charge = loan.upgrade().or_else(|| {
            let cost = cost(block.bytes.len());
            let needed = self.lent.total() + cost + self.static_bytes.total() + 3 * self.largest_step;
            (needed <= self.limit()).then(|| Arc::new(self.lent.charge(cost)))
        })?;
        *loan = Arc::downgrade(&charge);
        Some(Bytes::from_owner(Loan { block: block.clone(), _charge: charge }).slice(range))
    }

    #[cfg(test)]
    pub fn is_lending(&self) -> bool {
        self.lent.total() > 0
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.block.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Kind;
    use crate::settings::Settings;
    use crate::shared::Shared;
    use crate::writer::draft::{Draft, Place, Put};

    #[test]
    fn chunks_that_never_arrive_keep_their_bytes_within_memory_and_cost_no_step() {
        let store = Shared::new(
            Store::new(Settings { memory: Some(7 << 20), ..Settings::default() }),
            Default::default(),
        );
        let (mut draft, mut frozen, count) = (Draft::default(), Vec::new(), [1 << 20]);
        for step in 0..20u8 {
            let values = vec![step; count[0]];
            let put = Put {
                kind: Kind::Put,
                name: "u",
                block: &crate::Block::new(&values, &count),
                shape: &count,
                place: Place::At(&[0]),
            };
            draft.begin(&store, None, None).unwrap();
            draft.add(&store, draft.copy(&store, put).unwrap()).unwrap();
            draft.end(&store, true, store.now()).unwrap();
            frozen.extend(store.lock().lend(Some(step.into()), 0, LEAST, 0..LEAST));
        }
        assert!(frozen.iter().map(|chunk| chunk[0]).eq([0u8, 1, 2]));
        let (held, limit) = store.lock().audit();
        assert!(held + frozen.len() * count[0] <= limit);
        drop(frozen);
        assert_eq!(store.lock().charged_elsewhere(), 0);
    }
}
