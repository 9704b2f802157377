//! Writes any serde value as the postcard that a signature asks for.

mod compound;
mod draft;
mod input;
mod nested;
mod serializer;
mod shared;

use std::fmt::Display;

use serde::Serialize;
use wasmpi_abi::{Number, Type, Variant};

use super::Schema;
use super::mismatch::{Mismatch, listed, quoted};
use super::number::{NumberLayout, Scalar, put};
use crate::task::{Arguments, limits};
use compound::Compound;

pub(super) use draft::Draft;
pub use input::FutureValue;
pub(crate) use input::INPUT_MARKER;
pub(crate) use shared::CopiedArguments;
pub use shared::{Shared, SharedByType, share};

/// The newtype name that wraps a value that follows JSON's conventions: `5` for `Some(5)`, `"A"`
/// for a variant.
pub(super) const DYNAMIC_MARKER: &str = "$wasmpi::Json";
/// The newtype name that wraps the digits of a number whose type is not known yet.
pub(super) const DIGITS_MARKER: &str = "$wasmpi::Digits";

/// A value that follows JSON's conventions, as one from a language without Rust's types does.
pub struct Dynamic<T>(pub T);

impl<T: Serialize> Serialize for Dynamic<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(DYNAMIC_MARKER, &self.0)
    }
}

/// Checks a call's arguments and encodes them. The error names the argument at fault.
pub fn encode_arguments(
    schema: &Schema,
    arguments: &impl Serialize,
    inputs: &[FutureValue],
) -> Result<Arguments, String> {
    encode(schema, arguments, inputs).map_err(|mismatch| explain(schema, &mismatch))
}

/// The path, among the arguments, to input number `failed` of `count`. It fails if the arguments
/// do not fit the signature.
pub(crate) fn path_of_failed_input(
    schema: &Schema,
    arguments: &impl Serialize,
    count: usize,
    failed: usize,
) -> Result<String, String> {
    let mut inputs: Vec<_> = (0..count).map(|_| FutureValue::Pending(None)).collect();
    encode_arguments(schema, arguments, &inputs)?;
    inputs[failed] = FutureValue::Failed;
    let path = encode(schema, arguments, &inputs).err().map(|mismatch| mismatch.path());
    Ok(path.unwrap_or_default().trim_start_matches('.').to_owned())
}

fn encode(
    schema: &Schema,
    arguments: &impl Serialize,
    inputs: &[FutureValue],
) -> Result<Arguments, Mismatch> {
    let ty = schema.arguments();
    let mut out = Draft::default();
    match arguments.serialize(Encoder { inputs, ..Encoder::new(schema, ty, &mut out) }) {
        Err(Mismatch::BareArgument) => {
            (arguments,).serialize(Encoder { inputs, ..Encoder::new(schema, ty, &mut out) })?
        }
        encoded => encoded?,
    }
    out.finish()
}

fn explain(schema: &Schema, mismatch: &Mismatch) -> String {
    match mismatch.path().strip_prefix('.') {
        Some(path) => format!("{schema}: argument `{path}`: {mismatch}"),
        None => format!("{schema}: {mismatch}"),
    }
}

/// What the next string, bytes or number really are.
#[derive(Clone, Copy, PartialEq)]
enum Wrapped {
    Nothing,
    Digits,
    /// A key of a JSON object, which is a string whatever it stands for.
    Key,
    Array(Number),
    Raw,
    /// A position among the inputs.
    Future,
    /// A position among the shared values.
    Shared,
}

