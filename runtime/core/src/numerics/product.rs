//! A guest's request for C ← α A B + β C, and all that is checked of it.

use super::Kind;
use super::footprint::Footprint;
use super::tiles::{CheckedProduct, Float, View};
use crate::task::Fault;

/// A matrix in a guest's memory. Its strides count scalars.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix {
    pub(super) address: u32,
    pub(super) row_stride: i32,
    pub(super) column_stride: i32,
    pub(super) is_conjugated: u32,
}

/// A product, in which C has m rows and n columns, and A has k columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub(super) kind: u32,
    pub(super) m: u32,
    pub(super) n: u32,
    pub(super) k: u32,
    pub(super) a: Matrix,
    pub(super) b: Matrix,
    pub(super) c: Matrix,
    pub(super) alpha: [f64; 2],
    pub(super) beta: [f64; 2],
}

impl Product {
    pub(crate) const BYTES: u32 = 96;

    /// Reads so many bytes, as `docs/guest-abi.md` lays them out.
    pub(crate) fn from_abi(bytes: &[u8]) -> Self {
        let (words, scales) = bytes.split_at(64);
        let [[kind, m, n, k], a, b, c]: [[u32; 4]; 4] = bytemuck::pod_read_unaligned(words);
        let [alpha, beta]: [[f64; 2]; 2] = bytemuck::pod_read_unaligned(scales);
        let [a, b, c] =
            [a, b, c].map(|[address, row_stride, column_stride, is_conjugated]| Matrix {
                address,
                row_stride: row_stride as i32,
                column_stride: column_stride as i32,
                is_conjugated,
            });
        Self { kind, m, n, k, a, b, c, alpha, beta }
    }

    /// Computes it in a memory that is aligned for any float. `may_go_on` is asked every millisecond.
    pub(crate) fn compute(
        &self,
        memory: &mut [u8],
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match Kind::from_abi(self.kind)? {
            _ if self.m == 0 || self.n == 0 => Ok(()),
            Kind { is_double: true, is_complex } => {
                self.compute_in::<f64>(bytemuck::cast_slice_mut(memory), is_complex, may_go_on)
            }
            Kind { is_complex, .. } => {
                self.compute_in::<f32>(bytemuck::cast_slice_mut(memory), is_complex, may_go_on)
            }
        }
    }

    fn compute_in<T: Float>(
        &self,
        floats: &mut [T],
        is_complex: bool,
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let refuse =
            |why: std::fmt::Arguments| Fault::trap(format_args!("in a matrix product, {why}"));
        let parts = 1 + usize::from(is_complex);
        let scalar = |[re, im]: [f64; 2]| [re, if is_complex { im } else { 0.0 }].map(T::from_f64);
        let (alpha, beta) = (scalar(self.alpha), scalar(self.beta));
        let [m, n, k] = [self.m, self.n, self.k].map(|count| count as usize);
        let place = |name: char, matrix: &Matrix, rows: usize, columns: usize| {
            let Matrix { address, row_stride, column_stride, is_conjugated } = *matrix;
            if !(address as usize).is_multiple_of(size_of::<T>()) {
                return Err(refuse(format_args!("{name} at {address:#x} is not aligned")));
            }
            let first = address as usize / size_of::<T>();
            let [down, across] =
                [row_stride, column_stride].map(|stride| stride as isize * parts as isize);
            let footprint =
                Footprint::within(floats.len(), first, parts, [(rows, down), (columns, across)]);
            let footprint = footprint.ok_or_else(|| refuse(format_args!(
                "{name} of {rows} × {columns} at {address:#x}, with strides of {row_stride} and {column_stride}, reaches outside the guest's memory"
            )))?;
            Ok((View { first, down, across, is_conjugated: is_conjugated != 0 }, footprint))
        };
        let (c, written) = place('C', &self.c, m, n)?;
        if !written.is_orderly(m as u128 * n as u128 * parts as u128) {
            return Err(refuse(format_args!(
                "the rows or columns of C overlap or interleave: it is {m} × {n}, with strides of {} and {}",
                self.c.row_stride, self.c.column_stride
            )));
        }
        let factor = |name, matrix, rows, columns| {
            let (view, read) = place(name, matrix, rows, columns)?;
            match written.meets(&read, may_go_on)? {
                true => Err(refuse(format_args!(
                    "C overlaps {name}: give the result a place of its own"
                ))),
                false => Ok(view),
            }
        };
        // As in BLAS, factors that do not count are not looked at.
        let (k, a, b) = match k == 0 || alpha == [T::zero(); 2] {
            true => (0, c, c),
            false => (k, factor('A', &self.a, m, k)?, factor('B', &self.b, k, n)?),
        };
        let product = CheckedProduct { m, n, k, a, b, c, alpha, beta, is_complex };
        #[expect(unsafe_code, reason = "this is where the matrices are checked")]
        // SAFETY: each footprint is within `floats`, that of C has a float for each part of each
        // element, and it meets neither of the others.
        unsafe {
            product.compute(floats, may_go_on)
        }
    }
}
