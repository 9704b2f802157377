//! The Ising model on a periodic square lattice, by Metropolis Monte Carlo, with J = k = 1.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use serde::{Deserialize, Serialize};
use wasmpi_guest::task;

/// Averages per spin.
#[derive(Serialize, Deserialize)]
struct Observables {
    magnetisation: f64,
    energy: f64,
    susceptibility: f64,
    heat_capacity: f64,
}

/// Simulates a size × size lattice. The first fifth of the sweeps only equilibrates it.
#[task]
fn ising(temperature: f64, size: usize, sweeps: u32, seed: u64) -> Result<Observables, String> {
    if temperature.is_nan() || temperature <= 0.0 {
        return Err(format!("the temperature must be above zero, not {temperature}"));
    }
    if !(2..=16384).contains(&size) || sweeps == 0 {
        return Err("the size must be from 2 to 16384, and there must be a sweep".into());
    }
    let mut lattice = Lattice::ordered(size, temperature, seed);
    let mut magnetisation = Moments::default();
    let mut energy = Moments::default();
    for sweep in 0..sweeps {
        lattice.sweep();
        if sweep >= sweeps / 5 {
            magnetisation.add(lattice.magnetisation.abs());
            energy.add(lattice.energy);
        }
    }
    let spins = (size * size) as f64;
    Ok(Observables {
        magnetisation: magnetisation.mean() / spins,
        energy: energy.mean() / spins,
        susceptibility: magnetisation.variance() / (spins * temperature),
        heat_capacity: energy.variance() / (spins * temperature * temperature),
    })
}

struct Lattice {
    size: usize,
    spins: Vec<i8>,
    magnetisation: i32,
    energy: i32,
    /// The chance of a flip, out of 2^64, by a quarter of the energy that it costs.
    thresholds: [u64; 3],
    random: Xoshiro256PlusPlus,
}

impl Lattice {
    /// An ordered start avoids the striped states in which a cold quench gets stuck.
    fn ordered(size: usize, temperature: f64, seed: u64) -> Self {
        let count = size * size;
        let threshold = |cost: f64| ((-cost / temperature).exp() * u64::MAX as f64) as u64;
        Self {
            size,
            spins: vec![1; count],
            magnetisation: count as i32,
            energy: -2 * count as i32,
            thresholds: [0.0, 4.0, 8.0].map(threshold),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    fn sweep(&mut self) {
        let n = self.size;
        let around =
            |i: usize| (if i == 0 { n - 1 } else { i - 1 }, if i + 1 == n { 0 } else { i + 1 });
        for row in 0..n {
            let (above, below) = around(row);
            for column in 0..n {
                let (left, right) = around(column);
                let at = |row: usize, column: usize| i32::from(self.spins[row * n + column]);
                let field = at(above, column) + at(below, column) + at(row, left) + at(row, right);
                let spin = at(row, column);
                let cost = 2 * spin * field;
                if cost <= 0 || self.random.next_u64() < self.thresholds[cost as usize / 4] {
                    self.spins[row * n + column] = -spin as i8;
                    self.magnetisation -= 2 * spin;
                    self.energy += cost;
                }
            }
        }
    }
}

#[derive(Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: i32) {
        self.count += 1.0;
        self.sum += f64::from(value);
        self.squares += f64::from(value).powi(2);
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn variance(&self) -> f64 {
        self.squares / self.count - self.mean().powi(2)
    }
}
