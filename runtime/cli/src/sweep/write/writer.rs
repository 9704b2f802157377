//! Takes calls as they finish, and writes their lines until the sweep is over or has to stop.

use wasmpi_core::driver::Pool;
use wasmpi_core::error::Error;

use super::order::Order;
use super::output::{OutputFile, OutputFormat};
use super::progress::Progress;
use super::tally::Tally;
use crate::records::Records;
use crate::sweep::in_flight::InFlightRows;
use crate::{Failure, signals};

pub(crate) struct Writer {
    pub(crate) format: OutputFormat,
    pub(crate) order: Order,
    pub(crate) is_ordered: bool,
    /// True if rows are only looked up, so that one which is cancelled is missing.
    pub(crate) is_from_cache_alone: bool,
    pub(crate) out: OutputFile,
    pub(crate) progress: Progress,
    pub(crate) records: Records,
}

impl Writer {
    /// Writes rows until the sweep ends. It gives the error that made it stop, if one came that was
    /// no row's own.
    pub(crate) fn write_all(
        &mut self,
        in_flight: &InFlightRows,
        pool: &Pool,
    ) -> Result<Option<Error>, Failure> {
        let mut line = Vec::new();
        let mut fatal = None;
        while let Some(rows) = in_flight.take_finished() {
            in_flight
                .take_printing()
                .iter()
                .for_each(|(index, handle)| self.progress.show_output(*index, handle));
            for mut row in rows {
                self.progress.show_output(row.index, &row.handle);
                let is_interrupted = match row.handle.wait() {
                    Err(error @ (Error::Cache { .. } | Error::Start { .. })) => {
                        fatal.get_or_insert_with(|| error.clone());
                        pool.abort();
                        true
                    }
                    // A scheduler signals the workers too.
                    Err(Error::WorkerLost { .. }) => signals::received().is_some(),
                    Err(Error::Cancelled) => {
                        self.is_from_cache_alone || signals::received().is_some() || fatal.is_some()
                    }
                    _ => false,
                };
                let index = if self.is_ordered { row.index } else { self.order.next() };
                let mut tally = Tally { interrupted: is_interrupted.into(), ..Tally::default() };
                line.clear();
                if is_interrupted {
                    self.progress.note_unfinished(&row);
                } else {
                    let error = self.format.write(&mut row, &mut line)?;
                    match (&error, row.handle.is_cache_hit()) {
                        (Some(_), _) => tally.failed = 1,
                        (None, true) if row.handle.is_reused() => tally.reused = 1,
                        (None, true) => tally.cached = 1,
                        (None, false) => tally.done = 1,
                    }
                    self.records.add(row.index, &row.handle, error.as_ref())?;
                    self.progress.advance(row, error);
                }
                self.order.add(index, tally, &line, &mut |rows| self.out.add(rows))?;
            }
            self.out.flush()?;
            self.records.flush()?;
            self.progress.log_if_due(pool);
            if self.order.is_over() {
                break;
            }
            if self.progress.failed >= self.order.max_failures
                || fatal.is_some()
                || signals::received().is_some()
            {
                in_flight.close();
            }
        }
        Ok(fatal)
    }
}
