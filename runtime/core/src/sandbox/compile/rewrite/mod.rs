//! What is changed in a module before it is compiled. Functions are only added, so no index moves.

mod bulk_ops;
pub(in crate::sandbox) mod intrinsics;
pub(in crate::sandbox) mod reset;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasm_encoder::{Encode, ExportKind, InstructionSink, RawSection, ValType};
use wasmparser::{
    BinaryReader, CodeSectionReader, FunctionBody, Operator, Parser, Payload, Validator,
};
use wasmtime::{Result, bail};

use crate::sandbox::FEATURES;
use bulk_ops::Bulk;
use intrinsics::Intrinsic;

/// The version of this rewrite. It is part of the code cache's key, so raise it with any change.
pub(in crate::sandbox) const VERSION: u32 = 4;

const FUNCTION_TYPE: u8 = 0x60;

/// Checks a module, and gives it as it is to be compiled.
pub(in crate::sandbox) fn rewrite(wasm: &[u8]) -> Result<Vec<u8>> {
    let types = Validator::new_with_features(FEATURES).validate_all(wasm)?;
    let first_type = types.as_ref().core_type_count_in_module();
    let rewriter = Rewriter::of(wasm)?;
    let bulk_ops = bulk_ops::functions(rewriter.first_added());
    let reset = reset::function(wasm)?;
    let added = bulk_ops.len() as u32 + u32::from(reset.is_some());

    let mut module = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        let original = &wasm[range.clone()];
        let mut data = Vec::new();
        match payload {
            Payload::TypeSection(_) => {
                extend_list(original, 2, &mut data)?;
                for parameters in [&[ValType::I32; 3][..], &[]] {
                    data.push(FUNCTION_TYPE);
                    parameters.encode(&mut data);
                    0u32.encode(&mut data);
                }
            }
            Payload::FunctionSection(_) => {
                extend_list(original, added, &mut data)?;
                bulk_ops.iter().for_each(|_| first_type.encode(&mut data));
                reset.iter().for_each(|_| (first_type + 1).encode(&mut data));
            }
            Payload::ExportSection(exports) => {
                if exports.into_iter().flatten().any(|export| export.name == reset::EXPORT) {
                    bail!("the export {:?} is wasmpi's own", reset::EXPORT);
                }
                extend_list(original, reset.is_some().into(), &mut data)?;
                if reset.is_some() {
                    reset::EXPORT.encode(&mut data);
                    ExportKind::Func.encode(&mut data);
                    (rewriter.first_added() + bulk_ops.len() as u32).encode(&mut data);
                }
            }
            Payload::CodeSectionStart { count, .. } => {
                (count + added).encode(&mut data);
                let bodies = CodeSectionReader::new(BinaryReader::new(original, range.start))?;
                for (position, body) in bodies.into_iter().enumerate() {
                    rewriter.body(wasm, position, &body?, |_, _| {})?.as_slice().encode(&mut data);
                }
                bulk_ops.iter().chain(&reset).for_each(|function| function.encode(&mut data));
            }
            _ => data.extend_from_slice(original),
        }
        module.section(&RawSection { id, data: &data });
    }
    Ok(module.finish())
}

/// Copies a list's entries under a count that leaves room for `more`.
fn extend_list(list: &[u8], more: u32, out: &mut Vec<u8>) -> Result<()> {
    let mut reader = BinaryReader::new(list, 0);
    (reader.read_var_u32()? + more).encode(out);
    out.extend_from_slice(&list[reader.current_position()..]);
    Ok(())
}

/// What has to be known of a valid module to rewrite its functions.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::sandbox) struct Rewriter {
    imported: u32,
    /// How many parameters each of its own functions has.
    parameters: Vec<u32>,
    intrinsics: BTreeMap<u32, Intrinsic>,
}

