//! A guest's values as Python objects, directed by its signature.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use serde::de::{
    DeserializeSeed, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde::{Deserialize, Deserializer};
use wasmpi_abi::{Field, Number, RAW_MARKER, Type, TypeRef};
use wasmpi_core::driver::Value;
use wasmpi_core::error;
use wasmpi_core::value::{ArrayForm, Packed, Schema, decode_seeded};

use crate::buffer;
use crate::encode::is_interruption;

/// The depth of a map's key beyond which it is not taken to be hashable.
const KEY_DEPTH: usize = 4;

/// A result as a Python object, or what is wrong with it.
pub(crate) fn to_python<'py>(
    py: Python<'py>,
    value: &Value,
) -> PyResult<error::Result<Bound<'py, PyAny>>> {
    let interruption = RefCell::default();
    let schema = &*value.schema;
    let reader = Reader { py, schema, ty: schema.result(), interruption: &interruption };
    let object = decode_seeded(schema, reader.ty, &value.bytes, reader);
    interruption.into_inner().map_or(Ok(object.map_err(error::bad_input)), Err)
}

/// What a parameter is when it is left out, if it may be.
pub(crate) fn default_of<'py>(
    py: Python<'py>,
    schema: &Schema,
    field: &Field,
) -> Option<Bound<'py, PyAny>> {
    let reader = Reader { py, schema, ty: schema.get(field.ty), interruption: &RefCell::default() };
    decode_seeded(schema, reader.ty, schema.default_of(field)?, reader).ok()
}

/// The maker of an object from a value of one type.
#[derive(Clone, Copy)]
struct Reader<'a, 'py> {
    py: Python<'py>,
    schema: &'a Schema,
    ty: &'a Type,
    /// An exception that is to be raised, which serde's errors cannot carry.
    interruption: &'a RefCell<Option<PyErr>>,
}

impl<'py> Reader<'_, 'py> {
    fn child(self, ty: TypeRef) -> Self {
        Self { ty: self.schema.get(ty), ..self }
    }

    fn caught<T, E: Error>(self, result: PyResult<T>) -> Result<T, E> {
        result.map_err(|exception| {
            let error = E::custom(&exception);
            if is_interruption(self.py, &exception) {
                self.interruption.replace(Some(exception));
            }
            error
        })
    }

    fn object<E: Error>(self, value: impl IntoPyObject<'py>) -> Result<Bound<'py, PyAny>, E> {
        self.caught(value.into_bound_py_any(self.py))
    }

    fn is_hashable(self, ty: TypeRef, depth: usize) -> bool {
        match self.schema.get(ty) {
            _ if depth > KEY_DEPTH => false,
            Type::Option(inner) => self.is_hashable(*inner, depth + 1),
            Type::Tuple(items) => {
                let mut kinds = items.chunk_by(|one, next| one == next);
                items.len() <= 32 && kinds.all(|kind| self.is_hashable(kind[0], depth + 1))
            }
            Type::Enum(_, variants) => variants.iter().all(|variant| variant.payload.is_none()),
            Type::Array(_) | Type::Seq(_) | Type::Map(..) | Type::Struct(..) => false,
            _ => true,
        }
    }

    fn read_array<'de, A: MapAccess<'de>>(
        self,
        element: Number,
        mut fields: A,
    ) -> Result<Bound<'py, PyAny>, A::Error> {
        let mut shape: Vec<usize> = Vec::new();
        let mut data = Cow::default();
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "shape" | "dim" => shape = fields.next_value()?,
                "data" => data = fields.next_value_seed(Packed(element))?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        let flat = buffer::new_array(self.py, element, &data);
        self.caught(flat.and_then(|flat| flat.call_method1("reshape", (shape,))))
    }
}

impl<'de, 'py> DeserializeSeed<'de> for Reader<'_, 'py> {
    type Value = Bound<'py, PyAny>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        match self.ty {
            Type::Array(element) if element.width() <= 8 => {
                let bytes = Packed(*element).deserialize(from)?;
                self.caught(buffer::new_array(self.py, *element, &bytes))
            }
            Type::Array(Number::U128) => self.object(Vec::<u128>::deserialize(from)?),
            Type::Array(_) => self.object(Vec::<i128>::deserialize(from)?),
            Type::Bytes => from.deserialize_bytes(self),
            Type::Raw => from.deserialize_newtype_struct(RAW_MARKER, self),
            Type::Enum(..) => from.deserialize_enum("", &[], self),
            _ => from.deserialize_any(self),
        }
    }
}

macro_rules! as_they_are {
    ($($method:ident $rust:ty,)*) => {$(
        fn $method<E: Error>(self, value: $rust) -> Result<Self::Value, E> {
            self.object(value)
        }
    )*};
}

impl<'de, 'py> Visitor<'de> for Reader<'_, 'py> {
    type Value = Bound<'py, PyAny>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.schema.spell(self.ty))
    }

    as_they_are! {
        visit_bool bool, visit_u64 u64, visit_i64 i64, visit_u128 u128, visit_i128 i128,
        visit_f64 f64, visit_str &str,
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(PyBytes::new(self.py, bytes).into_any())
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, raw: D) -> Result<Self::Value, D::Error> {
        raw.deserialize_bytes(self)
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(self.py.None().into_bound(self.py))
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        let Type::Option(inner) = self.ty else { return Err(D::Error::custom("it is no Option")) };
        self.child(*inner).deserialize(from)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        match self.ty {
            Type::Tuple(types) => {
                let read = types
                    .iter()
                    .filter_map(|ty| items.next_element_seed(self.child(*ty)).transpose());
                let objects = read.collect::<Result<Vec<_>, _>>()?;
                self.caught(PyTuple::new(self.py, objects)).map(Bound::into_any)
            }
            Type::Seq(item) => {
                let list = PyList::empty(self.py);
                while let Some(object) = items.next_element_seed(self.child(*item))? {
                    self.caught(list.append(object))?;
                }
                Ok(list.into_any())
            }
            _ => Err(A::Error::custom("it is no list")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        if let Some(ArrayForm { element: Some(element), .. }) = self.schema.array_form(self.ty) {
            return self.read_array(element, entries);
        }
        let dict = PyDict::new(self.py);
        match *self.ty {
            Type::Struct(_, ref fields) => {
                for field in fields {
                    entries.next_key::<IgnoredAny>()?;
                    let value = entries.next_value_seed(self.child(field.ty))?;
                    self.caught(dict.set_item(PyString::intern(self.py, &field.name), value))?;
                }
            }
            Type::Map(key, value) => {
                let mut next =
                    || entries.next_entry_seed(self.child(key), self.child(value)).transpose();
                if !self.is_hashable(key, 0) {
                    return self.object(std::iter::from_fn(next).collect::<Result<Vec<_>, _>>()?);
                }
                while let Some((key, value)) = next().transpose()? {
                    self.caught(dict.set_item(key, value))?;
                }
            }
            _ => return Err(A::Error::custom("it is no map")),
        }
        Ok(dict.into_any())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Self::Value, A::Error> {
        let Type::Enum(_, variants) = self.ty else {
            return Err(A::Error::custom("it is no enum"));
        };
        let (name, payload) = tagged.variant::<String>()?;
        let Some(ty) = variants
            .iter()
            .find(|variant| variant.name == name)
            .and_then(|variant| variant.payload)
        else {
            return payload.unit_variant().and_then(|()| self.object(name));
        };
        let dict = PyDict::new(self.py);
        self.caught(dict.set_item(name, payload.newtype_variant_seed(self.child(ty))?))?;
        Ok(dict.into_any())
    }
}
