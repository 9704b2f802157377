//! The Parquet type for each of a task's, and how its values are taken apart into leaves.
//!
//! What Parquet has no type for is text, as in a CSV file: an enum, an integer of 128 bits, `()`, and
//! a type where it lies inside itself.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{Type as FileType, TypePtr};
use serde::Deserialize;
use wasmpi_abi::{Field, Number, Type, TypeRef};
use wasmpi_core::value::{Schema, json_of, put, split_fields};

use crate::sweep::read::row::cell_of_json;

/// The depth, and the count of a file's leaves, beyond which a type is text too. A short signature
/// can stand for any number of them.
const MOST_DEPTH: usize = 24;
const MOST_LEAVES: usize = 10_000;

/// A column or a part of one.
pub(super) struct Node {
    leaves: Range<usize>,
    form: Form,
}

enum Form {
    Bool,
    Number(Number),
    /// A string, or bytes.
    Block,
    Text(Arc<Schema>, TypeRef),
    Optional(Box<Node>),
    /// A column that is null only in a row that lacks it.
    Given(Box<Node>),
    /// A list, with its length if the type has that.
    List(Box<Node>, Option<usize>),
    /// A list of numbers as they lie in memory, whose length is counted in units of so many bytes.
    Packed(Number, usize),
    Struct(Vec<Node>),
}

/// Makes the columns of one file.
#[derive(Default)]
pub(super) struct Builder {
    pub(super) leaves: Vec<Leaf>,
    pub(super) has_text_for_values: bool,
    /// The types around the one that is being made.
    path: Vec<TypeRef>,
}

impl Builder {
    /// A column that may be null.
    pub(super) fn column(
        &mut self,
        name: &str,
        schema: &Arc<Schema>,
        ty: TypeRef,
    ) -> Result<(Node, TypePtr)> {
        if matches!(schema.get(ty), Type::Option(_)) {
            return self.field(name, schema, ty);
        }
        let (node, file_type) = self.content(name, Repetition::OPTIONAL, schema, ty)?;
        Ok((Node { leaves: node.leaves.clone(), form: Form::Given(node.into()) }, file_type))
    }

    fn field(&mut self, name: &str, schema: &Arc<Schema>, ty: TypeRef) -> Result<(Node, TypePtr)> {
        let Type::Option(inner) = schema.get(ty) else {
            return self.content(name, Repetition::REQUIRED, schema, ty);
        };
        let (node, file_type) = self.content(name, Repetition::OPTIONAL, schema, *inner)?;
        Ok((Node { leaves: node.leaves.clone(), form: Form::Optional(node.into()) }, file_type))
    }

    fn content(
        &mut self,
        name: &str,
        repetition: Repetition,
        schema: &Arc<Schema>,
        ty: TypeRef,
    ) -> Result<(Node, TypePtr)> {
        let first = self.leaves.len();
        let own = schema.get(ty);
        let may_nest = self.path.len() < MOST_DEPTH
            && first < MOST_LEAVES
            && !self.path.iter().any(|outer| std::ptr::eq(schema.get(*outer), own));
        let group = |name: &str, repetition, logical, fields| {
            let builder = FileType::group_type_builder(name).with_repetition(repetition);
            builder.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
        };
        let list_of = |item| {
            group(
                name,
                repetition,
                Some(LogicalType::List),
                vec![group("list", Repetition::REPEATED, None, vec![item])?],
            )
        };
        self.path.push(ty);
        let (form, file_type) = match own {
            Type::Bool => (Form::Bool, self.leaf(name, repetition, Physical::BOOLEAN, None)?),
            Type::Number(number) if number.width() <= 8 => {
                (Form::Number(*number), self.number(name, repetition, *number)?)
            }
            Type::String | Type::Char => (
                Form::Block,
                self.leaf(name, repetition, Physical::BYTE_ARRAY, Some(LogicalType::String))?,
            ),
            Type::Bytes | Type::Raw => {
                (Form::Block, self.leaf(name, repetition, Physical::BYTE_ARRAY, None)?)
            }
            _ if let Some(element) =
                schema.packed_element(own).filter(|element| element.width() <= 8) =>
            {
                let unit = Schema::packed_length_unit(own, element);
                (
                    Form::Packed(element, unit),
                    list_of(self.number("element", Repetition::REQUIRED, element)?)?,
                )
            }
            Type::Seq(item) if may_nest => {
                let (node, item) = self.field("element", schema, *item)?;
                (Form::List(node.into(), None), list_of(item)?)
            }
            Type::Tuple(items)
                if may_nest
                    && !items.is_empty()
                    && items.iter().all(|item| schema.get(*item) == schema.get(items[0])) =>
            {
                let (node, item) = self.field("element", schema, items[0])?;
                (Form::List(node.into(), Some(items.len())), list_of(item)?)
            }
            Type::Map(key, value)
                if may_nest
                    && matches!(
                        schema.get(*key),
                        Type::Bool | Type::Number(_) | Type::Char | Type::String | Type::Enum(..)
                    ) =>
            {
                let (entry, fields) =
                    self.fields(schema, [("key".into(), *key), ("value".into(), *value)])?;
                let entries = vec![group("key_value", Repetition::REPEATED, None, fields)?];
                let entry = Node { leaves: first..self.leaves.len(), form: entry };
                (
                    Form::List(entry.into(), None),
                    group(name, repetition, Some(LogicalType::Map), entries)?,
                )
            }
            Type::Tuple(items) if may_nest && !items.is_empty() => {
                let (form, fields) = self.fields(
                    schema,
                    items.iter().enumerate().map(|(at, item)| (at.to_string(), *item)),
                )?;
                (form, group(name, repetition, None, fields)?)
            }
            Type::Struct(_, fields) if may_nest && !fields.is_empty() => {
                let (form, fields) =
                    self.fields(schema, fields.iter().map(|field| (field.name.clone(), field.ty)))?;
                (form, group(name, repetition, None, fields)?)
            }
            _ => {
                self.has_text_for_values = true;
                (
                    Form::Text(schema.clone(), ty),
                    self.leaf(name, repetition, Physical::BYTE_ARRAY, Some(LogicalType::String))?,
                )
            }
        };
        self.path.pop();
        Ok((Node { leaves: first..self.leaves.len(), form }, file_type))
    }

