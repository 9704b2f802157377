//! The energy of a copper crystal against its volume, and the equation of state that fits it.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};
use wasmpi_guest::{Array, task};

// The Morse potential of Girifalco and Weizer, Phys. Rev. 114, 687 (1959), in eV and Å.
const DEPTH: f64 = 0.3429;
const STIFFNESS: f64 = 1.3588;
const DISTANCE: f64 = 2.866;
/// How many half cells are summed over in each direction.
const REACH: i32 = 12;
const GPA_PER_EV_A3: f64 = 160.217_663;

/// One atom's volume in Å³ and energy in eV.
#[derive(Serialize, Deserialize)]
struct Point {
    volume: f64,
    energy: f64,
}

/// The energy of the face-centred cubic crystal with this lattice constant, in Å.
#[task]
fn energy(lattice_constant: f64) -> Point {
    let steps = || -REACH..=REACH;
    let sites = steps().flat_map(|i| steps().flat_map(move |j| steps().map(move |k| [i, j, k])));
    let neighbours = sites.filter(|[i, j, k]| (i + j + k) % 2 == 0 && [*i, *j, *k] != [0; 3]);
    let bond = |[i, j, k]: [i32; 3]| {
        let distance = lattice_constant / 2.0 * f64::from(i * i + j * j + k * k).sqrt();
        let decay = (-STIFFNESS * (distance - DISTANCE)).exp();
        DEPTH * decay * (decay - 2.0)
    };
    Point {
        volume: lattice_constant.powi(3) / 4.0,
        energy: neighbours.map(bond).sum::<f64>() / 2.0,
    }
}

#[derive(Serialize, Deserialize)]
struct Fit {
    minimum: Point,
    /// In GPa.
    bulk_modulus: f64,
    /// The fitted curve, for a plot.
    volumes: Array<f64>,
    energies: Array<f64>,
}

/// Fits the Birch-Murnaghan equation of state, which is a cubic in the volume to the power of -2/3.
#[task]
fn fit(points: Vec<Point>) -> Result<Fit, &'static str> {
    let [first, _, _, .., last] = &points[..] else { return Err("a cubic needs four points") };
    let strain = |volume: f64| volume.powf(-2.0 / 3.0);
    let powers = DMatrix::from_fn(points.len(), 4, |row, power| {
        strain(points[row].volume).powi(power as i32)
    });
    let energies = DVector::from_iterator(points.len(), points.iter().map(|point| point.energy));
    let c = powers.svd(true, true).solve(&energies, 0.0)?;
    let cubic = |x: f64| c[0] + x * (c[1] + x * (c[2] + x * c[3]));

    let curvature = 2.0 * (c[2] * c[2] - 3.0 * c[1] * c[3]).sqrt();
    let x = (curvature / 2.0 - c[2]) / (3.0 * c[3]);
    if x.is_nan() || x <= 0.0 {
        return Err("the curve has no minimum");
    }
    let along = |step| first.volume + (last.volume - first.volume) * f64::from(step) / 100.0;
    let volumes: Array<f64> = (0..=100).map(along).collect();
    Ok(Fit {
        minimum: Point { volume: x.powf(-1.5), energy: cubic(x) },
        bulk_modulus: 4.0 / 9.0 * curvature * x.powf(3.5) * GPA_PER_EV_A3,
        energies: volumes.iter().map(|volume| cubic(strain(*volume))).collect(),
        volumes,
    })
}
