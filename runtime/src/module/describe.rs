//! Asks a module for the signatures that it does not carry in sections.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use wasmpi_abi::DESCRIBE_PREFIX;

use crate::digest::Digest;
use crate::error::Error;
use crate::fault::Fault;
use crate::machine;
use crate::sandbox::{self, Call, Sandbox, Share};
use crate::value::Schema;

/// For all of a module's tasks together. Tracing one takes well under a millisecond.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub(super) fn ask(wasm: &[u8], digest: Digest, tasks: &[String]) -> Result<Vec<Schema>, String> {
    if tasks.is_empty() {
        return Ok(Vec::new());
    }
    thread::scope(|scope| {
        let (started, stop) = mpsc::channel();
        let builder = thread::Builder::new().stack_size(sandbox::THREAD_STACK_BYTES);
        let guest = builder.spawn_scoped(scope, move || {
            let share = Share { ranks_on_node: 1, address_space: machine::free_address_space() };
            let sandbox = Sandbox::new(share)?;
            let entries = tasks.iter().map(|task| format!("{DESCRIBE_PREFIX}{task}"));
            let program = sandbox.load(wasm, digest, entries)?;
            let _ = started.send(sandbox.stop().clone());
            let describe = |(entry, task): (usize, &String)| {
                let signature = sandbox.run(&program, entry, Call::default()).result;
                read(task, signature).map_err(|why| format!("task `{task}`: {why}"))
            };
            tasks.iter().enumerate().map(describe).collect()
        });
        let guest = guest.map_err(|error| format!("cannot start a thread: {error}"))?;
        // The channel closes when the guest's thread ends.
        if let Ok(handle) = stop.recv() {
            let mut wait = TIME_LIMIT;
            while matches!(stop.recv_timeout(wait), Err(RecvTimeoutError::Timeout)) {
                handle.request();
                wait = Duration::from_micros(100);
            }
        }
        guest.join().unwrap_or_else(|_| Err("reading its signatures panicked".into()))
    })
}

fn read(task: &str, signature: Result<Vec<u8>, Fault>) -> Result<Schema, String> {
    let bytes = signature.map_err(|fault| match fault {
        Fault::Task(refusal) => refusal,
        Fault::Cancelled => format!("it gave no signature within {TIME_LIMIT:?}"),
        fault => format!("it failed to give its signature: {}", Error::from_fault(fault, None)),
    })?;
    match Schema::decode(&bytes) {
        Ok(schema) if schema.name() == task => Ok(schema),
        Ok(schema) => Err(format!("its signature is that of `{}`", schema.name())),
        Err(why) => Err(format!("its signature cannot be read: {why}")),
    }
}