    fn fields(
        &mut self,
        schema: &Arc<Schema>,
        fields: impl IntoIterator<Item = (String, TypeRef)>,
    ) -> Result<(Form, Vec<TypePtr>)> {
        let made = fields.into_iter().map(|(name, ty)| self.field(&name, schema, ty));
        made.collect::<Result<_>>().map(|(nodes, file_types)| (Form::Struct(nodes), file_types))
    }

    fn number(&mut self, name: &str, repetition: Repetition, number: Number) -> Result<TypePtr> {
        let integer = Some(LogicalType::integer(8 * number.width() as i8, number.is_signed()));
        match number {
            Number::F32 => self.leaf(name, repetition, Physical::FLOAT, None),
            Number::F64 => self.leaf(name, repetition, Physical::DOUBLE, None),
            _ if number.width() == 8 => self.leaf(name, repetition, Physical::INT64, integer),
            _ => self.leaf(name, repetition, Physical::INT32, integer),
        }
    }

    fn leaf(
        &mut self,
        name: &str,
        repetition: Repetition,
        physical: Physical,
        logical: Option<LogicalType>,
    ) -> Result<TypePtr> {
        self.leaves.push(Leaf::default());
        let builder = FileType::primitive_type_builder(name, physical).with_repetition(repetition);
        builder.with_logical_type(logical).build().map(Arc::new)
    }
}

/// Where a value lies: how many options and lists around it are there, how many of those are lists, and
/// which of these it continues.
#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    definition: i16,
    lists: i16,
    repetition: i16,
}

impl Levels {
    fn inside_option(self) -> Self {
        Self { definition: self.definition + 1, ..self }
    }

    fn of_item(self, index: usize) -> Self {
        let lists = self.lists + 1;
        Self {
            definition: self.definition + 1,
            lists,
            repetition: if index == 0 { self.repetition } else { lists },
        }
    }
}

pub(super) fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(input).map_err(|_| malformed())?;
    *input = rest;
    Ok(value)
}

fn malformed() -> ParquetError {
    ParquetError::General("a value does not follow its type".into())
}

impl Node {
    /// Adds a null or an empty list.
    pub(super) fn add_nothing(&self, leaves: &mut [Leaf], levels: Levels) {
        leaves[self.leaves.clone()].iter_mut().for_each(|leaf| leaf.add_levels(levels, 1));
    }

    /// Adds the value at the start of `input`.
    pub(super) fn add(&self, leaves: &mut [Leaf], levels: Levels, input: &mut &[u8]) -> Result<()> {
        let leaf = &mut leaves[self.leaves.start];
        match &self.form {
            Form::Bool => leaf.bools.push(take(input)?),
            Form::Number(number) => leaf.add_number(*number, input)?,
            Form::Block => leaf.add_string(take(input)?),
            Form::Text(schema, ty) => {
                let value = split_fields(schema, &[Field { name: String::new(), ty: *ty }], input)
                    .ok_or_else(malformed)?[0];
                leaf.add_string(
                    cell_of_json(&json_of(schema, schema.get(*ty), value).ok_or_else(malformed)?)
                        .as_bytes(),
                );
                *input = &input[value.len()..];
            }
            Form::Optional(_) if !take::<bool>(input)? => {
                self.add_nothing(leaves, levels);
                return Ok(());
            }
            Form::Optional(inner) | Form::Given(inner) => {
                return inner.add(leaves, levels.inside_option(), input);
            }
            Form::Struct(fields) => {
                return fields.iter().try_for_each(|field| field.add(leaves, levels, input));
            }
            Form::List(item, len) => {
                let len = len.map_or_else(|| take(input), Ok)?;
                if len == 0 {
                    self.add_nothing(leaves, levels);
                }
                return (0..len)
                    .try_for_each(|index| item.add(leaves, levels.of_item(index), input));
            }
            Form::Packed(element, unit) => {
                let bytes = take::<usize>(input)?.saturating_mul(*unit);
                leaf.add_packed(*element, input.split_off(..bytes).ok_or_else(malformed)?);
                if let Some(more) = (bytes / element.width()).checked_sub(1) {
                    leaf.add_levels(levels.of_item(0), 1);
                    leaf.add_levels(levels.of_item(1), more);
                    return Ok(());
                }
            }
        }
        leaf.add_levels(levels, 1);
        Ok(())
    }
}

