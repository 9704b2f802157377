//! What one Python object stands for, where one type is wanted.

use pyo3::call::PyCallArgs;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType,
};
use serde::ser::{Error, SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};
use wasmpi_abi::{Field, Number, Type, TypeRef, Variant};
use wasmpi_core::task::limits;
use wasmpi_core::value::{ArrayKind, Loose};

use super::{Shared, Walk};
use crate::buffer::Numbers;
use crate::call::Call;

/// The number of elements after which a long list looks for Ctrl-C.
const ELEMENTS_AT_A_STRETCH: usize = 1 << 16;
/// The most times that one object is simplified. Some lead back to themselves.
const MAX_SIMPLIFICATIONS: u8 = 6;

static FUTURE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
static VALUES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();

/// A Python object, and the type that is wanted of it.
pub(super) struct Object<'a, 'py> {
    pub(super) walk: &'a Walk<'a>,
    pub(super) value: Bound<'py, PyAny>,
    pub(super) ty: &'a Type,
    pub(super) depth: usize,
    /// How often the caller's object has been simplified to get this one.
    pub(super) simplifications: u8,
}

impl Serialize for Object<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.depth > limits::VALUE_DEPTH {
            let why = format_args!("nested more than {} levels deep", limits::VALUE_DEPTH);
            return Err(S::Error::custom(why));
        }
        let value = &self.value;
        if !self.is_plain() {
            if let Ok(shared) = value.cast::<Shared>() {
                return shared.get().write(self, serializer);
            }
            if let Some(call) = self.caught(self.call())? {
                let handle = self.caught(call.get().handle.get())?;
                let gives_plain_value = handle
                    .schema()
                    .is_some_and(|schema| !matches!(schema.result(), Type::Option(_)));
                return match self.ty {
                    Type::Option(_) if gives_plain_value => serializer.serialize_some(handle),
                    _ => handle.serialize(serializer),
                };
            }
        }
        match self.ty {
            Type::Option(inner) if self.is_missing(*inner)? => serializer.serialize_none(),
            Type::Option(inner) => serializer.serialize_some(&self.child(value.clone(), *inner)),
            Type::Unit if value.is_none() => serializer.serialize_unit(),
            Type::Bool if value.is_instance_of::<PyBool>() => {
                serializer.serialize_bool(self.caught(value.is_truthy())?)
            }
            Type::Number(wanted) => self.write_number(*wanted, serializer),
            Type::String | Type::Char | Type::Enum(..)
                if let Ok(text) = value.cast_exact::<PyString>() =>
            {
                serializer.serialize_str(self.caught(text.to_str())?)
            }
            Type::Enum(_, variants) if let Ok(dict) = value.cast_exact() => {
                self.write_variant(dict, variants, serializer)
            }
            Type::Struct(_, fields) if let Ok(dict) = value.cast_exact() => {
                let mut map = serializer.serialize_map(None)?;
                self.write_fields(dict, fields, &mut map)?;
                map.end()
            }
            Type::Map(key, item) if let Ok(dict) = value.cast_exact::<PyDict>() => {
                self.write_entries(dict, *key, *item, serializer)
            }
            Type::Unit | Type::Bool | Type::String | Type::Char | Type::Enum(..) => {
                self.write_simplified(serializer)
            }
            _ => self.write_collection(serializer),
        }
    }
}

impl<'a, 'py> Object<'a, 'py> {
    fn child(&self, value: Bound<'py, PyAny>, ty: TypeRef) -> Self {
        self.inner(value, self.walk.schema.get(ty))
    }

    pub(super) fn inner<'b>(&self, value: Bound<'py, PyAny>, ty: &'b Type) -> Object<'b, 'py>
    where
        'a: 'b,
    {
        Object { walk: self.walk, value, ty, depth: self.depth + 1, simplifications: 0 }
    }

    fn caught<T, E: Error>(&self, result: PyResult<T>) -> Result<T, E> {
        self.walk.caught(self.value.py(), result)
    }

    /// Whether it is of one of the common types, which are known not to stand for something else.
    fn is_plain(&self) -> bool {
        let value = &self.value;
        value.is_exact_instance_of::<PyFloat>()
            || value.is_exact_instance_of::<PyInt>()
            || value.is_exact_instance_of::<PyString>()
            || value.is_exact_instance_of::<PyDict>()
            || self.is_sequence()
    }

    fn is_sequence(&self) -> bool {
        self.value.is_exact_instance_of::<PyList>() || self.value.is_exact_instance_of::<PyTuple>()
    }

