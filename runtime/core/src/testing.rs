//! Generators of inputs for properties, and the loop that checks a property on seeded inputs.
//!
//! A property is a function that panics unless something holds for the input that it draws. Each
//! room keeps its own in a `fuzz.rs`. Most make something sound, check that it is read back, and
//! then [`damage`] it.

use arbitrary::{Result, Unstructured};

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

/// Draws from none to `most` items.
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

/// Checks a property on the inputs of the seeds below `cases`. A failure or a hang names its seed.
#[cfg(test)]
pub(crate) fn check_seeded(property: fn(&mut Unstructured) -> Result<()>, cases: u64) {
    use std::sync::mpsc::{self, TryRecvError};
    use std::time::Duration;

    use chacha20::rand_core::{Rng, SeedableRng};

    /// The stack for a property. Deeply nested values take more than a test's own, unoptimised.
    const STACK_BYTES: usize = 12 << 20;
    const DEADLINE: Duration = Duration::from_secs(60);

    let (began, seeds) = mpsc::channel();
    let checker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let mut bytes = [0; 4096];
        let is_checked = |seed: &u64| {
            began.send(*seed).unwrap();
            chacha20::ChaCha20Rng::seed_from_u64(*seed).fill_bytes(&mut bytes);
            property(&mut Unstructured::new(&bytes)).is_ok()
        };
        (0..cases).filter(is_checked).count() as u64
    });
    let last = std::iter::from_fn(|| seeds.recv_timeout(DEADLINE).ok()).last();
    let hangs = seeds.try_recv() == Err(TryRecvError::Empty);
    assert!(!hangs, "it hangs for the seed {last:?}");
    let checked =
        checker.unwrap().join().unwrap_or_else(|_| panic!("it fails for the seed {last:?}"));
    assert!(checked > cases * 9 / 10, "only {checked} inputs were of use");
}
