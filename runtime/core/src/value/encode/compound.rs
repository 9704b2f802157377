//! The encoder inside a list, a tuple, a struct or a map.

use std::fmt::Display;
use std::ops::Range;

use serde::{Serialize, ser};
use wasmpi_abi::{Field, Number, Type, TypeRef};

use super::{Draft, Encoder, Wrapped, nested};
use crate::value::mismatch::{Mismatch, listed, quoted};
use crate::value::number::{NumberLayout, put, take};

pub(in crate::value) struct Compound<'a> {
    encoder: Encoder<'a>,
    /// Elements or entries so far.
    count: usize,
    /// Where the length that was guessed lies in the output, for types that have one.
    prefix: Range<usize>,
    guessed: usize,
    /// For a struct given by name: where each field lies in the output.
    fields: Vec<Option<Range<usize>>>,
    /// The field or variant that the last key named.
    member: Option<Member<'a>>,
    variant: Option<&'static str>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    index: usize,
    name: &'a str,
    ty: Option<TypeRef>,
}

impl<'a> Compound<'a> {
    /// Begins a compound whose values are given one after another.
    pub(super) fn list(mut encoder: Encoder<'a>, len: usize) -> Result<Self, Mismatch> {
        if encoder.dynamic
            && !encoder.is_argument_list()
            && encoder.schema.element_of_our_array(encoder.ty).is_some()
        {
            encoder.axis = Some(0);
        }
        match encoder.ty {
            _ if encoder.axis.is_some() => {}
            Type::Seq(_) | Type::Bytes | Type::Array(_) | Type::Tuple(_) => {}
            Type::Raw | Type::Map(..) | Type::Struct(..) if encoder.dynamic => {}
            _ if encoder.is_argument_list() => {
                let wanted = encoder.schema.params().len();
                if len != wanted {
                    return Err(encoder.wrong_count(wanted, len));
                }
            }
            _ => return Err(encoder.expected("a list")),
        }
        if let Some(element) = encoder.schema.packed_element(encoder.ty) {
            encoder.out.check_room(len.saturating_mul(element.width()))?;
        }
        Ok(Self::new(encoder, len, 0))
    }

    /// Begins a compound whose values are given by key.
    pub(super) fn entries(
        encoder: Encoder<'a>,
        len: usize,
        found: impl Display,
    ) -> Result<Self, Mismatch> {
        match encoder.ty {
            Type::Struct(_, fields) => Ok(Self::new(encoder, len, fields.len())),
            Type::Map(..) => Ok(Self::new(encoder, len, 0)),
            Type::Enum(..) if encoder.dynamic => Ok(Self::new(encoder, len, 0)),
            _ => Err(encoder.expected(found)),
        }
    }

    fn new(encoder: Encoder<'a>, guessed: usize, fields: usize) -> Self {
        let start = encoder.out.bytes.len();
        if let Some(unit) = length_unit(encoder.ty) {
            put(&guessed.saturating_mul(unit), &mut encoder.out.bytes);
        }
        let prefix = start..encoder.out.bytes.len();
        let fields = vec![None; fields];
        Self { encoder, count: 0, prefix, guessed, fields, member: None, variant: None }
    }

    pub(super) fn of_variant(self, name: &'static str) -> Self {
        Self { variant: Some(name), ..self }
    }

    fn locate(&self, mismatch: Mismatch) -> Mismatch {
        match self.variant {
            Some(name) => mismatch.in_field(name),
            None => mismatch,
        }
    }

