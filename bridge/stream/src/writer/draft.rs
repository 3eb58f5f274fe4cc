//! The open step, on the user's thread. It checks each call, and copies outside the store's lock.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use slabwire_data::manifest::{Arrangement, Kind, Layout};
use slabwire_data::steering::Controls;
use slabwire_data::subscription::{self, Wanted};
use slabwire_data::{Attribute, Error, Result, check_name};
use slabwire_job::{Shared, Time};
use slabwire_slab::{Placement, Region};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::report::Stamp;
use slabwire_wire::v1;

use super::put::Put;
use super::store::{Charge, Contents, HeldStep, Reservation, Store, StoredBlock};

/// These two limits keep a rank's layout well within a frame.
const MAX_BLOCKS: usize = 1 << 16;
const MAX_ATTRIBUTE: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Draft {
    open: Option<OpenStep>,
    next_index: u64,
    /// The last step's layout. While steps have the same one, they share it, and it is not sent again.
    last: Arc<Layout>,
    /// The static variables, attributes and parameters, which carry over from step to step.
    lasting: Layout,
    static_regions: HashSet<(String, Region)>,
}

#[derive(Debug)]
struct OpenStep {
    index: u64,
    time: Option<f64>,
    arrays: BTreeMap<String, Arrangement>,
    /// How many blocks it has.
    slots: usize,
    /// There are no contents once the step is being skipped.
    contents: Option<Contents>,
    /// What its blocks take, or would take if it were not being skipped.
    sizes: Vec<Charge>,
    /// What readers had subscribed to when the step began.
    wanted: Option<Arc<Wanted>>,
    retains_all: bool,
    /// The variables for which `wants` has said no.
    declined: BTreeSet<String>,
}

/// A block that has been checked, and perhaps copied, but is not part of its step yet. Dropping it leaves no trace.
pub struct PendingBlock {
    name: String,
    /// Its variable, with this block alone. An empty block is left out.
    array: Arrangement,
    stored: Option<Arc<StoredBlock>>,
    size: Option<Charge>,
}

impl Draft {
    pub fn describe(&mut self, variable: &str, key: &str, value: Attribute) -> Result<()> {
        check_name("a variable", variable)?;
        check_name("an attribute", key)?;
        let bytes = v1::Attribute::encode(&value)?.len();
        if bytes > MAX_ATTRIBUTE {
            return Err(Error::Invalid(format!(
                "attribute {key:?} of {variable:?} has {bytes} bytes, but the limit is {MAX_ATTRIBUTE}; use put_static"
            )));
        }
        if key == "fill_value" && value.numbers().is_none_or(|numbers| numbers.len() != 1) {
            return Err(Error::Invalid(format!(
                "the fill_value of {variable:?} is {value:?}; give one number"
            )));
        }
        if self.lasting.attributes.get(variable).and_then(|attributes| attributes.get(key)) != Some(&value) {
            let attributes =
                Arc::make_mut(&mut self.lasting.attributes).entry(variable.to_owned()).or_default();
            Arc::make_mut(attributes).insert(key.to_owned(), value);
        }
        Ok(())
    }

    pub fn controls(&self) -> &Arc<Controls> {
        &self.lasting.controls
    }

    pub fn set_controls(&mut self, controls: Arc<Controls>) {
        self.lasting.controls = controls;
    }

    pub fn begin(&mut self, store: &Shared<Store>, index: Option<u64>, time: Option<f64>) -> Result<()> {
        if let Some(open) = &self.open {
            return Err(Error::Usage(format!(
                "step {} is still open; end it before you begin another",
                open.index
            )));
        }
        let index = index.unwrap_or(self.next_index);
        if !(self.next_index..=i64::MAX as u64).contains(&index) {
            return Err(Error::Invalid(format!(
                "a step cannot have the index {index}; indices rise, so use {} or more, below 2^63",
                self.next_index
            )));
        }
        let mut store = store.lock();
        self.open = Some(OpenStep {
            index,
            time,
            arrays: BTreeMap::new(),
            slots: 0,
            contents: store.begin()?,
            sizes: Vec::new(),
            wanted: store.wanted.clone(),
            retains_all: store.retains_all(),
            declined: BTreeSet::new(),
        });
        Ok(())
    }

