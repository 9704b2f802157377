//! Numbers of any type, converted only when nothing is lost.

use std::fmt;

use serde::Serialize;
use wasmpi_abi::Number;

use super::mismatch::{Mismatch, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scalar {
    Natural(u128),
    /// An integer below zero.
    Negative(i128),
    F32(f32),
    F64(f64),
}

/// How a number is laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NumberLayout {
    Postcard,
    /// Fixed-width, as in an `Array`.
    Packed,
}

impl Scalar {
    pub(super) fn signed(value: i128) -> Self {
        u128::try_from(value).map_or(Self::Negative(value), Self::Natural)
    }

    /// Reads text as the type wanted, so that a float is rounded once and an integer never.
    pub(super) fn parse(text: &str, wanted: Number) -> Result<Self, Mismatch> {
        let scalar = match wanted {
            Number::F32 => parse_float(text, f32::is_infinite).map(Self::F32),
            Number::F64 => parse_float(text, f64::is_infinite).map(Self::F64),
            _ => parse_integer(text),
        };
        scalar.ok_or_else(|| {
            Mismatch::new(format_args!("expected {}, found {}", wanted.name(), quoted(text)))
        })
    }

    pub(super) fn convert(self, wanted: Number) -> Result<Self, Mismatch> {
        let name = wanted.name();
        if wanted.is_float() {
            return self.to_float(wanted).ok_or_else(|| {
                Mismatch::new(format_args!(
                    "{self} is not exactly an {name}: round it first, or take its own type"
                ))
            });
        }
        let bits = 8 * wanted.width() as u32;
        let (min, max) = match wanted.is_signed() {
            true => (i128::MIN >> (128 - bits), i128::MAX as u128 >> (128 - bits)),
            false => (0, u128::MAX >> (128 - bits)),
        };
        match self {
            Self::Natural(value) if value <= max => Ok(self),
            Self::Negative(value) if value >= min => Ok(self),
            Self::F32(_) | Self::F64(_) => {
                Err(Mismatch::new(format_args!("expected {name}, found the float {self}")))
            }
            _ => Err(Mismatch::new(format_args!(
                "{self} is out of range for {name} ({min} to {max})"
            ))),
        }
    }

    fn to_float(self, wanted: Number) -> Option<Self> {
        // Casts saturate, so the largest integers would seem to come back whole.
        let wide = match self {
            Self::F32(_) if wanted == Number::F32 => return Some(self),
            Self::F32(value) => f64::from(value),
            Self::F64(value) => value,
            Self::Natural(n) => Some(n as f64).filter(|f| n != u128::MAX && *f as u128 == n)?,
            Self::Negative(n) => Some(n as f64).filter(|f| *f as i128 == n)?,
        };
        match wanted {
            Number::F64 => Some(Self::F64(wide)),
            _ => {
                (wide.is_nan() || f64::from(wide as f32) == wide).then_some(Self::F32(wide as f32))
            }
        }
    }

    pub(super) fn write(
        self,
        wanted: Number,
        layout: NumberLayout,
        out: &mut Vec<u8>,
    ) -> Result<(), Mismatch> {
        let bits = match self.convert(wanted)? {
            Self::F32(value) => u128::from(value.to_bits()),
            Self::F64(value) => u128::from(value.to_bits()),
            Self::Natural(value) => value,
            Self::Negative(value) => value as u128,
        };
        // A varint's bytes do not depend on the width of its type.
        if layout.is_fixed(wanted) {
            out.extend_from_slice(&bits.to_le_bytes()[..wanted.width()]);
        } else if wanted.is_signed() {
            put(&(bits as i128), out);
        } else {
            put(&bits, out);
        }
        Ok(())
    }

    pub(super) fn read(
        number: Number,
        layout: NumberLayout,
        input: &mut &[u8],
    ) -> Result<Self, Mismatch> {
        if !layout.is_fixed(number) {
            let before = input.len();
            let scalar = match number.is_signed() {
                true => Self::signed(take(input)?),
                false => Self::Natural(take(input)?),
            };
            // A guest's postcard would refuse it, if it were passed on.
            if before - input.len() > (8 * number.width()).div_ceil(7) {
                return Err(postcard::Error::DeserializeBadVarint.into());
            }
            return scalar.convert(number);
        }
        let bytes = input.split_off(..number.width()).ok_or(Mismatch::Truncated)?;
        let mut wide = [0; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = u128::from_le_bytes(wide);
        let unused = 128 - 8 * bytes.len();
        Ok(match number {
            Number::F32 => Self::F32(f32::from_bits(bits as u32)),
            Number::F64 => Self::F64(f64::from_bits(bits as u64)),
            _ if number.is_signed() => Self::signed((bits << unused) as i128 >> unused),
            _ => Self::Natural(bits),
        })
    }
}

impl NumberLayout {
    pub(super) fn is_fixed(self, number: Number) -> bool {
        self == Self::Packed || number.is_float() || number.width() == 1
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Natural(value) => value.fmt(f),
            Self::Negative(value) => value.fmt(f),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
        }
    }
}

/// Appends a primitive as postcard writes it.
pub fn put<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("primitives serialise, and a Vec takes any bytes");
}

/// Takes a primitive as postcard reads it.
pub(super) fn take<'de, T: serde::Deserialize<'de>>(input: &mut &'de [u8]) -> Result<T, Mismatch> {
    let (value, rest) = postcard::take_from_bytes(input)?;
    *input = rest;
    Ok(value)
}

/// The letters that start an exponent. `D` is Fortran's.
const EXPONENTS: [char; 4] = ['e', 'E', 'd', 'D'];

fn parse_float<F: std::str::FromStr + Copy>(text: &str, is_infinite: fn(F) -> bool) -> Option<F> {
    let value = text.parse().or_else(|_| text.replace(EXPONENTS, "e").parse()).ok()?;
    let overflowed = is_infinite(value) && text.contains(|c: char| c.is_ascii_digit());
    (!overflowed).then_some(value)
}

/// Parses an integer. It also takes `3.0` and `1e3`, digit by digit, since a float would round a
/// long one.
fn parse_integer(text: &str) -> Option<Scalar> {
    if let Ok(value) = text.parse() {
        return Some(Scalar::Natural(value));
    }
    let (mantissa, exponent) = text.split_once(EXPONENTS).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    let shift = i64::from(exponent.parse::<i32>().ok()?) + whole.len() as i64;
    if significant.is_empty() {
        return Some(Scalar::Natural(0));
    }
    let scale = 10u128.checked_pow((shift - significant.len() as i64).try_into().ok()?)?;
    let magnitude = significant.parse::<u128>().ok()?.checked_mul(scale)?;
    match mantissa.starts_with('-') {
        true => 0i128.checked_sub_unsigned(magnitude).map(Scalar::Negative),
        false => Some(Scalar::Natural(magnitude)),
    }
}
