//! A map from ascending indices on one axis to places, with what repeats described once.

use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

/// An index and the place that it maps to, or the distance between two such pairs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pair {
    pub index: isize,
    pub place: isize,
}

/// Some pairs, in ascending order of their indices. A walk is never empty, and the walks inside it count from its
/// first pair.
#[derive(Debug, Clone)]
pub(crate) struct Walk {
    pub first: Pair,
    /// The distance from the first pair to the last.
    pub reach: Pair,
    /// The number of indices.
    pub count: usize,
    pub form: Form,
}

#[derive(Debug, Clone)]
pub(crate) enum Form {
    /// One index, and the walk on the next axis under it. That one's places add to this one's.
    One(Option<Arc<Walk>>),
    Repeat {
        count: usize,
        stride: Pair,
        inner: Arc<Walk>,
    },
    Sequence(Arc<[Walk]>),
}

impl Pair {
    pub fn new(index: usize, place: usize) -> Self {
        Self { index: index as isize, place: place as isize }
    }
}

impl Walk {
    pub fn one(first: Pair, below: Option<Arc<Walk>>) -> Self {
        Self { first, reach: Pair::default(), count: 1, form: Form::One(below) }
    }

    /// Repeats this walk `count` times, `stride` apart. `count` must not be 0.
    pub fn repeated(self, count: usize, stride: Pair) -> Self {
        if count == 1 {
            return self;
        }
        let first = self.first;
        let reach = self.reach + stride * (count - 1);
        let all = self.count * count;
        let form = match self.form {
            Form::Repeat { count: each, stride: step, inner } if step * each == stride => {
                Form::Repeat { count: count * each, stride: step, inner }
            }
            _ => Form::Repeat { count, stride, inner: Arc::new(Self { first: Pair::default(), ..self }) },
        };
        Self { first, reach, count: all, form }
    }

    pub fn sequence(mut parts: Vec<Self>) -> Option<Self> {
        let [head, .., tail] = &parts[..] else { return parts.pop() };
        let first = head.first;
        let reach = tail.first + tail.reach - first;
        for part in &mut parts {
            part.first = part.first - first;
        }
        let count = parts.iter().map(|part| part.count).sum();
        Some(Self { first, reach, count, form: Form::Sequence(parts.into()) })
    }

    pub fn moved(&self, by: Pair) -> Self {
        Self { first: self.first + by, ..self.clone() }
    }

    /// The distance from its first index to one past its last.
    pub fn span(&self) -> usize {
        self.reach.index as usize + 1
    }

    /// The inverse map, for a walk whose places all rise or all fall. The old indices, times `scale`, become
    /// the places, and `below` goes under every index.
    pub fn inverted(&self, scale: isize, below: &Option<Arc<Walk>>) -> Self {
        let turn = |pair: Pair| Pair { index: pair.place, place: pair.index * scale };
        let own = match &self.form {
            Form::One(_) => Self::one(Pair::default(), below.clone()),
            Form::Repeat { count, stride, inner } if stride.place < 0 => (inner.inverted(scale, below))
                .moved(turn(*stride * (count - 1)))
                .repeated(*count, Pair::default() - turn(*stride)),
            Form::Repeat { count, stride, inner } => {
                inner.inverted(scale, below).repeated(*count, turn(*stride))
            }
            Form::Sequence(parts) => {
                let mut parts: Vec<_> = parts.iter().map(|part| part.inverted(scale, below)).collect();
                parts.sort_by_key(|part| part.first.index);
                Self::sequence(parts).expect("a sequence has parts")
            }
        };
        own.moved(turn(self.first))
    }
}

impl Add for Pair {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { index: self.index + other.index, place: self.place + other.place }
    }
}

impl Sub for Pair {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { index: self.index - other.index, place: self.place - other.place }
    }
}

/// It saturates, since one stride past a walk's end may lie beyond any array.
impl Mul<usize> for Pair {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self {
            index: self.index.saturating_mul(times as isize),
            place: self.place.saturating_mul(times as isize),
        }
    }
}
