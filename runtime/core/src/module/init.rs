//! Runs a module's `#[init]`, and gives the module that starts where it ended.

use std::time::Duration;

use super::bundle::Unpacked;
use super::package::{Code, Package};
use crate::error::{describe, from_fault};
use crate::sandbox::{self, GuestCall};
use crate::task::options::DATA_FOLDER;
use crate::task::{Digest, Fault, Output};
use crate::text::message::{Message, message};
use crate::text::units;

const TIME_VARIABLE: &str = "WASMPI_INIT_TIMEOUT";
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Gives the snapshot, and what `#[init]` printed unless the snapshot was in the cache.
pub(super) fn run(package: &Package) -> Result<(Code, Output), Message> {
    let limit = units::from_env(TIME_VARIABLE, units::parse_duration)?.unwrap_or(TIME_LIMIT);
    sandbox::run_in_process(Some(limit), |sandbox, start_clock| {
        let mut output = Output::default();
        let snapshot = sandbox.cached_snapshot(package.digest, || {
            let data = package.unpack()?;
            let mut call = GuestCall { seed: Some(Digest([0; 32])), ..GuestCall::default() };
            call.grants.add_data(data.as_ref().map(Unpacked::path));
            let outcome = sandbox.snapshot(&package.code.wasm, call, start_clock)?;
            output = outcome.output;
            outcome.result.map_err(|fault| explain(fault, limit, &output, data.is_some()))
        })?;
        Ok((Code::new(snapshot), output))
    })
}

fn explain(fault: Fault, limit: Duration, output: &Output, has_data: bool) -> Message {
    let why = match fault {
        Fault::Cancelled => message![format_args!(
            "#[init] did not end within {}: if it needs longer, set {TIME_VARIABLE}",
            humantime::format_duration(limit)
        )],
        Fault::OutOfMemory { limit } => {
            message![
                "#[init] needs more than the ",
                units::size(limit as usize),
                " that it may have"
            ]
        }
        fault if has_data => message!["#[init] failed: ", describe(&from_fault(fault, None))],
        fault => message![
            format_args!(
                "#[init], which has no {DATA_FOLDER} without `wasmpi bundle --data`, failed: "
            ),
            describe(&from_fault(fault, None))
        ],
    };
    let printed: String = output.lines().flat_map(|line| ["\n", line]).collect();
    if printed.is_empty() { why } else { message![why, "\nIt printed:", printed] }
}
