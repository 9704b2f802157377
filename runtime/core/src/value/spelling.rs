//! A signature as Rust would write it.

use std::collections::HashSet;
use std::fmt;

use wasmpi_abi::{Field, Type, TypeRef};

use super::Schema;
use super::json::json_within;

/// About the most bytes that a type is spelled in, since a small table can unfold without end.
const MAX_SPELLING: usize = 200;

impl Schema {
    /// The type as Rust writes it.
    pub fn spell(&self, ty: &Type) -> String {
        let mut text = String::new();
        self.spell_into(ty, &mut text);
        text
    }

    /// Writes a type as Rust does.
    pub fn spell_ref(&self, ty: TypeRef) -> String {
        self.spell(self.declared(ty))
    }

    fn spell_into(&self, ty: &Type, text: &mut String) {
        let (open, items, close): (&str, &[TypeRef], String) = match ty {
            Type::Unit => return text.push_str("()"),
            Type::Bool => return text.push_str("bool"),
            Type::Number(number) => return text.push_str(number.name()),
            Type::Char => return text.push_str("char"),
            Type::String => return text.push_str("String"),
            Type::Bytes => return text.push_str("Bytes"),
            Type::Raw => return text.push_str("Raw<_>"),
            _ if let Some(element) = self.element_of_our_array(ty) => {
                ("NdArray<", &[], format!("{}>", element.name()))
            }
            Type::Named(name, _) | Type::Struct(name, _) | Type::Enum(name, _) => {
                return text.push_str(name);
            }
            Type::Defaulted(plain, _) => return self.spell_into(self.declared(*plain), text),
            Type::Array(number) => ("Array<", &[], format!("{}>", number.name())),
            Type::Option(item) => ("Option<", &[*item], ">".into()),
            Type::Seq(item) => ("Vec<", &[*item], ">".into()),
            Type::Map(key, value) => ("Map<", &[*key, *value], ">".into()),
            Type::Tuple(items) if items.len() != 2 && is_uniform(items) => {
                ("[", &items[..1], format!("; {}]", items.len()))
            }
            Type::Tuple(items) => ("(", items, ")".into()),
        };
        text.push_str(open);
        for (position, item) in items.iter().enumerate() {
            text.push_str(if position > 0 { ", " } else { "" });
            if text.len() > MAX_SPELLING {
                text.push('…');
                break;
            }
            self.spell_into(self.declared(*item), text);
        }
        text.push_str(&close);
    }

    fn spell_fields(&self, fields: &[Field]) -> String {
        let default = |field: &Field| match self.declared(field.ty) {
            Type::Defaulted(ty, Some(value)) => {
                format!(
                    " = {}",
                    json_within(self, self.get(*ty), value, MAX_SPELLING).as_deref().unwrap_or("…")
                )
            }
            _ => String::new(),
        };
        let spell = |field: &Field| {
            format!("{}: {}{}", field.name, self.spell_ref(field.ty), default(field))
        };
        fields.iter().map(spell).collect::<Vec<_>>().join(", ")
    }

    /// A line of Rust for each named type that the signature uses.
    pub fn definitions(&self) -> Vec<String> {
        let mut payloads = HashSet::new();
        let mut lines = Vec::new();
        for (index, ty) in (0..).zip(&self.signature().types) {
            lines.push(match ty {
                _ if self.element_of_our_array(ty).is_some() => continue,
                Type::Named(name, inner) => format!("type {name} = {}", self.spell_ref(*inner)),
                Type::Struct(name, fields) if !payloads.contains(&index) => {
                    format!("struct {name} {{ {} }}", self.spell_fields(fields))
                }
                Type::Enum(name, variants) => {
                    let variants = variants.iter().map(|variant| {
                        let name = &variant.name;
                        match variant.payload.map(|ty| (ty, self.declared(ty))) {
                            None => name.clone(),
                            Some((ty, Type::Struct(own, fields))) if own == name => {
                                payloads.insert(ty);
                                format!("{name} {{ {} }}", self.spell_fields(fields))
                            }
                            Some((_, payload)) => format!("{name}({})", self.spell(payload)),
                        }
                    });
                    format!("enum {name} {{ {} }}", variants.collect::<Vec<_>>().join(", "))
                }
                _ => continue,
            });
        }
        lines
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({})", self.name(), self.spell_fields(self.params()))?;
        match self.declared(self.signature().result) {
            Type::Unit => Ok(()),
            result => write!(f, " -> {}", self.spell(result)),
        }
    }
}

fn is_uniform(items: &[TypeRef]) -> bool {
    items.first().is_some_and(|first| items.iter().all(|item| item == first))
}