    pub fn set_time(&mut self, time: Option<f64>) -> Result<()> {
        self.open
            .as_mut()
            .map(|open| open.time = time)
            .ok_or_else(|| Error::Usage("no step is open to have a time; begin one".into()))
    }

    /// Whether any reader needs this variable. Until the subscriptions are known the answer is yes, so that readers see
    /// the variable in the first steps.
    pub fn wants(&mut self, name: &str, is_kept: bool) -> Result<bool> {
        check_name("a variable", name)?;
        let open = self.open.as_mut().ok_or_else(|| no_open_step(name))?;
        let is_wanted = is_kept || open.wanted.as_ref().is_none_or(|wanted| wanted.covers(name));
        if !is_wanted {
            open.declined.insert(name.to_owned());
        }
        Ok(is_wanted)
    }

    /// The subscriptions, if only what they ask for is to be copied.
    pub fn subscriptions_to_copy(&self) -> Option<Arc<Wanted>> {
        self.open
            .as_ref()
            .filter(|open| !open.retains_all)
            .map(|open| open.wanted.clone().unwrap_or_default())
    }

    /// Checks a block, and copies nothing.
    pub fn check(&self, Put { kind, name, block, shape, place }: Put) -> Result<PendingBlock> {
        let invalid = |problem: String| Error::Invalid(format!("block of {name:?} {problem}"));
        let slots = match (kind, &self.open) {
            (Kind::Static | Kind::StaticRows, _) => self.static_regions.len(),
            (_, Some(open)) => open.slots,
            (_, None) => return Err(no_open_step(name)),
        };
        let (tile, region) = place.region(block, shape).map_err(invalid)?;
        let blocks = vec![Placement { rank: 0, slot: 0, region }];
        let mut array = Arrangement {
            kind,
            element: block.stored_type(),
            shape: shape.to_vec(),
            tile,
            blocks,
            branches: Vec::new(),
        };
        array.check().map_err(|error| invalid(error.to_string()))?;
        let is_empty = block.pattern().map_err(invalid)?.bytes() == 0;
        array.blocks.retain(|_| !is_empty);
        self.check_against_earlier(name, &array).map_err(invalid)?;
        if slots >= MAX_BLOCKS {
            return Err(invalid(format!(
                "is one more than the {MAX_BLOCKS} that a rank can put in a step; join small blocks"
            )));
        }
        Ok(PendingBlock { name: name.to_owned(), array, stored: None, size: None })
    }

    /// Checks a block, and copies it if its step has room. This is the only place where the user's bytes are copied.
    /// It has no effect if it fails.
    pub fn copy(&self, store: &Shared<Store>, put: Put) -> Result<PendingBlock> {
        let mut pending = self.check(put)?;
        let Put { kind, name, block, .. } = put;
        if !pending.array.blocks.is_empty() {
            let pattern = block.pattern().map_err(Error::Invalid)?;
            let len = block
                .count
                .iter()
                .fold(pending.array.element.size(), |len, &extent| len.saturating_mul(extent));
            let is_skipped =
                !kind.is_static() && self.open.as_ref().is_some_and(|open| open.contents.is_none());
            let what = if subscription::is_part(name) { "a subscription" } else { name };
            let Reservation { block: buffer, size } = store.lock().reserve(what, len, kind, is_skipped)?;
            pending.size = Some(size);
            pending.stored = buffer.map(|mut buffer| {
                block.copy(&pattern, &mut buffer);
                buffer.filled()
            });
        }
        Ok(pending)
    }

