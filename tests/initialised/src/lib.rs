//! A module whose `#[init]` does what the file `/data/mode` says.

use std::sync::{Mutex, OnceLock};
use std::{env, fs, io};

use wasmpi_guest::{comm, host, init, task};

static TABLE: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static SEEN_BY_INIT: OnceLock<(usize, u64)> = OnceLock::new();

#[init]
fn set_up() -> io::Result<()> {
    let mode = fs::read_to_string("/data/mode")?;
    print!("setting up {mode}");
    match mode.as_str() {
        "panic" => panic!("no table"),
        "spin" => (0..u64::MAX).for_each(|i| _ = std::hint::black_box(i)),
        "rank" => _ = host::rank(),
        "barrier" => comm::barrier(),
        "write" => fs::write("/data/new", "")?,
        "grow" => _ = std::hint::black_box(Vec::<u8>::with_capacity(1500 << 20)),
        len => TABLE.lock().unwrap().extend((0..len.parse().unwrap()).map(|i: u32| i % 7)),
    }
    SEEN_BY_INIT.get_or_init(|| (env::vars().count(), getrandom::u64().unwrap()));
    Ok(())
}

/// Sums the table, and then spoils it.
#[task]
fn consume() -> u32 {
    TABLE.lock().unwrap().iter_mut().map(|entry| std::mem::replace(entry, 1)).sum()
}

#[task]
fn seen_by_init() -> Option<(usize, u64)> {
    SEEN_BY_INIT.get().copied()
}

#[task]
fn seen_by_task(path: &str) -> (Vec<(String, String)>, Option<String>, u64) {
    (env::vars().collect(), fs::read_to_string(path).ok(), getrandom::u64().unwrap())
}
