//! Which of serde's types can be written as which of a signature's.

use serde::{Serialize, Serializer};
use wasmpi_abi::{Number, RAW_MARKER, Type};

use super::compound::Compound;
use super::shared::SHARED_MARKER;
use super::{DIGITS_MARKER, DYNAMIC_MARKER, Encoder, Wrapped};
use crate::os::{huge_pages, large_copy};
use crate::text::units;
use crate::value::mismatch::{Mismatch, quoted};
use crate::value::number::{Scalar, put};
use crate::value::{INPUT_MARKER, Schema};

macro_rules! numbers {
    ($($method:ident $rust:ident $scalar:path,)*) => {$(
        fn $method(self, value: $rust) -> Result<(), Mismatch> {
            self.number($scalar(value.into()))
        }
    )*};
}

impl<'a> Serializer for Encoder<'a> {
    type Ok = ();
    type Error = Mismatch;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    fn is_human_readable(&self) -> bool {
        false
    }

    numbers! {
        serialize_u8 u8 Scalar::Natural,
        serialize_u16 u16 Scalar::Natural,
        serialize_u32 u32 Scalar::Natural,
        serialize_u64 u64 Scalar::Natural,
        serialize_u128 u128 Scalar::Natural,
        serialize_i8 i8 Scalar::signed,
        serialize_i16 i16 Scalar::signed,
        serialize_i32 i32 Scalar::signed,
        serialize_i64 i64 Scalar::signed,
        serialize_i128 i128 Scalar::signed,
        serialize_f32 f32 Scalar::F32,
        serialize_f64 f64 Scalar::F64,
    }

    fn serialize_bool(self, value: bool) -> Result<(), Mismatch> {
        let this = self.present()?;
        match this.ty {
            Type::Bool => this.primitive(&value),
            _ => Err(this.expected(value)),
        }
    }

    fn serialize_char(self, value: char) -> Result<(), Mismatch> {
        let this = self.present()?;
        match this.ty {
            Type::Char => this.primitive(&value),
            _ => Err(this.expected(format_args!("the character {value:?}"))),
        }
    }

    fn serialize_str(self, text: &str) -> Result<(), Mismatch> {
        let this = self.present()?;
        let spelled_float = this.dynamic && matches!(text, "NaN" | "inf" | "-inf");
        match (this.ty, this.wrapped) {
            (Type::Number(wanted), wrapped) if spelled_float || wrapped != Wrapped::Nothing => {
                Scalar::parse(text, *wanted)?.write(*wanted, this.layout, &mut this.out.bytes)
            }
            (_, Wrapped::Digits) => Err(this.expected(format_args!("the number {text:.40}"))),
            (Type::Bool, Wrapped::Key) if matches!(text, "true" | "false") => {
                this.primitive(&(text == "true"))
            }
            (Type::String, _) => {
                this.out.check_room(text.len()).and_then(|()| this.primitive(text))
            }
            (Type::Char, _) if this.dynamic && text.chars().count() == 1 => this.primitive(text),
            (Type::Enum(..), _) if this.dynamic => this.bare_variant(text),
            _ => Err(this.expected(format_args!("the string {}", quoted(text)))),
        }
    }

    fn serialize_bytes(self, block: &[u8]) -> Result<(), Mismatch> {
        let this = self.present()?;
        let element = match this.wrapped {
            Wrapped::Array(element) => element,
            _ => Number::U8,
        };
        let same_bytes = match this.ty {
            Type::Raw => this.wrapped == Wrapped::Raw,
            _ if this.wrapped == Wrapped::Raw => return Err(this.expected("a Raw value")),
            ty => this.schema.packed_element(ty) == Some(element),
        };
        if !same_bytes {
            return this.unpack(element, block);
        }
        this.out.check_room(block.len())?;
        let unit = Schema::packed_length_unit(this.ty, element);
        if !block.len().is_multiple_of(unit) {
            return Err(Mismatch::Truncated);
        }
        put(&(block.len() / unit), &mut this.out.bytes);
        // Room for a few more arguments, which would otherwise move the whole block.
        if block.len() > units::MIB {
            huge_pages::reserve(&mut this.out.bytes, block.len() + units::KIB)
                .map_err(Mismatch::new)?;
        }
        large_copy::extend(&mut this.out.bytes, block);
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Mismatch> {
        match self.ty {
            Type::Option(_) => self.primitive(&0u8),
            _ => Err(self.expected("None")),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Mismatch> {
        let Type::Option(inner) = self.ty else { return Err(self.expected("an Option")) };
        self.out.bytes.push(1);
        let inner = self.schema.get(*inner);
        value.serialize(self.descend(inner)?)
    }

    fn serialize_unit(self) -> Result<(), Mismatch> {
        match self.ty {
            Type::Unit => Ok(()),
            Type::Option(_) if self.dynamic => self.serialize_none(),
            _ if self.is_argument_list() => Compound::list(self, 0)?.finish(),
            _ => Err(self.expected(if self.dynamic { "null" } else { "()" })),
        }
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), Mismatch> {
        self.not_a_tuple()?;
        self.serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Mismatch> {
        let wrapped = match name {
            DYNAMIC_MARKER => return value.serialize(Self { dynamic: true, ..self }),
            SHARED_MARKER => return value.serialize(Self { wrapped: Wrapped::Shared, ..self }),
            DIGITS_MARKER => Wrapped::Digits,
            RAW_MARKER => Wrapped::Raw,
            INPUT_MARKER if self.is_argument_list() => return Err(self.expected("a future")),
            INPUT_MARKER => Wrapped::Future,
            _ => Number::of_array_marker(name).map_or(self.wrapped, Wrapped::Array),
        };
        self.not_a_tuple()?;
        value.serialize(Self { wrapped, ..self })
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<(), Mismatch> {
        self.present()?.bare_variant(variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Mismatch> {
        value.serialize(self.payload(variant)?).map_err(|mismatch| mismatch.in_field(variant))
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Compound<'a>, Mismatch> {
        Compound::list(self.present()?, len.unwrap_or(0))
    }

    fn serialize_tuple(self, len: usize) -> Result<Compound<'a>, Mismatch> {
        match self.is_argument_list() {
            true => Compound::list(self, len),
            false => self.serialize_seq(Some(len)),
        }
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Result<Compound<'a>, Mismatch> {
        self.serialize_seq(Some(len))
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Compound<'a>, Mismatch> {
        Ok(Compound::list(self.payload(variant)?, len)?.of_variant(variant))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Compound<'a>, Mismatch> {
        Compound::entries(self.present()?, len.unwrap_or(0), "a map")
    }

    fn serialize_struct(self, name: &'static str, len: usize) -> Result<Compound<'a>, Mismatch> {
        Compound::entries(self.present()?, len, format_args!("the struct {name}"))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Compound<'a>, Mismatch> {
        Ok(Compound::entries(self.payload(variant)?, len, "named fields")?.of_variant(variant))
    }
}
