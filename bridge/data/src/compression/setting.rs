//! The setting `compression`, and the codec that it means for a variable.

use super::predicting::{MAX_MARKS, Predicting};
use super::shuffling::Shuffling;
use super::{Bound, Codec};
use crate::levels::LEVEL_OF;
use crate::{ElementType, Variable};

/// The share of a complex number's tolerance that each of its two parts gets. It is a little under the root of a half.
const TOLERANCE_PER_PART: f64 = 0.7;

/// An entry with a name is for that variable, and one without is for all others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Compression(Vec<(Option<String>, Choice)>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Choice {
    None,
    Lossless,
    Within(Bound),
}

impl Compression {
    pub fn parse<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let entry = |entry: &str| {
            let (name, choice) = entry
                .rsplit_once('=')
                .map_or((None, entry), |(name, choice)| (Some(name.trim().to_owned()), choice));
            let choice = choice.trim().to_lowercase();
            let bound = match choice.strip_suffix('%') {
                Some(percent) => percent.trim().parse().map(|percent: f64| Bound::Relative(percent / 100.0)),
                None => choice.parse().map(Bound::Absolute),
            };
            let choice = match (&*choice, bound) {
                ("none", _) => Choice::None,
                ("lossless", _) | (_, Ok(Bound::Absolute(0.0) | Bound::Relative(0.0))) => Choice::Lossless,
                (_, Ok(bound)) if bound.is_sound() => Choice::Within(bound),
                _ => return Err("write \"none\", \"lossless\" or the largest error, as in \"1e-3\", \"0.1%\" or \"lossless, u=1e-3\"".into()),
            };
            Ok((name, choice))
        };
        entries.map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, _)| name.as_deref())
    }

    /// Returns how to compress a variable, if at all. `max_raw` is the most array bytes for a chunk, and is `None` for a
    /// writer of the first release. That one knows no relative bound, and so loses nothing under one.
    pub fn codec(&self, variable: &Variable, max_raw: Option<usize>) -> Option<Codec> {
        let element = variable.element_type();
        let is_complex = matches!(element, ElementType::Complex32 | ElementType::Complex64);
        let width = if is_complex { element.size() / 2 } else { 1 << element.size().trailing_zeros().min(3) };
        let bound = self.choose(variable)?.filter(|bound| can_round(variable, *bound));
        let bound = bound.map(|bound| if is_complex { bound.times(TOLERANCE_PER_PART) } else { bound });
        Some(match (max_raw, bound) {
            (Some(max_raw), _) if width > 1 && !matches!(element, ElementType::Record(_)) => {
                let mut marks = variable.missing_marks().into_iter();
                let marks = [(); MAX_MARKS].map(|()| marks.next());
                Codec::Predicting(Predicting {
                    width,
                    is_float: is_float(element),
                    is_complex,
                    bound,
                    marks,
                    max_raw,
                })
            }
            (_, Some(Bound::Absolute(tolerance))) => {
                Codec::Shuffling(Shuffling { width, tolerance: Some(tolerance) })
            }
            _ => Codec::Shuffling(Shuffling { width, tolerance: None }),
        })
    }

    /// The largest error that an element of this variable may arrive with, if it may have any.
    pub fn error_bound(&self, variable: &Variable) -> Option<Bound> {
        self.choose(variable)?.filter(|bound| can_round(variable, *bound))
    }

    /// The outer `None` is for no compression, and the inner one for a lossless one. A static variable, such as the
    /// coordinates of a grid, loses nothing unless an entry names it.
    fn choose(&self, variable: &Variable) -> Option<Option<Bound>> {
        let find =
            |wanted| self.0.iter().rfind(|(name, _)| name.as_deref() == wanted).map(|(_, choice)| *choice);
        // An entry for an adaptive grid is for all its levels.
        let grid = variable.attributes.get(LEVEL_OF).and_then(|grid| find(Some(grid.text()?)));
        Some(match (find(Some(variable.name())).or(grid), find(None)) {
            (Some(Choice::None), _) | (None, None | Some(Choice::None)) => return None,
            (Some(Choice::Within(bound)), _) => Some(bound),
            (None, Some(Choice::Within(bound))) if !variable.is_static() => Some(bound),
            _ => None,
        })
    }
}

/// Complex numbers have no range for a relative bound to go by.
fn can_round(variable: &Variable, bound: Bound) -> bool {
    let is_real = matches!(variable.element_type(), ElementType::F32 | ElementType::F64);
    is_float(variable.element_type())
        && (is_real || matches!(bound, Bound::Absolute(_)))
        && variable.missing_marks().len() <= MAX_MARKS
}

fn is_float(element: &ElementType) -> bool {
    matches!(element, ElementType::F32 | ElementType::F64 | ElementType::Complex32 | ElementType::Complex64)
}
