//! The description of a step: its element types, variables, blocks and parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use slabwire_data::{self as data, manifest, steering};
use slabwire_peer::LinkError;

use crate::frozen::{Converted, Frozen, InArc, too_new};
use crate::{frozen_enum, frozen_struct};

frozen_enum!(ElementType for data::ElementType {
    Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, Complex32, Complex64,
    Record(record: RecordType),
});

/// A field's type is its place in this list. No field is a record, so decoding cannot recurse.
const FIELD_TYPES: [data::ElementType; 13] = {
    use data::ElementType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, Complex32, Complex64]
};

#[derive(Serialize, Deserialize)]
pub struct RecordType {
    size: usize,
    fields: Vec<Field>,
}

#[derive(Serialize, Deserialize)]
struct Field {
    name: String,
    field_type: u8,
    shape: Vec<usize>,
    offset: usize,
}

impl Frozen for RecordType {
    type Live = data::RecordType;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        let fields = live.fields().iter().map(Field::freeze).collect::<Converted<_>>()?;
        Ok(Self { size: live.size(), fields })
    }

    fn thaw(self) -> Converted<Self::Live> {
        data::RecordType::new(self.size, self.fields.thaw()?)
            .map_err(|error| LinkError::Protocol(format!("a faulty record type ({error})")))
    }
}

impl Frozen for Field {
    type Live = data::Field;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        let place = FIELD_TYPES.iter().position(|known| *known == live.element);
        let field_type = place.ok_or_else(|| too_new("field"))? as u8;
        Ok(Self { name: live.name.clone(), field_type, shape: live.shape.clone(), offset: live.offset })
    }

    fn thaw(self) -> Converted<Self::Live> {
        let element = FIELD_TYPES.get(usize::from(self.field_type)).ok_or_else(|| too_new("field"))?.clone();
        Ok(data::Field { name: self.name, element, shape: self.shape, offset: self.offset })
    }
}

frozen_enum!(Attribute for data::Attribute {
    Text(value: String),
    Integer(value: i64),
    Number(value: f64),
    Texts(values: Vec<String>),
    Integers(values: Vec<i64>),
    Numbers(values: Vec<f64>),
    Boolean(value: bool),
});

frozen_struct!(Region for slabwire_slab::Region { start: Vec<usize>, count: Vec<usize> });

frozen_struct!(Placement for slabwire_slab::Placement { rank: usize, slot: usize, region: Region });

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Put,
    Append,
    Static,
}

impl Frozen for Kind {
    type Live = manifest::Kind;

    /// A reader of this version gets all ranks' rows already joined, and then static rows are just a static variable.
    fn freeze(live: &Self::Live) -> Converted<Self> {
        Ok(match live {
            manifest::Kind::Put => Self::Put,
            manifest::Kind::Append => Self::Append,
            manifest::Kind::Static | manifest::Kind::StaticRows => Self::Static,
        })
    }

    fn thaw(self) -> Converted<Self::Live> {
        Ok(match self {
            Self::Put => manifest::Kind::Put,
            Self::Append => manifest::Kind::Append,
            Self::Static => manifest::Kind::Static,
        })
    }
}

frozen_struct!(Arrangement for manifest::Arrangement {
    kind: Kind,
    element: ElementType,
    shape: Vec<usize>,
    tile: Option<Vec<usize>>,
    blocks: Vec<Placement>,
} without branches);

frozen_struct!(Variable for data::Variable {
    name: String,
    array: Arrangement,
    attributes: Attributes,
});

frozen_struct!(Parameter for data::Parameter {
    name: String,
    element: ElementType,
    value: f64,
    range: RangeInclusive<f64>,
});

frozen_struct!(Controls for steering::Controls { is_steerable: bool, parameters: Vec<Parameter> });

pub type Attributes = InArc<BTreeMap<String, Attribute>>;

frozen_struct!(Layout for manifest::Layout {
    arrays: BTreeMap<String, Arrangement>,
    statics: InArc<BTreeMap<String, Arrangement>>,
    attributes: InArc<BTreeMap<String, Attributes>>,
    fault: Option<String>,
    edition: Option<u64>,
    declined: BTreeSet<String>,
    controls: InArc<Controls>,
});

frozen_struct!(Manifest for manifest::Manifest {
    variables: Vec<InArc<Variable>>,
    edition: Option<u64>,
    controls: InArc<Controls>,
} without declined, knows_version_2);
