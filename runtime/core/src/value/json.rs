//! Encoded values as JSON.

use serde::de::IgnoredAny;
use wasmpi_abi::Type;

use super::decode::{explain, transcode};
use super::mismatch::Mismatch;
use super::{Schema, decode_result};
use crate::text::units;

/// The JSON that any value may grow to. Names come from the signature, so a few bytes can stand for
/// a great deal of it.
const FREE_BYTES: usize = 64 * units::MIB;
const BYTES_PER_BYTE: usize = 32;

/// Appends a result as one line of JSON, or nothing if it is malformed.
pub fn write_json(schema: &Schema, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    write(schema, schema.result(), bytes, out).map_err(|lossy| {
        // Transcoding flattens an error to its text, which loses the path.
        decode_result::<IgnoredAny>(schema, bytes).err().unwrap_or(explain(schema, &lossy))
    })
}

/// A call's arguments as an object.
pub fn arguments_as_json(schema: &Schema, bytes: &[u8]) -> Option<String> {
    json_of(schema, schema.arguments(), bytes)
}

/// The first `room` bytes of [`arguments_as_json`], at no more cost than they take.
pub fn start_of_arguments(schema: &Schema, bytes: &[u8], room: usize) -> String {
    let mut json = Vec::new();
    let mut writer = serde_json::Serializer::new(Bounded { out: &mut json, room });
    let is_whole = transcode(schema, schema.arguments(), bytes, true, &mut writer).is_ok();
    format!("{}{}", String::from_utf8_lossy(&json), if is_whole { "" } else { "…" })
}

/// A value as JSON, or `None` if that is too large.
pub fn json_of(schema: &Schema, ty: &Type, bytes: &[u8]) -> Option<String> {
    json_within(schema, ty, bytes, room_for(bytes))
}

/// A value as JSON, or `None` if that takes more than `room` bytes.
pub fn json_within(schema: &Schema, ty: &Type, bytes: &[u8], room: usize) -> Option<String> {
    let mut json = Vec::new();
    let mut writer = serde_json::Serializer::new(Bounded { out: &mut json, room });
    transcode(schema, ty, bytes, true, &mut writer).ok()?;
    String::from_utf8(json).ok()
}

fn write(schema: &Schema, ty: &Type, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Mismatch> {
    let start = out.len();
    let room = room_for(bytes);
    transcode(schema, ty, bytes, true, &mut serde_json::Serializer::new(Bounded { out, room }))
        .inspect_err(|_| out.truncate(start))
}

fn room_for(bytes: &[u8]) -> usize {
    FREE_BYTES + BYTES_PER_BYTE * bytes.len()
}

struct Bounded<'a> {
    out: &'a mut Vec<u8>,
    room: usize,
}

impl std::io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.room == 0 {
            return Err(std::io::Error::other("it is too large as JSON, for its long names"));
        }
        let bytes = &bytes[..bytes.len().min(self.room)];
        self.room -= bytes.len();
        self.out.try_reserve(bytes.len())?;
        self.out.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
