//! What must hold for any input. Tests check each on seeded inputs, and `scripts/fuzz` on libFuzzer's.
//!
//! Most make something sound, check that it is read back, and then [`damage`] it.

use arbitrary::{Result, Unstructured};

macro_rules! properties {
    ($($name:ident: $check:path, $cases:literal;)*) => {
        /// Panics if the property does not hold for the input that `bytes` stand for.
        #[cfg(fuzzing)]
        pub fn check_property(name: &str, bytes: &[u8]) {
            let _ = match name {
                $(stringify!($name) => $check(&mut Unstructured::new(bytes)),)*
                _ => panic!(concat!("the properties are:", $(" ", stringify!($name)),*)),
            };
        }

        $(#[test]
        fn $name() {
            check_seeded($check, $cases);
        })*
    };
}

properties! {
    bundles: crate::module::bundle::properties::bundles, 1500;
    cache: crate::cache::properties::cache, 200;
    frames: crate::wire::frame::properties::frames, 2000;
    host_calls: crate::sandbox::properties::host_calls, 1500;
    host_lists: crate::cluster::properties::host_lists, 2000;
    line_tables: crate::sandbox::properties::line_tables, 2000;
    lines: crate::cli::map::properties::lines, 5000;
    modules: crate::module::properties::modules, 2000;
    rows: crate::cli::map::properties::rows, 1500;
    signatures: crate::value::properties::signatures, 3000;
    values: crate::value::properties::values, 3000;
}

/// Overwrites, inserts, removes or repeats a few runs of bytes.
pub(crate) fn damage(bytes: &[u8], u: &mut Unstructured) -> Result<Vec<u8>> {
    let mut bytes = bytes.to_vec();
    for _ in 0..u.int_in_range(1..=4)? {
        let at = u.int_in_range(0..=bytes.len())?;
        let end = bytes.len().min(at + u.int_in_range(0..=3)?);
        let (end, new) = match u.int_in_range(0..=7)? {
            0 => (bytes.len(), Vec::new()),
            1 => (at, bytes[u.int_in_range(0..=at)?..at].iter().copied().take(64).collect()),
            2 => (end, vec![*u.choose(&[0, 0x80, 0xff, b'9'])?; u.int_in_range(0..=10)?]),
            3 => (end, some(u, 40, |u| u.arbitrary())?),
            4 => (end, vec![*u.choose(b",;-.()[]{}\"\\/\r\n")?]),
            _ => (bytes.len().min(at + 1), vec![u.int_in_range(0..=15)?]),
        };
        bytes.splice(at..end, new);
    }
    Ok(bytes)
}

/// From none to `most` of them.
pub(crate) fn some<'a, T>(
    u: &mut Unstructured<'a>,
    most: usize,
    mut make: impl FnMut(&mut Unstructured<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..u.int_in_range(0..=most)?).map(|_| make(u)).collect()
}

/// A short text, with what quoting and escaping have to get right.
pub(crate) fn text(u: &mut Unstructured) -> Result<String> {
    let pieces = [
        "a", "7", " ", ",", ";", "\t", "\"", "\\", "\n", "é", "🦀", "NaN", "null", "-", "[",
        "\u{1b}",
    ];
    Ok(some(u, 5, |u| u.choose(&pieces).copied())?.concat())
}

#[cfg(test)]
fn check_seeded(check: fn(&mut Unstructured) -> Result<()>, cases: u64) {
    use chacha20::rand_core::{Rng, SeedableRng};

    let (began, seeds) = std::sync::mpsc::channel();
    let checker = crate::worker::spawn_rank(move || {
        let mut bytes = [0; 4096];
        let is_checked = |seed: &u64| {
            began.send(*seed).unwrap();
            chacha20::ChaCha20Rng::seed_from_u64(*seed).fill_bytes(&mut bytes);
            check(&mut Unstructured::new(&bytes)).is_ok()
        };
        (0..cases).filter(is_checked).count() as u64
    });
    let last =
        std::iter::from_fn(|| seeds.recv_timeout(std::time::Duration::from_secs(60)).ok()).last();
    let hangs = seeds.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty);
    assert!(!hangs, "it hangs for the seed {last:?}");
    let checked =
        checker.unwrap().join().unwrap_or_else(|_| panic!("it fails for the seed {last:?}"));
    assert!(checked > cases * 9 / 10, "only {checked} inputs were of use");
}
