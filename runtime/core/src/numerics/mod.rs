//! Matrix products and Fourier transforms at the processor's own speed, on memory that is not trusted.

pub(crate) mod fft;
mod footprint;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod product;
mod tiles;

use crate::task::Fault;

/// The numbers of a matrix or a signal. A complex one is its real part and then its imaginary part.
#[derive(Clone, Copy)]
struct Kind {
    is_double: bool,
    is_complex: bool,
}

impl Kind {
    fn from_abi(kind: u32) -> Result<Self, Fault> {
        match kind {
            0..=3 => Ok(Self { is_double: kind & 1 != 0, is_complex: kind & 2 != 0 }),
            _ => Err(Fault::trap(format_args!("{kind} is no kind of scalar: they go from 0 to 3"))),
        }
    }
}
