//! What can be learned of a module without running it.

use std::collections::BTreeSet;

use wasmparser::types::{EntityType, TypesRef};
use wasmparser::{DataKind, DataSectionReader, Parser, Payload, ValType, Validator};
use wasmpi_abi::{CALL_PREFIX, IMPORT_MODULE, INIT_EXPORT, SIGNATURE_SECTION};

use super::linking::address;
use crate::sandbox::{COMMAND_EXPORT, FEATURES, WASI_MODULE};
use crate::task::limits;
use crate::text::units;
use crate::value::Schema;

pub(super) struct Contents {
    /// The tasks whose signatures are in custom sections.
    pub(super) tasks: Vec<Schema>,
    /// The names of the tasks whose signatures are not.
    pub(super) undescribed: Vec<String>,
    /// What the module imports, as `module.name`.
    pub(super) imports: Vec<String>,
    pub(super) has_init: bool,
    /// Whether it is a plain WASI program.
    pub(super) is_command: bool,
    /// How many bytes the other signatures may take.
    pub(super) signature_room: usize,
}

impl Contents {
    pub(super) fn read(wasm: &[u8]) -> Result<Self, String> {
        if Parser::is_component(wasm) {
            return Err(
                "this is a WebAssembly component, and wasmpi runs core modules: build for \
                        wasm32-wasip1, as `wasmpi build` does"
                    .into(),
            );
        }
        if !Parser::is_core_wasm(wasm) {
            return Err(
                "this is not a WebAssembly module or a bundle: make one with `wasmpi build`, or from C with `wasmpi cc`".into(),
            );
        }
        if wasm.len() > limits::MODULE_BYTES {
            return Err(too_large());
        }
        let invalid =
            |error| format!("the module is damaged, or uses a feature that wasmpi lacks: {error}");
        let types = Validator::new_with_features(FEATURES).validate_all(wasm).map_err(invalid)?;
        let imports = imports(types.as_ref())?;
        let mut undescribed = task_names(types.as_ref())?;
        let has_init = has_procedure(types.as_ref(), INIT_EXPORT)?;
        let is_command = has_procedure(types.as_ref(), COMMAND_EXPORT)?;
        if undescribed.is_empty() && !is_command {
            return Err(
                "the module has no tasks: mark a function with #[wasmpi_guest::task]".into()
            );
        }

        let mut tasks = Vec::new();
        let mut room = limits::SIGNATURES_BYTES;
        for payload in Parser::new(0).parse_all(wasm) {
            let section = match payload.map_err(invalid)? {
                Payload::CustomSection(section) => section,
                Payload::DataSection(segments) => {
                    check_gaps(segments)?;
                    continue;
                }
                _ => continue,
            };
            if section.name() == SIGNATURE_SECTION {
                let task = Schema::decode(section.data(), &mut room)
                    .map_err(|why| format!("a signature cannot be read: {why}"))?;
                if !undescribed.remove(task.name()) {
                    let name = task.name();
                    return Err(format!(
                        "`{name}` has two signatures, or no export `{CALL_PREFIX}{name}`"
                    ));
                }
                tasks.push(task);
            }
        }
        Ok(Self {
            tasks,
            undescribed: undescribed.into_iter().collect(),
            imports,
            has_init,
            is_command,
            signature_room: room,
        })
    }
}

fn check_gaps(segments: DataSectionReader) -> Result<(), String> {
    let mut first = usize::MAX;
    let mut end = 0;
    let mut filled = 0;
    for segment in segments.into_iter().flatten() {
        if let DataKind::Active { offset_expr, .. } = segment.kind
            && let Some(start) = address(&offset_expr)
        {
            let len = segment.data.len();
            (first, end, filled) = (first.min(start), end.max(start + len), filled + len);
        }
    }
    if end.saturating_sub(first).saturating_sub(filled) > limits::DATA_GAP_BYTES {
        let limit = units::size(limits::DATA_GAP_BYTES);
        return Err(format!("a module's data segments may have at most {limit} between them"));
    }
    Ok(())
}

fn too_large() -> String {
    format!("a module may be at most {}", units::size(limits::MODULE_BYTES))
}

fn imports(types: TypesRef) -> Result<Vec<String>, String> {
    let check = |(module, name, ty): (&str, &str, EntityType)| {
        check_version(module)?;
        if ![IMPORT_MODULE, WASI_MODULE].contains(&module) || !matches!(ty, EntityType::Func(_)) {
            return Err(format!(
                "unknown import `{module}.{name}`: a module may import only functions of \
                 {IMPORT_MODULE} and {WASI_MODULE}. Link in the library that defines it"
            ));
        }
        Ok(format!("{module}.{name}"))
    };
    types.core_imports().into_iter().flatten().map(check).collect()
}

fn task_names(types: TypesRef) -> Result<BTreeSet<String>, String> {
    let mut names = BTreeSet::new();
    let mut has_memory = false;
    for (export, ty) in types.core_exports().into_iter().flatten() {
        check_version(export)?;
        has_memory |= export == "memory" && matches!(ty, EntityType::Memory(_));
        let Some(name) = export.strip_prefix(CALL_PREFIX) else { continue };
        if !takes_only(types, ty, &[ValType::I32]) {
            return Err(format!(
                "the export `{export}` must be a function from one i32 to nothing"
            ));
        }
        names.insert(name.to_owned());
    }
    if !has_memory && (!names.is_empty() || has_procedure(types, COMMAND_EXPORT)?) {
        return Err("the module must export its memory as `memory`".into());
    }
    Ok(names)
}

fn has_procedure(types: TypesRef, name: &str) -> Result<bool, String> {
    match types.core_exports().into_iter().flatten().find(|(export, _)| *export == name) {
        Some((_, ty)) if !takes_only(types, ty, &[]) => {
            Err(format!("the export `{name}` must be a function without parameters or results"))
        }
        found => Ok(found.is_some()),
    }
}

fn takes_only(types: TypesRef, ty: EntityType, params: &[ValType]) -> bool {
    matches!(ty, EntityType::Func(id) if {
        let function = types[id].unwrap_func();
        function.params() == params && function.results().is_empty()
    })
}

/// Refuses a name from another version of the guest ABI. Each starts with `wasmpi_v` and its
/// version.
fn check_version(name: &str) -> Result<(), String> {
    let version =
        name.strip_prefix("wasmpi_v").and_then(|rest| rest.split('_').next()?.parse().ok());
    match version {
        None | Some(1u32) => Ok(()),
        Some(version) => Err(format!(
            "the module is built for guest ABI version {version}, and this wasmpi has version 1: \
             upgrade wasmpi, or rebuild with its wasmpi-guest"
        )),
    }
}
