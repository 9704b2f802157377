//! Tasks that are interrupted and go on. The file `/t/limit` says how far they may go, and they
//! add to `/t/log` what they have done. Without that folder nothing holds them up.

use std::time::Duration;
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};
use wasmpi_guest::comm::{self, Op};
use wasmpi_guest::{checkpoint, host, task};

fn is_allowed(step: u64) -> bool {
    // A file that is being rewritten is empty.
    fs::read_to_string("/t/limit")
        .map_or(true, |text| text.parse().is_ok_and(|limit: u64| step < limit))
}

fn log(line: &str) {
    if let Ok(mut log) = fs::File::options().create(true).append(true).open("/t/log") {
        io::Write::write_all(&mut log, format!("{line}\n").as_bytes()).unwrap();
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Walk {
    step: u64,
    position: u64,
}

/// A walk in which every step depends on each rank's random numbers and on all earlier steps. Each
/// takes the milliseconds of the variable `PACE`.
#[task]
fn walk(steps: u64) -> u64 {
    let pace = std::env::var("PACE").map_or(0, |pace| pace.parse().unwrap());
    let mut walk = checkpoint::load::<Walk>().unwrap_or_default();
    let log = |what, step| (host::rank() == 0).then(|| log(&format!("{what} {step}")));
    log("from", walk.step);
    let (mut saved_at, mut held_at) = (None, None);
    while walk.step < steps {
        let mut may_step = is_allowed(walk.step);
        comm::broadcast(0, &mut may_step);
        if may_step {
            let mut sum = [walk.position ^ getrandom::u64().unwrap()].map(|own| own >> 8);
            comm::all_reduce(&mut sum, Op::Sum);
            walk = Walk { step: walk.step + 1, position: sum[0] * (1 + u64::from(host::rank())) };
        } else if held_at.replace(walk.step) != Some(walk.step) {
            log("held", walk.step);
        }
        thread::sleep(Duration::from_millis(if may_step { pace } else { 10 }));
        if checkpoint::due() {
            checkpoint::save(&walk);
            if saved_at.replace(walk.step) != Some(walk.step) {
                log("saved", walk.step);
            }
        }
    }
    walk.position
}

/// Waits until `i` is below the limit, and logs it as it ends. It fails for the weight 0.
#[task]
fn weigh(i: u64, weights: Vec<f64>) -> Result<f64, String> {
    while !is_allowed(i) {
        thread::sleep(Duration::from_millis(10));
    }
    log(&i.to_string());
    match weights[i as usize % weights.len()] {
        0.0 => Err(format!("{i} has no weight")),
        weight => Ok(weight * f64::from(getrandom::u32().unwrap())),
    }
}

/// Saves text and fails. Called again, it shows what it loads as a number, as text, and after a save.
#[task]
fn load_as_each_type() -> Result<String, String> {
    let loaded = (checkpoint::load::<u64>(), checkpoint::load::<String>());
    checkpoint::save(&"text".to_owned());
    match loaded {
        (_, None) => Err("the first call".into()),
        (number, text) => Ok(format!("{number:?} {text:?} {:?}", checkpoint::load::<String>())),
    }
}

#[task]
fn misuse_checkpoints(how: &str) {
    #[derive(Serialize, Deserialize)]
    struct Sparse(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, u8);

    match (how, host::rank()) {
        ("unreadable", _) => checkpoint::save(&Sparse(None, 1)),
        ("two types", 0) => checkpoint::save(&1u8),
        ("two types", _) => checkpoint::save(&1u16),
        ("alone", 0) => _ = checkpoint::due(),
        _ => {}
    }
}
