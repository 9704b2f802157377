//! A matrix product in tiles, between which it can be stopped.
//!
//! Its bits are the same on every processor with FMA. All of matrixmultiply's kernels for those add
//! 256 terms in order, and then that sum to the rest. They differ in how they scale, so they are given
//! only scales that are exact.

#![expect(unsafe_code, reason = "matrixmultiply takes pointers")]

use bytemuck::Pod;
use num_complex::Complex;

use crate::task::Fault;

/// A tile takes under a millisecond, and a hundred times as long where subnormal numbers are slow.
const TILE_ROWS: usize = 192;
const TILE_COLUMNS: usize = 256;
/// The terms of one sum. Results depend on it.
pub(super) const TILE_DEPTH: usize = 256;

type Kernel<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub(super) trait Float: num_traits::Float + Pod {
    const KERNEL: Kernel<Self>;
    fn from_f64(value: f64) -> Self;
}

impl Float for f32 {
    const KERNEL: Kernel<Self> = matrixmultiply::sgemm;
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const KERNEL: Kernel<Self> = matrixmultiply::dgemm;
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Where a matrix lies, in floats.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub(super) first: usize,
    pub(super) down: isize,
    pub(super) across: isize,
    pub(super) is_conjugated: bool,
}

impl View {
    fn at(self, row: usize, column: usize) -> usize {
        self.first.wrapping_add_signed(row as isize * self.down + column as isize * self.across)
    }

    fn from(self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..self }
    }

    fn transposed(self) -> Self {
        Self { down: self.across, across: self.down, ..self }
    }

    fn imaginary(self) -> Self {
        Self { first: self.first + 1, ..self }
    }

    /// What its imaginary parts are multiplied by.
    fn sign<T: Float>(self) -> T {
        if self.is_conjugated { -T::one() } else { T::one() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct CheckedProduct<T> {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) a: View,
    pub(super) b: View,
    pub(super) c: View,
    pub(super) alpha: [T; 2],
    pub(super) beta: [T; 2],
    pub(super) is_complex: bool,
}

impl<T: Float> CheckedProduct<T> {
    /// # Safety
    ///
    /// Every element of C is within `floats`, and so is each of A and B unless `k` is 0. No element
    /// of C shares a float with any other of the three.
    pub(super) unsafe fn compute(
        self,
        floats: &mut [T],
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Self { m, n, a, b, c, .. } = self;
        // Tiles are walked down their columns, which should be the short way through memory.
        let whole = match c.down.abs() > c.across.abs() {
            true => {
                Self { m: n, n: m, a: b.transposed(), b: a.transposed(), c: c.transposed(), ..self }
            }
            false => self,
        };
        let mut sums = Vec::new();
        for column in (0..whole.n).step_by(TILE_COLUMNS) {
            for row in (0..whole.m).step_by(TILE_ROWS) {
                may_go_on()?;
                let tile = Self {
                    m: TILE_ROWS.min(whole.m - row),
                    n: TILE_COLUMNS.min(whole.n - column),
                    a: whole.a.from(row, 0),
                    b: whole.b.from(0, column),
                    c: whole.c.from(row, column),
                    ..whole
                };
                // SAFETY: a tile's elements are among those of the whole.
                unsafe { tile.compute_tile(floats, &mut sums, may_go_on)? };
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`compute`](Self::compute).
    unsafe fn compute_tile(
        &self,
        floats: &mut [T],
        sums: &mut Vec<T>,
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Self { m, n, k, a, b, c, alpha, beta, is_complex } = *self;
        let (zero, one) = (T::zero(), T::one());
        let base = floats.as_mut_ptr();
        // It adds the product of two real matrices to `to`, which it first scales by `kept`.
        let add =
            |sign: T, a: View, b: View, mut kept: T, to: *mut T, down: isize, across: isize| {
                for depth in (0..k).step_by(TILE_DEPTH) {
                    may_go_on()?;
                    let terms = TILE_DEPTH.min(k - depth);
                    // SAFETY: the factors are parts of A and B, and `to` is C or has room for a tile.
                    unsafe {
                        let (left, right) = (base.add(a.at(0, depth)), base.add(b.at(depth, 0)));
                        T::KERNEL(
                            m, terms, n, sign, left, a.down, a.across, right, b.down, b.across,
                            kept, to, down, across,
                        );
                    }
                    kept = one;
                }
                Ok::<_, Fault>(())
            };
        let is_exact = [(one, zero), (one, one), (-one, one)].contains(&(alpha[0], beta[0]));
        if is_exact && !is_complex && k > 0 {
            return add(alpha[0], a, b, beta[0], base.wrapping_add(c.first), c.down, c.across);
        }

        sums.clear();
        sums.resize(m * n * (1 + usize::from(is_complex)), zero);
        let (re, im) = sums.split_at_mut(m * n);
        let add_to =
            |sums: &mut [T], sign, a, b| add(sign, a, b, one, sums.as_mut_ptr(), 1, m as isize);
        add_to(re, one, a, b)?;
        if is_complex {
            add_to(re, -a.sign::<T>() * b.sign(), a.imaginary(), b.imaginary())?;
            add_to(im, b.sign(), a, b.imaginary())?;
            add_to(im, a.sign(), a.imaginary(), b)?;
        }
        self.scale_into_c(floats, re, im);
        Ok(())
    }

    /// Applies α and β to a tile's sums, which lie by columns. With a β of 0, C is not read.
    fn scale_into_c(&self, floats: &mut [T], re: &[T], im: &[T]) {
        let Self { m, n, k, c, is_complex, .. } = *self;
        let [alpha, beta] = [self.alpha, self.beta].map(|[re, im]| Complex { re, im });
        // An infinity times a part that is 0 would be NaN, and a scale of 1 is to change nothing.
        let scaled = |scale: Complex<T>, value: Complex<T>| match scale.im.is_zero() {
            true => value * scale.re,
            false => value * scale,
        };
        let keeps_c = self.beta != [T::zero(); 2];
        for column in 0..n {
            for row in 0..m {
                let (at, sum) = (c.at(row, column), column * m + row);
                let new = Complex::new(re[sum], if is_complex { im[sum] } else { T::zero() });
                let old = Complex::new(
                    floats[at],
                    if is_complex { floats[at + 1] * c.sign() } else { T::zero() },
                );
                let value = match (k > 0, keeps_c) {
                    (true, true) => scaled(alpha, new) + scaled(beta, old),
                    (true, false) => scaled(alpha, new),
                    (false, true) => scaled(beta, old),
                    (false, false) => new,
                };
                floats[at] = value.re;
                if is_complex {
                    floats[at + 1] = value.im;
                }
            }
        }
    }
}