    /// The call behind it, if it is a task's future.
    fn call(&self) -> PyResult<Option<Bound<'py, Call>>> {
        let py = self.value.py();
        if !self.value.get_type().is_subclass(FUTURE.import(py, "wasmpi._future", "Future")?)? {
            return Ok(None);
        }
        Ok(self.value.getattr(intern!(py, "_call"))?.cast_into().ok())
    }

    /// Whether it is `None`, or what numpy or pandas has in the place of a missing value of this type.
    fn is_missing<E: Error>(&self, ty: TypeRef) -> Result<bool, E> {
        let is_nan_missing = !self.walk.schema.is_float(ty);
        if let Ok(float) = self.value.cast::<PyFloat>() {
            return Ok(is_nan_missing && float.value().is_nan());
        }
        if self.value.is_none() || self.is_plain() {
            return Ok(self.value.is_none());
        }
        self.caught(self.ask("is_missing", (&self.value, is_nan_missing))?.is_truthy())
    }

    /// Calls a function of `wasmpi._values`.
    fn ask<E: Error>(
        &self,
        function: &str,
        arguments: impl PyCallArgs<'py>,
    ) -> Result<Bound<'py, PyAny>, E> {
        let py = self.value.py();
        let values = VALUES.get_or_try_init(py, || py.import("wasmpi._values").map(Bound::unbind));
        self.caught(values.and_then(|values| values.bind(py).call_method1(function, arguments)))
    }

    fn write_number<S: Serializer>(
        &self,
        wanted: Number,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let value = &self.value;
        let number = if let Ok(float) = value.cast::<PyFloat>() {
            Loose::float(float.value(), wanted)
        } else if !value.is_exact_instance_of::<PyInt>() {
            return self.write_simplified(serializer);
        } else if let Ok(integer) =
            value.extract::<i64>().map(i128::from).or_else(|_| value.extract())
        {
            Loose::integer(integer, wanted)
        } else if wanted.is_float() {
            Loose::float(self.caught(value.extract())?, wanted)
        } else {
            let refuse =
                |_| S::Error::custom(format_args!("it is out of range for {}", wanted.name()));
            return serializer.serialize_u128(value.extract().map_err(refuse)?);
        };
        number.serialize(serializer)
    }

    fn write_variant<S: Serializer>(
        &self,
        dict: &Bound<'py, PyDict>,
        variants: &[Variant],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let (1, Some((key, payload))) = (dict.len(), dict.iter().next()) else {
            return Err(self.expected(format_args!("a dict of {} entries", dict.len())));
        };
        let name = self.name(&key)?;
        let ty = variants
            .iter()
            .find(|variant| variant.name == name)
            .and_then(|variant| variant.payload);
        let ty = ty.map_or(&Type::Unit, |ty| self.walk.schema.get(ty));
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(name, &self.inner(payload, ty))?;
        map.end()
    }

    pub(super) fn write_fields<M: SerializeMap>(
        &self,
        dict: &Bound<'py, PyDict>,
        fields: &[Field],
        map: &mut M,
    ) -> Result<(), M::Error> {
        let find = |name: &str| fields.iter().find(|field| field.name == name);
        // A copy, since reading a value can run code that changes the dict.
        for (key, value) in self.caught(dict.copy())? {
            let name = self.name(&key)?;
            // `lambda_` is how Python spells a name that is one of its keywords.
            match find(name).or_else(|| find(name.strip_suffix('_')?)) {
                Some(field) => map.serialize_entry(&field.name, &self.child(value, field.ty))?,
                // The encoder refuses it, and says which there are.
                None => map.serialize_entry(name, &())?,
            }
        }
        Ok(())
    }

    fn name<'k, E: Error>(&self, key: &'k Bound<PyAny>) -> Result<&'k str, E> {
        key.extract().map_err(|_| self.expected(format_args!("a dict with the key {key:?}")))
    }

    fn write_entries<S: Serializer>(
        &self,
        dict: &Bound<'py, PyDict>,
        key_type: TypeRef,
        value_type: TypeRef,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(dict.len()))?;
        for (key, value) in self.caught(dict.copy())? {
            map.serialize_entry(&self.child(key, key_type), &self.child(value, value_type))?;
        }
        map.end()
    }

    fn write_collection<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let schema = self.walk.schema;
        let is_bytes =
            self.value.is_instance_of::<PyBytes>() || self.value.is_instance_of::<PyByteArray>();
        if is_bytes && !self.wants_bytes() {
            return Err(
                self.expected("bytes: say what numbers they hold, as `numpy.frombuffer` does")
            );
        }
        if !self.is_sequence() {
            return match self.caught(Numbers::of(&self.value))? {
                Some(numbers) => numbers.block().as_type(schema, self.ty).serialize(serializer),
                None => self.write_simplified(serializer),
            };
        }
        match (self.ty, schema.array_form(self.ty).map(|form| (form.kind, form.element))) {
            (_, Some((ArrayKind::Ours, Some(element)))) => self.write_rows(element, serializer),
            (Type::Raw, _) | (_, Some(_)) => self.write_simplified(serializer),
            (Type::Array(element), _) => {
                self.write_items(std::iter::repeat(&Type::Number(*element)), serializer)
            }
            (Type::Seq(item), _) => {
                self.write_items(std::iter::repeat(schema.get(*item)), serializer)
            }
            (Type::Map(key, value), _) => {
                self.write_items(std::iter::repeat(&Type::Tuple(vec![*key, *value])), serializer)
            }
            (Type::Tuple(items), _) => {
                self.check_len(items.len())?;
                self.write_items(items.iter().map(|item| schema.get(*item)), serializer)
            }
            (Type::Struct(_, fields), _) => {
                self.check_len(fields.len())?;
                self.write_items(fields.iter().map(|field| schema.get(field.ty)), serializer)
            }
            _ => self.write_items(std::iter::repeat(&Type::Number(Number::U8)), serializer),
        }
    }

    fn wants_bytes(&self) -> bool {
        let is_byte = |ty: &TypeRef| *self.walk.schema.get(*ty) == Type::Number(Number::U8);
        match self.ty {
            Type::Bytes | Type::Raw | Type::Array(Number::U8) => true,
            Type::Seq(item) => is_byte(item),
            Type::Tuple(items) => items.iter().all(is_byte),
            _ => false,
        }
    }

    fn check_len<E: Error>(&self, wanted: usize) -> Result<(), E> {
        match self.caught(self.value.len())? {
            len if len == wanted => Ok(()),
            len => Err(self.expected(format_args!("{len} elements and not {wanted}"))),
        }
    }

    fn write_items<'t, S: Serializer>(
        &self,
        types: impl Iterator<Item = &'t Type>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut types = types;
        self.write_each(serializer, |item, list| match types.next() {
            Some(ty) => list.serialize_element(&self.inner(item, ty)),
            None => Err(S::Error::custom("the list has changed while it was read")),
        })
    }

    /// Writes nested lists of numbers, of which the encoder makes an `NdArray`.
    fn write_rows<S: Serializer>(&self, element: Number, serializer: S) -> Result<S::Ok, S::Error> {
        let number = Type::Number(element);
        self.write_each(serializer, |item, list| {
            let item = match item.cast::<Shared>() {
                Ok(shared) => shared.get().snapshot.bind(item.py()).clone(),
                Err(_) => item,
            };
            let mut item = self.inner(item, &number);
            if !item.is_plain() {
                item.value = self.ask("as_row", (&item.value,))?;
            }
            if item.is_sequence() {
                item.ty = self.ty;
            }
            list.serialize_element(&item)
        })
    }

    fn write_each<S: Serializer>(
        &self,
        serializer: S,
        mut write: impl FnMut(Bound<'py, PyAny>, &mut S::SerializeSeq) -> Result<(), S::Error>,
    ) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(self.value.len().ok())?;
        for (count, item) in (1..).zip(self.caught(self.value.try_iter())?) {
            write(self.caught(item)?, &mut list)?;
            if count % ELEMENTS_AT_A_STRETCH == 0 {
                self.caught(self.value.py().check_signals())?;
            }
        }
        list.end()
    }

    /// Writes what `wasmpi._values` makes of an object that is none of the types known here.
    fn write_simplified<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let py = self.value.py();
        let schema = self.walk.schema;
        let wanted = match (self.ty, schema.array_form(self.ty).map(|form| form.kind)) {
            (_, Some(ArrayKind::Ours)) => "array",
            (_, Some(ArrayKind::Ndarray)) => "ndarray",
            (Type::Struct(..) | Type::Map(..), _) => "record",
            (Type::Seq(item), _)
                if matches!(schema.get(*item), Type::Struct(..) | Type::Map(..)) =>
            {
                "records"
            }
            (Type::Seq(_) | Type::Array(_) | Type::Bytes | Type::Raw, _) => "list",
            (Type::Tuple(_), _) => "tuple",
            (Type::Enum(..), _) => "variant",
            _ => "scalar",
        };
        let simpler = self.ask("simplify", (&self.value, wanted))?;
        if simpler.is(py.NotImplemented()) || self.simplifications == MAX_SIMPLIFICATIONS {
            return Err(self.expected(self.ask::<S::Error>("describe", (&self.value,))?));
        }
        Object { value: simpler, simplifications: self.simplifications + 1, ..*self }
            .serialize(serializer)
    }

    fn expected<E: Error>(&self, found: impl std::fmt::Display) -> E {
        E::custom(format_args!("expected {}, found {found}", self.walk.schema.spell(self.ty)))
    }
}
