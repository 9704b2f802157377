//! Prints the seconds that a kernel takes at a size. None is tuned for either target.

mod timing;

use std::hint::black_box;

use timing::{element, measure};

fn main() {
    let (kernel, n) = timing::arguments();
    let floats: Vec<_> = (0..n).map(|at| 40.0 * element(at, 0)).collect();
    match kernel.as_str() {
        "nalgebra" => {
            let a = nalgebra::DMatrix::from_fn(n, n, element);
            measure(|| black_box(&a) * &a)
        }
        "ndarray" => {
            let a = ndarray::Array2::from_shape_fn((n, n), |(row, column)| element(row, column));
            measure(|| black_box(&a).dot(&a))
        }
        "fft" => fft(&floats),
        "copy" => in_pieces(n, |to, from| to.copy_from_slice(from)),
        "fill" => in_pieces(n, |to, from| to.fill(from[0])),
        "pcg" => measure(|| pcg(n)),
        "allocate" => measure(|| allocate(n)),
        "mul_add" => elementwise(&floats, |x| x.mul_add(1.5, 0.25)),
        "max" => elementwise(&floats, |x| x.max(10.0)),
        "min" => elementwise(&floats, |x| x.min(10.0)),
        "round" => elementwise(&floats, f64::round),
        other => panic!("there is no kernel `{other}`"),
    }
}

#[cfg(target_family = "wasm")]
fn fft(floats: &[f64]) {
    let signal: Vec<_> = floats.iter().map(|re| [*re, 0.0]).collect();
    let mut work = signal.clone();
    measure(|| {
        work.copy_from_slice(&signal);
        wasmpi_guest::fft::forward(black_box(&mut work))
    })
}

#[cfg(not(target_family = "wasm"))]
fn fft(floats: &[f64]) {
    let plan = rustfft::FftPlanner::new().plan_fft_forward(floats.len());
    let signal: Vec<_> = floats.iter().map(rustfft::num_complex::Complex::from).collect();
    let mut work = signal.clone();
    let mut scratch = vec![signal[0]; plan.get_inplace_scratch_len()];
    measure(|| {
        work.copy_from_slice(&signal);
        plan.process_with_scratch(black_box(&mut work), &mut scratch)
    })
}

/// Works on a hundred pieces of a length that the compiler does not know.
fn in_pieces(len: usize, work: impl Fn(&mut [u8], &[u8])) {
    let (from, mut to) = (vec![1; 100 * len], vec![0; 100 * len]);
    measure(|| {
        for (to, from) in to.chunks_mut(len).zip(from.chunks(len)) {
            work(black_box(to), from);
        }
    })
}

fn pcg(steps: usize) -> u64 {
    let mut state = black_box(1u128);
    (0..steps).fold(0, |sum: u64, _| {
        state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        sum.wrapping_add(((state >> 64) as u64 ^ state as u64).rotate_right((state >> 122) as u32))
    })
}

/// Replaces the vectors of a table, of 1 to 12 floats each, in a scattered order.
fn allocate(count: usize) -> Vec<Vec<f64>> {
    let mut table = vec![Vec::new(); 512];
    for at in 0..count {
        table[at * 197 % 512] = black_box(vec![1.0; 1 + at * 7 % 12]);
    }
    table
}

fn elementwise(floats: &[f64], function: impl Fn(f64) -> f64) {
    let mut results = floats.to_vec();
    measure(|| {
        for (result, x) in black_box(&mut results).iter_mut().zip(black_box(floats)) {
            *result = function(*x);
        }
    })
}
