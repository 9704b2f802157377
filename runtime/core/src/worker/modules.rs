//! The modules that a rank has been sent.

use std::sync::OnceLock;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmpi_abi::CALL_PREFIX;

use crate::sandbox::{LoadError, Program, Sandbox};
use crate::task::{Fault, Lack};
use crate::value::Schema;
use crate::wire::protocol::{DataFolder, Load};

pub(super) struct HeldModule {
    /// The module as it was sent, until it is compiled.
    source: Mutex<Option<(Load, Bytes)>>,
    compiled: OnceLock<Result<Compiled, String>>,
    has_data: bool,
    pub(super) data: OnceLock<DataFolder>,
}

pub(super) struct Compiled {
    pub(super) program: Program,
    pub(super) tasks: Vec<Schema>,
}

impl HeldModule {
    pub(super) fn new(load: Load, wasm: Bytes) -> Self {
        Self {
            has_data: load.has_data,
            source: Mutex::new(Some((load, wasm))),
            compiled: OnceLock::new(),
            data: OnceLock::new(),
        }
    }

    pub(super) fn awaits_data(&self) -> bool {
        self.has_data && self.data.get().is_none()
    }

    /// Compiles the module on first use. If that task is stopped meanwhile, or the compiler dies,
    /// the next task starts again.
    pub(super) fn compiled(&self, sandbox: &Sandbox) -> Result<&Compiled, Fault> {
        if self.compiled.get().is_none() {
            let mut source = self.source.lock();
            let (load, wasm) = source.as_ref().expect("it is kept until it is compiled");
            let compiled = match Compiled::new(sandbox, load, wasm) {
                Ok(compiled) => Ok(compiled),
                Err(error) => {
                    sandbox.stop().check()?;
                    match error {
                        LoadError::Refused(why) => Err(why),
                        died => return Err(Fault::Unfit(Lack::Compiler, died.into())),
                    }
                }
            };
            self.compiled.get_or_init(|| compiled);
            *source = None;
        }
        self.compiled.wait().as_ref().map_err(|why| Fault::BadInput(why.into()))
    }
}

impl Compiled {
    fn new(sandbox: &Sandbox, load: &Load, wasm: &[u8]) -> Result<Self, LoadError> {
        let entries = load.tasks.iter().map(|task| format!("{CALL_PREFIX}{}", task.name));
        let program = sandbox.load(wasm, load.code, entries)?;
        let tasks = load.tasks.iter().cloned().map(Schema::new).collect::<Result<_, _>>()?;
        Ok(Self { program, tasks })
    }
}
