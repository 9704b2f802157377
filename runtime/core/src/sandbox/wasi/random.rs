//! WASI's random numbers: ChaCha20, with the rank as its stream.
//!
//! Cached results and published ones rest on a seed giving the same bytes in every release.

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use wasmtime::Result;

use crate::sandbox::guest::Guest;
use crate::sandbox::imports::host_calls::{Host, split};
use crate::task::Fault;
use crate::text::units::MIB;

impl Guest {
    /// Its generator, which is made on first use.
    pub(in crate::sandbox) fn random(&mut self) -> Result<&mut ChaCha20Rng, Fault> {
        Ok(match &mut self.random {
            Some(random) => random,
            unset => {
                let mut key = [0; 32];
                match self.call.seed {
                    Some(seed) => key = seed.0,
                    None => getrandom::fill(&mut key).map_err(Fault::trap)?,
                }
                let mut random = Box::new(ChaCha20Rng::from_seed(key));
                random.set_stream(self.call.place.rank.into());
                unset.insert(random)
            }
        })
    }
}

pub(in crate::sandbox) fn random_get(mut host: Host, to: u32, len: u32) -> Result<i32> {
    let (mut memory, guest) = split(&mut host)?;
    for chunk in memory.range(to, len)?.chunks_mut(MIB) {
        guest.stop.check()?;
        guest.random()?.fill_bytes(chunk);
    }
    Ok(0)
}
