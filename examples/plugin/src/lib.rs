//! Calls native code. `norm.c` is the plug-in, and says how to build and run it.

use wasmpi_guest::{Array, host, task};

/// The Euclidean norm, computed outside the sandbox.
#[task]
fn norm(values: Array<f64>) -> Result<f64, &'static str> {
    let input: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let output = host::call("norm", &input).try_into();
    output.map(f64::from_le_bytes).map_err(|_| "the plug-in did not return one number")
}
