//! Numbers from a language that has one kind of integer and one of float.

use serde::ser::Error;
use serde::{Serialize, Serializer};
use wasmpi_abi::Number;

use super::number::Scalar;

/// The size below which every whole number is an `f64`. A larger one may already have been rounded.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A number that converts as its digits would: it is rounded to the float that is wanted, and `1e6`
/// is an integer.
#[derive(Clone, Copy)]
pub struct Loose {
    scalar: Scalar,
    wanted: Number,
}

impl Loose {
    /// An integer, for a place that has this type.
    pub fn integer(value: i128, wanted: Number) -> Self {
        Self::new(Scalar::signed(value), wanted)
    }

    /// A float, for a place that has this type.
    pub fn float(value: f64, wanted: Number) -> Self {
        Self::new(Scalar::F64(value), wanted)
    }

    pub(super) fn new(scalar: Scalar, wanted: Number) -> Self {
        Self { scalar, wanted }
    }
}

impl Serialize for Loose {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let float = match self.scalar {
            Scalar::Natural(value) if !self.wanted.is_float() => {
                return serializer.serialize_u128(value);
            }
            Scalar::Negative(value) if !self.wanted.is_float() => {
                return serializer.serialize_i128(value);
            }
            Scalar::Natural(value) => value as f64,
            Scalar::Negative(value) => value as f64,
            Scalar::F32(value) => value.into(),
            Scalar::F64(value) => value,
        };
        match self.wanted {
            Number::F32 if float.is_finite() && (float as f32).is_infinite() => {
                Err(S::Error::custom(format_args!("{float:e} is out of range for f32")))
            }
            Number::F32 => serializer.serialize_f32(float as f32),
            wanted
                if !wanted.is_float() && float.fract() == 0.0 && float.abs() < EXACT_INTEGERS =>
            {
                serializer.serialize_i64(float as i64)
            }
            _ => serializer.serialize_f64(float),
        }
    }
}
