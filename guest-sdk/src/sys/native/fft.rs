//! A plain FFT, so that a task can be tested without a host. It is slow for a large prime factor.

use std::f64::consts::TAU;

use crate::fft::Float;

pub(crate) fn transform<T: Float>(signal: &mut [[T; 2]], is_inverse: bool) {
    let transform = |wide| by_factors(wide, if is_inverse { TAU } else { -TAU });
    if size_of::<T>() == size_of::<f64>() {
        let signal: &mut [[f64; 2]] = bytemuck::cast_slice_mut(signal);
        return signal.copy_from_slice(&transform(signal.to_vec()));
    }
    let signal: &mut [[f32; 2]] = bytemuck::cast_slice_mut(signal);
    let wide = transform(signal.iter().map(|point| point.map(f64::from)).collect());
    for (point, value) in signal.iter_mut().zip(wide) {
        *point = value.map(|part| part as f32);
    }
}

fn by_factors(signal: Vec<[f64; 2]>, turn: f64) -> Vec<[f64; 2]> {
    let n = signal.len();
    let Some(factor) = (2..=n).find(|factor| n.is_multiple_of(*factor)) else { return signal };
    let part = |first| by_factors(signal[first..].iter().step_by(factor).copied().collect(), turn);
    let parts: Vec<_> = (0..factor).map(part).collect();
    let point = |k: usize| {
        parts.iter().enumerate().fold([0.0; 2], |[re, im], (j, part)| {
            let (sin, cos) = (turn * (j * k % n) as f64 / n as f64).sin_cos();
            let [x, y] = part[k % part.len()];
            [re + x * cos - y * sin, im + x * sin + y * cos]
        })
    };
    (0..n).map(point).collect()
}
