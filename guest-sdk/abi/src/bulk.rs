//! Values that cross the sandbox's edge as one block of bytes.
//!
//! [`Array`] and [`Raw`] present themselves to serde as newtypes with reserved names, which
//! is how the tracer and the host's codec tell them from [`Bytes`].

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::Number;

#[cfg(target_endian = "big")]
compile_error!("wasmpi copies numbers to and from WebAssembly's little-endian memory as they are");

/// The newtype name under which a [`Raw`] travels.
pub const RAW_MARKER: &str = "$wasmpi::Raw";

/// Bytes that move as one copy. A `Vec<u8>` moves a byte at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub Vec<u8>);

/// Numbers that move as one copy. A `Vec<T>` moves an element at a time.
///
/// The other side may use a `Vec`, or another type of number, at the price of that slower path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Array<T: Element>(pub Vec<T>);

/// A value that travels as postcard without being checked, for types whose shape cannot be
/// traced. Both sides must use the same `T`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Raw<T>(pub T);

/// A number that is the same on the host and in a guest: the floats, and the integers of 8 to
/// 64 bits.
pub trait Element: sealed::Sealed + bytemuck::Pod + Serialize + DeserializeOwned {
    #[doc(hidden)]
    const NUMBER: Number;
    #[doc(hidden)]
    const MARKER: &'static str;
    #[doc(hidden)]
    const SLICE: &'static str;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ident $number:ident)*) => {
        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const NUMBER: Number = Number::$number;
                const MARKER: &'static str = concat!("$wasmpi::Array<", stringify!($rust), ">");
                const SLICE: &'static str = concat!("a slice of ", stringify!($rust));
            }
        )*

        impl Number {
            /// The newtype name under which an [`Array`] of these travels, if there is such a one.
            #[doc(hidden)]
            pub fn array_marker(self) -> Option<&'static str> {
                match self {
                    $(Self::$number => Some(<$rust>::MARKER),)*
                    _ => None,
                }
            }

            /// The element of the [`Array`] that travels under this newtype name.
            pub fn of_array_marker(name: &str) -> Option<Self> {
                match name {
                    $(<$rust>::MARKER => Some(Self::$number),)*
                    _ => None,
                }
            }
        }
    };
}
elements!(u8 U8 u16 U16 u32 U32 u64 U64 i8 I8 i16 I16 i32 I32 i64 I64 f32 F32 f64 F64);

macro_rules! wraps_vec {
    ([$($generics:tt)*] $wrapper:ty, $item:ty) => {
        impl<$($generics)*> Deref for $wrapper {
            type Target = Vec<$item>;
            fn deref(&self) -> &Vec<$item> {
                &self.0
            }
        }
        impl<$($generics)*> DerefMut for $wrapper {
            fn deref_mut(&mut self) -> &mut Vec<$item> {
                &mut self.0
            }
        }
        impl<$($generics)*> From<Vec<$item>> for $wrapper {
            fn from(items: Vec<$item>) -> Self {
                Self(items)
            }
        }
        impl<$($generics)*> From<$wrapper> for Vec<$item> {
            fn from(wrapper: $wrapper) -> Self {
                wrapper.0
            }
        }
        impl<$($generics)*> FromIterator<$item> for $wrapper {
            fn from_iter<I: IntoIterator<Item = $item>>(items: I) -> Self {
                Self(items.into_iter().collect())
            }
        }
    };
}
wraps_vec!([] Bytes, u8);
wraps_vec!([T: Element] Array<T>, T);

struct Block<'a>(&'a [u8]);

impl Serialize for Block<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<T: Element> Serialize for Array<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_newtype_struct(T::MARKER, &Block(bytemuck::cast_slice(&self.0)))
    }
}

impl<T: Serialize> Serialize for Raw<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = postcard::to_stdvec(&self.0).map_err(ser::Error::custom)?;
        serializer.serialize_newtype_struct(RAW_MARKER, &Block(&bytes))
    }
}

/// A visitor that takes numbers as a block, or one by one from a format that has no blocks.
struct Elements<T>(PhantomData<T>);

impl<'de, T: Element> Visitor<'de> for Elements<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an array of {}", T::NUMBER.name())
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Vec<T>, D::Error> {
        inner.deserialize_bytes(self)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<T>, E> {
        if !bytes.len().is_multiple_of(size_of::<T>()) {
            return Err(E::invalid_length(bytes.len(), &self));
        }
        Ok(match bytemuck::try_cast_slice(bytes) {
            Ok(aligned) => aligned.to_vec(),
            Err(_) => {
                bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
            }
        })
    }

    fn visit_byte_buf<E: de::Error>(self, bytes: Vec<u8>) -> Result<Vec<T>, E> {
        bytemuck::allocation::try_cast_vec(bytes).or_else(|(_, bytes)| self.visit_bytes(&bytes))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose()).collect()
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_byte_buf(Elements(PhantomData)).map(Self)
    }
}

impl<'de, T: Element> Deserialize<'de> for Array<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Vec::deserialize(deserializer).map(Self);
        }
        deserializer.deserialize_newtype_struct(T::MARKER, Elements(PhantomData)).map(Self)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Raw<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> =
            deserializer.deserialize_newtype_struct(RAW_MARKER, Elements(PhantomData))?;
        postcard::from_bytes(&bytes).map(Self).map_err(|error| {
            de::Error::custom(format_args!("not a {}: {error}", std::any::type_name::<T>()))
        })
    }
}
