//! What our programs do when they are started as a child, by `wire::subprocess`.

use std::process::ExitCode;

use crate::gpu::helper;
use crate::sandbox::compile::compiler;
use crate::wire::subprocess::{self, Parent};

/// Works as a helper or a compiler if this process was started as one, and gives the status to exit
/// with. Our programs call this first.
pub fn run_child_mode() -> Option<ExitCode> {
    subprocess::use_this_program();
    let mut arguments = std::env::args_os().skip(1);
    let served = match arguments.next()?.to_str()? {
        helper::MODE => Parent::connect()
            .and_then(|parent| helper::serve(parent, arguments.map(Into::into).collect())),
        compiler::MODE => Parent::connect().and_then(compiler::serve),
        _ => return None,
    };
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
