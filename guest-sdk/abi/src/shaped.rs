//! An array of any number of dimensions.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use crate::{Array, Element};

/// Numbers with a shape, which move as one copy. In Python it is a numpy array.
///
/// ```
/// # use wasmpi_abi::NdArray;
/// let mut grid = NdArray::<f64>::zeros([2, 3]);
/// grid[[1, 0]] = 5.0;
/// assert_eq!(grid.data[3], 5.0);
/// ```
///
/// The features `ndarray` and `nalgebra` add conversions from and to those crates' arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct NdArray<T: Element> {
    /// The length of each axis. Their product is the length of `data`.
    pub shape: Vec<usize>,
    /// The numbers in row-major order, so that the last index changes fastest.
    pub data: Array<T>,
}

/// Why numbers cannot have a shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShapeError(String);

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ShapeError {}

impl<T: Element> NdArray<T> {
    /// An array of these numbers, in row-major order. It fails unless they fill the shape.
    pub fn new(
        shape: impl Into<Vec<usize>>,
        data: impl Into<Array<T>>,
    ) -> Result<Self, ShapeError> {
        let array = Self { shape: shape.into(), data: data.into() };
        match len_of(&array.shape) == Some(array.data.len()) {
            true => Ok(array),
            false => Err(ShapeError(format!(
                "{} numbers do not fill the shape {:?}",
                array.data.len(),
                array.shape
            ))),
        }
    }

    /// An array of zeros.
    pub fn zeros(shape: impl Into<Vec<usize>>) -> Self {
        let shape = shape.into();
        let len = len_of(&shape).expect("the shape holds more numbers than memory can");
        Self { shape, data: Array(bytemuck::zeroed_vec(len)) }
    }

    #[track_caller]
    fn offset(&self, index: &[usize]) -> usize {
        let axes = || index.iter().zip(&self.shape);
        assert!(
            index.len() == self.shape.len() && axes().all(|(at, len)| at < len),
            "the index {index:?} is outside the shape {:?}",
            self.shape
        );
        axes().fold(0, |offset, (at, len)| offset * len + at)
    }
}

fn len_of(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |len, axis| len.checked_mul(*axis))
}

impl<T: Element, const AXES: usize> Index<[usize; AXES]> for NdArray<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; AXES]) -> &T {
        &self.data[self.offset(&index)]
    }
}

impl<T: Element, const AXES: usize> IndexMut<[usize; AXES]> for NdArray<T> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; AXES]) -> &mut T {
        let offset = self.offset(&index);
        &mut self.data[offset]
    }
}

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ndarray::{ArrayD, Dimension};

    use super::{Element, NdArray, ShapeError};

    impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for NdArray<T> {
        fn from(array: ndarray::Array<T, D>) -> Self {
            let shape = array.shape().to_vec();
            if !array.is_standard_layout() {
                return Self { shape, data: array.iter().copied().collect() };
            }
            // An array that was sliced in place still owns what was cut off.
            let len = array.len();
            let (mut data, start) = array.into_raw_vec_and_offset();
            data.drain(..start.unwrap_or(0));
            data.truncate(len);
            Self { shape, data: data.into() }
        }
    }

    impl<T: Element, D: Dimension> TryFrom<NdArray<T>> for ndarray::Array<T, D> {
        type Error = ShapeError;

        fn try_from(array: NdArray<T>) -> Result<Self, ShapeError> {
            let NdArray { shape, data } = NdArray::new(array.shape, array.data)?;
            let axes = D::NDIM.unwrap_or(shape.len());
            ArrayD::from_shape_vec(shape.as_slice(), data.0)
                .and_then(ArrayD::into_dimensionality)
                .map_err(|_| ShapeError(format!("expected {axes} axes, found the shape {shape:?}")))
        }
    }
}

#[cfg(feature = "nalgebra")]
mod with_nalgebra {
    use nalgebra::{DMatrix, DVector, Scalar};

    use super::{Element, NdArray, ShapeError};

    impl<T: Element + Scalar> From<DMatrix<T>> for NdArray<T> {
        fn from(matrix: DMatrix<T>) -> Self {
            let shape = vec![matrix.nrows(), matrix.ncols()];
            Self { shape, data: Vec::from(matrix.transpose().data).into() }
        }
    }

    impl<T: Element + Scalar> From<DVector<T>> for NdArray<T> {
        fn from(vector: DVector<T>) -> Self {
            Self { shape: vec![vector.len()], data: Vec::from(vector.data).into() }
        }
    }

    impl<T: Element + Scalar> TryFrom<NdArray<T>> for DMatrix<T> {
        type Error = ShapeError;

        fn try_from(array: NdArray<T>) -> Result<Self, ShapeError> {
            let NdArray { shape, data } = NdArray::new(array.shape, array.data)?;
            match shape[..] {
                [rows, columns] => Ok(Self::from_row_slice(rows, columns, &data)),
                _ => Err(ShapeError(format!("expected 2 axes, found the shape {shape:?}"))),
            }
        }
    }

    impl<T: Element + Scalar> TryFrom<NdArray<T>> for DVector<T> {
        type Error = ShapeError;

        fn try_from(array: NdArray<T>) -> Result<Self, ShapeError> {
            let NdArray { shape, data } = NdArray::new(array.shape, array.data)?;
            match shape[..] {
                [_] => Ok(Self::from_vec(data.0)),
                _ => Err(ShapeError(format!("expected 1 axis, found the shape {shape:?}"))),
            }
        }
    }
}