    /// Makes a block part of the open step, or of the static blocks. One that was not copied makes the step a skipped one.
    pub fn add(
        &mut self,
        store: &Shared<Store>,
        PendingBlock { name, mut array, stored, size }: PendingBlock,
    ) -> Result<()> {
        let name = &*name;
        let is_empty = array.blocks.is_empty();
        let slots = self.open.as_ref().filter(|_| !array.kind.is_static()).map(|open| open.slots);
        array.blocks.iter_mut().for_each(|block| block.slot = slots.unwrap_or(self.static_regions.len()));
        let arrays = match &mut self.open {
            // Readers' subscriptions multiply the blocks. That is not the simulation's fault, so the step is skipped
            // with no error.
            Some(open) if !open.retains_all && !is_empty && slots == Some(MAX_BLOCKS - 1) => {
                open.contents = None;
                return Ok(());
            }
            Some(open) if !array.kind.is_static() => {
                open.slots += usize::from(!is_empty);
                open.sizes.extend(size);
                match (&mut open.contents, stored) {
                    (Some(contents), Some(stored)) => contents.blocks.push(Some(stored)),
                    (_, None) if !is_empty => open.contents = None,
                    _ => {}
                }
                &mut open.arrays
            }
            _ => {
                self.static_regions
                    .extend(array.blocks.iter().map(|block| (name.to_owned(), block.region.clone())));
                if let Some((block, size)) = stored.zip(size) {
                    store.lock().add_static(block, size);
                }
                Arc::make_mut(&mut self.lasting.statics)
            }
        };
        let whole = arrays.entry(name.to_owned()).or_insert_with(|| array.emptied());
        whole.extend(&array).map_err(|error| Error::Invalid(format!("block of {name:?} {error}")))
    }

    /// Takes back `begin`.
    pub fn cancel(&mut self) {
        self.open = None;
    }

    /// Ends the step, `whole` or aborted.
    pub fn end(&mut self, shared: &Shared<Store>, whole: bool, now: Time) -> Result<()> {
        let edition = self.subscriptions_to_copy().map(|wanted| wanted.edition);
        let mut open =
            self.open.take().ok_or_else(|| Error::Usage("no step is open; begin one first".into()))?;
        open.declined.retain(|name| !open.arrays.contains_key(name));
        self.next_index = open.index + 1;
        let layout = Layout { arrays: open.arrays, edition, declined: open.declined, ..self.lasting.clone() };
        let mut layout_bytes = 0;
        if whole && !layout.is_like(&self.last) {
            layout_bytes = layout.memory_beside(&self.last);
            self.last = Arc::new(layout);
        }
        let stamp = Stamp { index: open.index, time: open.time, ended_at: now };
        let held = open.contents.map(|contents| HeldStep {
            stamp,
            layout: whole.then(|| self.last.clone()),
            layout_bytes,
            contents,
            on_disk: None,
        });
        let may_report = shared.lock().end(open.index, held);
        // This wakes the spool's thread, which waits on the same signal as the user's.
        shared.wake_user();
        if may_report {
            shared.wake_background();
        }
        Ok(())
    }

    fn check_against_earlier(&self, name: &str, array: &Arrangement) -> Result<(), String> {
        let in_step = self.open.as_ref().and_then(|open| open.arrays.get(name));
        let Some(earlier) = in_step.or(self.lasting.statics.get(name)) else { return Ok(()) };
        if !earlier.agrees_with(array) {
            return Err(format!(
                "is {}, but this rank has already put it as {}; make them agree",
                array.form(),
                earlier.form()
            ));
        }
        if array.kind == Kind::Static
            && array
                .blocks
                .iter()
                .any(|new| self.static_regions.contains(&(name.to_owned(), new.region.clone())))
        {
            return Err(
                "was written before, and a static block is written once; use put for what changes".into()
            );
        }
        Ok(())
    }
}

impl PendingBlock {
    /// Where its block lies, unless it is empty or not one box at a known place.
    pub fn region(&self) -> Option<&Region> {
        let is_box = self.array.kind == Kind::Put && self.array.tile.is_none();
        self.array.blocks.first().filter(|_| is_box).map(|block| &block.region)
    }

    /// Drops the block, but still declares its variable's shape and type.
    pub fn without_data(mut self) -> Self {
        self.array.blocks.clear();
        self
    }
}

fn no_open_step(name: &str) -> Error {
    Error::Usage(format!("no step is open for {name:?}; begin one first"))
}
