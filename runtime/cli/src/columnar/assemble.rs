//! The type of each of a file's columns, and how its values are put together from their leaves.

use std::cell::Cell;
use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type as FileType};
use wasmpi_abi::{Field, Number, Signature, Type, TypeRef};
use wasmpi_core::task::limits;
use wasmpi_core::value::put;

use super::footer::RangeIndex;
use super::leaf::{Leaf, Meaning};

const MOST_DEPTH: usize = 64;
pub(super) const ROW_TOO_LARGE: &str =
    "a row may take at most 128 MiB: give a large value with --set NAME=@FILE";

/// A column or a part of one.
pub(super) struct Node {
    /// Its leaves, by their positions among the file's.
    pub(super) leaves: Range<usize>,
    form: Form,
    ty: TypeRef,
}

enum Form {
    Value,
    /// Integers that the file does not hold.
    Steps {
        next: Cell<i64>,
        step: i64,
    },
    Optional {
        definition: i16,
        inner: Box<Node>,
    },
    List {
        levels: Levels,
        item: Box<Node>,
    },
    Struct(Vec<Node>),
}

/// How many options and lists lie around a node, and how many of those are lists.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
}

/// A file's columns, and a signature that has one parameter for each.
pub(super) fn outline(
    file: &SchemaDescriptor,
    index: Option<RangeIndex>,
) -> Result<(Vec<Node>, Signature), String> {
    let mut builder = Builder { file, types: vec![Type::Unit], next_leaf: 0 };
    let (mut columns, mut params) = builder.fields(file.root_schema(), Levels::default(), 0)?;
    if let Some(RangeIndex { name, start, step, .. }) =
        index.filter(|index| params.iter().all(|column| column.name != index.name))
    {
        let node =
            builder.node(0..0, Form::Steps { next: start.into(), step }, Type::Number(Number::I64));
        params.push(Field { name: plain_name(&name), ty: node.ty });
        columns.push(node);
    }
    let signature = Signature {
        name: "the file".into(),
        doc: String::new(),
        params,
        result: 0,
        types: builder.types,
    };
    Ok((columns, signature))
}

/// A name as a signature may have it.
fn plain_name(name: &str) -> String {
    name[..name.floor_char_boundary(limits::NAME_BYTES)].replace(char::is_control, " ")
}

struct Builder<'a> {
    file: &'a SchemaDescriptor,
    types: Vec<Type>,
    next_leaf: usize,
}

impl Builder<'_> {
    fn node(&mut self, leaves: Range<usize>, form: Form, ty: Type) -> Node {
        self.types.push(ty);
        Node { leaves, form, ty: self.types.len() as TypeRef - 1 }
    }

    fn fields(
        &mut self,
        group: &FileType,
        levels: Levels,
        depth: usize,
    ) -> Result<(Vec<Node>, Vec<Field>), String> {
        if depth > MOST_DEPTH || group.get_fields().is_empty() {
            return Err(format!(
                "`{:.80}` has no columns, or lies inside more than {MOST_DEPTH}",
                group.name()
            ));
        }
        let field = |field: &std::sync::Arc<FileType>| {
            let node = self.field(field, levels, depth + 1)?;
            let ty = node.ty;
            Ok((node, Field { name: plain_name(field.name()), ty }))
        };
        group.get_fields().iter().map(field).collect()
    }

    fn field(&mut self, field: &FileType, levels: Levels, depth: usize) -> Result<Node, String> {
        let definition = levels.definition + 1;
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => self.content(field, levels, depth),
            Repetition::REPEATED => {
                self.list(levels, |this, levels| this.content(field, levels, depth))
            }
            Repetition::OPTIONAL => {
                let inner =
                    Box::new(self.content(field, Levels { definition, ..levels }, depth)?);
                let (leaves, ty) = (inner.leaves.clone(), Type::Option(inner.ty));
                Ok(self.node(leaves, Form::Optional { definition, inner }, ty))
            }
        }
    }

    fn list(
        &mut self,
        outer: Levels,
        item: impl FnOnce(&mut Self, Levels) -> Result<Node, String>,
    ) -> Result<Node, String> {
        let levels = Levels { definition: outer.definition + 1, repetition: outer.repetition + 1 };
        let item = Box::new(item(self, levels)?);
        let (leaves, ty) = (item.leaves.clone(), Type::Seq(item.ty));
        Ok(self.node(leaves, Form::List { levels, item }, ty))
    }

    /// A field apart from whether it is optional or repeated. A map is a list of keys and values.
    fn content(&mut self, field: &FileType, levels: Levels, depth: usize) -> Result<Node, String> {
        let first = self.next_leaf;
        if field.is_primitive() {
            self.next_leaf += 1;
            return Ok(self.node(
                first..first + 1,
                Form::Value,
                Meaning::of(&self.file.column(first)).ty(),
            ));
        }
        match (field.get_basic_info().converted_type(), field.get_fields()) {
            (
                ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE,
                [repeated],
            ) if depth <= MOST_DEPTH
                && repeated.get_basic_info().repetition() == Repetition::REPEATED =>
            {
                // Older writers repeat the item itself, and name it so if it is a struct of one field.
                let is_item = repeated.is_primitive()
                    || repeated.name() == "array"
                    || repeated.name().ends_with("_tuple");
                self.list(levels, |this, levels| match is_item {
                    false if let [item] = repeated.get_fields() => {
                        this.field(item, levels, depth + 1)
                    }
                    _ => this.content(repeated, levels, depth + 1),
                })
            }
            _ => {
                let (nodes, fields) = self.fields(field, levels, depth)?;
                Ok(self.node(
                    first..self.next_leaf,
                    Form::Struct(nodes),
                    Type::Struct("a struct".into(), fields),
                ))
            }
        }
    }
}

impl Node {
    /// Appends its next value to a row. `leaves` are the file's from number `first` on.
    pub(super) fn put_next(
        &self,
        leaves: &mut [Leaf],
        first: usize,
        row: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        if row.len() > limits::ROW_BYTES {
            return Err(ROW_TOO_LARGE);
        }
        let own = &mut leaves[self.leaves.start - first..self.leaves.end - first];
        let first = self.leaves.start;
        match &self.form {
            Form::Value => own[0].put_next(row),
            Form::Steps { next, step } => {
                put(&next.replace(next.get().wrapping_add(*step)), row);
                Ok(())
            }
            Form::Struct(fields) => {
                fields.iter().try_for_each(|field| field.put_next(own, first, row))
            }
            Form::Optional { definition, inner } if own[0].is_defined(*definition) => {
                row.push(1);
                inner.put_next(own, first, row)
            }
            Form::List { levels, item } if own[0].is_defined(levels.definition) => {
                let len = own[0].list_len(levels.repetition);
                put(&len, row);
                (0..len).try_for_each(|_| item.put_next(own, first, row))
            }
            Form::Optional { .. } | Form::List { .. } => {
                row.push(0);
                own.iter_mut().for_each(Leaf::skip);
                Ok(())
            }
        }
    }
}
