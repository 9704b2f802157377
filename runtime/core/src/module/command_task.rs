//! The task `main`, which stands for a plain WASI command in a pool.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use wasmpi_abi::{Field, Number, Signature, Type, TypeRef};

use crate::value::Schema;

/// The name of that task.
pub const COMMAND_TASK: &str = "main";

const STRING: TypeRef = 0;
const WORDS: TypeRef = 1;
const COUNT: TypeRef = 2;
const RESULT: TypeRef = 3;

/// The result of a command whose output has gone to a file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    pub(crate) file: String,
    pub(crate) bytes: u64,
    pub(crate) sha256: String,
}

/// The task's signature, whose result is the command's output.
pub(super) fn schema() -> Schema {
    with_result("Printed", &[("stdout", STRING)])
}

/// The task's signature where its result is a [`Written`].
pub(crate) static WRITING_SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    Arc::new(with_result("Written", &[("file", STRING), ("bytes", COUNT), ("sha256", STRING)]))
});

fn with_result(name: &str, fields: &[(&str, TypeRef)]) -> Schema {
    let field = |&(name, ty): &(&str, TypeRef)| Field { name: name.into(), ty };
    let result = Type::Struct(name.into(), fields.iter().map(field).collect());
    let signature = Signature {
        name: COMMAND_TASK.into(),
        doc: "Runs the command with these arguments.".into(),
        params: vec![field(&("arguments", WORDS))],
        result: RESULT,
        types: vec![Type::String, Type::Seq(STRING), Type::Number(Number::U64), result],
    };
    Schema::new(signature).expect("the signature is valid")
}
