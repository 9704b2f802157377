//! The codec against postcard itself.

mod model;
mod read;

use std::sync::Arc;

use arbitrary::{Result, Unstructured};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::fit::{self, Fit};
use super::{
    FutureValue, Schema, Text, TextArguments, arguments_as_json, call_digest, decode_result,
    encode_arguments, share, write_json,
};
use crate::task::limits;
use crate::testing::damage;
use model::Value;

fn postcard(value: &Value) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

fn encode(
    schema: &Schema,
    arguments: &impl Serialize,
    inputs: &[FutureValue],
) -> Result<Vec<u8>, String> {
    encode_arguments(schema, arguments, inputs).map(|arguments| arguments.joined().into())
}

/// For any type, a value is written and read as postcard does it, and survives JSON. Damaged bytes
/// are accepted only if postcard accepts them, and as the same value.
pub(crate) fn values(u: &mut Unstructured) -> Result<()> {
    let schema = Arc::new(Schema::new(model::signature(u)?).unwrap());
    let value = Value::arbitrary(&schema, schema.signature().result, 0, u)?;
    let bytes = postcard(&value);
    let context = format!("{:?} {value:?}", schema.signature());
    assert_eq!(encode(&schema, &(&value,), &[]).as_ref(), Ok(&bytes), "{context}");
    assert_eq!(
        read::by_wasmpi(&schema, &bytes).map(|read| postcard(&read)).as_ref(),
        Ok(&bytes),
        "{context}"
    );

    // Fields match by name, and the order of a map does not change a cache key.
    let reversed = encode(&schema, &(value.reversed(),), &[]).unwrap();
    assert_eq!(
        call_digest(&(), &schema, &reversed.into()),
        call_digest(&(), &schema, &bytes.clone().into()),
        "{context}"
    );

    // A shared value gives the bytes of the plain one.
    assert_eq!(encode(&schema, &(share(&value),), &[]).as_ref(), Ok(&bytes), "{context}");

    let future = [FutureValue::Done(schema.clone(), bytes.clone().into())];
    assert_eq!(encode(&schema, &(model::FirstInput,), &future).as_ref(), Ok(&bytes), "{context}");

    let json = as_json(&schema, &bytes).expect(&context);
    let again = from_text(&schema, Text::Json(&json)).expect(&context);
    assert_eq!(as_json(&schema, &again).as_ref(), Ok(&json), "{context}");
    assert!(again == bytes || !value.is_exact_as_json(), "{context}");

    let damaged = damage(&bytes, u)?;
    if let Ok(ours) = read::by_wasmpi(&schema, &damaged) {
        let theirs = read::by_postcard(&schema, &damaged).map(|theirs| postcard(&theirs));
        assert_eq!(theirs, Some(postcard(&ours)), "{context} {damaged:?}");
    }
    check_text(&schema, &damage(json.as_bytes(), u)?);
    Ok(())
}

/// Whatever passes for a signature can be shown, compared and used on any value.
pub(crate) fn signatures(u: &mut Unstructured) -> Result<()> {
    let sound = Schema::new(model::signature(u)?).unwrap();
    let bytes = postcard(&Value::arbitrary(&sound, sound.signature().result, 0, u)?);
    let encoded = postcard::to_stdvec(sound.signature()).unwrap();
    let decode = |bytes: &[u8]| Schema::decode(bytes, &mut { limits::SIGNATURES_BYTES });
    assert_eq!(decode(&encoded).unwrap().signature(), sound.signature());

    let Ok(schema) = decode(&damage(&encoded, u)?) else { return Ok(()) };
    let _ = (
        schema.to_string(),
        schema.definitions(),
        call_digest(&(), &schema, &bytes.clone().into()),
    );
    assert_eq!(
        as_json(&schema, &bytes).is_ok(),
        decode_result::<IgnoredAny>(&schema, &bytes).is_ok()
    );
    check_text(&schema, as_json(&sound, &bytes).unwrap().as_bytes());
    if fit::of_result(&sound, &schema, schema.result()) == Fit::SameBytes {
        as_json(&schema, &bytes).unwrap();
    }
    if let Ok(converted) =
        encode(&schema, &(model::FirstInput,), &[FutureValue::Done(sound.into(), bytes.into())])
    {
        assert!(arguments_as_json(&schema, &converted).is_some(), "{:?}", schema.signature());
    }
    Ok(())
}

fn as_json(schema: &Schema, bytes: &[u8]) -> Result<String, String> {
    let mut json = Vec::new();
    write_json(schema, bytes, &mut json).map(|()| String::from_utf8(json).unwrap())
}

fn from_text(schema: &Schema, text: Text) -> Result<Vec<u8>, String> {
    let values: Vec<_> = schema.params().iter().map(|param| (param, text)).collect();
    encode(schema, &TextArguments { schema, fields_of_sole_struct: false, values: &values }, &[])
}

/// Text is refused, or gives arguments that follow the signature.
fn check_text(schema: &Schema, text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    for text in [Text::Word(&text), Text::Cell(&text)] {
        if let Ok(bytes) = from_text(schema, text) {
            assert!(
                arguments_as_json(schema, &bytes).is_some(),
                "{:?} {text:?}",
                schema.signature()
            );
        }
    }
}

#[test]
fn signatures_on_seeded_inputs() {
    crate::testing::check_seeded(signatures, 3000);
}

#[test]
fn values_on_seeded_inputs() {
    crate::testing::check_seeded(values, 3000);
}
