//! Radioactive decay by Monte Carlo: a task with a data file, an `#[init]` and seeded randomness.
//!
//! ```sh
//! wasmpi bundle examples/decay --data examples/decay/data --seed 1 -o decay.bundle
//! wasmpi map decay.bundle decay --grid nuclide=H-3,Co-60 --grid years=0..50:0.5 --set atoms=1e6
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::OnceLock;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use serde::{Deserialize, Serialize};
use wasmpi_guest::{init, task};

static HALF_LIVES: OnceLock<BTreeMap<String, f64>> = OnceLock::new();

#[init]
fn read_half_lives() -> Result<(), Box<dyn Error>> {
    let mut table = BTreeMap::new();
    for line in std::fs::read_to_string("/data/half_lives.csv")?.lines().skip(1) {
        let (nuclide, years) = line.split_once(',').ok_or("a line has no comma")?;
        table.insert(nuclide.to_owned(), years.parse()?);
    }
    HALF_LIVES.get_or_init(|| table);
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Survivors {
    counted: usize,
    expected: f64,
}

/// How many of so many atoms are left after some years.
#[task]
fn decay(nuclide: &str, years: f64, atoms: usize) -> Result<Survivors, Box<dyn Error>> {
    let half_life = HALF_LIVES.get().and_then(|table| table.get(nuclide));
    let chance =
        (-years / half_life.ok_or_else(|| format!("{nuclide} is not in the table"))?).exp2();
    // Under --seed, what the system gives follows from the seed and the arguments.
    let mut random =
        Xoshiro256PlusPlus::seed_from_u64(getrandom::u64().map_err(|e| e.to_string())?);
    let mut uniform = || (random.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
    Ok(Survivors {
        counted: (0..atoms).filter(|_| uniform() < chance).count(),
        expected: chance * atoms as f64,
    })
}
