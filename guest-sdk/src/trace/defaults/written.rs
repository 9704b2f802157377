//! A value as postcard writes it, but kept in parts, so that one field can be taken out.

use postcard::Error;
use serde::{Serialize, Serializer, ser};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Written {
    /// The name of the field that holds it, if one does.
    field: &'static str,
    /// What comes before the parts: all of a number, or the tag of a variant.
    head: Vec<u8>,
    /// True for a list or a map, whose head is the count of its parts.
    is_counted: bool,
    parts: Vec<Written>,
}

impl Written {
    pub(super) fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        value.serialize(Self::default())
    }

    /// The postcard of each field of this name, at any depth.
    pub(super) fn fields_named(&self, name: &str) -> Vec<Vec<u8>> {
        let inner = self.parts.iter().flat_map(|part| part.fields_named(name));
        (self.field == name).then(|| self.bytes()).into_iter().chain(inner).collect()
    }

    fn bytes(&self) -> Vec<u8> {
        self.head.iter().copied().chain(self.parts.iter().flat_map(Self::bytes)).collect()
    }

    /// The same value with its entries sorted, for comparing, since each hash table has an order of
    /// its own.
    pub(super) fn sorted(mut self) -> Self {
        self.parts = self.parts.into_iter().map(Self::sorted).collect();
        if self.is_counted {
            self.parts.sort_unstable();
        }
        self
    }

    fn after<T: Serialize + ?Sized>(self, head: &T) -> Result<Self, Error> {
        Ok(Self { head: postcard::to_stdvec(head)?, ..self })
    }

    fn add<T: Serialize + ?Sized>(&mut self, field: &'static str, value: &T) -> Result<(), Error> {
        self.parts.push(Self { field, ..Self::of(value)? });
        Ok(())
    }

    fn around<T: Serialize + ?Sized>(mut self, value: &T) -> Result<Self, Error> {
        self.add("", value).map(|()| self)
    }
}

macro_rules! methods {
    (|$this:ident| $($method:ident($($arg:tt: $ty:ty),*) $body:expr;)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Result<Self, Error> {
            let $this = self;
            $body
        }
    )*};
    ($($method:ident $ty:ty,)*) => {
        methods!(|this| $($method(value: $ty) this.after(&value);)*);
    };
}

impl Serializer for Written {
    type Ok = Self;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn is_human_readable(&self) -> bool {
        false
    }

    methods! {
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128,
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_f32 f32, serialize_f64 f64, serialize_bool bool, serialize_char char,
        serialize_str &str, serialize_bytes &[u8],
    }

    methods! { |this|
        serialize_none() this.after(&false);
        serialize_unit() Ok(this);
        serialize_unit_struct(_: &str) Ok(this);
        serialize_tuple(_: usize) Ok(this);
        serialize_tuple_struct(_: &str, _: usize) Ok(this);
        serialize_struct(_: &str, _: usize) Ok(this);
        serialize_seq(_: Option<usize>) Ok(Self { is_counted: true, ..this });
        serialize_map(_: Option<usize>) Ok(Self { is_counted: true, ..this });
        serialize_unit_variant(_: &str, tag: u32, _: &str) this.after(&tag);
        serialize_tuple_variant(_: &str, tag: u32, _: &str, _: usize) this.after(&tag);
        serialize_struct_variant(_: &str, tag: u32, _: &str, _: usize) this.after(&tag);
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Self, Error> {
        self.after(&true)?.around(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<Self, Error> {
        self.around(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        tag: u32,
        _: &str,
        value: &T,
    ) -> Result<Self, Error> {
        self.after(&tag)?.around(value)
    }
}

macro_rules! compound {
    ($name:ident, |$this:ident| $($method:ident($($arg:ident: $ty:ty),*) $body:expr;)*) => {
        impl ser::$name for Written {
            type Ok = Self;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($arg: $ty),*) -> Result<(), Error> {
                let $this = self;
                $body
            })*

            fn end(self) -> Result<Self, Error> {
                let count = self.parts.len();
                if self.is_counted { self.after(&count) } else { Ok(self) }
            }
        }
    };
}

compound!(SerializeSeq, |this| serialize_element(value: &T) this.add("", value););
compound!(SerializeTuple, |this| serialize_element(value: &T) this.add("", value););
compound!(SerializeTupleStruct, |this| serialize_field(value: &T) this.add("", value););
compound!(SerializeTupleVariant, |this| serialize_field(value: &T) this.add("", value););
compound!(SerializeStruct, |this| serialize_field(name: &'static str, value: &T) this.add(name, value););
compound!(SerializeStructVariant, |this| serialize_field(name: &'static str, value: &T) this.add(name, value););
compound!(SerializeMap, |this|
    serialize_key(key: &T) Written::default().around(key).map(|entry| this.parts.push(entry));
    serialize_value(value: &T) this.parts.last_mut().ok_or(Error::SerdeSerCustom)?.add("", value);
);
