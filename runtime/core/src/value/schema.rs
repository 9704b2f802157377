//! A signature that has been checked, so that walking it can neither panic nor loop.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use wasmpi_abi::{Field, Number, Signature, Type, TypeRef};

use super::decode::check_defaults;
use super::number::NumberLayout;
use crate::task::limits;
use crate::text::units;

/// The most newtypes around one another. More than this is taken for a cycle.
const MAX_WRAPPERS: usize = 32;

/// A task's signature that has been checked, so that its types can be followed without further
/// checks.
#[derive(Debug)]
pub struct Schema {
    signature: Signature,
    /// The parameters as one struct, which is how they are on the wire.
    arguments: Type,
    gathered: OnceLock<Arc<Schema>>,
}

/// What is equal for the same type in any two signatures.
#[derive(PartialEq)]
pub(super) struct Shape(Vec<Type>);

impl Schema {
    /// Decodes and checks a signature. It takes its bytes from `room`, which is for all of a
    /// module's signatures.
    pub(crate) fn decode(bytes: &[u8], room: &mut usize) -> Result<Self, String> {
        if bytes.len() > limits::SIGNATURE_BYTES {
            return Err(format!("it is larger than {}", units::size(limits::SIGNATURE_BYTES)));
        }
        *room = room.checked_sub(bytes.len()).ok_or_else(|| {
            format!(
                "the module's signatures take more than {}",
                units::size(limits::SIGNATURES_BYTES)
            )
        })?;
        match postcard::take_from_bytes(bytes) {
            Ok((signature, [])) => Self::new(signature),
            Ok(_) => Err("bytes follow its end".into()),
            Err(_) => Err("it is malformed, or uses a type that only a newer wasmpi knows".into()),
        }
    }

    /// Checks a signature.
    pub fn new(signature: Signature) -> Result<Self, String> {
        let arguments = Type::Struct(signature.name.clone(), signature.params.clone());
        let types = &signature.types;
        let all = || types.iter().chain([&arguments]);
        let is_missing = |ty: &TypeRef| *ty as usize >= types.len();
        if let Some(missing) = all().flat_map(children).chain([signature.result]).find(is_missing) {
            return Err(format!("it refers to type {missing}, but has {} types", types.len()));
        }
        for ty in all() {
            check_names(ty)?;
            let mut wrapped = std::iter::successors(Some(ty), |ty| match ty {
                Type::Named(_, inner) | Type::Defaulted(inner, _) => Some(&types[*inner as usize]),
                _ => None,
            });
            if wrapped.nth(MAX_WRAPPERS).is_some() {
                return Err("a type is defined as itself".into());
            }
        }
        let schema = Self { signature, arguments, gathered: OnceLock::new() };
        check_defaults(&schema).map_err(|why| format!("a default is malformed: {why}"))?;
        Ok(schema)
    }

    /// The same task, returning a list of every rank's result.
    pub(crate) fn gathered(&self) -> &Arc<Self> {
        self.gathered.get_or_init(|| {
            let mut signature = self.signature.clone();
            signature.types.push(Type::Seq(signature.result));
            signature.result = signature.types.len() as TypeRef - 1;
            Arc::new(Self {
                signature,
                arguments: self.arguments.clone(),
                gathered: OnceLock::new(),
            })
        })
    }

    /// The signature as the module gave it.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The task's name.
    pub fn name(&self) -> &str {
        &self.signature.name
    }

    /// The task's parameters.
    pub fn params(&self) -> &[Field] {
        &self.signature.params
    }

    pub(crate) fn arguments(&self) -> &Type {
        &self.arguments
    }

    /// The type that the task returns.
    pub fn result(&self) -> &Type {
        self.get(self.signature.result)
    }

    /// The type as it is on the wire, without the names around it.
    pub fn get(&self, ty: TypeRef) -> &Type {
        match self.declared(ty) {
            Type::Named(_, inner) | Type::Defaulted(inner, _) => self.get(*inner),
            ty => ty,
        }
    }

    /// What is passed for a field or parameter that is left out, if it may be.
    pub fn default_of(&self, field: &Field) -> Option<&[u8]> {
        match (self.declared(field.ty), self.get(field.ty)) {
            (Type::Defaulted(_, value), _) => value.as_deref(),
            (_, Type::Option(_)) => Some(&[0]),
            _ => None,
        }
    }

    /// Whether a caller has to give this parameter or field.
    pub fn is_required(&self, field: &Field) -> bool {
        self.default_of(field).is_none()
    }

