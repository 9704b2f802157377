//! Functions of a guest's library that are a few instructions on any processor, and not in WebAssembly.
//!
//! A module lists them in a custom section, and calls of them are then replaced. Nothing is replaced
//! in a module without one, so its results stay as they were.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wasm_encoder::{CustomSection, InstructionSink, MemArg, Section, ValType};
use wasmparser::{
    CustomSectionReader, FuncType, KnownCustom, Name, NameMap, Naming, Parser, Payload, Validator,
};

use crate::sandbox::FEATURES;

/// The name of the custom section.
pub const SECTION: &str = "wasmpi_v1_intrinsics";

/// The locals that the instructions need, which follow a function's own.
pub(super) const LOCALS: [(u32, ValType); 5] = [
    (3, ValType::V128),
    (1, ValType::F64),
    (1, ValType::F32),
    (4, ValType::I64),
    (1, ValType::I32),
];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Intrinsic {
    Float(Operation, Precision),
    /// The product of two 128-bit integers, each as its low and its high half, stored at an address.
    WideProduct,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Operation {
    MulAdd,
    Max,
    Min,
    Round,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Precision {
    Single,
    Double,
}

use Operation::{Max, Min, MulAdd, Round};
use Precision::{Double, Single};

/// Each intrinsic with its name in C. Its position is its number in the section.
const ALL: [(&str, Intrinsic); 9] = [
    ("fma", Intrinsic::Float(MulAdd, Double)),
    ("fmaf", Intrinsic::Float(MulAdd, Single)),
    ("fmax", Intrinsic::Float(Max, Double)),
    ("fmaxf", Intrinsic::Float(Max, Single)),
    ("fmin", Intrinsic::Float(Min, Double)),
    ("fminf", Intrinsic::Float(Min, Single)),
    ("round", Intrinsic::Float(Round, Double)),
    ("roundf", Intrinsic::Float(Round, Single)),
    ("__multi3", Intrinsic::WideProduct),
];

/// Adds the section to a valid module, for the functions of its library that have an intrinsic's name.
pub fn list_intrinsics(wasm: &mut Vec<u8>) {
    let Ok(types) = Validator::new_with_features(FEATURES).validate_all(wasm) else { return };
    let types = types.as_ref();
    let mut exported = BTreeSet::new();
    let mut named = Vec::new();
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::ExportSection(exports) => {
                exported.extend(exports.into_iter().flatten().map(|export| export.name))
            }
            Payload::CustomSection(section) => {
                named.extend(function_names(&section).into_iter().flatten().map_while(Result::ok))
            }
            _ => {}
        }
    }
    let entry = |Naming { index, name }| {
        let number = ALL.iter().position(|(known, _)| *known == name)?;
        let ty = (index < types.function_count())
            .then(|| types[types.core_function_at(index)].unwrap_func())?;
        // A user's function of that name is exported, since it is not mangled, and may do anything.
        (*ty == ALL[number].1.ty() && !exported.contains(name)).then_some([index, number as u32])
    };
    let data: Vec<_> =
        named.into_iter().filter_map(entry).flatten().flat_map(u32::to_le_bytes).collect();
    CustomSection { name: SECTION.into(), data: data.into() }.append_to(wasm);
}

fn function_names<'a>(section: &CustomSectionReader<'a>) -> Option<NameMap<'a>> {
    let KnownCustom::Name(subsections) = section.as_known() else { return None };
    subsections.into_iter().map_while(Result::ok).find_map(|names| match names {
        Name::Function(names) => Some(names),
        _ => None,
    })
}

/// The functions that a section lists. A later release may add numbers, whose functions are just called.
pub(super) fn read(section: &[u8]) -> impl Iterator<Item = (u32, Intrinsic)> {
    section.chunks_exact(8).filter_map(|entry| {
        let [function, number]: [u32; 2] = bytemuck::pod_read_unaligned(entry);
        Some((function, ALL.get(number as usize)?.1))
    })
}

impl Intrinsic {
    fn ty(self) -> FuncType {
        use wasmparser::ValType::{F32, F64, I32, I64};
        let Self::Float(operation, precision) = self else {
            return FuncType::new([I32, I64, I64, I64, I64], []);
        };
        let float = if precision == Double { F64 } else { F32 };
        let count = match operation {
            MulAdd => 3,
            Max | Min => 2,
            Round => 1,
        };
        FuncType::new(vec![float; count], [float])
    }

    /// Writes what stands for a call. `first` is the index of the first of [`LOCALS`].
    pub(super) fn write(self, code: &mut InstructionSink, first: u32) {
        match self {
            Self::Float(Round, Double) => {
                let x = first + 3;
                code.local_tee(x)
                    .f64_const(0.5f64.next_down().into())
                    .local_get(x)
                    .f64_copysign()
                    .f64_add()
                    .f64_trunc();
            }
            Self::Float(Round, Single) => {
                let x = first + 4;
                code.local_tee(x)
                    .f32_const(0.5f32.next_down().into())
                    .local_get(x)
                    .f32_copysign()
                    .f32_add()
                    .f32_trunc();
            }
            Self::Float(operation, precision) => in_a_lane(code, operation, precision, first),
            Self::WideProduct => {
                let [a, a_high, b, b_high, to] = [5, 6, 7, 8, 9].map(|local| first + local);
                let at = |offset| MemArg { offset, align: 0, memory_index: 0 };
                code.local_set(b_high).local_set(b).local_set(a_high).local_set(a).local_tee(to);
                code.local_get(a).local_get(b).i64_mul_wide_u();
                code.local_get(a).local_get(b_high).i64_mul().i64_add();
                code.local_get(a_high).local_get(b).i64_mul().i64_add().local_set(a_high);
                code.i64_store(at(0)).local_get(to).local_get(a_high).i64_store(at(8));
            }
        }
    }
}

/// Only vectors have a fused product, and a choice that is no branch.
fn in_a_lane(code: &mut InstructionSink, operation: Operation, precision: Precision, first: u32) {
    let [x, y, z] = [first, first + 1, first + 2];
    for &local in &[z, y, x][usize::from(operation != MulAdd)..] {
        if precision == Double { code.f64x2_splat() } else { code.f32x4_splat() }.local_set(local);
    }
    code.local_get(x).local_get(y);
    match (operation, precision) {
        (MulAdd, Double) => code.local_get(z).f64x2_relaxed_madd(),
        (MulAdd, Single) => code.local_get(z).f32x4_relaxed_madd(),
        (Max, Double) => code.f64x2_pmax(),
        (Max, Single) => code.f32x4_pmax(),
        (_, Double) => code.f64x2_pmin(),
        (_, Single) => code.f32x4_pmin(),
    };
    if operation != MulAdd {
        // That is x if either is NaN, and it has to be the other.
        code.local_get(y).local_get(x).local_get(x);
        if precision == Double { code.f64x2_eq() } else { code.f32x4_eq() }.v128_bitselect();
    }
    if precision == Double {
        code.f64x2_extract_lane(0)
    } else {
        code.f32x4_extract_lane(0)
    };
}
