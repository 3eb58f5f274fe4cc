//! Frozen types: copies of the code's types whose fields never change, since other releases read their bytes.
//!
//! The types that the rest of the code works with are called *live*. They are converted at the edge of each format.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slabwire_peer::{LinkError, codec};

/// The outcome of a conversion, or of a decoding.
pub type Converted<T> = Result<T, LinkError>;

/// The form that a live type has in a released format.
pub trait Frozen: Serialize + DeserializeOwned {
    type Live;

    /// Fails for a value that is newer than the format.
    fn freeze(live: &Self::Live) -> Converted<Self>;

    /// Fails for a value that no release could have written.
    fn thaw(self) -> Converted<Self::Live>;

    fn encode(live: &Self::Live) -> Converted<Vec<u8>> {
        Ok(codec::encode(&Self::freeze(live)?))
    }

    fn decode(bytes: &[u8]) -> Converted<Self::Live> {
        codec::decode::<Self>(bytes)?.thaw()
    }
}

/// Declares a frozen struct for a live one with the same fields. The order of the fields is the format.
///
/// A field that is added to the live struct stops the build here, until it is listed after `without`.
/// It then has its default value after thawing.
#[macro_export]
macro_rules! frozen_struct {
    ($name:ident for $live:ty { $($field:ident: $form:ty),* $(,)? } $(without $($later:ident),+)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($field: $form,)*
        }

        impl $crate::frozen::Frozen for $name {
            type Live = $live;

            fn freeze(live: &$live) -> $crate::frozen::Converted<Self> {
                Ok(Self { $($field: $crate::frozen::Frozen::freeze(&live.$field)?,)* })
            }

            fn thaw(self) -> $crate::frozen::Converted<$live> {
                type Live = $live;
                Ok(Live {
                    $($field: $crate::frozen::Frozen::thaw(self.$field)?,)*
                    $($($later: Default::default(),)+)?
                })
            }
        }
    };
}

/// Declares a frozen enum for a live one. The order of the variants and of their fields is the format.
///
/// The fields of a tuple variant are given names too. A live variant that is not listed cannot be frozen.
#[macro_export]
macro_rules! frozen_enum {
    ($name:ident for $live:ty {
        $($variant:ident $(($($item:ident: $item_form:ty),*))? $({ $($field:ident: $form:ty),* })?),* $(,)?
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($variant $(($($item_form),*))? $({ $($field: $form),* })?,)*
        }

        impl $crate::frozen::Frozen for $name {
            type Live = $live;

            fn freeze(live: &$live) -> $crate::frozen::Converted<Self> {
                type Live = $live;
                match live {
                    $(Live::$variant $(($($item),*))? $({ $($field),* })? => Ok(Self::$variant
                        $(($($crate::frozen::Frozen::freeze($item)?),*))?
                        $({ $($field: $crate::frozen::Frozen::freeze($field)?),* })?
                    ),)*
                    #[allow(unreachable_patterns, reason = "the live enum may have gained variants, or not yet")]
                    _ => Err($crate::frozen::too_new(stringify!($name))),
                }
            }

            fn thaw(self) -> $crate::frozen::Converted<$live> {
                type Live = $live;
                Ok(match self {
                    $(Self::$variant $(($($item),*))? $({ $($field),* })? => Live::$variant
                        $(($($crate::frozen::Frozen::thaw($item)?),*))?
                        $({ $($field: $crate::frozen::Frozen::thaw($field)?),* })?,)*
                })
            }
        }
    };
}

/// The error for a value that a format has no bytes for.
pub fn too_new(type_name: &str) -> LinkError {
    LinkError::Protocol(format!("a kind of {type_name} that the older of the two releases does not know"))
}

/// For types whose bytes serde and bincode fix.
macro_rules! frozen_as_they_are {
    ($($plain:ty),*) => {$(
        impl Frozen for $plain {
            type Live = Self;

            fn freeze(live: &Self) -> Converted<Self> {
                Ok(Clone::clone(live))
            }

            fn thaw(self) -> Converted<Self> {
                Ok(self)
            }
        }
    )*};
}

frozen_as_they_are!((), bool, u8, u16, u32, u64, usize, i64, f64, String, Bytes, Duration, SocketAddr);
frozen_as_they_are!(
    [u8; 16],
    [f64; 3],
    [usize; 3],
    [u64; 2],
    [Option<f64>; 3],
    Range<u64>,
    Range<usize>,
    RangeInclusive<f64>,
    BTreeSet<String>
);

/// A value that the live type holds in an `Arc`. It has the same bytes as the value itself.
#[derive(Serialize, Deserialize)]
pub struct InArc<F>(F);

impl<F: Frozen> Frozen for InArc<F> {
    type Live = Arc<F::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        F::freeze(live).map(Self)
    }

    fn thaw(self) -> Converted<Self::Live> {
        self.0.thaw().map(Arc::new)
    }
}

/// Holds the place of a value that is no longer sent, so that the variants after it keep their numbers.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Retired<T>(PhantomData<T>);

impl<T> Frozen for Retired<T> {
    type Live = T;

    fn freeze(_: &T) -> Converted<Self> {
        Err(too_new("Message"))
    }

    fn thaw(self) -> Converted<T> {
        Err(LinkError::Protocol(
            "a message that only the ranks of an earlier release say to each other".into(),
        ))
    }
}

impl<F: Frozen> Frozen for Box<F> {
    type Live = Box<F::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        F::freeze(live).map(Box::new)
    }

    fn thaw(self) -> Converted<Self::Live> {
        F::thaw(*self).map(Box::new)
    }
}

impl<F: Frozen> Frozen for Option<F> {
    type Live = Option<F::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        live.as_ref().map(F::freeze).transpose()
    }

    fn thaw(self) -> Converted<Self::Live> {
        self.map(F::thaw).transpose()
    }
}

impl<F: Frozen, E: Frozen> Frozen for Result<F, E> {
    type Live = Result<F::Live, E::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        match live {
            Ok(value) => F::freeze(value).map(Ok),
            Err(error) => E::freeze(error).map(Err),
        }
    }

    fn thaw(self) -> Converted<Self::Live> {
        match self {
            Ok(value) => value.thaw().map(Ok),
            Err(error) => error.thaw().map(Err),
        }
    }
}

impl<F: Frozen> Frozen for Vec<F> {
    type Live = Vec<F::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        live.iter().map(F::freeze).collect()
    }

    fn thaw(self) -> Converted<Self::Live> {
        self.into_iter().map(F::thaw).collect()
    }
}

impl<K: Frozen<Live = K> + Ord + Clone, F: Frozen> Frozen for BTreeMap<K, F> {
    type Live = BTreeMap<K, F::Live>;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        live.iter().map(|(key, value)| Ok((key.clone(), F::freeze(value)?))).collect()
    }

    fn thaw(self) -> Converted<Self::Live> {
        self.into_iter().map(|(key, value)| Ok((key, value.thaw()?))).collect()
    }
}

impl<A: Frozen, B: Frozen> Frozen for (A, B) {
    type Live = (A::Live, B::Live);

    fn freeze(live: &Self::Live) -> Converted<Self> {
        Ok((A::freeze(&live.0)?, B::freeze(&live.1)?))
    }

    fn thaw(self) -> Converted<Self::Live> {
        Ok((self.0.thaw()?, self.1.thaw()?))
    }
}
