//! Tasks that check what `fast-numerics` replaces against plain code. Most panic or return nothing.

#![cfg(target_family = "wasm")]

use std::hint::black_box;
use std::sync::LazyLock;

use gemm::{c32, c64};
use nalgebra::DMatrix;
use ndarray::{Array2, LinalgScalar, s};
use wasmpi_guest::{fft, init, task};

/// Small whole numbers, whose sums are exact in any order.
fn element(row: usize, column: usize) -> f32 {
    ((row * 31 + column * 17) % 13) as f32 - 6.0
}

static SQUARE: LazyLock<DMatrix<f32>> = LazyLock::new(|| DMatrix::from_fn(9, 9, element).pow(2));

#[init]
fn square_once() {
    LazyLock::force(&SQUARE);
}

fn check_ndarray<T: LinalgScalar + PartialEq + std::fmt::Debug>(
    [m, n, k]: [usize; 3],
    of: impl Fn(f32, f32) -> T,
) {
    let matrix = |shape| Array2::from_shape_fn(shape, |(i, j)| of(element(i, j), element(j, i)));
    let (a, b) = (matrix((k, 2 * m)), matrix((k, n)));
    let (a, b) = (a.slice(s![.., ..;-2]).reversed_axes(), b.slice(s![..;-1, ..]));
    let plain = |(i, j)| (0..k).fold(T::zero(), |sum, p| sum + a[(i, p)] * b[(p, j)]);
    assert_eq!(a.dot(&b), Array2::from_shape_fn((m, n), plain));
}

#[task]
fn products(m: usize, n: usize, k: usize) {
    check_ndarray([m, n, k], |re, _| re);
    check_ndarray([m, n, k], |re, _| f64::from(re));
    check_ndarray([m, n, k], c32::new);
    check_ndarray([m, n, k], |re, im| c64::new(re.into(), im.into()));

    let plain = |i, j, k| (0..k).map(|p| element(i, p) * element(p, j)).sum::<f32>();
    assert_eq!(*SQUARE, DMatrix::from_fn(9, 9, |i, j| plain(i, j, 9)));
    let (a, b) = (DMatrix::from_fn(m, k, element), DMatrix::from_fn(k, n, element));
    let mut c = DMatrix::from_fn(m, n, element);
    c.gemm(2.0, &a, &b, -3.0);
    assert_eq!(c, DMatrix::from_fn(m, n, |i, j| 2.0 * plain(i, j, k) - 3.0 * element(i, j)));

    let complex = |at: usize| c64::new(element(at, 1).into(), element(2, at).into());
    let (a, b): (Vec<_>, Vec<_>) =
        ((0..m * k).map(complex).collect(), (0..k * n).map(complex).collect());
    let (kept, added) = (c64::new(2.0, 1.0), c64::new(0.0, -3.0));
    let mut c: Vec<_> = (0..m * n).map(complex).collect();
    let [rows, columns] = [m, n].map(|count| count as isize);
    // SAFETY: C and A lie by columns and B by rows, each in a vector of its size.
    unsafe {
        gemm::gemm(
            m,
            n,
            k,
            c.as_mut_ptr(),
            rows,
            1,
            true,
            a.as_ptr(),
            rows,
            1,
            b.as_ptr(),
            1,
            columns,
            kept,
            added,
            true,
            true,
            false,
            gemm::Parallelism::None,
        );
    }
    for (at, found) in c.into_iter().enumerate() {
        let sum: c64 = (0..k).map(|p| a[at % m + p * m].conj() * b[p * n + at / m]).sum();
        assert_eq!(found, kept * complex(at).conj() + added * sum);
    }
}

/// A product that would take hours, in little memory.
#[task]
fn endless_product() -> f64 {
    let one = ndarray::arr2(&[[1.0]]);
    one.broadcast((2000, 1 << 20)).unwrap().dot(&one.broadcast((1 << 20, 2000)).unwrap()).sum()
}

/// The diagonals of products whose sums round, in both precisions.
#[task]
fn product_bits(n: usize) -> (Vec<f32>, Vec<f64>) {
    let wide = Array2::from_shape_fn((n, n), |(i, j)| ((i * n + j) as f64).sin());
    let narrow = wide.mapv(|number| number as f32);
    (narrow.dot(&narrow).diag().to_vec(), wide.dot(&wide).diag().to_vec())
}

#[task]
fn announced_product() -> f64 {
    std::fs::write("/t/started", "").unwrap();
    endless_product()
}

#[task]
fn spectrum(mut signal: Vec<[f64; 2]>, is_inverse: bool) -> (Vec<[f32; 2]>, Vec<[f64; 2]>) {
    let mut single: Vec<_> = signal.iter().map(|point| point.map(|part| part as f32)).collect();
    if is_inverse {
        fft::inverse(&mut single);
        fft::inverse(&mut signal);
    } else {
        fft::forward(&mut single);
        fft::forward(&mut signal);
    }
    (single, signal)
}

#[task]
fn sum_by_fft(points: usize) -> f64 {
    let mut signal = vec![[1.0, 0.0]; points];
    fft::forward(&mut signal);
    signal[0][0]
}

/// `mul_add`, `max`, `min` and `round`, in both precisions.
#[task]
fn operations(triples: Vec<[f64; 3]>) -> Vec<([f64; 4], [f32; 4])> {
    let each = |triple: [f64; 3]| {
        let [x, y, z] = triple;
        let [a, b, c] = triple.map(|wide| wide as f32);
        (
            [x.mul_add(y, z), x.max(y), x.min(y), x.round()],
            [a.mul_add(b, c), a.max(b), a.min(b), a.round()],
        )
    };
    triples.into_iter().map(each).collect()
}

#[task]
fn wide_products(pairs: Vec<[u128; 2]>) -> Vec<u128> {
    pairs.into_iter().map(|[a, b]| a.wrapping_mul(b)).collect()
}

/// Grows, shrinks and frees blocks of every small size and some large ones, and checks each byte.
#[task]
fn churn() {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Aligned(#[expect(dead_code)] u8);

    let mut blocks = vec![Vec::new(); 251];
    for step in 0..50_000usize {
        let at = step * 97 % blocks.len();
        let (block, len) = (&mut blocks[at], step * 31 % 401);
        assert!(block.iter().all(|byte| *byte == at as u8));
        if step % 5 == 0 {
            *block = black_box(vec![0; len]);
            assert!(block.iter().all(|byte| *byte == 0));
            block.fill(at as u8);
            let aligned = black_box(vec![Aligned(0); 2]);
            assert_eq!(aligned.as_ptr().addr() % 64, 0);
        }
        block.resize(len, at as u8);
        block.shrink_to_fit();
    }
}
