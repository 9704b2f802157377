//! A submitted task, as the driver holds it.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::{Promise, Slot};
use crate::cache;
use crate::error::{Error, Result, bad_input, failed_dependency};
use crate::module::{Loading, Module};
use crate::scheduler::Needs;
use crate::task::Digest;
use crate::task::options::Options;
use crate::text::units::KIB;
use crate::value::{FutureValue, Schema, encode_arguments, path_of_failed_input};

/// Larger arguments are not sent to a rank that might give them back.
const BULKY_BYTES: usize = 64 * KIB;

pub(crate) struct Job {
    pub(crate) promise: Promise,

    pub(crate) work: Work,
    /// What to store its result under, once its cache has been asked.
    pub(crate) key: Option<Box<Digest>>,
}

impl Job {
    pub(super) fn encoded(&self) -> Option<&EncodedCall> {
        match &self.work {
            Work::Encoded(call) => Some(call),
            Work::Deferred(_) => None,
        }
    }
}

pub(crate) enum Work {
    Encoded(EncodedCall),
    Deferred(Box<DeferredCall>),
}

/// What the caller expects back.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    /// Every rank's value, and not only rank 0's.
    pub(crate) gather: bool,
    /// Says whether the caller's type can hold what a task returns.
    pub(crate) check: fn(&Schema) -> Result<(), String>,
}

/// A call whose arguments have been checked against the signature and encoded.
#[derive(Clone)]
pub(crate) struct EncodedCall {
    pub(crate) module: Module,
    /// With the bundle's defaults.
    pub(crate) options: Arc<Options>,
    pub(crate) task: u32,
    pub(crate) gather: bool,
    pub(crate) arguments: Bytes,
}

impl EncodedCall {
    pub(crate) fn new(
        module: &Module,
        name: &str,
        arguments: &impl Serialize,
        inputs: &[FutureValue],
        options: &Arc<Options>,
        expected: Expected,
    ) -> Result<Self> {
        let task = module.package().find(name)?;
        let schema = &module.tasks()[task];
        let arguments = encode_arguments(schema, arguments, inputs).map_err(bad_input)?;
        (expected.check)(schema).map_err(bad_input)?;
        Ok(Self {
            module: module.clone(),
            options: module.package().complete(options)?,
            task: task as u32,
            gather: expected.gather,
            arguments: arguments.into(),
        })
    }

    /// The signature that its future's value follows.
    pub(crate) fn schema(&self) -> &Arc<Schema> {
        let schema = &self.module.tasks()[self.task as usize];
        if self.gather { schema.gathered() } else { schema }
    }

    pub(super) fn needs(&self) -> Needs {
        let needs_idle_rank = self.arguments.len() > BULKY_BYTES;
        Needs { ranks: self.options.ranks(), gpus: self.options.reserved_gpus(), needs_idle_rank }
    }

    pub(super) fn key(&self) -> Digest {
        cache::key(self.module.digest(), self.schema(), &self.arguments, self.gather, &self.options)
    }
}

/// A call that was submitted before its signature or its inputs were there, with a copy of its
/// arguments.
pub(crate) struct DeferredCall {
    pub(crate) module: Loading,
    pub(crate) name: String,
    pub(crate) arguments: serde_content::Value<'static>,
    pub(crate) inputs: Vec<Arc<Slot>>,
    pub(crate) options: Arc<Options>,
    pub(crate) expected: Expected,
}

impl DeferredCall {
    /// None while the module is loading. While inputs are pending it only checks.
    pub(crate) fn encode(&self) -> Option<Result<EncodedCall>> {
        Some(self.module.get()?.and_then(|module| {
            let Some((position, error)) = self.failed_input() else {
                let inputs: Vec<_> = self.inputs.iter().map(|slot| slot.as_input()).collect();
                return EncodedCall::new(
                    module,
                    &self.name,
                    &self.arguments,
                    &inputs,
                    &self.options,
                    self.expected,
                );
            };
            let schema = &module.tasks()[module.package().find(&self.name)?];
            let path = path_of_failed_input(schema, &self.arguments, self.inputs.len(), position);
            let task =
                self.inputs[position].schema().map(|schema| format!(" (task `{}`)", schema.name()));
            let input = format!("`{}`{}", path.map_err(bad_input)?, task.unwrap_or_default());
            Err(failed_dependency(input, error))
        }))
    }

    /// The first input that has failed, and its position.
    pub(super) fn failed_input(&self) -> Option<(usize, &Error)> {
        self.inputs
            .iter()
            .enumerate()
            .find_map(|(position, slot)| Some((position, slot.result()?.as_ref().err()?)))
    }
}
