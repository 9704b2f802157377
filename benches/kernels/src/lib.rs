//! Plain Rust as a scientist would write it, with no tuning for either target.
//!
//! Each kernel takes a size and returns a checksum, which must be the same in wasm and natively.

use std::hint::black_box;
use std::time::{Duration, Instant};

use wasmpi_guest::{Array, Bytes, comm, host, task};

pub struct Kernel {
    pub name: &'static str,
    pub native: fn(usize) -> f64,
    /// The size to run it at, chosen to take some tens of milliseconds.
    pub size: usize,
}

pub const KERNELS: [Kernel; 8] = [
    Kernel { name: "gemm", native: gemm, size: 384 },
    Kernel { name: "stencil", native: stencil, size: 256 },
    Kernel { name: "n_body", native: n_body, size: 512 },
    Kernel { name: "fft", native: fft, size: 1 << 14 },
    Kernel { name: "sparse_mat_vec", native: sparse_mat_vec, size: 20_000 },
    Kernel { name: "monte_carlo", native: monte_carlo, size: 8_000_000 },
    Kernel { name: "sort", native: sort, size: 1_000_000 },
    Kernel { name: "recursion", native: recursion, size: 34 },
];

#[task]
fn noop(_index: u64) {}

#[task]
fn echo(bytes: Bytes) -> Bytes {
    bytes
}

#[task]
fn echo_array(array: wasmpi_guest::NdArray<f64>) -> wasmpi_guest::NdArray<f64> {
    array
}

#[task]
fn echo_floats(floats: Vec<f64>) -> Vec<f64> {
    floats
}

#[task]
fn root(x: f64) -> f64 {
    x.sqrt()
}

/// Ends `milliseconds` after it has read its table, or with none at once.
#[task]
fn with_table(_index: u64, table: Array<f64>, milliseconds: u64) -> usize {
    if milliseconds > 0 {
        std::thread::sleep(Duration::from_millis(milliseconds));
    }
    table.len()
}

/// Work that a clock cannot shorten, so that time spent off the CPU shows.
#[task]
fn busy(steps: u64) -> u64 {
    (0..steps).fold(1, |x: u64, _| black_box(x ^ (x << 13) ^ (x >> 7)))
}

/// Gives the seconds that one all-reduce takes.
#[task]
fn all_reduce(count: usize, rounds: u32) -> f64 {
    let mut numbers = vec![0.0; count];
    let mut time = |rounds| {
        let started = Instant::now();
        (0..rounds).for_each(|_| comm::all_reduce(&mut numbers, comm::Op::Sum));
        started.elapsed()
    };
    time(2);
    time(rounds).as_secs_f64() / f64::from(rounds)
}

#[task]
fn endless(how: &str) {
    let mut block = vec![0u8; if how == "fill" { 1 << 30 } else { 1 }];
    loop {
        match how {
            "fill" => black_box(&mut block).fill(1),
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "barrier" if host::rank() == 0 => comm::barrier(),
            _ => (0..u64::MAX).for_each(|i| _ = black_box(i)),
        }
    }
}

/// Endless random numbers, uniform in [0, 1).
fn randoms() -> impl Iterator<Item = f64> {
    let next = |x: &u64| {
        let x = x ^ (x << 13);
        let x = x ^ (x >> 7);
        Some(x ^ (x << 17))
    };
    std::iter::successors(Some(0x9e37_79b9_7f4a_7c15), next)
        .map(|x| (x >> 11) as f64 / (1u64 << 53) as f64)
}

#[task]
fn gemm(n: usize) -> f64 {
    let both: Vec<f64> = randoms().take(2 * n * n).collect();
    let (a, b) = both.split_at(n * n);
    let mut c = vec![0.0; n * n];
    for (c_row, a_row) in c.chunks_mut(n).zip(a.chunks(n)) {
        for (a, b_row) in a_row.iter().zip(b.chunks(n)) {
            c_row.iter_mut().zip(b_row).for_each(|(c, b)| *c += a * b);
        }
    }
    c.iter().sum()
}

