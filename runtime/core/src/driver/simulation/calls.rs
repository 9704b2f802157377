//! The calls that the simulation makes, and the results that each may rightly have.
//!
//! All are of the task `sum`, on a number of their own and the values of their inputs.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::cluster::Cluster;
use crate::driver::call::DeferredCall;
use crate::driver::{Call, CallHandle, Expected, inputs};
use crate::error::Error;
use crate::module::bundle::{Bundle, Manifest};
use crate::module::{LoadedModule, Loading};
use crate::scheduler::Needs;
use crate::task::options::Options;
use crate::value::{CopiedArguments, Shared, share};

/// A plain module, and a bundle of it whose calls have to wait for its data.
pub(super) static MODULES: LazyLock<[LoadedModule; 2]> = LazyLock::new(|| {
    let wasm = include_bytes!("../../../../../tests/fixtures/abi-v1/calc.wasm");
    let data = [("table".into(), Some(Bytes::new()))].into();
    let bundle = Bundle { manifest: Manifest::default(), wasm: Bytes::from_static(wasm), data };
    [wasm.to_vec(), bundle.to_bytes().unwrap()].map(|file| LoadedModule::from_bytes(file).unwrap())
});

/// What a call's guest does whenever it runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Behaviour {
    Succeeds,
    /// Its last rank returns an error, and the others wait for that one.
    Fails,
    /// Each rank waits for the next.
    Deadlocks,
    /// It runs until its time limit.
    Loops,
    /// Its rank 0 takes the process down.
    KillsItsRank,
}

/// What may rightly fail a call that has done nothing wrong.
#[derive(Clone, Copy, Default)]
pub(super) struct Excuses {
    pub(super) has_unfit_node: bool,
    pub(super) merges_lose_gpus: bool,
    pub(super) a_launch_has_failed: bool,
}

pub(super) struct PlannedCall {
    pub(super) handle: CallHandle,
    pub(super) behaviour: Behaviour,
    pub(super) options: Arc<Options>,
    pub(super) inputs: Vec<CallHandle>,
    /// Its value, if it succeeds.
    sum: u64,
    is_cancelled: bool,
    pub(super) is_in_sweep: bool,
    /// How many worlds it has taken down.
    pub(super) kills: u32,
    /// How many worlds were lost for a rank that it was out on, or for no known rank.
    pub(super) suspicions: u32,
}

impl PlannedCall {
    pub(super) fn draw(
        handle: CallHandle,
        module: Loading,
        earlier: &[Self],
        shared: &mut HashMap<u64, Shared>,
        cluster: &Cluster,
        random: &mut Rng,
    ) -> (Self, Call) {
        let mut options = draw_options(cluster, random);
        let behaviour = match random.u32(..60) {
            0..4 => Behaviour::Fails,
            4..10 if options.ranks() > 1 => Behaviour::Deadlocks,
            10 | 11 => Behaviour::Loops,
            12 => Behaviour::KillsItsRank,
            _ => Behaviour::Succeeds,
        };
        if behaviour == Behaviour::Loops {
            options.sandbox_mut().timeout = Some(Duration::from_millis(random.u64(1..100)));
        }
        // Only calls that succeed share their numbers, and so their keys in the cache.
        let number =
            if behaviour == Behaviour::Succeeds { random.u64(..4) } else { 4 + handle.id() };
        // A call that holds a sweep's result would keep that in the backlog.
        let recent = earlier.iter().rev().take(8).filter(|call| !call.is_in_sweep);
        let recent: Vec<_> = recent.collect();
        let count = if random.u32(..3) == 0 { random.usize(1..=3) } else { 0 };
        let inputs: Vec<_> = (0..count).filter_map(|_| random.choice(&recent)).collect();
        let planned = Self {
            handle,
            behaviour,
            options: Arc::new(options),
            sum: number + inputs.iter().map(|input| input.sum).sum::<u64>(),
            inputs: inputs.iter().map(|input| input.handle.clone()).collect(),
            is_cancelled: false,
            is_in_sweep: false,
            kills: 0,
            suspicions: 0,
        };
        let is_shared = planned.inputs.is_empty() && number < 4 && random.u32(..6) == 0;
        let terms = match is_shared {
            true => Terms::Shared(shared.entry(number).or_insert_with(|| share_padded(number))),
            false => Terms::Own(number, &planned.inputs),
        };
        let call = planned.call(terms, module);
        (planned, call)
    }

