//! A submitted task, as the driver holds it.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::Promise;
use crate::error::{Error, Result};
use crate::module::{Loading, Module};
use crate::protocol::Terms;
use crate::value::{Schema, encode_arguments};

pub(crate) struct Job {
    pub(crate) promise: Promise,
    pub(crate) options: Options,
    pub(crate) work: Work,
}

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) gpus: u32,
    pub(crate) terms: Arc<Terms>,
}

pub(crate) enum Work {
    Bound(Bound),
    Unbound(Box<Unbound>),
}

/// Says whether the caller's result type can hold what a task returns.
pub(crate) type ResultCheck = fn(&Schema) -> Result<(), String>;

/// A call whose arguments have been checked against the signature and encoded.
pub(crate) struct Bound {
    pub(crate) module: Module,
    pub(crate) task: u32,
    pub(crate) arguments: Bytes,
}

impl Bound {
    pub(crate) fn new(
        module: &Module,
        name: &str,
        arguments: &impl Serialize,
        check: ResultCheck,
    ) -> Result<Self> {
        let task = module.find(name)?;
        let schema = &module.tasks()[task];
        let arguments = encode_arguments(schema, arguments).map_err(Error::bad_input)?;
        check(schema).map_err(Error::bad_input)?;
        Ok(Self { module: module.clone(), task: task as u32, arguments: arguments.into() })
    }

    pub(super) fn schema(&self) -> &Arc<Schema> {
        &self.module.tasks()[self.task as usize]
    }
}

/// A call that was submitted before its signature was known, with a copy of its arguments.
pub(crate) struct Unbound {
    pub(crate) module: Loading,
    pub(crate) name: String,
    pub(crate) arguments: serde_content::Value<'static>,
    pub(crate) check: ResultCheck,
}

impl Unbound {
    /// None while the module is loading.
    pub(super) fn bind(&self) -> Option<Result<Bound>> {
        let module = self.module.get()?.clone();
        Some(module.and_then(|module| Bound::new(&module, &self.name, &self.arguments, self.check)))
    }
}
