//! The open step, on the user's thread. It checks each call, and copies outside the store's lock.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use slabwire_slab::{Placement, Region};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::v1;

use super::store::{Charge, Contents, Held, Reservation, Store, StoredBlock};
use slabwire_data::manifest::{Arrangement, Kind, Layout};
use slabwire_data::steering::Controls;
use slabwire_data::subscription::{self, Wanted};
use slabwire_data::{Attribute, Block, Distribution, Error, Result, check_name};
use slabwire_job::Shared;
use slabwire_job::Time;
use slabwire_wire::message::Stamp;

/// These two keep a rank's layout well within a frame.
const MAX_BLOCKS: usize = 1 << 16;
const MAX_ATTRIBUTE: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Draft {
    open: Option<Open>,
    next_index: u64,
    /// The last step's. While steps have the same one, they share it, and it is not sent again.
    last: Arc<Layout>,
    /// Statics, attributes and parameters as they stand now.
    standing: Layout,
    static_regions: HashSet<(String, Region)>,
}

#[derive(Debug)]
struct Open {
    index: u64,
    time: Option<f64>,
    arrays: BTreeMap<String, Arrangement>,
    slots: usize,
    /// `None` once the step is being skipped.
    contents: Option<Contents>,
    /// What its blocks take, or would take if it were not being skipped.
    sizes: Vec<Charge>,
    /// As the step began.
    wanted: Option<Arc<Wanted>>,
    retains_all: bool,
    declined: BTreeSet<String>,
}

/// A block that has been checked and copied, and is not part of its step yet. Dropping it leaves no trace.
pub struct Copied {
    name: String,
    part: Arrangement,
    stored: Option<Arc<StoredBlock>>,
    size: Option<Charge>,
}

/// One call that writes a block.
#[derive(Debug, Clone, Copy)]
pub struct Put<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub block: &'a Block<'a>,
    pub shape: &'a [usize],
    pub place: Place<'a>,
}