    pub(super) fn element(
        &mut self,
        write: impl FnOnce(Encoder) -> Result<(), Mismatch>,
    ) -> Result<(), Mismatch> {
        let schema = self.encoder.schema;
        let index = self.count;
        self.count += 1;
        let axis = self.encoder.axis.map(|axis| axis + 1);
        let (ty, layout, name) = match self.encoder.ty {
            _ if let Some(element) = self.nested_element() => {
                (&Type::Number(element), NumberLayout::Packed, None)
            }
            Type::Seq(item) => (schema.get(*item), NumberLayout::Postcard, None),
            Type::Array(number) => (&Type::Number(*number), NumberLayout::Packed, None),
            Type::Bytes | Type::Raw => (&Type::Number(Number::U8), NumberLayout::Packed, None),
            Type::Map(key, value) => {
                (&Type::Tuple(vec![*key, *value]), NumberLayout::Postcard, None)
            }
            Type::Tuple(items) if index < items.len() => {
                (schema.get(items[index]), NumberLayout::Postcard, None)
            }
            Type::Struct(_, fields) if index < fields.len() => {
                (schema.get(fields[index].ty), NumberLayout::Postcard, Some(&fields[index].name))
            }
            // One too many: `finish` reports the count.
            _ => return Ok(()),
        };
        write(Encoder { layout, axis, ..self.encoder.child(ty)? }).map_err(|mismatch| {
            self.locate(match name {
                Some(name) => mismatch.in_field(name),
                None => mismatch.at_index(index),
            })
        })
    }

    /// The element of the `NdArray`, if this is one of its nested lists.
    fn nested_element(&self) -> Option<Number> {
        self.encoder.axis?;
        match self.encoder.ty {
            Type::Number(element) => Some(*element),
            ty => self.encoder.schema.element_of_our_array(ty),
        }
    }

    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Mismatch> {
        let schema = self.encoder.schema;
        if let Type::Map(ty, _) = self.encoder.ty {
            let wrapped = if self.encoder.dynamic { Wrapped::Key } else { Wrapped::Nothing };
            let written =
                key.serialize(Encoder { wrapped, ..self.encoder.child(schema.get(*ty))? });
            return written.map_err(|m| self.locate(m.in_field("key").at_index(self.count)));
        }
        let mut name = Draft::default();
        key.serialize(Encoder::new(schema, &Type::String, &mut name))?;
        self.name(take(&mut name.bytes.as_slice())?)
    }

    fn name(&mut self, name: &str) -> Result<(), Mismatch> {
        self.member = Some(match self.encoder.ty {
            Type::Struct(_, fields) => self.field(fields, name).map_err(|m| self.locate(m))?,
            Type::Map(..) => return self.key(name),
            _ => {
                let variant = self.encoder.tag(name)?;
                Member { index: 0, name: &variant.name, ty: variant.payload }
            }
        });
        Ok(())
    }

