//! The thread that reads a sweep's rows and submits their calls.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use wasmpi_core::driver::{Pool, PreparedTask};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::value::encode_arguments;

use super::command::CommandSweep;
use super::failures::Failures;
use super::in_flight::{InFlightRows, RowCall, SubmittedRow};
use super::read::echo::Echo;
use super::read::input::RowSource;

/// The rows of a sweep, and what each is to call.
pub(crate) struct Rows {
    pub(crate) input: RowSource,
    pub(crate) task: PreparedTask,
    pub(crate) command: Option<CommandSweep>,
    pub(crate) echo: Echo,
    pub(crate) earlier_failures: Failures,
}

/// The rows that a thread is submitting.
pub(crate) struct Submitting {
    pub(crate) in_flight: Arc<InFlightRows>,
    ended: mpsc::Receiver<Result<()>>,
}

impl Submitting {
    /// Says why the input could not be read to its end, if that has happened.
    pub(crate) fn read(&self) -> Result<()> {
        self.ended.try_recv().unwrap_or(Ok(()))
    }
}

impl Rows {
    /// Starts the thread. It is not scoped, since it may be waiting on stdin when the command has to end.
    pub(crate) fn submit_to(self, pool: &Arc<Pool>) -> io::Result<Submitting> {
        let (tell, ended) = mpsc::channel();
        let submitting = Submitting { in_flight: InFlightRows::new(pool.window()), ended };
        let (pool, in_flight) = (pool.clone(), submitting.in_flight.clone());
        std::thread::Builder::new().name("wasmpi-reader".into()).spawn(move || {
            let submit = AssertUnwindSafe(|| self.submit_all(&pool, &in_flight));
            let panicked = |_| Err(bad_input("reading the input panicked"));
            let _ = tell.send(catch_unwind(submit).unwrap_or_else(panicked));
            in_flight.close();
        })?;
        Ok(submitting)
    }

    fn submit_all(self, pool: &Pool, in_flight: &Arc<InFlightRows>) -> Result<()> {
        let Self { input, task, mut command, echo, earlier_failures } = self;
        let backlog = in_flight.backlog();
        let mut index = 0;
        input.for_each(&mut |row| {
            let cells = echo.of(&row);
            let mut call = row.arguments.and_then(|given| match &mut command {
                Some(command) => command.call(&task, index, &given),
                None => {
                    let arguments = encode_arguments(given.schema, &given, &[])?;
                    Ok(RowCall { task: task.clone(), arguments, stdin: None })
                }
            });
            let (arguments, stdin) =
                call.as_ref().map(|call| (call.arguments.clone(), call.stdin.clone())).ok().unzip();
            let stdin = stdin.flatten();
            let earlier = earlier_failures.of_row(index, arguments.as_ref(), stdin.as_deref());
            if let Some(failure) = earlier {
                call = Err(failure.message.clone());
            }
            let make_call =
                || call.map(|call| call.task.with_encoded(call.arguments)).map_err(bad_input);
            let handle = pool.submit(Some(&backlog), make_call);
            index += 1;
            in_flight.push(SubmittedRow {
                index: index - 1,
                handle,
                arguments,
                stdin,
                place: row.place,
                cells,
                earlier_failure: earlier.cloned().map(Box::new),
            })
        })
    }
}
