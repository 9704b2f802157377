//! The steady heat equation on the unit square, by Jacobi iteration with halo exchange.
//!
//! The top edge is held at sin(πx) and the others at 0. Each rank owns a band of rows.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};
use wasmpi_guest::comm::{self, Op};
use wasmpi_guest::{Array, host, task};

const HALO: u32 = 0;

#[derive(Serialize, Deserialize)]
struct Solution {
    iterations: u32,
    /// The largest distance from sin(πx) sinh(πy) / sinh(π).
    error: f64,
    /// The temperature along x = 1/2, from the bottom up.
    centre_line: Array<f64>,
}

/// Solves on n × n inner points, n odd, until no point changes by more than the tolerance.
#[task]
fn heat(n: usize, tolerance: f64) -> Result<Solution, String> {
    let rank = host::rank() as usize;
    let size = host::size() as usize;
    if n < size || n.is_multiple_of(2) || tolerance.is_nan() || tolerance <= 0.0 {
        return Err(format!("n must be odd and at least {size}, and the tolerance above 0"));
    }
    let first = rank * n / size;
    let rows = (rank + 1) * n / size - rank * n / size;
    let at = |index: usize| index as f64 / (n + 1) as f64;
    // The band, with a row of halo or boundary below and above.
    let mut old = vec![vec![0.0; n + 2]; rows + 2];
    if rank + 1 == size {
        old[rows + 1] = (0..n + 2).map(|column| (PI * at(column)).sin()).collect();
    }
    let mut new = old.clone();

    let mut iterations = 0;
    let mut change = [f64::INFINITY];
    while change[0] > tolerance {
        exchange_halos(&mut old);
        change = [0.0];
        for i in 1..=rows {
            for j in 1..=n {
                new[i][j] = 0.25 * (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]);
                change[0] = f64::max(change[0], (new[i][j] - old[i][j]).abs());
            }
        }
        comm::all_reduce(&mut change, Op::Max);
        std::mem::swap(&mut old, &mut new);
        iterations += 1;
    }

    let exact = |i: usize, j: usize| (PI * at(j)).sin() * (PI * at(first + i)).sinh() / PI.sinh();
    let points = (1..=rows).flat_map(|i| (1..=n).map(move |j| (i, j)));
    let mut error = [points.map(|(i, j)| (old[i][j] - exact(i, j)).abs()).fold(0.0, f64::max)];
    comm::all_reduce(&mut error, Op::Max);
    let centre: Vec<f64> = old[1..=rows].iter().map(|row| row[n.div_ceil(2)]).collect();
    Ok(Solution {
        iterations,
        error: error[0],
        centre_line: comm::all_gather(&centre).concat().into(),
    })
}

/// A send does not wait, so every rank may send first.
fn exchange_halos(band: &mut [Vec<f64>]) {
    let rank = host::rank();
    let top = band.len() - 1;
    let below = rank.checked_sub(1).map(|neighbour| (neighbour, 1, 0));
    let above = (rank + 1 < host::size()).then_some((rank + 1, top - 1, top));
    for (neighbour, edge, _) in [below, above].into_iter().flatten() {
        comm::send_slice(neighbour, HALO, &band[edge]);
    }
    for (neighbour, _, halo) in [below, above].into_iter().flatten() {
        comm::recv_into(neighbour, HALO, &mut band[halo]);
    }
}
