//! Text for a terminal. What a guest wrote must not be able to drive it.

use std::fmt::Display;
use std::io::{self, Write};

use crate::row_file::RowFile;

/// Spells out control characters other than newline and tab.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && !matches!(character, '\n' | '\t') {
            true => clean.extend(character.escape_default()),
            false => clean.push(character),
        }
    }
    clean
}

/// [`escape_controls`] for one piece of a stream. `unfinished` holds the start of a character that
/// the next piece ends.
pub(crate) fn escape_controls_in_piece(unfinished: &mut Vec<u8>, piece: &[u8]) -> String {
    let mut bytes = [&std::mem::take(unfinished), piece].concat();
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
        *unfinished = bytes.split_off(bytes.len() - last.len());
    }
    escape_controls(&String::from_utf8_lossy(&bytes))
}

/// Escapes DEL and the C1 controls, which JSON allows as they are and some terminals obey.
pub(crate) fn write_json(json: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let mut rest = json;
    while let Some(at) =
        rest.windows(2).position(|pair| matches!(pair, [0xc2, 0x80..=0x9f] | [0x7f, _]))
    {
        let end = at + usize::from(rest[at] == 0xc2);
        out.write_all(&rest[..at])?;
        write!(out, "\\u{:04x}", rest[end])?;
        rest = &rest[end + 1..];
    }
    out.write_all(rest)
}

/// Writes a line to stderr, which may be closed.
pub(crate) fn note(line: impl Display) {
    let _ = io::stderr().write_all(escape_controls(&format!("{line}\n")).as_bytes());
}

/// Writes a line to stdout.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    io::stdout().write_all(escape_controls(&format!("{line}\n")).as_bytes())
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print_json_line(serde_json::to_vec(value)?)
}

pub(crate) fn print_json_line(json: Vec<u8>) -> io::Result<()> {
    let mut out = RowFile::stdout()?;
    out.add(&json_line(json)?).and_then(|()| out.flush())
}

/// JSON as a line that is safe to show.
pub(crate) fn json_line(mut json: Vec<u8>) -> io::Result<Vec<u8>> {
    json.push(b'\n');
    if memchr::memchr2(0xc2, 0x7f, &json).is_none() {
        return Ok(json);
    }
    let mut escaped = Vec::with_capacity(json.len());
    write_json(&json, &mut escaped).map(|()| escaped)
}

pub(crate) fn list_or_none(items: &[String]) -> String {
    if items.is_empty() { "none".into() } else { items.join(",") }
}
