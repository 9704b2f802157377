//! Modules and bundles as they are read from their files.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmpi_abi::SIGNATURE_SECTION;

use super::bundle::{Bundle, Data, Manifest, Unpacked};
use super::contents::Contents;
use super::{COMMAND_TASK, command_task, delegated, files, linking};
use crate::error::{Error, Result, bad_input};
use crate::task::Digest;
use crate::task::options::Options;
use crate::text::message::{Message, message};
use crate::text::notice;
use crate::value::Schema;

/// A `.wasm` file or a bundle that has been checked, but whose `#[init]` has not run.
pub struct Package {
    /// The whole file.
    pub file: Bytes,
    /// The digest of the whole file.
    pub digest: Digest,
    pub(crate) code: Code,
    /// A bundle's options. A plain module has none.
    pub manifest: Option<Manifest>,
    /// A bundle's files. A plain module has none.
    pub data: Data,
    /// Its tasks' signatures, in order of name.
    pub tasks: Vec<Arc<Schema>>,
    /// The position among them of the one that stands for the plain command.
    pub command: Option<u32>,
    /// What the module imports, as `module.name`.
    pub imports: Vec<String>,
    /// Whether the module has an `#[init]`.
    pub has_init: bool,
    /// Whether the module is a plain WASI command.
    pub is_command: bool,
    /// The tasks whose signatures had to be asked for.
    described: Vec<String>,
    /// The options that were last completed, and the outcome, so that the calls of a sweep share
    /// one set.
    last_completed: Mutex<Option<(Arc<Options>, Arc<Options>)>>,
}

#[derive(Clone)]
pub(crate) struct Code {
    pub(crate) wasm: Bytes,
    pub(crate) digest: Digest,
}

impl Code {
    pub(super) fn new(wasm: Bytes) -> Self {
        Self { digest: Digest::of(&[&wasm]), wasm }
    }
}

impl Package {
    /// Reads and checks a file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::check(files::read(path)?).map_err(|why| refuse(path, why))
    }

    /// Checks a file that is in memory, and learns its tasks' signatures.
    pub fn check(file: Bytes) -> Result<Self, Message> {
        let (code, digest, manifest, data) = if Bundle::is_one(&file) {
            let (Bundle { manifest, wasm, data }, digest) = Bundle::read(&file)?;
            (Code::new(wasm), digest, Some(manifest), data)
        } else {
            let code = Code::new(file.clone());
            (code.clone(), code.digest, None, Data::new())
        };
        let Contents {
            mut tasks,
            undescribed: described,
            imports,
            has_init,
            is_command,
            signature_room,
        } = Contents::read(&code.wasm)?;
        tasks.extend(delegated::describe(&code, &described, signature_room)?);
        for warning in linking::warnings(&code.wasm) {
            notice::give(format_args!("{warning}"));
        }
        let is_main = |task: &Schema| task.name() == COMMAND_TASK;
        let adds_command = is_command && !has_init && !tasks.iter().any(is_main);
        tasks.extend(adds_command.then(command_task::schema));
        tasks.sort_by(|a, b| a.name().cmp(b.name()));
        let command = tasks.iter().position(is_main).filter(|_| adds_command).map(|at| at as u32);
        let tasks = tasks.into_iter().map(Arc::new).collect();
        Ok(Self {
            file,
            digest,
            code,
            manifest,
            data,
            tasks,
            command,
            imports,
            has_init,
            is_command,
            described,
            last_completed: Mutex::default(),
        })
    }

    pub(super) fn require_tasks(&self) -> Result<(), String> {
        let why = "the module has no tasks: a plain WASI command cannot have an #[init]";
        if self.tasks.is_empty() { Err(why.into()) } else { Ok(()) }
    }

    /// The tasks that the module itself defines.
    pub fn own_tasks(&self) -> impl Iterator<Item = &Arc<Schema>> {
        (0..).zip(&self.tasks).filter(|(at, _)| Some(*at) != self.command).map(|(_, task)| task)
    }

    /// The signature of the task with this name.
    pub fn task(&self, name: &str) -> Result<Arc<Schema>> {
        Ok(self.tasks[self.find(name)?].clone())
    }

    /// The position in `tasks` of the one with this name.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.require_tasks().map_err(bad_input)?;
        self.tasks.binary_search_by(|task| task.name().cmp(name)).map_err(|_| {
            let known: Vec<_> = self.tasks.iter().map(|task| task.name()).collect();
            bad_input(format_args!("the module has no task `{name}`; it has {}", known.join(", ")))
        })
    }

    /// The options that a call really has, given these.
    pub(crate) fn complete(&self, options: &Arc<Options>) -> Result<Arc<Options>> {
        let Some(manifest) = &self.manifest else { return Ok(options.clone()) };
        let mut last = self.last_completed.lock();
        if let Some((_, completed)) = last.as_ref().filter(|(given, _)| Arc::ptr_eq(given, options))
        {
            return Ok(completed.clone());
        }
        let completed = manifest.complete(options, !self.data.is_empty()).map_err(bad_input)?;
        Ok(last.insert((options.clone(), Arc::new(completed))).1.clone())
    }

    /// A copy of the data for a guest in this process, if there is any.
    pub(crate) fn unpack(&self) -> Result<Option<Unpacked>, String> {
        (!self.data.is_empty()).then(|| Unpacked::new(&self.data)).transpose()
    }

    /// The module with every signature in a custom section, so that checking it runs nothing.
    pub fn stamped(&self) -> Vec<u8> {
        let mut wasm = self.code.wasm.to_vec();
        let was_described = |task: &&Arc<Schema>| self.described.iter().any(|n| n == task.name());
        for task in self.tasks.iter().filter(was_described) {
            let data =
                postcard::to_stdvec(task.signature()).expect("a signature serialises").into();
            let section = wasm_encoder::CustomSection { name: SIGNATURE_SECTION.into(), data };
            wasm_encoder::Section::append_to(&section, &mut wasm);
        }
        wasm
    }
}

/// The error for what is wrong with the module at `path`.
pub fn refuse(path: &Path, why: Message) -> Error {
    bad_input(message![path.display(), ": ", why])
}