    /// A type, or the one inside it if it is an `Option`.
    pub fn without_option(&self, ty: TypeRef) -> &Type {
        match self.get(ty) {
            Type::Option(inner) => self.get(*inner),
            ty => ty,
        }
    }

    /// Whether its values are a length and then packed numbers of this kind.
    pub(super) fn is_block_of(&self, ty: &Type, element: Number) -> bool {
        match ty {
            Type::Array(own) => *own == element,
            Type::Bytes => element == Number::U8,
            Type::Seq(item) => element == Number::U8 && *self.get(*item) == Type::Number(element),
            _ => false,
        }
    }

    /// The kind of number of a list whose values lie as they do in memory, after its length.
    pub fn packed_element(&self, ty: &Type) -> Option<Number> {
        match ty {
            Type::Array(element) => Some(*element),
            Type::Bytes | Type::Raw => Some(Number::U8),
            Type::Seq(item) if let Type::Number(element) = self.get(*item) => {
                Some(*element).filter(|element| NumberLayout::Postcard.is_fixed(*element))
            }
            _ => None,
        }
    }

    /// The bytes that each unit of a packed list's length stands for. Only a `Seq` counts its values.
    pub fn packed_length_unit(ty: &Type, element: Number) -> usize {
        if matches!(ty, Type::Seq(_)) { element.width() } else { 1 }
    }

    /// A type and all that it refers to, in a form that does not depend on the rest of the signature.
    pub(super) fn shape_of(&self, ty: &Type) -> Shape {
        let mut types = vec![ty.clone()];
        let mut numbers = HashMap::new();
        let mut done = 0;
        while let Some(mut next) = types.get(done).cloned() {
            for child in children_mut(&mut next) {
                *child = *numbers.entry(*child).or_insert_with(|| {
                    types.push(self.declared(*child).clone());
                    types.len() as TypeRef - 1
                });
            }
            types[done] = next;
            done += 1;
        }
        Shape(types)
    }

    /// Whether another task takes and gives the same types.
    pub(crate) fn has_types_of(&self, other: &Self) -> bool {
        let shapes = |task: &Self| [task.arguments(), task.result()].map(|ty| task.shape_of(ty));
        shapes(self) == shapes(other)
    }

    /// A type and every one that it refers to, once each.
    pub(super) fn reached_from(&self, ty: TypeRef) -> impl Iterator<Item = &Type> {
        let mut seen = HashSet::from([ty]);
        let mut waiting = vec![ty];
        std::iter::from_fn(move || {
            let next = self.declared(waiting.pop()?);
            waiting.extend(children(next).into_iter().filter(|child| seen.insert(*child)));
            Some(next)
        })
    }

    pub(super) fn declared(&self, ty: TypeRef) -> &Type {
        &self.signature.types[ty as usize]
    }
}

fn children(ty: &Type) -> Vec<TypeRef> {
    children_mut(&mut ty.clone()).into_iter().map(|child| *child).collect()
}

fn children_mut(ty: &mut Type) -> Vec<&mut TypeRef> {
    match ty {
        Type::Option(item) | Type::Seq(item) | Type::Named(_, item) | Type::Defaulted(item, _) => {
            vec![item]
        }
        Type::Map(key, value) => vec![key, value],
        Type::Tuple(items) => items.iter_mut().collect(),
        Type::Struct(_, fields) => fields.iter_mut().map(|field| &mut field.ty).collect(),
        Type::Enum(_, variants) => variants.iter_mut().flat_map(|one| &mut one.payload).collect(),
        _ => Vec::new(),
    }
}

fn check_names(ty: &Type) -> Result<(), String> {
    let (own, members): (_, Vec<&String>) = match ty {
        Type::Named(name, _) => (name, Vec::new()),
        Type::Struct(name, fields) => (name, fields.iter().map(|f| &f.name).collect()),
        Type::Enum(name, variants) => (name, variants.iter().map(|v| &v.name).collect()),
        _ => return Ok(()),
    };
    for name in members.iter().chain([&own]) {
        if name.len() > limits::NAME_BYTES || name.contains(char::is_control) {
            return Err(format!(
                "a name has a control character or more than {} bytes",
                limits::NAME_BYTES
            ));
        }
    }
    let mut seen = HashSet::new();
    match members.into_iter().find(|name| !seen.insert(*name)) {
        Some(twice) => Err(format!("`{own}` has two members called `{twice}`")),
        None => Ok(()),
    }
}