pub(super) struct Encoder<'a> {
    schema: &'a Schema,
    ty: &'a Type,
    out: &'a mut Draft,
    inputs: &'a [FutureValue],
    depth: usize,
    dynamic: bool,
    layout: NumberLayout,
    wrapped: Wrapped,
    /// Inside the nested lists of an `NdArray`, how many of them are around this value.
    axis: Option<usize>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(schema: &'a Schema, ty: &'a Type, out: &'a mut Draft) -> Self {
        Self {
            schema,
            ty,
            out,
            inputs: &[],
            depth: 0,
            dynamic: false,
            layout: NumberLayout::Postcard,
            wrapped: Wrapped::Nothing,
            axis: None,
        }
    }

    fn child<'b>(&'b mut self, ty: &'b Type) -> Result<Encoder<'b>, Mismatch> {
        self.out.make_room()?;
        let Self { inputs, depth, dynamic, .. } = *self;
        Encoder { inputs, depth, dynamic, ..Encoder::new(self.schema, ty, self.out) }.descend(ty)
    }

    fn descend(self, ty: &'a Type) -> Result<Self, Mismatch> {
        if self.depth >= limits::VALUE_DEPTH {
            return Err(Mismatch::too_deep());
        }
        Ok(Self { ty, depth: self.depth + 1, ..self })
    }

    fn is_argument_list(&self) -> bool {
        std::ptr::eq(self.ty, self.schema.arguments())
    }

    /// Signals that what was given is no tuple, and so is the task's one parameter itself.
    fn not_a_tuple(&self) -> Result<(), Mismatch> {
        match self.is_argument_list() && !self.dynamic && self.schema.params().len() == 1 {
            true => Err(Mismatch::BareArgument),
            false => Ok(()),
        }
    }

    /// Gets ready for a value that is not an option, which JSON writes without its `Some`.
    fn present(mut self) -> Result<Self, Mismatch> {
        self.not_a_tuple()?;
        while let (true, Type::Option(inner)) = (self.dynamic, self.ty) {
            self.out.bytes.push(1);
            let inner = self.schema.get(*inner);
            self = self.descend(inner)?;
        }
        Ok(self)
    }

    fn expected(&self, found: impl Display) -> Mismatch {
        if !self.is_argument_list() {
            return Mismatch::new(format_args!(
                "expected {}, found {found}",
                self.schema.spell(self.ty)
            ));
        }
        match self.not_a_tuple() {
            Ok(()) => self.wrong_count(self.schema.params().len(), 1),
            Err(bare) => bare,
        }
    }

    fn wrong_count(&self, wanted: usize, found: usize) -> Mismatch {
        let noun = if self.is_argument_list() { "argument" } else { "element" };
        let plural = if wanted == 1 { "" } else { "s" };
        Mismatch::new(format_args!("expected {wanted} {noun}{plural}, found {found}"))
    }

    fn primitive<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Mismatch> {
        put(value, &mut self.out.bytes);
        Ok(())
    }

    fn number(self, scalar: Scalar) -> Result<(), Mismatch> {
        if let (Wrapped::Shared, Scalar::Natural(position)) = (self.wrapped, scalar) {
            return Shared::write(position as usize, self);
        }
        if let (Wrapped::Future, Scalar::Natural(position)) = (self.wrapped, scalar) {
            let input = self
                .inputs
                .get(position as usize)
                .ok_or_else(|| Mismatch::new("it is a future"))?;
            return input.write(Self { wrapped: Wrapped::Nothing, ..self });
        }
        let this = self.present()?;
        match this.ty {
            Type::Number(wanted) => scalar.write(*wanted, this.layout, &mut this.out.bytes),
            _ => Err(this.expected(format_args!("the number {scalar}"))),
        }
    }

    /// Writes a variant's tag.
    fn tag(&mut self, name: &str) -> Result<&'a Variant, Mismatch> {
        let Type::Enum(own, variants) = self.ty else {
            return Err(self.expected(format_args!("the variant `{name}`")));
        };
        let Some(index) = variants.iter().position(|variant| variant.name == name) else {
            let known = listed(variants.iter().map(|variant| variant.name.as_str()));
            return Err(Mismatch::new(format_args!(
                "{own} has no variant {}; it has {known}",
                quoted(name)
            )));
        };
        put(&index, &mut self.out.bytes);
        Ok(&variants[index])
    }

    fn payload(self, name: &str) -> Result<Self, Mismatch> {
        let mut this = self.present()?;
        match this.tag(name)?.payload {
            Some(payload) => {
                let payload = this.schema.get(payload);
                this.descend(payload)
            }
            None => Err(Mismatch::new(format_args!("the variant `{name}` holds no value"))),
        }
    }

    fn bare_variant(mut self, name: &str) -> Result<(), Mismatch> {
        match self.tag(name)?.payload {
            None => Ok(()),
            Some(_) => Err(Mismatch::new(format_args!("the variant `{name}` needs a value"))),
        }
    }

    /// Writes an `Array` one number at a time, where the guest has another element or a plain list.
    fn unpack(self, element: Number, mut block: &[u8]) -> Result<(), Mismatch> {
        let mut list = Compound::list(self, block.len() / element.width())?;
        while !block.is_empty() {
            let scalar = Scalar::read(element, NumberLayout::Packed, &mut block)?;
            list.element(|encoder| encoder.number(scalar))?;
        }
        list.finish()
    }
}
