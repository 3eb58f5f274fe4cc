//! The small values that describe a variable.

use serde::{Deserialize, Serialize};

/// A small value that describes a variable, such as its `units` or `spacing`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Attribute {
    Text(String),
    Integer(i64),
    Number(f64),
    Texts(Vec<String>),
    Integers(Vec<i64>),
    Numbers(Vec<f64>),
    Boolean(bool),
}

impl Attribute {
    /// The text, if it is one.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The numbers, whether it is one or a list, and whether they are integers or not.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        match self {
            Self::Integer(value) => Some(vec![*value as f64]),
            Self::Number(value) => Some(vec![*value]),
            Self::Integers(values) => Some(values.iter().map(|&value| value as f64).collect()),
            Self::Numbers(values) => Some(values.clone()),
            Self::Boolean(value) => Some(vec![f64::from(*value)]),
            Self::Text(_) | Self::Texts(_) => None,
        }
    }
}

macro_rules! conversions {
    ($($one:ident $many:ident $from:ty;)*) => {$(
        impl From<$from> for Attribute {
            fn from(value: $from) -> Self {
                Self::$one(value.into())
            }
        }

        impl From<&[$from]> for Attribute {
            fn from(values: &[$from]) -> Self {
                Self::$many(values.iter().map(|&value| value.into()).collect())
            }
        }

        impl<const N: usize> From<[$from; N]> for Attribute {
            fn from(values: [$from; N]) -> Self {
                values[..].into()
            }
        }
    )*};
}

conversions! {
    Text Texts &str;
    Integer Integers i64;
    Number Numbers f64;
}

impl From<bool> for Attribute {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}
