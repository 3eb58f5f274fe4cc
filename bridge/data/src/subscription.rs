//! What readers have subscribed to, on its way to the writer's ranks, for `retain = "subscribed"` and `wants`.
//!
//! A rank that retains only what is subscribed copies each subscription's part of a block as a variable of its own.
//! Ranks hear of a subscription at different steps. So the leader numbers its lists in *editions*, and *grants* a
//! subscription from the first step for which all ranks had an edition with it.

use slabwire_slab::Stride;

use crate::{Axis, Selection};

/// One subscription of one reader rank.
#[derive(Debug, Clone, PartialEq)]
pub struct Subscription {
    /// No other subscription ever has this number.
    pub id: u64,
    pub variable: String,
    /// It is empty for the whole variable, which is also what a combination or a distribution needs.
    pub axes: Vec<Axis>,
    /// The reader's rank and size.
    pub place: (usize, usize),
}

/// All readers' subscriptions, sorted by variable.
#[derive(Debug, Default, PartialEq)]
pub struct Wanted {
    pub edition: u64,
    pub subscriptions: Vec<Subscription>,
}

/// Returns the name of the variable that holds a subscription's part. It starts with NUL, which no user's name has.
pub fn part_name(id: u64) -> String {
    format!("\0{id:x}")
}

pub fn is_part(name: &str) -> bool {
    name.starts_with('\0')
}

impl Subscription {
    pub fn is_sound(&self) -> bool {
        self.place.0 < self.place.1 && Selection::new(self.axes.iter().copied()).check().is_ok()
    }

    /// Returns the selected indices on each axis, or `None` if it needs the whole variable.
    pub fn strides(&self, shape: &[usize]) -> Option<Vec<Stride>> {
        let strides = Selection::new(self.axes.iter().copied()).strides(shape, self.place.0, self.place.1)?;
        strides.iter().zip(shape).any(|(stride, &extent)| stride.count < extent).then_some(strides)
    }
}

impl Wanted {
    /// Whether a subscription names this variable, a part of this mesh or adaptive grid, or all fields of this field's mesh.
    pub fn covers(&self, name: &str) -> bool {
        let all_fields = name.find('/').map(|slash| &name[..=slash]);
        let prefix = format!("{name}/");
        let first_part = self.subscriptions.partition_point(|subscription| subscription.variable < prefix);
        [name].into_iter().chain(all_fields).any(|name| self.of(name).next().is_some())
            || self.subscriptions.get(first_part).is_some_and(|own| own.variable.starts_with(&prefix))
    }

    pub fn of<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a Subscription> {
        let first = self.subscriptions.partition_point(|subscription| *subscription.variable < *variable);
        self.subscriptions[first..].iter().take_while(move |subscription| subscription.variable == variable)
    }
}
