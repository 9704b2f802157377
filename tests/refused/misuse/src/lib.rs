//! Does not compile for WebAssembly. Each `^` marks the token above it as the place of an error.

#![cfg(target_family = "wasm")]

use wasmpi_guest::{init, task};

#[task(ranks = 2)]
//     ^ takes no options
fn options() {}

#[task]
pub struct NotAFunction;
//  ^ goes on a free function

#[task]
pub async fn asynchronous() {}
//  ^ cannot be async

#[task]
pub unsafe fn unchecked() {}
//  ^ cannot be unsafe

#[task]
fn generic<T>(_value: T) {}
//         ^ cannot be generic

#[task]
fn pattern((_a, _b): (u8, u8)) {}
//         ^ needs a name

#[task]
fn opaque(_value: impl Copy) {}
//                ^ cannot use `impl Trait`

impl NotAFunction {
    #[task]
    fn method(&self) {}
    //        ^ cannot take `self`
}

#[task]
fn no_serde_in(_first: u8, _file: std::fs::File) {}
//                                ^ Deserialize

#[task]
fn no_serde_out() -> std::time::Instant {
    //               ^ Serialize
    std::time::Instant::now()
}

#[init]
fn init_with_parameter(_size: u8) {}
//                     ^ takes no parameters

#[init]
fn init_with_result() -> u8 {
    //                   ^ keep what it makes in a static
    1
}