#[task]
fn stencil(n: usize) -> f64 {
    let mut old: Vec<f64> = randoms().take(n * n).collect();
    let mut new = old.clone();
    for _ in 0..400 {
        for i in 1..n - 1 {
            let [up, row, down] = [i - 1, i, i + 1].map(|i| &old[i * n..][..n]);
            let out = &mut new[i * n..][..n];
            for j in 1..n - 1 {
                out[j] = 0.25 * (up[j] + down[j] + row[j - 1] + row[j + 1]);
            }
        }
        std::mem::swap(&mut old, &mut new);
    }
    old.iter().sum()
}

#[task]
fn n_body(n: usize) -> f64 {
    let mut random = randoms();
    let mut positions: Vec<[f64; 3]> =
        (0..n).map(|_| [(); 3].map(|()| random.next().unwrap_or(0.0))).collect();
    let mut velocities = vec![[0.0; 3]; n];
    for _ in 0..20 {
        for (p, v) in positions.iter().zip(&mut velocities) {
            for q in &positions {
                let d = [q[0] - p[0], q[1] - p[1], q[2] - p[2]];
                let squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
                let pull = 1e-4 / (squared * squared.sqrt());
                (0..3).for_each(|axis| v[axis] += d[axis] * pull);
            }
        }
        for (p, v) in positions.iter_mut().zip(&velocities) {
            (0..3).for_each(|axis| p[axis] += 1e-2 * v[axis]);
        }
    }
    positions.iter().flatten().map(|x| x * x).sum()
}

#[task]
fn fft(n: usize) -> f64 {
    let twiddle = |k: usize| (-std::f64::consts::TAU * k as f64 / n as f64).sin_cos();
    let twiddles: Vec<(f64, f64)> = (0..n / 2).map(twiddle).collect();
    let mut data: Vec<(f64, f64)> = randoms().take(n).map(|re| (re, 0.0)).collect();
    let scale = (n as f64).sqrt().recip();
    for _ in 0..101 {
        for i in 0..n {
            let j = ((i as u32).reverse_bits() >> (32 - n.ilog2())) as usize;
            if i < j {
                data.swap(i, j);
            }
        }
        for half in (0..n.ilog2()).map(|stage| 1 << stage) {
            for block in data.chunks_mut(2 * half) {
                let (low, high) = block.split_at_mut(half);
                for ((a, b), (sin, cos)) in
                    low.iter_mut().zip(high).zip(twiddles.iter().step_by(n / 2 / half))
                {
                    let t = (b.0 * cos - b.1 * sin, b.0 * sin + b.1 * cos);
                    (*a, *b) = ((a.0 + t.0, a.1 + t.1), (a.0 - t.0, a.1 - t.1));
                }
            }
        }
        data.iter_mut().for_each(|z| *z = (z.0 * scale, z.1 * scale));
    }
    data.iter().map(|z| z.0.abs() + z.1.abs()).sum()
}

#[task]
fn sparse_mat_vec(n: usize) -> f64 {
    const PER_ROW: usize = 12;
    let starts: Vec<usize> = (0..=n).map(|row| row * PER_ROW).collect();
    let columns: Vec<u32> = randoms().take(n * PER_ROW).map(|r| (r * n as f64) as u32).collect();
    let values: Vec<f64> = randoms().skip(1).take(n * PER_ROW).map(|r| r / 6.0).collect();
    let mut x = vec![1.0; n];
    let mut y = vec![0.0; n];
    for _ in 0..100 {
        for (y, row) in y.iter_mut().zip(starts.windows(2)) {
            *y = (row[0]..row[1]).map(|k| values[k] * x[columns[k] as usize]).sum();
        }
        std::mem::swap(&mut x, &mut y);
    }
    x.iter().sum()
}

#[task]
fn monte_carlo(n: usize) -> f64 {
    let mut random = randoms();
    let points = std::iter::from_fn(|| Some((random.next()?, random.next()?)));
    4.0 * points.take(n).filter(|(x, y)| x * x + y * y < 1.0).count() as f64 / n as f64
}

#[task]
fn sort(n: usize) -> f64 {
    let mut values: Vec<f64> = randoms().take(n).collect();
    values.sort_unstable_by(f64::total_cmp);
    values[n / 3]
}

#[task]
fn recursion(n: usize) -> f64 {
    fn fibonacci(n: usize) -> u64 {
        if n < 2 { n as u64 } else { fibonacci(n - 1) + fibonacci(n - 2) }
    }
    fibonacci(n) as f64
}