impl Rewriter {
    pub(in crate::sandbox) fn of(wasm: &[u8]) -> Result<Self> {
        let mut rewriter = Self::default();
        let mut of_types = Vec::new();
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::TypeSection(types) => {
                    for ty in types.into_iter_err_on_gc_types() {
                        of_types.push(ty?.params().len() as u32);
                    }
                }
                Payload::ImportSection(imports) => rewriter.imported = imports.count(),
                Payload::FunctionSection(types) => {
                    let parameters = |ty: u32| of_types.get(ty as usize).copied().unwrap_or(0);
                    rewriter.parameters = types.into_iter().flatten().map(parameters).collect();
                }
                Payload::CustomSection(section) if section.name() == intrinsics::SECTION => {
                    let functions = rewriter.first_added();
                    let listed = intrinsics::read(section.data());
                    rewriter
                        .intrinsics
                        .extend(listed.filter(|(function, _)| *function < functions));
                }
                _ => {}
            }
        }
        Ok(rewriter)
    }

    fn first_added(&self) -> u32 {
        self.imported + self.parameters.len() as u32
    }

    /// Where in a module's code section the instruction lies that is at `offset` of a rewritten function.
    pub(in crate::sandbox) fn origin(
        &self,
        code: &[u8],
        function: u32,
        offset: usize,
    ) -> Option<usize> {
        let position = function.checked_sub(self.imported)? as usize;
        let body = CodeSectionReader::new(BinaryReader::new(code, 0))
            .ok()?
            .into_iter()
            .nth(position)?
            .ok()?;
        let mut origin = None;
        let note = |new, old| origin = if new <= offset { Some(old) } else { origin };
        self.body(code, position, &body, note).ok().and(origin)
    }

    /// Rewrites the function at a position among the module's own. `on_instruction` is told where each
    /// instruction starts, in the new body and in `wasm`.
    fn body(
        &self,
        wasm: &[u8],
        position: usize,
        body: &FunctionBody,
        mut on_instruction: impl FnMut(usize, usize),
    ) -> Result<Vec<u8>> {
        let mut operators = body.get_operators_reader()?;
        let declared = &wasm[body.range().start..operators.original_position()];
        let own_locals = body.get_locals_reader()?.into_iter().flatten().map(|(count, _)| count);
        let first_local = self.parameters[position] + own_locals.sum::<u32>();
        let added_locals = if self.intrinsics.is_empty() { &[][..] } else { &intrinsics::LOCALS };
        let mut out = Vec::new();
        extend_list(declared, added_locals.len() as u32, &mut out)?;
        for (count, ty) in added_locals {
            count.encode(&mut out);
            ty.encode(&mut out);
        }
        let mut known_short = false;
        while !operators.eof() {
            let (operator, start) = operators.read_with_offset()?;
            let original = &wasm[start..operators.original_position()];
            on_instruction(out.len(), start);
            match operator {
                Operator::MemoryFill { .. } if !known_short => {
                    InstructionSink::new(&mut out).call(self.first_added() + Bulk::Fill as u32);
                }
                Operator::MemoryCopy { .. } if !known_short => {
                    InstructionSink::new(&mut out).call(self.first_added() + Bulk::Copy as u32);
                }
                // The size of a segment or a table bounds these, so a check afterwards is enough.
                Operator::MemoryInit { .. }
                | Operator::TableInit { .. }
                | Operator::TableCopy { .. }
                | Operator::TableFill { .. } => {
                    out.extend_from_slice(original);
                    bulk_ops::check_for_stop(&mut InstructionSink::new(&mut out));
                }
                Operator::Call { function_index }
                    if let Some(intrinsic) = self.intrinsics.get(&function_index) =>
                {
                    intrinsic.write(&mut InstructionSink::new(&mut out), first_local)
                }
                _ => out.extend_from_slice(original),
            }
            known_short = matches!(operator, Operator::I32Const { value: 0..=bulk_ops::SHORT });
        }
        Ok(out)
    }
}
