//! Fourier transforms that the host computes, at its processor's own speed.
//!
//! ```
//! use wasmpi_guest::fft;
//!
//! let mut signal = [[1.0f64, 0.0]; 4];
//! fft::forward(&mut signal);
//! assert!((signal[0][0] - 4.0).abs() < 1e-12 && signal[1][0].abs() < 1e-12);
//! ```
//!
//! A point is its real and its imaginary part, so `bytemuck::cast_slice_mut` makes a signal of a slice
//! of num-complex's numbers. A signal has up to 2¹⁸ points, or a power of two up to 2²⁰, and a longer one
//! ends the task. The last bits of a result depend on the kind of processor.

use crate::{Element, sys};

/// `f32` or `f64`.
pub trait Float: Element {}

impl Float for f32 {}
impl Float for f64 {}

/// Replaces each point k of n with the sum of `signal[j]` × exp(−2πi j k / n).
pub fn forward<T: Float>(signal: &mut [[T; 2]]) {
    sys::fft::transform(signal, false);
}

/// The same with +2πi. It does not divide by n, so after [`forward`] a signal is n times what it was.
pub fn inverse<T: Float>(signal: &mut [[T; 2]]) {
    sys::fft::transform(signal, true);
}
