//! What our programs do when they are started as a child: by `wire::subprocess`, or by a launcher.

use std::io::{self, Write};
use std::process::ExitCode;

use super::threads;
use crate::gpu::helper;
use crate::module::delegated;
use crate::sandbox::compile::compiler;
use crate::wire::protocol::NODE_MODE;
use crate::wire::subprocess::{self, Parent};

/// Works as a helper, a compiler, a loader of modules or a node's ranks if this process was started for that, and gives the status to exit
/// with. Our programs call this first.
pub fn run_child_mode() -> Option<ExitCode> {
    subprocess::use_this_program();
    let mut arguments = std::env::args_os().skip(1);
    let served = match arguments.next()?.to_str()? {
        helper::MODE => Parent::connect()
            .and_then(|parent| helper::serve(parent, arguments.map(Into::into).collect())),
        compiler::MODE => Parent::connect().and_then(compiler::serve),
        delegated::MODE => Parent::connect().and_then(delegated::serve),
        NODE_MODE => {
            let ranks = arguments.next()?.to_str()?.parse().ok()?;
            threads::serve_node(ranks).or_else(|why| {
                writeln!(io::stderr(), "wasmpi: {why}")?;
                Err(io::Error::other(why))
            })
        }
        _ => return None,
    };
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