    fn call(&self, terms: Terms, module: Loading) -> Call {
        let (arguments, inputs) = inputs::collect(|| CopiedArguments::of(&(terms,)).unwrap());
        let call = DeferredCall {
            module,
            name: "sum".into(),
            arguments,
            inputs,
            options: self.options.clone(),
            expected: Expected::one::<u64>(),
            trial: None,
        };
        match call.encode().filter(|_| call.inputs.is_empty()) {
            Some(encoded) => Call::Encoded(encoded.unwrap()),
            None => Call::Deferred(Arc::new(call)),
        }
    }

    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        self.handle.cancel();
    }

    /// Checks the result of a call that has ended, and says what kind it is.
    pub(super) fn check_result(&self, excuses: Excuses) -> &'static str {
        let id = self.handle.id();
        let retries = self.options.retries();
        // One more, since a loss is not charged to a call that had company on its rank.
        assert!(self.kills <= retries + 2, "call {id} took down {} worlds", self.kills);
        let error = match self.handle.result().expect("every call has ended") {
            Ok(value) => {
                assert_eq!((self.behaviour, value.decode()), (Behaviour::Succeeds, Ok(self.sum)));
                return match self.handle.report().unwrap().attempts {
                    0 if self.handle.is_cache_hit() && self.options.cache.is_some() => {
                        "a cache hit"
                    }
                    0 => panic!("call {id} has a value without running"),
                    1 => "a value",
                    _ => "a value after a retry",
                };
            }
            Err(error) => error,
        };
        let is_deserved = match error {
            Error::Cancelled => self.is_cancelled,
            Error::Comm { .. } => self.behaviour == Behaviour::Deadlocks,
            Error::Timeout { .. } => self.behaviour == Behaviour::Loops,
            Error::Task { rank, .. } => {
                let last = self.options.ranks() - 1;
                self.behaviour == Behaviour::Fails && rank.unwrap_or(0) == last
            }
            Error::WorkerLost { .. } if self.suspicions > retries => true,
            Error::WorkerLost { .. } if excuses.a_launch_has_failed => return "a pool too small",
            Error::Dependency { .. } => {
                self.inputs.iter().any(|input| matches!(input.result(), Some(Err(_))))
            }
            Error::BadInput { .. } if excuses.has_unfit_node => return "a refusal",
            Error::BadInput { .. } if excuses.merges_lose_gpus && self.options.gpus > 0 => {
                return "a merged world short of GPUs";
            }
            _ => false,
        };
        assert!(is_deserved, "call {id}, which {:?}, ended with: {error}", self.behaviour);
        error.kind()
    }
}

/// The list that a call adds up.
enum Terms<'a> {
    Own(u64, &'a [CallHandle]),
    Shared(&'a Shared),
}

impl Serialize for Terms<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (number, inputs) = match self {
            Self::Own(number, inputs) => (number, inputs),
            Self::Shared(list) => return list.serialize(serializer),
        };
        let mut list = serializer.serialize_seq(None)?;
        inputs.iter().try_for_each(|input| list.serialize_element(input))?;
        list.serialize_element(number).and_then(|()| list.end())
    }
}

/// A list that adds up to `number`, and is too long to be copied into each call.
fn share_padded(number: u64) -> Shared {
    // Ten bytes each, and an even count of them wraps around to nothing.
    share(&[&[1 << 63; 2000][..], &[number]].concat())
}

/// Options that the cluster can serve.
fn draw_options(cluster: &Cluster, random: &mut Rng) -> Options {
    loop {
        let options = Options {
            ranks: Some(match random.u32(..8) {
                0 => random.u32(1..=cluster.size()),
                1 => cluster.size(),
                _ => 1,
            }),
            gpus: if random.u32(..4) == 0 { random.u32(1..5) } else { 0 },
            retries: Some(random.u32(..3)),
            cache: (random.u32(..4) == 0).then(|| "cache".into()),
            ..Options::default()
        };
        if cluster.layout.admit(Needs::new(options.ranks(), options.gpus)).is_ok() {
            return options;
        }
    }
}
