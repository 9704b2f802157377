//! Runs a module's own code in a child process, for a process that must not run guests itself.

use std::io;
use std::os::unix::process::CommandExt;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmpi_abi::Signature;

use super::package::{Code, Package};
use super::{describe, init};
use crate::task::{Output, Stop};
use crate::text::message::Message;
use crate::value::Schema;
use crate::wire::subprocess::{self, Child, Parent};

/// The first argument of a program that is to be that child.
pub(crate) const MODE: &str = "--module";

#[derive(Serialize, Deserialize)]
enum Request {
    /// The payload is the WebAssembly.
    Describe { tasks: Vec<String>, room: usize },
    /// The payload is the package's file, and that of the reply is the snapshot.
    Init,
}

/// Does what [`describe::ask`] does, in the child if there is to be one.
pub(super) fn describe(code: &Code, tasks: &[String], room: usize) -> Result<Vec<Schema>, Message> {
    if tasks.is_empty() || subprocess::delegate().is_none() {
        return describe::ask(code, tasks, room);
    }
    let (signatures, _): (Vec<Signature>, _) =
        ask(&Request::Describe { tasks: tasks.to_vec(), room }, &code.wasm)?;
    signatures.into_iter().map(|signature| Ok(Schema::new(signature)?)).collect()
}

/// Does what [`init::run`] does, in the child if there is to be one.
pub(super) fn init(package: &Package) -> Result<(Code, Output), Message> {
    if subprocess::delegate().is_none() {
        return init::run(package);
    }
    let (output, snapshot) = ask(&Request::Init, &package.file)?;
    Ok((Code::new(snapshot), output))
}

fn ask<T: DeserializeOwned>(request: &Request, payload: &Bytes) -> Result<(T, Bytes), Message> {
    // In a group of its own, so that Ctrl-C is not taken for a module that cannot be loaded.
    let mut child = Child::start(MODE, |command| _ = command.process_group(0))
        .map_err(|error| format!("cannot start a process to load it: {error}"))?;
    // The child keeps the time limits.
    let never = Stop::for_this_thread(Box::new(|| ()));
    match child.ask::<Result<T, Message>>(request, payload, &never) {
        Ok((reply, payload)) => Ok((reply?, payload)),
        Err(error) => {
            let how = child.kill().map_or_else(|| error.to_string(), |status| status.to_string());
            Err(format!("the process that was loading it died, perhaps for want of memory ({how})")
                .into())
        }
    }
}

/// Answers one request.
pub(crate) fn serve(mut parent: Parent) -> io::Result<()> {
    match parent.request()? {
        None => Ok(()),
        Some((Request::Describe { tasks, room }, wasm)) => {
            let schemas = describe::ask(&Code::new(wasm), &tasks, room);
            let signatures = schemas
                .as_ref()
                .map(|schemas| schemas.iter().map(Schema::signature).collect::<Vec<_>>());
            parent.reply(&signatures, &Bytes::new())
        }
        Some((Request::Init, file)) => {
            match Package::check(file).and_then(|package| init::run(&package)) {
                Ok((snapshot, output)) => parent.reply(&Ok::<_, ()>(output), &snapshot.wasm),
                Err(why) => parent.reply(&Err::<(), _>(why), &Bytes::new()),
            }
        }
    }
}
