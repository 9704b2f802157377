//! The interface of the crate gemm, on the host's product. `host.rs` is appended to it.

#![no_std]

use core::any::Any;

// Its settings, which nothing reads here.
pub use gemm_common::gemm::*;
pub use gemm_common::{get_wasm_simd128, set_wasm_simd128, Parallelism, DEFAULT_WASM_SIMD128};
pub use num_complex::{Complex32 as c32, Complex64 as c64};

/// A scalar's kind, and its two parts.
#[inline(always)]
fn widen(scalar: &dyn Any) -> (u32, [f64; 2]) {
    None.or_else(|| scalar.downcast_ref::<f32>().map(|re| (0, [f64::from(*re), 0.0])))
        .or_else(|| scalar.downcast_ref::<f64>().map(|re| (1, [*re, 0.0])))
        .or_else(|| scalar.downcast_ref::<c32>().map(|z| (2, [z.re, z.im].map(f64::from))))
        .or_else(|| scalar.downcast_ref::<c64>().map(|z| (3, [z.re, z.im])))
        .expect("gemm takes real and complex numbers of f32 or f64")
}

pub unsafe fn gemm<T: 'static>(
    m: usize, n: usize, k: usize,
    c: *mut T, c_across: isize, c_down: isize, keeps_c: bool,
    a: *const T, a_across: isize, a_down: isize,
    b: *const T, b_across: isize, b_down: isize,
    scale_of_c: T, scale_of_product: T,
    conjugates_c: bool, conjugates_a: bool, conjugates_b: bool,
    _: Parallelism,
) {
    let (kind, alpha) = widen(&scale_of_product);
    let beta = if keeps_c { widen(&scale_of_c).1 } else { [0.0; 2] };
    let a_b_c = [
        host::matrix(a, a_down, a_across, conjugates_a),
        host::matrix(b, b_down, b_across, conjugates_b),
        host::matrix(c, c_down, c_across, conjugates_c),
    ];
    host::matrix_product(&host::Product { kind, m_n_k: [m, n, k], a_b_c, alpha, beta });
}
