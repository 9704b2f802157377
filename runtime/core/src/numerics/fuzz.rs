//! The properties of products and transforms, against their definitions.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use arbitrary::{Result, Unstructured};
use num_complex::Complex;

use super::fft::Transform;
use super::product::{Matrix, Product};
use super::tiles::{Float, TILE_DEPTH};

/// A product is refused for a reason and changes nothing, or has the bits of the documented formula.
pub(crate) fn products(u: &mut Unstructured) -> Result<()> {
    if u.arbitrary()? { products_of::<f64>(u) } else { products_of::<f32>(u) }
}

fn products_of<T: Float + std::fmt::Debug>(u: &mut Unstructured) -> Result<()> {
    let parts = u.int_in_range(1..=2)?;
    let mut sizes = [(); 3].map(|()| *u.choose(&[0, 1, 1, 2, 2, 3, 4, 5, 9, 17]).unwrap_or(&1));
    if u.ratio(1, 4)? {
        sizes[u.choose_index(3)?] = *u.choose(&[193, 257, 530])?;
    }
    let [m, n, k] = sizes;
    let room = 4 * sizes.iter().max().unwrap_or(&0) * 20 + 16;
    let mut matrix = |zone: i64, rows: i64, columns: i64| {
        let (step, gap) = (u.int_in_range(1..=2)?, u.int_in_range(0..=1)?);
        let mut strides = match u.int_in_range(0..=19)? {
            0 => [(); 2].map(|()| *u.choose(&[0, 1, 2, 3, i32::MAX.into()]).unwrap_or(&0)),
            1..=9 => [step, step * (rows + gap)],
            _ => [step * (columns + gap), step],
        };
        let mut first = if u.ratio(1, 6)? { u.int_in_range(0..=9)? } else { zone * room };
        for (stride, count) in strides.iter_mut().zip([rows, columns]) {
            if u.ratio(1, 4)? {
                first += (count - 1).max(0) * *stride * parts;
                *stride = -*stride;
            }
        }
        let address = (first * size_of::<T>() as i64 + i64::from(u.ratio(1, 60)?)) as u32;
        let [row_stride, column_stride] = strides.map(|stride| stride as i32);
        Ok(Matrix { address, row_stride, column_stride, is_conjugated: u.int_in_range(0..=1)? })
    };
    let (a, b, c) = (matrix(0, m, k)?, matrix(1, k, n)?, matrix(2, m, n)?);
    let mut scale = || Ok([*u.choose(&[0.0, 1.0, 1.0, -1.0, 0.7])?, *u.choose(&[0.0, 0.0, 0.3])?]);
    let (alpha, beta) = (scale()?, scale()?);
    let kind = u32::from(size_of::<T>() == 8) + 2 * (parts as u32 - 1);
    let product = Product { kind, m: m as u32, n: n as u32, k: k as u32, a, b, c, alpha, beta };

    let mut before: Vec<_> = (0..3 * room).map(|at| T::from_f64((at as f64).sin())).collect();
    for _ in 0..u.int_in_range(0..=3)? {
        let at = u.int_in_range(0..=2)? * room + u.int_in_range(0..=9)?;
        before[at as usize] = T::from_f64(*u.choose(&[f64::NAN, f64::INFINITY, -0.0])?);
    }
    let mut after = before.clone();
    let outcome = product.compute(bytemuck::cast_slice_mut(&mut after), &|| Ok(()));
    let tolerance = if has_fma() { T::zero() } else { T::from_f64(1e-3) };
    let expected = by_definition(&product, parts as usize, &before);
    assert_eq!(outcome.is_ok(), expected.is_some(), "{product:?}: {outcome:?}");
    for (at, (found, wanted)) in after.iter().zip(expected.as_ref().unwrap_or(&before)).enumerate()
    {
        let is_right = found == wanted
            || (*found - *wanted).abs() <= tolerance
            || found.is_nan() && wanted.is_nan();
        assert!(is_right, "{product:?}: float {at} is {found:?} and not {wanted:?}");
    }
    Ok(())
}

/// Whether this processor's kernel keeps the low bits of a square, from which the rest is taken away.
fn has_fma() -> bool {
    let x = 1.0 + 2f64.powi(-30);
    let mut memory = [-1.0, x, x * x, x, 0.0];
    let at = |address| Matrix { address, row_stride: 1, column_stride: 1, is_conjugated: 0 };
    let (alpha, beta) = ([1.0, 0.0], [0.0; 2]);
    let product =
        Product { kind: 1, m: 1, n: 1, k: 2, a: at(0), b: at(16), c: at(32), alpha, beta };
    product.compute(bytemuck::cast_slice_mut(&mut memory), &|| Ok(())).unwrap();
    memory[4] != 0.0
}

