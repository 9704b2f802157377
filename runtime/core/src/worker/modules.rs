//! A module's code on a rank, before and after it is compiled.

use std::sync::OnceLock;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmpi_abi::CALL_PREFIX;

use crate::os::allocator;
use crate::sandbox::{COMMAND_EXPORT, LoadError, NodeCode, Program, Sandbox};
use crate::task::{Fault, Lack};
use crate::value::Schema;
use crate::wire::protocol::Load;

pub(super) enum Source {
    OnNode(NodeCode),
    /// The WebAssembly, for a rank that cannot open what its node has.
    Own(Bytes),
}

pub(crate) struct HeldCode {
    /// What it is made from, until it is compiled.
    source: Mutex<Option<Source>>,
    compiled: OnceLock<Result<Compiled, String>>,
}

pub(super) struct Compiled {
    pub(super) program: Program,
    pub(super) tasks: Vec<Schema>,
    /// The position of the task that stands for a plain command.
    pub(super) command: Option<u32>,
}

impl HeldCode {
    pub(super) fn new(source: Source) -> Box<Self> {
        Box::new(Self { source: Mutex::new(Some(source)), compiled: OnceLock::new() })
    }

    /// Compiles the module on first use. If that task is stopped meanwhile, or the compiler dies,
    /// the next task starts again.
    pub(super) fn compiled(&self, sandbox: &Sandbox, load: &Load) -> Result<&Compiled, Fault> {
        if self.compiled.get().is_none() {
            let mut source = self.source.lock();
            let kept = source.as_ref().expect("it is kept until it is compiled");
            let compiled = match Compiled::new(sandbox, load, kept) {
                Ok(compiled) => Ok(compiled),
                Err(error) => {
                    sandbox.stop().check()?;
                    match error {
                        LoadError::Refused(why) => Err(why),
                        mishap => return Err(Fault::Unfit(Lack::Compiler, mishap.into())),
                    }
                }
            };
            self.compiled.get_or_init(|| compiled);
            *source = None;
            allocator::give_back();
        }
        self.compiled.wait().as_ref().map_err(|why| Fault::BadInput(why.into()))
    }
}

impl Compiled {
    fn new(sandbox: &Sandbox, load: &Load, source: &Source) -> Result<Self, LoadError> {
        let entries = (0..).zip(&load.tasks).map(|(at, task)| match Some(at) == load.command {
            true => COMMAND_EXPORT.into(),
            false => format!("{CALL_PREFIX}{}", task.name),
        });
        let program = match source {
            Source::OnNode(on_node) => sandbox.load_from_node(on_node, load.code, entries),
            Source::Own(wasm) => sandbox.load(wasm, load.code, entries),
        }?;
        let tasks = load.tasks.iter().cloned().map(Schema::new).collect::<Result<_, _>>()?;
        Ok(Self { program, tasks, command: load.command })
    }
}
