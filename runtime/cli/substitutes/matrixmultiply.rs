//! The interface of the crate matrixmultiply, on the host's product. `host.rs` is appended to it.

#![no_std]

/// The one way in which a complex factor can be taken.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum CGemmOption {
    Standard,
}

macro_rules! product {
    ($name:ident($($option:ident)*), $scalar:ty, $kind:literal, $widen:expr) => {
        #[inline]
        pub unsafe fn $name(
            $($option: CGemmOption,)*
            m: usize, k: usize, n: usize,
            alpha: $scalar,
            a: *const $scalar, a_down: isize, a_across: isize,
            b: *const $scalar, b_down: isize, b_across: isize,
            beta: $scalar,
            c: *mut $scalar, c_down: isize, c_across: isize,
        ) {
            let a_b_c = [
                host::matrix(a, a_down, a_across, false),
                host::matrix(b, b_down, b_across, false),
                host::matrix(c, c_down, c_across, false),
            ];
            let (alpha, beta) = ($widen(alpha), $widen(beta));
            host::matrix_product(&host::Product { kind: $kind, m_n_k: [m, n, k], a_b_c, alpha, beta });
        }
    };
}

product!(sgemm(), f32, 0, |re| [f64::from(re), 0.0]);
product!(dgemm(), f64, 1, |re| [re, 0.0]);
product!(cgemm(_a _b), [f32; 2], 2, |parts: [f32; 2]| parts.map(f64::from));
product!(zgemm(_a _b), [f64; 2], 3, |parts| parts);