/// Where a block lies in its variable.
#[derive(Debug, Clone, Copy)]
pub enum Place<'a> {
    At(&'a [usize]),
    Dealt(&'a Distribution),
}

impl Place<'_> {
    /// The variable's tile if it is block-cyclic, and the block's region.
    fn region(self, block: &Block, shape: &[usize]) -> Result<(Option<Vec<usize>>, Region), String> {
        match self {
            Self::At(start) => Ok((None, Region { start: start.to_vec(), count: block.count.to_vec() })),
            Self::Dealt(distribution) => {
                let (tile, region) = distribution.tile(shape).map_err(|error| error.to_string())?;
                let (local, count) = (region.tiled_count(&tile, shape), block.count);
                if local != count && !(local.contains(&0) && count.contains(&0)) {
                    return Err(format!(
                        "has the count {count:?}, but this process holds {local:?} of {shape:?}; give its local array"
                    ));
                }
                Ok(((tile != shape).then_some(tile), region))
            }
        }
    }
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
        if self.standing.attributes.get(variable).and_then(|attributes| attributes.get(key)) != Some(&value) {
            Arc::make_mut(&mut self.standing.attributes)
                .entry(variable.to_owned())
                .or_default()
                .insert(key.to_owned(), value);
        }
        Ok(())
    }

    pub fn controls(&self) -> &Arc<Controls> {
        &self.standing.controls
    }

    pub fn set_controls(&mut self, controls: Arc<Controls>) {
        self.standing.controls = controls;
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
        self.open = Some(Open {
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

    /// Until it knows, it says yes, so that readers see the variable in the first steps.
    pub fn wants(&mut self, name: &str, is_kept: bool) -> Result<bool> {
        check_name("a variable", name)?;
        let open = self
            .open
            .as_mut()
            .ok_or_else(|| Error::Usage(format!("no step is open for {name:?}; begin one first")))?;
        let is_wanted = is_kept || open.wanted.as_ref().is_none_or(|wanted| wanted.of(name).next().is_some());
        if !is_wanted {
            open.declined.insert(name.to_owned());
        }
        Ok(is_wanted)
    }

    /// The subscriptions, if only what they ask for is to be copied.
    pub fn sieve(&self) -> Option<Arc<Wanted>> {
        self.open
            .as_ref()
            .filter(|open| !open.retains_all)
            .map(|open| open.wanted.clone().unwrap_or_default())
    }

    /// Checks a block, and copies nothing.
    pub fn check(&self, Put { kind, name, block, shape, place }: Put) -> Result<Copied> {
        let invalid = |problem: String| Error::Invalid(format!("block of {name:?} {problem}"));
        let slots = match (kind, &self.open) {
            (Kind::Static, _) => self.static_regions.len(),
            (_, Some(open)) => open.slots,
            (_, None) => return Err(Error::Usage(format!("no step is open for {name:?}; begin one first"))),
        };
        let (tile, region) = place.region(block, shape).map_err(invalid)?;
        let blocks = vec![Placement { rank: 0, slot: 0, region }];
        let mut part =
            Arrangement { kind, element: block.stored_type(), shape: shape.to_vec(), tile, blocks };
        part.check().map_err(|error| invalid(error.to_string()))?;
        let is_empty = block.pattern().map_err(invalid)?.bytes() == 0;
        part.blocks.retain(|_| !is_empty);
        self.check_against_earlier(name, &part).map_err(invalid)?;
        if slots >= MAX_BLOCKS {
            return Err(invalid(format!(
                "is one more than the {MAX_BLOCKS} that a rank can put in a step; join small blocks"
            )));
        }
        Ok(Copied { name: name.to_owned(), part, stored: None, size: None })
    }

    /// Has no effect if it fails.
    pub fn copy(&self, store: &Shared<Store>, put: Put) -> Result<Copied> {
        let (mut copied, Put { kind, name, block, .. }) = (self.check(put)?, put);
        if !copied.part.blocks.is_empty() {
            let pattern = block.pattern().map_err(Error::Invalid)?;
            let len = block
                .count
                .iter()
                .fold(copied.part.element.size(), |len, &extent| len.saturating_mul(extent));
            let is_skipped =
                kind != Kind::Static && self.open.as_ref().is_some_and(|open| open.contents.is_none());
            let what = if subscription::is_part(name) { "a subscription" } else { name };
            let Reservation { block: buffer, size } = store.lock().reserve(what, len, kind, is_skipped)?;
            copied.size = Some(size);
            copied.stored = buffer.map(|mut buffer| {
                block.copy(&pattern, &mut buffer);
                buffer.filled()
            });
        }
        Ok(copied)
    }

    pub fn add(
        &mut self,
        store: &Shared<Store>,
        Copied { name, mut part, stored, size }: Copied,
    ) -> Result<()> {
        let (name, is_empty) = (&*name, part.blocks.is_empty());
        let slots = self.open.as_ref().filter(|_| part.kind != Kind::Static).map(|open| open.slots);
        part.blocks.iter_mut().for_each(|block| block.slot = slots.unwrap_or(self.static_regions.len()));
        let arrays = match &mut self.open {
            // Readers' subscriptions multiply the blocks, which is no fault of the simulation's.
            Some(open) if !open.retains_all && !is_empty && slots == Some(MAX_BLOCKS - 1) => {
                open.contents = None;
                return Ok(());
            }
            Some(open) if part.kind != Kind::Static => {
                open.slots += usize::from(!is_empty);
                open.sizes.extend(size);
                match (&mut open.contents, stored) {
                    (Some(contents), Some(stored)) => contents.blocks.push(stored),
                    (_, None) if !is_empty => open.contents = None,
                    _ => {}
                }
                &mut open.arrays
            }
            _ => {
                self.static_regions
                    .extend(part.blocks.iter().map(|block| (name.to_owned(), block.region.clone())));
                if let Some((block, size)) = stored.zip(size) {
                    store.lock().add_static(block, size);
                }
                Arc::make_mut(&mut self.standing.statics)
            }
        };
        let whole = arrays.entry(name.to_owned()).or_insert_with(|| part.emptied());
        whole
            .extend(&part, part.blocks.iter().cloned())
            .map_err(|error| Error::Invalid(format!("block of {name:?} {error}")))
    }

    /// Takes back `begin`.
    pub fn cancel(&mut self) {
        self.open = None;
    }

    /// Ends the step, `whole` or aborted.
    pub fn end(&mut self, shared: &Shared<Store>, whole: bool, now: Time) -> Result<()> {
        let edition = self.sieve().map(|wanted| wanted.edition);
        let mut open =
            self.open.take().ok_or_else(|| Error::Usage("no step is open; begin one first".into()))?;
        open.declined.retain(|name| !open.arrays.contains_key(name));
        self.next_index = open.index + 1;
        let (last, standing) = (&self.last, &self.standing);
        let is_unchanged = || {
            (&last.arrays, last.edition, &last.declined) == (&open.arrays, edition, &open.declined)
                && Arc::ptr_eq(&last.statics, &standing.statics)
                && last.controls == standing.controls
                && Arc::ptr_eq(&last.attributes, &standing.attributes)
        };
        let mut layout_bytes = 0;
        if whole && !is_unchanged() {
            let arrays = open.arrays.values().map(Arrangement::footprint).sum::<usize>();
            let is_described = !Arc::ptr_eq(&last.attributes, &standing.attributes);
            layout_bytes = arrays
                + if is_described { v1::VariableAttributes::encode(&standing.attributes)?.len() } else { 0 };
            self.last = Arc::new(Layout {
                arrays: open.arrays,
                edition,
                declined: open.declined,
                ..self.standing.clone()
            });
        }
        let stamp = Stamp { index: open.index, time: open.time, ended_at: now };
        let held = open.contents.map(|contents| Held {
            stamp,
            layout: whole.then(|| self.last.clone()),
            layout_bytes,
            contents,
            on_disk: None,
        });
        let may_report = shared.lock().end(open.index, held);
        // The spool's thread waits as a user does.
        shared.wake_user();
        if may_report {
            shared.wake_background();
        }
        Ok(())
    }

    fn check_against_earlier(&self, name: &str, part: &Arrangement) -> Result<(), String> {
        let in_step = self.open.as_ref().and_then(|open| open.arrays.get(name));
        let Some(earlier) = in_step.or(self.standing.statics.get(name)) else { return Ok(()) };
        if !earlier.agrees_with(part) {
            return Err(format!(
                "is {}, but this rank has already put it as {}; make them agree",
                part.form(),
                earlier.form()
            ));
        }
        if part.kind == Kind::Static
            && part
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

impl Copied {
    /// Where its block lies, unless it is empty or not one box at a known place.
    pub fn region(&self) -> Option<&Region> {
        let is_box = self.part.kind == Kind::Put && self.part.tile.is_none();
        self.part.blocks.first().filter(|_| is_box).map(|block| &block.region)
    }

    pub fn form_alone(mut self) -> Self {
        self.part.blocks.clear();
        self
    }
}
