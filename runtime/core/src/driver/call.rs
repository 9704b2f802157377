//! A call before it is submitted: its task, its options and its arguments.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::CallHandle;
use crate::cache;
use crate::error::{Error, Result, bad_input, failed_dependency};
use crate::module::command_task::WRITING_SCHEMA;
use crate::module::{LoadedModule, Loading};
use crate::scheduler::Needs;
use crate::task::options::Options;
use crate::task::{Arguments, Digest};
use crate::text::units::KIB;
use crate::value::{
    CopiedArguments, FutureValue, Schema, check_result_type, encode_arguments, path_of_failed_input,
};

/// The size above which arguments are not sent to a rank that might give them back, nor encoded on
/// the driver's thread.
const BULKY_BYTES: usize = 64 * KIB;

/// What a caller expects back from a call.
#[derive(Clone, Copy)]
pub struct Expected {
    /// True for a list of every rank's value, false for rank 0's value.
    gather: bool,
    /// Says whether the caller's type can hold what one rank returns.
    check: fn(&Schema) -> Result<(), String>,
}

impl Expected {
    /// A `T` from rank 0.
    pub fn one<T: DeserializeOwned>() -> Self {
        Self { gather: false, check: check_result_type::<T> }
    }

    /// A `T` from every rank.
    pub fn gathered<T: DeserializeOwned>() -> Self {
        Self { gather: true, check: check_result_type::<T> }
    }

    /// Whatever rank 0 returns, or with `gather` whatever every rank does.
    pub fn anything(gather: bool) -> Self {
        Self { gather, check: |_| Ok(()) }
    }
}

/// A task that has been found and whose options have been checked, ready for any number of calls.
#[derive(Clone)]
pub struct PreparedTask {
    pub(super) module: LoadedModule,
    /// The task's position among the module's.
    pub(super) position: u32,
    /// The caller's options, completed with the bundle's defaults.
    pub(super) options: Arc<Options>,
    pub(super) gather: bool,
}

impl PreparedTask {
    pub(super) fn new(
        module: &LoadedModule,
        position: usize,
        options: &Arc<Options>,
        expected: Expected,
    ) -> Result<Self> {
        (expected.check)(&module.tasks()[position]).map_err(bad_input)?;
        if options.sandbox.fails_on_nan && module.package().command == Some(position as u32) {
            return Err(bad_input(
                "a plain command's result is text, in which NaN cannot be found",
            ));
        }
        Ok(Self {
            module: module.clone(),
            position: position as u32,
            options: module.package().complete(options)?,
            gather: expected.gather,
        })
    }

    /// The options that its calls run with.
    pub fn options(&self) -> &Arc<Options> {
        &self.options
    }

    /// The signature that its calls' values follow, in which a gathered result is a list.
    pub fn schema(&self) -> &Arc<Schema> {
        let schema = match self.options.stdout_file() {
            Some(_) => &WRITING_SCHEMA,
            None => &self.module.tasks()[self.position as usize],
        };
        if self.gather { schema.gathered() } else { schema }
    }

    /// The same task with other options, which [`options`](Self::options) gave and which take as
    /// much of the pool.
    pub fn with_options(&self, options: Options) -> Self {
        Self { options: Arc::new(options), ..self.clone() }
    }

    /// A call with arguments that [`encode_arguments`] has made for this task.
    pub fn with_encoded(self, arguments: Arguments) -> Call {
        Call::Encoded(EncodedCall { task: self, arguments })
    }
}

/// A task with its arguments.
pub enum Call {
    /// A call that can be sent to ranks as it is.
    Encoded(EncodedCall),
    /// A call that the driver will encode later.
    Deferred(Arc<DeferredCall>),
}

impl Call {
    /// The memory that its encoded arguments take, without the values of pending inputs. It is
    /// unknown while the module is loading.
    pub fn argument_bytes(&self) -> Option<usize> {
        match self {
            Self::Encoded(call) => Some(call.arguments.added_bytes()),
            Self::Deferred(call) => call.trial.as_ref().map(|trial| trial.argument_bytes),
        }
    }