    fn noun(&self) -> &'static str {
        if self.encoder.is_argument_list() { "argument" } else { "field" }
    }

    fn field(&self, fields: &'a [Field], name: &str) -> Result<Member<'a>, Mismatch> {
        let noun = self.noun();
        let Some(index) = fields.iter().position(|field| field.name == name) else {
            let known = listed(fields.iter().map(|field| field.name.as_str()));
            let known = if fields.is_empty() { "none" } else { &known };
            return Err(Mismatch::new(format_args!(
                "unknown {noun} {}; expected {known}",
                quoted(name)
            )));
        };
        if self.fields[index].is_some() {
            return Err(Mismatch::new(format_args!("the {noun} `{name}` is given twice")));
        }
        Ok(Member { index, name: &fields[index].name, ty: Some(fields[index].ty) })
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Mismatch> {
        let schema = self.encoder.schema;
        let index = self.count;
        let start = self.encoder.out.bytes.len();
        self.count += 1;
        if let Type::Map(_, ty) = self.encoder.ty {
            let written = value.serialize(self.encoder.child(schema.get(*ty))?);
            return written.map_err(|m| self.locate(m.in_field("value").at_index(index)));
        }
        let member = self.member.take().ok_or_else(|| Mismatch::new("a value has no key"))?;
        let ty = member.ty.map_or(&Type::Unit, |ty| schema.get(ty));
        value
            .serialize(self.encoder.child(ty)?)
            .map_err(|m| self.locate(m.in_field(member.name)))?;
        if let Some(span) = self.fields.get_mut(member.index) {
            *span = Some(start..self.encoder.out.bytes.len());
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<(), Mismatch> {
        if let (Some(axis), Some(element)) = (self.encoder.axis, self.nested_element()) {
            return self.finish_nested(axis, element);
        }
        let wanted = match self.encoder.ty {
            Type::Struct(_, fields) if !self.fields.is_empty() => {
                let ordered = self.put_in_order(fields).and_then(|()| self.check_array());
                return ordered.map_err(|mismatch| self.locate(mismatch));
            }
            Type::Struct(_, fields) => fields.len(),
            Type::Tuple(items) => items.len(),
            Type::Enum(..) => 1,
            _ => self.count,
        };
        if self.count != wanted {
            return Err(self.locate(self.encoder.wrong_count(wanted, self.count)));
        }
        if let (Some(unit), true) = (length_unit(self.encoder.ty), self.count != self.guessed) {
            let mut prefix = Vec::new();
            put(&(self.count * unit), &mut prefix);
            self.encoder.out.replace(self.prefix, prefix);
        }
        Ok(())
    }

    fn finish_nested(self, axis: usize, element: Number) -> Result<(), Mismatch> {
        let out = self.encoder.out;
        out.nesting.note_list(axis, self.count)?;
        if axis == 0 {
            let header = std::mem::take(&mut out.nesting).header(element)?;
            out.replace(self.prefix, header);
        }
        Ok(())
    }

    /// Refuses a struct that is an `NdArray` and has the wrong number of elements.
    fn check_array(&self) -> Result<(), Mismatch> {
        let Encoder { schema, ty, ref out, .. } = self.encoder;
        match schema.element_of_our_array(ty).filter(|_| out.is_whole_from(self.prefix.end)) {
            Some(element) => nested::check_filled(&out.bytes[self.prefix.end..], element),
            None => Ok(()),
        }
    }

    /// Moves the fields from the caller's order into the guest's, which the wire has.
    fn put_in_order(&mut self, fields: &[Field]) -> Result<(), Mismatch> {
        let start = self.prefix.end;
        let follows = |end, span: &Option<Range<usize>>| {
            span.as_ref().filter(|span| span.start == end).map(|span| span.end)
        };
        if self.fields.iter().try_fold(start, follows).is_some() {
            return Ok(());
        }
        let given = self.encoder.out.cut_at(start);
        for (field, span) in fields.iter().zip(&self.fields) {
            if let Some(span) = span {
                self.encoder.out.put_back(&given, span);
                continue;
            }
            let default = self.encoder.schema.default_of(field).ok_or_else(|| {
                Mismatch::new(format_args!("missing {} `{}`", self.noun(), field.name))
            })?;
            self.encoder.out.check_room(default.len())?;
            self.encoder.out.bytes.extend_from_slice(default);
        }
        Ok(())
    }
}

/// What each element adds to the length that precedes a value of this type.
fn length_unit(ty: &Type) -> Option<usize> {
    match ty {
        Type::Array(number) => Some(number.width()),
        Type::Seq(_) | Type::Bytes | Type::Raw | Type::Map(..) => Some(1),
        _ => None,
    }
}

macro_rules! serde_trait {
    ($name:ident, |$this:ident| $($method:ident($($arg:ident: $ty:ty),*) $body:block)*) => {
        impl ser::$name for Compound<'_> {
            type Ok = ();
            type Error = Mismatch;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($arg: $ty),*) -> Result<(), Mismatch> {
                let $this = self;
                $body
            })*

            fn end(self) -> Result<(), Mismatch> {
                self.finish()
            }
        }
    };
}

serde_trait!(SerializeSeq, |this| serialize_element(value: &T) {
    this.element(|encoder| value.serialize(encoder))
});
serde_trait!(SerializeTuple, |this| serialize_element(value: &T) {
    this.element(|encoder| value.serialize(encoder))
});
serde_trait!(SerializeTupleStruct, |this| serialize_field(value: &T) {
    this.element(|encoder| value.serialize(encoder))
});
serde_trait!(SerializeTupleVariant, |this| serialize_field(value: &T) {
    this.element(|encoder| value.serialize(encoder))
});
serde_trait!(SerializeMap, |this|
    serialize_key(key: &T) { this.key(key) }
    serialize_value(value: &T) { this.value(value) }
);
serde_trait!(SerializeStruct, |this| serialize_field(name: &'static str, value: &T) {
    this.name(name).and_then(|()| this.value(value))
});
serde_trait!(SerializeStructVariant, |this| serialize_field(name: &'static str, value: &T) {
    this.name(name).and_then(|()| this.value(value))
});
