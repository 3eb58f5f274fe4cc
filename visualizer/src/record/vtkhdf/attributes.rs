//! Writes Slabwire's attributes as HDF5's.

use hdf5_metno::types::{FixedAscii, VarLenUnicode};
use hdf5_metno::{H5Type, Location, Result};
use serde_json::{Value, json};
use slabwire::Attribute;

/// An attribute must fit in the 64 KiB of an object's header, so a list with more entries is written as JSON.
const MAX_ENTRIES: usize = 2048;

/// What an attribute takes in a header, besides its name and its value.
const OVERHEAD: usize = 128;

pub fn write(object: &Location, key: &str, value: &Attribute) -> Result<()> {
    // HDF5's texts end at the first NUL.
    let text = |text: &str| {
        text.replace('\0', "\u{fffd}").parse::<VarLenUnicode>().map_err(|error| error.to_string())
    };
    match value {
        Attribute::Text(value) => scalar(object, key, &text(value)?),
        Attribute::Integer(value) => scalar(object, key, value),
        Attribute::Number(value) => scalar(object, key, value),
        Attribute::Boolean(value) => scalar(object, key, value),
        Attribute::Integers(values) if values.len() <= MAX_ENTRIES => list(object, key, values),
        Attribute::Numbers(values) if values.len() <= MAX_ENTRIES => list(object, key, values),
        Attribute::Texts(values) if values.len() <= MAX_ENTRIES => list(
            object,
            key,
            &values.iter().map(|own| text(own)).collect::<std::result::Result<Vec<_>, _>>()?,
        ),
        _ => scalar(object, key, &text(&to_json(value).to_string())?),
    }
}

/// Writes one of the format's own words, which VTK reads with a fixed length.
pub fn write_word<const N: usize>(object: &Location, key: &str, word: &[u8; N]) -> Result<()> {
    scalar(object, key, &FixedAscii::<N>::from_ascii(word).map_err(|error| error.to_string())?)
}

pub fn list<T: H5Type>(object: &Location, key: &str, values: &[T]) -> Result<()> {
    object.new_attr_builder().with_data(values).create(key).map(drop)
}

pub fn to_json(value: &Attribute) -> Value {
    match value {
        Attribute::Text(value) => json!(value),
        Attribute::Texts(values) => json!(values),
        Attribute::Integer(value) => json!(value),
        Attribute::Integers(values) => json!(values),
        Attribute::Number(value) => json!(value),
        Attribute::Boolean(value) => json!(value),
        other => json!(other.numbers()),
    }
}

/// Returns the most bytes that an attribute needs.
pub fn most_bytes(key: &str, value: &Attribute) -> usize {
    let entries = to_json(value).as_array().map_or(1, Vec::len);
    OVERHEAD + key.len() + to_json(value).to_string().len() + 40 * entries
}

fn scalar<T: H5Type>(object: &Location, key: &str, value: &T) -> Result<()> {
    object.new_attr::<T>().create(key)?.write_scalar(value)
}
