//! The modules that a rank has been sent, and the bundles' data that it holds for its node.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wasmpi_abi::CALL_PREFIX;

use super::link::{Link, Wait};
use crate::module::bundle::{Bundle, Unpacked};
use crate::sandbox::{LoadError, Program, Sandbox};
use crate::task::{Digest, Fault, Lack};
use crate::value::Schema;
use crate::wire::protocol::{DataFolder, Load, ToDriver};

pub(super) struct HeldModule {
    /// Until it is compiled.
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
        let (has_data, compiled, data) = (load.has_data, OnceLock::new(), OnceLock::new());
        Self { source: Mutex::new(Some((load, wasm))), compiled, has_data, data }
    }

    pub(super) fn awaits_data(&self) -> bool {
        self.has_data && self.data.get().is_none()
    }

    /// If its task is stopped meanwhile, or the compiler dies, the next one starts again.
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

#[derive(Default)]
pub(super) struct HeldData(FxHashMap<Digest, Arc<OnceLock<Unpacked>>>);

impl HeldData {
    /// On a thread of its own, so that heartbeats and cancellations go on meanwhile.
    pub(super) fn unpack(&mut self, digest: Digest, bundle: Bytes, link: &Arc<Link>) {
        let (held, own_link) = (self.0.entry(digest).or_default().clone(), link.clone());
        let unpack = move || {
            let unpacked =
                Bundle::read(&bundle).and_then(|(bundle, _)| Unpacked::new(&bundle.data));
            let folder = unpacked.map(|unpacked| held.get_or_init(|| unpacked).path().into());
            drop(held);
            own_link.send(&ToDriver::Unpacked(digest, folder), &Bytes::new());
            own_link.flush(Wait::Yes);
        };
        if let Err(error) = std::thread::Builder::new().name("wasmpi-unpack".into()).spawn(unpack) {
            let refusal = Err(format!("cannot start a thread: {error}"));
            link.send(&ToDriver::Unpacked(digest, refusal), &Bytes::new());
        }
    }

    pub(super) fn discard(&mut self, digest: Digest) {
        if let Some(held) = self.0.remove(&digest) {
            let _ = std::thread::Builder::new().spawn(move || drop(held));
        }
    }
}
