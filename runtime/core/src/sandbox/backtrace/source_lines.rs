//! Finds a backtrace's frames in the source, if the module has DWARF line tables.
//!
//! wasmtime's own lookup cannot serve, since the [`Rewriter`] has moved the instructions.

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LineProgramHeader, LineRow,
    LittleEndian,
};
use serde::{Deserialize, Serialize};
use wasmparser::{Parser, Payload};
use wasmtime::FrameInfo;

use crate::sandbox::compile::rewrite::Rewriter;
use crate::task::limits;

type DwarfSlice<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Serialize, Deserialize)]
pub(in crate::sandbox) struct SourceLines {
    /// The module's code section, which DWARF's addresses count from.
    code: Vec<u8>,
    tables: Vec<u8>,
    rewriter: Rewriter,
}

impl SourceLines {
    pub(in crate::sandbox) fn of(wasm: &[u8]) -> Option<Self> {
        let mut code = None;
        let mut tables = None;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload.ok()? {
                Payload::CodeSectionStart { range, .. } => code = wasm.get(range),
                Payload::CustomSection(section) if section.name() == ".debug_line" => {
                    tables = Some(section.data())
                }
                _ => {}
            }
        }
        let tables = tables.filter(|tables| tables.len() <= limits::LINE_TABLES_BYTES)?.to_vec();
        Some(Self { code: code?.to_vec(), tables, rewriter: Rewriter::of(wasm).ok()? })
    }

    /// `file:line` for each frame that has one. The search is cut short unless it `may_go_on`.
    pub(in crate::sandbox) fn find(
        &self,
        frames: &[&FrameInfo],
        may_go_on: &dyn Fn() -> bool,
    ) -> Vec<Option<String>> {
        let address = |frame: &&FrameInfo| may_go_on().then(|| self.address(frame)).flatten();
        look_up(&self.tables, &frames.iter().map(address).collect::<Vec<_>>(), may_go_on)
    }

    fn address(&self, frame: &FrameInfo) -> Option<u64> {
        Some(self.rewriter.origin(&self.code, frame.func_index(), frame.func_offset()?)? as u64)
    }
}

pub(in crate::sandbox) fn look_up(
    tables: &[u8],
    addresses: &[Option<u64>],
    may_go_on: impl Fn() -> bool,
) -> Vec<Option<String>> {
    let mut places = vec![None; addresses.len()];
    // Each takes many times its size to read. DWARF 5 keeps its file names in another section.
    let is_readable = |table: &&[u8]| {
        table.len() <= limits::LINE_TABLE_BYTES && matches!(table.get(4), Some(..=4))
    };
    for table in split(tables).take_while(|_| may_go_on()).filter(is_readable) {
        let Ok(program) =
            DebugLine::new(table, LittleEndian).program(DebugLineOffset(0), 4, None, None)
        else {
            continue;
        };
        let mut rows = program.rows();
        let mut last = None::<LineRow>;
        while let Ok(Some((header, row))) = rows.next_row() {
            let Some(last) = last.replace(*row).filter(|last| !last.end_sequence()) else {
                continue;
            };
            for (address, place) in addresses.iter().zip(&mut places) {
                if place.is_none()
                    && address.is_some_and(|at| (last.address()..row.address()).contains(&at))
                {
                    *place = Some(spell(header, &last));
                }
            }
        }
    }
    places.into_iter().map(Option::flatten).collect()
}

/// Splits a section into its tables. There is one for each unit of compilation, which starts with
/// its length.
fn split(mut tables: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*tables.first_chunk()?) as usize;
        tables.split_off(..4 + len)
    })
}

fn spell(header: &LineProgramHeader<DwarfSlice>, row: &LineRow) -> Option<String> {
    let text = |value| match value {
        AttributeValue::String::<DwarfSlice>(text) => {
            Some(format!("{:.*}", limits::NAME_BYTES, text.to_string_lossy()))
        }
        _ => None,
    };
    let file = row.file(header)?;
    let folder = file.directory(header).and_then(text).unwrap_or_default();
    Some(format!(
        "{}:{}",
        std::path::Path::new(&folder).join(text(file.path_name())?).display(),
        row.line()?
    ))
}
