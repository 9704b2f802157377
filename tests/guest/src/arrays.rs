//! Tasks with shaped arrays, and the functions that optimisers and samplers are given.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};
use ndarray::{Array2, ArrayD, s};
use serde::{Deserialize, Serialize};
use wasmpi_guest::{Array, NdArray, ShapeError, task};

#[task]
fn echo_grid(value: NdArray<f64>) -> NdArray<f64> {
    value
}

#[task]
fn echo_labels(value: NdArray<i16>) -> NdArray<i16> {
    value
}

#[task]
fn echo_ndarray(value: Array2<f32>) -> Array2<f32> {
    value
}

#[task]
fn echo_flags(value: ArrayD<bool>) -> ArrayD<bool> {
    value
}

#[task]
fn echo_rows(value: Vec<[i32; 2]>) -> Vec<[i32; 2]> {
    value
}

#[task]
fn echo_lists(value: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    value
}

#[task]
fn echo_pairs(value: Vec<(i64, f64)>) -> Vec<(i64, f64)> {
    value
}

#[task]
fn echo_by_list(value: BTreeMap<Vec<u8>, f32>) -> BTreeMap<Vec<u8>, f32> {
    value
}

#[task]
fn element(grid: NdArray<f64>, row: usize, column: usize) -> f64 {
    grid[[row, column]]
}

#[task]
fn misshapen() -> NdArray<u8> {
    NdArray { shape: vec![2, 2], data: Array(vec![1]) }
}

/// The transpose, and the rows after the first, by way of ndarray.
#[task]
fn through_ndarray(grid: NdArray<f64>) -> Result<[NdArray<f64>; 2], ShapeError> {
    let grid = Array2::try_from(grid)?;
    Ok([grid.clone().reversed_axes().into(), grid.slice_move(s![1.., ..]).into()])
}

/// The matrix again, and its product with the vector, by way of nalgebra.
#[task]
fn through_nalgebra(
    matrix: NdArray<f64>,
    vector: NdArray<f64>,
) -> Result<[NdArray<f64>; 2], ShapeError> {
    let matrix = DMatrix::try_from(matrix)?;
    let product = &matrix * DVector::try_from(vector)?;
    Ok([matrix.into(), product.into()])
}

/// The logarithm of a normal distribution's density around `mean`, less a constant.
#[task]
fn log_normal(x: Vec<f64>, mean: f64) -> f64 {
    -bowl(x, Some(mean), Some(0.5))
}

/// The squared distance from `centre` in every dimension, times `lambda`.
#[task]
fn bowl(x: Vec<f64>, centre: Option<f64>, lambda: Option<f64>) -> f64 {
    lambda.unwrap_or(1.0) * x.iter().map(|x| (x - centre.unwrap_or(0.0)).powi(2)).sum::<f64>()
}

/// A row of a sweep of `bowl`.
#[derive(Deserialize)]
struct Sample {
    centre: f64,
    result: f64,
}

#[task]
fn sum_of_products(samples: Vec<Sample>) -> f64 {
    samples.iter().map(|sample| sample.centre * sample.result).sum()
}

#[derive(Serialize, Deserialize)]
struct Columns {
    x: Array<f64>,
    count: Vec<Option<u32>>,
    name: Vec<String>,
}

#[task]
fn echo_columns(value: Columns) -> Columns {
    value
}
