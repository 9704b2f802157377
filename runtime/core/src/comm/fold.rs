//! What a reduction means, so that it is the same under every launcher and MPI.

use serde::{Deserialize, Serialize};
use wasmpi_abi::{ExhaustiveOp, Number, Op};

/// An operation on a kind of number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduction {
    /// The operation.
    pub op: Op,
    /// The kind of number.
    pub number: Number,
}

macro_rules! integers {
    ($rust:ident, $op:expr, $into:ident, $other:ident) => {
        match ExhaustiveOp::from($op) {
            ExhaustiveOp::Sum => combine($into, $other, $rust::wrapping_add),
            ExhaustiveOp::Product => combine($into, $other, $rust::wrapping_mul),
            ExhaustiveOp::Min => combine::<$rust>($into, $other, Ord::min),
            ExhaustiveOp::Max => combine::<$rust>($into, $other, Ord::max),
        }
    };
}

macro_rules! floats {
    ($rust:ident, $op:expr, $into:ident, $other:ident) => {{
        // Neither NaN nor the sign of zero may depend on the order.
        let pick = |a: $rust, b: $rust, least: bool| match a.total_cmp(&b).is_le() == least {
            _ if a.is_nan() || b.is_nan() => $rust::NAN,
            true => a,
            false => b,
        };
        match ExhaustiveOp::from($op) {
            ExhaustiveOp::Sum => combine($into, $other, |a: $rust, b| a + b),
            ExhaustiveOp::Product => combine($into, $other, |a: $rust, b| a * b),
            ExhaustiveOp::Min => combine($into, $other, |a, b| pick(a, b, true)),
            ExhaustiveOp::Max => combine($into, $other, |a, b| pick(a, b, false)),
        }
    }};
}

impl Reduction {
    /// Combines `other` into `into`, position by position.
    pub fn fold(self, into: &mut [u8], other: &[u8]) {
        match self.number {
            Number::U8 => integers!(u8, self.op, into, other),
            Number::U16 => integers!(u16, self.op, into, other),
            Number::U32 | Number::Usize => integers!(u32, self.op, into, other),
            Number::U64 => integers!(u64, self.op, into, other),
            Number::U128 => integers!(u128, self.op, into, other),
            Number::I8 => integers!(i8, self.op, into, other),
            Number::I16 => integers!(i16, self.op, into, other),
            Number::I32 | Number::Isize => integers!(i32, self.op, into, other),
            Number::I64 => integers!(i64, self.op, into, other),
            Number::I128 => integers!(i128, self.op, into, other),
            Number::F32 => floats!(f32, self.op, into, other),
            Number::F64 => floats!(f64, self.op, into, other),
        }
    }
}

fn combine<T: bytemuck::Pod>(into: &mut [u8], other: &[u8], op: impl Fn(T, T) -> T) {
    for (a, b) in into.chunks_exact_mut(size_of::<T>()).zip(other.chunks_exact(size_of::<T>())) {
        let combined = op(bytemuck::pod_read_unaligned(a), bytemuck::pod_read_unaligned(b));
        a.copy_from_slice(bytemuck::bytes_of(&combined));
    }
}
