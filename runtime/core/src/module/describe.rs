//! Asks a module for the signatures that it does not carry in sections.

use std::time::Duration;

use wasmpi_abi::DESCRIBE_PREFIX;

use super::package::Code;
use crate::error;
use crate::sandbox::{self, GuestCall, Placement};
use crate::task::{Digest, Fault};
use crate::text::message::{Message, message};
use crate::value::Schema;

/// The time for describing all of a module's tasks. Tracing one takes well under a millisecond.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub(super) fn ask(code: &Code, tasks: &[String], mut room: usize) -> Result<Vec<Schema>, Message> {
    if tasks.is_empty() {
        return Ok(Vec::new());
    }
    sandbox::run_in_process(Some(TIME_LIMIT), |sandbox, start_clock| {
        let entries = tasks.iter().map(|task| format!("{DESCRIBE_PREFIX}{task}"));
        let program =
            sandbox.load(&code.wasm, code.digest, entries).map_err(|error| error.to_string())?;
        start_clock();
        // So that a hash table among the defaults has the same order in every build.
        let seed = Some(Digest([0; 32]));
        let describe = |(entry, task): (usize, &String)| {
            let ask = |call| sandbox.run(&program, entry, GuestCall { seed, ..call }).result;
            // Finding defaults runs more of the user's code. The export gets the arguments' length,
            // and 1 tells it to leave them out.
            let signature = ask(GuestCall::default()).or_else(|fault| match fault {
                Fault::Panic { .. } | Fault::Trap { .. } => {
                    let place = Placement { size: 1, ..Placement::default() };
                    ask(GuestCall { arguments: vec![0].into(), place, ..GuestCall::default() })
                }
                fault => Err(fault),
            });
            read(task, signature, &mut room).map_err(|why| message!["task `", task, "`: ", why])
        };
        tasks.iter().enumerate().map(describe).collect()
    })
}

fn read(
    task: &str,
    signature: Result<Vec<u8>, Fault>,
    room: &mut usize,
) -> Result<Schema, Message> {
    let bytes = signature.map_err(|fault| match fault {
        Fault::Task(refusal) => refusal.into(),
        Fault::Cancelled => format!("it gave no signature within {TIME_LIMIT:?}").into(),
        fault => message![
            "it failed to give its signature: ",
            error::describe(&error::from_fault(fault, None))
        ],
    })?;
    match Schema::decode(&bytes, room) {
        Ok(schema) if schema.name() == task => Ok(schema),
        Ok(schema) => Err(format!("its signature is that of `{}`", schema.name()).into()),
        Err(why) => Err(format!("its signature cannot be read: {why}").into()),
    }
}