/// The memory after a product, one element at a time, unless it is to be refused.
fn by_definition<T: Float>(product: &Product, parts: usize, memory: &[T]) -> Option<Vec<T>> {
    let Product { a, b, c, .. } = *product;
    let [m, n, k] = [product.m, product.n, product.k].map(i64::from);
    let [alpha, beta] = [product.alpha, product.beta]
        .map(|[re, im]| Complex::new(T::from_f64(re), T::from_f64(im * (parts - 1) as f64)));
    let (zero, one) = (T::zero(), T::one());
    let k = if alpha == Complex::new(zero, zero) || m * n == 0 { 0 } else { k };
    let at = |matrix: Matrix, row: i64, column: i64| {
        let scalars = row * i64::from(matrix.row_stride) + column * i64::from(matrix.column_stride);
        (i64::from(matrix.address) / size_of::<T>() as i64 + scalars * parts as i64) as usize
    };
    let floats = |matrix: Matrix, rows: i64, columns: i64| {
        let places =
            (0..rows).flat_map(|row| (0..columns).map(move |column| at(matrix, row, column)));
        let all: BTreeSet<_> =
            places.flat_map(|at| (0..parts).map(move |part| at.wrapping_add(part))).collect();
        let is_sound = |last: &usize| {
            *last < memory.len() && (matrix.address as usize).is_multiple_of(size_of::<T>())
        };
        all.last().is_none_or(is_sound).then_some(all)
    };
    let written = floats(c, m, n)?;
    let [down, across] = [c.row_stride, c.column_stride].map(|stride| i64::from(stride).abs());
    let interleaves = m > 1 && n > 1 && across <= (m - 1) * down && down <= (n - 1) * across;
    let is_apart = written.is_disjoint(&floats(a, m, k)?) && written.is_disjoint(&floats(b, k, n)?);
    (written.len() == (m * n) as usize * parts && !interleaves && is_apart).then_some(())?;

    let sign = |matrix: Matrix| if matrix.is_conjugated == 1 { -one } else { one };
    let scaled =
        |scale: Complex<T>, value| if scale.im == zero { value * scale.re } else { value * scale };
    let mut after = memory.to_vec();
    for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
        let add = |total: T, (sign, left, right): (T, usize, usize)| {
            (0..k).step_by(TILE_DEPTH).fold(total, |total, from| {
                let term = |sum, p| {
                    memory[at(a, row, p) + left].mul_add(memory[at(b, p, column) + right], sum)
                };
                total + sign * (from..k.min(from + TILE_DEPTH as i64)).fold(zero, term)
            })
        };
        let place = at(c, row, column);
        let mut old = Complex::new(memory[place], zero);
        let mut sum = Complex::new(add(zero, (one, 0, 0)), zero);
        if parts == 2 {
            let mut mixed = [(sign(b), 0, 1), (sign(a), 1, 0)];
            mixed.rotate_left(usize::from(down > across));
            sum = Complex::new(
                add(sum.re, (-sign(a) * sign(b), 1, 1)),
                mixed.into_iter().fold(zero, add),
            );
            old.im = memory[place + 1] * sign(c);
        }
        let value = match beta == Complex::new(zero, zero) {
            true => scaled(alpha, sum),
            false if parts == 1 && alpha.re.abs() == one && beta.re == one => {
                add(old.re, (alpha.re, 0, 0)).into()
            }
            false => scaled(alpha, sum) + scaled(beta, old),
        };
        after[place..place + parts].copy_from_slice(&[value.re, value.im][..parts]);
    }
    Some(after)
}

/// A transform of any short length is the sum that defines it.
pub(crate) fn transforms(u: &mut Unstructured) -> Result<()> {
    if u.arbitrary()? {
        transforms_of::<f64>(u, 3, 1e-10)
    } else {
        transforms_of::<f32>(u, 2, 1e-3)
    }
}

fn transforms_of<T: Float>(u: &mut Unstructured, kind: u32, tolerance: f64) -> Result<()> {
    let (points, is_inverse) = (u.int_in_range(0..=300)?, u.arbitrary()?);
    let signal: Vec<_> =
        (0..points).map(|at| Complex::new(f64::from(at * at).sin(), f64::from(at).cos())).collect();
    let mut found: Vec<_> = signal.iter().map(|z| [z.re, z.im].map(T::from_f64)).collect();
    let transform = Transform::new(kind, points, is_inverse).unwrap();
    transform
        .compute(bytemuck::cast_slice_mut(&mut found), &mut vec![f64::NAN; 99], &|| Ok(()))
        .unwrap();
    let turn = if is_inverse { TAU } else { -TAU } / f64::from(points);
    for (frequency, found) in (0..).zip(found) {
        let terms = (0..)
            .zip(&signal)
            .map(|(at, z)| z * Complex::cis(turn * f64::from(at * frequency % points)));
        let [re, im] = found.map(|part| part.to_f64().unwrap());
        assert!(
            (terms.sum::<Complex<f64>>() - Complex { re, im }).norm() < tolerance,
            "{frequency} of {points}"
        );
    }
    Ok(())
}

#[test]
fn products_on_seeded_inputs() {
    crate::testing::check_seeded(products, 4000);
}

#[test]
fn transforms_on_seeded_inputs() {
    crate::testing::check_seeded(transforms, 300);
}