/// What one innermost column holds for the next row group. Only the list of its own type is used.
#[derive(Default)]
pub(super) struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    bools: Vec<bool>,
    narrow: Vec<i32>,
    wide: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    /// Strings in postcard, one after another.
    strings: Vec<u8>,
}

impl Leaf {
    fn add_levels(&mut self, levels: Levels, count: usize) {
        self.definitions.extend(repeat_n(levels.definition, count));
        self.repetitions.extend(repeat_n(levels.repetition, count));
    }

    fn add_string(&mut self, bytes: &[u8]) {
        put(&bytes.len(), &mut self.strings);
        self.strings.extend_from_slice(bytes);
    }

    // Parquet keeps an unsigned number in the bits of a signed one.
    fn add_number(&mut self, number: Number, input: &mut &[u8]) -> Result<()> {
        match (number.width(), number.is_signed()) {
            (width, _) if width == 1 || number.is_float() => {
                self.add_packed(number, input.split_off(..width).ok_or_else(malformed)?)
            }
            (8, true) => self.wide.push(take(input)?),
            (8, false) => self.wide.push(take::<u64>(input)?.cast_signed()),
            (_, true) => self.narrow.push(take(input)?),
            (_, false) => self.narrow.push(take::<u32>(input)?.cast_signed()),
        }
        Ok(())
    }

    fn add_packed(&mut self, element: Number, bytes: &[u8]) {
        fn extend<T, const N: usize>(list: &mut Vec<T>, bytes: &[u8], read: impl Fn([u8; N]) -> T) {
            list.extend(bytes.as_chunks().0.iter().copied().map(read));
        }
        match element {
            Number::F32 => extend(&mut self.floats, bytes, f32::from_le_bytes),
            Number::F64 => extend(&mut self.doubles, bytes, f64::from_le_bytes),
            Number::U8 => extend(&mut self.narrow, bytes, |bits| u8::from_le_bytes(bits).into()),
            Number::I8 => extend(&mut self.narrow, bytes, |bits| i8::from_le_bytes(bits).into()),
            Number::U16 => extend(&mut self.narrow, bytes, |bits| u16::from_le_bytes(bits).into()),
            Number::I16 => extend(&mut self.narrow, bytes, |bits| i16::from_le_bytes(bits).into()),
            _ if element.width() == 4 => extend(&mut self.narrow, bytes, i32::from_le_bytes),
            _ => extend(&mut self.wide, bytes, i64::from_le_bytes),
        }
    }

    /// About the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        12 * self.definitions.len() + self.strings.len()
    }

    /// Writes what it holds, and is then empty.
    pub(super) fn write(&mut self, column: &mut ColumnWriter) -> Result<()> {
        let Self { definitions, repetitions, bools, narrow, wide, floats, doubles, strings } =
            std::mem::take(self);
        let (definitions, repetitions) = (Some(&definitions[..]), Some(&repetitions[..]));
        match column {
            ColumnWriter::BoolColumnWriter(column) => {
                column.write_batch(&bools, definitions, repetitions)
            }
            ColumnWriter::Int32ColumnWriter(column) => {
                column.write_batch(&narrow, definitions, repetitions)
            }
            ColumnWriter::Int64ColumnWriter(column) => {
                column.write_batch(&wide, definitions, repetitions)
            }
            ColumnWriter::FloatColumnWriter(column) => {
                column.write_batch(&floats, definitions, repetitions)
            }
            ColumnWriter::DoubleColumnWriter(column) => {
                column.write_batch(&doubles, definitions, repetitions)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => {
                let strings = bytes::Bytes::from(strings);
                let mut rest = &strings[..];
                let each = std::iter::from_fn(|| {
                    take(&mut rest).ok().map(|one| ByteArray::from(strings.slice_ref(one)))
                });
                column.write_batch(&each.collect::<Vec<_>>(), definitions, repetitions)
            }
            _ => Err(malformed()),
        }
        .map(drop)
    }
}