    /// The task that it calls. It is unknown while the module is loading.
    pub(super) fn task(&self) -> Option<&PreparedTask> {
        match self {
            Self::Encoded(call) => Some(&call.task),
            Self::Deferred(call) => call.trial.as_ref().map(|trial| &trial.task),
        }
    }
}

/// A call whose arguments have been checked against the signature and encoded.
#[derive(Clone)]
pub struct EncodedCall {
    pub(super) task: PreparedTask,
    pub(super) arguments: Arguments,
}

impl EncodedCall {
    /// Finds a task and encodes arguments for it. `inputs` are the values of the calls among them.
    pub(super) fn new(
        module: &LoadedModule,
        name: &str,
        options: &Arc<Options>,
        expected: Expected,
        arguments: &impl Serialize,
        inputs: &[FutureValue],
    ) -> Result<Self> {
        let position = module.package().find(name)?;
        let schema = &module.tasks()[position];
        let arguments = encode_arguments(schema, arguments, inputs).map_err(bad_input)?;
        Ok(Self { task: PreparedTask::new(module, position, options, expected)?, arguments })
    }

    pub(super) fn needs(&self) -> Needs {
        let options = &self.task.options;
        let needs_idle_rank = self.arguments.own.len() > BULKY_BYTES;
        Needs {
            ranks: options.ranks(),
            gpus: options.reserved_gpus(),
            needs_idle_rank,
            runs_once: options.console.is_some(),
        }
    }

    /// The key of its result, if it were a call of the module with this digest.
    pub(super) fn cache_key(&self, module: Digest) -> Digest {
        let PreparedTask { options, gather, module: _, position: _ } = &self.task;
        cache::key(module, self.task.schema(), &self.arguments, *gather, options)
    }
}

/// A call that waits for its module or its inputs, with a copy of its arguments.
pub struct DeferredCall {
    pub(super) module: Loading,
    pub(super) name: String,
    pub(super) arguments: CopiedArguments,
    /// The calls whose values stand among its arguments.
    pub(super) inputs: Vec<CallHandle>,
    pub(super) options: Arc<Options>,
    pub(super) expected: Expected,
    pub(super) trial: Option<Trial>,
}

/// What was learnt by encoding a deferred call when it was made.
pub(super) struct Trial {
    pub(super) task: PreparedTask,
    pub(super) argument_bytes: usize,
}

impl DeferredCall {
    /// Encodes the call, or gives `None` while its module is loading. While inputs are pending,
    /// the outcome only shows whether their types fit.
    pub(super) fn encode(&self) -> Option<Result<EncodedCall>> {
        Some(self.module.get()?.and_then(|module| self.encode_for(module)))
    }

    /// Whether encoding it may take long.
    pub(super) fn is_bulky(&self) -> bool {
        let values = self.inputs.iter().filter_map(|input| input.result()?.as_ref().ok());
        let input_bytes: usize = values.map(|value| value.bytes.len()).sum();
        self.arguments.size.is_none_or(|own_bytes| own_bytes + input_bytes > BULKY_BYTES)
    }

    fn encode_for(&self, module: &LoadedModule) -> Result<EncodedCall> {
        let Some((position, error)) = self.failed_input() else {
            let inputs: Vec<_> = self.inputs.iter().map(CallHandle::as_input).collect();
            let Self { name, options, expected, arguments, .. } = self;
            return EncodedCall::new(module, name, options, *expected, arguments, &inputs);
        };
        let schema = &module.tasks()[module.package().find(&self.name)?];
        let path = path_of_failed_input(schema, &self.arguments, self.inputs.len(), position);
        let task =
            self.inputs[position].schema().map(|schema| format!(" (task `{}`)", schema.name()));
        let input = format!("`{}`{}", path.map_err(bad_input)?, task.unwrap_or_default());
        Err(failed_dependency(input, error))
    }

    /// The first input that has failed, and its position.
    pub(super) fn failed_input(&self) -> Option<(usize, &Error)> {
        let mut inputs = self.inputs.iter().enumerate();
        inputs.find_map(|(position, input)| Some((position, input.result()?.as_ref().err()?)))
    }
}
