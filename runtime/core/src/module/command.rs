//! Runs a plain WASI command in this process.

use std::sync::Arc;

use super::Package;
use super::bundle::Unpacked;
use crate::error::{self, Error, Result, bad_input};
use crate::os::machine;
use crate::sandbox::{self, COMMAND_EXPORT, GuestCall, Placement, PlainCommand};
use crate::task::Fault;
use crate::task::options::{Options, SandboxOptions};
use crate::value::seed;

impl Package {
    /// Runs the package as a plain command, and gives the status that it exits with.
    pub fn run_command(&self, command: PlainCommand, options: Options) -> Result<u8> {
        options.check().map_err(bad_input)?;
        let options = self.complete(&Arc::new(options))?;
        if options.ranks() != 1 {
            return Err(bad_input("the bundle is for several ranks: give --ranks"));
        }
        let SandboxOptions {
            timeout,
            memory,
            seed,
            mut grants,
            checkpoint_every: _,
            fails_on_nan: _,
            is_profiled: _,
            streams_output: _,
            streams: _,
        } = SandboxOptions::clone(&options.sandbox);
        let data = self.unpack().map_err(bad_input)?;
        grants.add_data(data.as_ref().map(Unpacked::path));
        let call = GuestCall {
            memory,
            seed: seed.map(|seed| seed::of_command(seed, &command.arguments[1..])),
            grants,
            command: Some(Box::new(command)),
            place: Placement {
                size: 1,
                processor_name: machine::host_name().into(),
                ..Placement::default()
            },
            ..GuestCall::default()
        };
        let (result, exit_status, backtrace) =
            sandbox::run_in_process(timeout, |sandbox, start_clock| {
                let program = sandbox
                    .load(&self.code.wasm, self.code.digest, [COMMAND_EXPORT.into()])
                    .map_err(|error| error.to_string())?;
                start_clock();
                let outcome = sandbox.run(&program, 0, call);
                let backtrace =
                    outcome.stopped.map(|stopped| program.backtrace(&stopped, super::COMMAND_TASK));
                Ok::<_, String>((
                    outcome.result,
                    outcome.exit_status,
                    backtrace.unwrap_or_default(),
                ))
            })
            .map_err(bad_input)?;
        match (exit_status, result) {
            (Some(status), _) => Ok(status as u8),
            (None, Ok(_)) => Ok(0),
            // Only its time limit can have stopped it.
            (None, Err(Fault::Cancelled)) => {
                Err(Error::Timeout { limit: timeout.unwrap_or_default(), backtrace, rank: None })
            }
            (None, Err(fault)) => Err(error::from_fault(fault, None)),
        }
    }
}
