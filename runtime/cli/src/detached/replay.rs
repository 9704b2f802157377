//! A detached sweep's output, made from its cache and its record of failures. Nothing is run.
//!
//! No job keeps an output, so none is ever half rewritten, and any format can be asked for later.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use super::definition::Lookup;
use super::folder::Run;
use crate::records::ErrorRecord;
use crate::sweep::failures::Failures;
use crate::sweep::write::progress::Progress;
use crate::sweep::write::tally::Tally;
use crate::{Failure, files};

pub(super) struct Written {
    /// The rows that have no result yet count as interrupted.
    pub(super) tally: Tally,
    pub(super) first_failure: Option<(u64, ErrorRecord)>,
    pub(super) is_at_max_failures: bool,
}

/// Writes the rows that have ended, in the format that a file of this name has.
pub(super) fn write(run: &Run, out: File, name: &Path) -> Result<Written, Failure> {
    let lookup = run.definition()?.load(&run.folder)?.for_lookup(name)?;
    write_found(lookup, Failures::read(&run.failures())?, out, name)
}

/// Counts the rows that have a result. It fails if the input cannot be read to its end.
pub(super) fn count_done(lookup: Lookup, name: &Path) -> Result<u64, Failure> {
    let nowhere = files::create(Path::new("/dev/null"))?;
    let Written { tally, .. } = write_found(lookup, Failures::default(), nowhere, name)?;
    Ok(tally.cached + tally.reused)
}

fn write_found(
    lookup: Lookup,
    failures: Failures,
    out: File,
    name: &Path,
) -> Result<Written, Failure> {
    let Lookup { map, mut sweep, pool, task, .. } = lookup;
    let first_failure = failures.first();
    let progress = Progress::new(&mut sweep.input, name == Path::new("-"), Duration::MAX);
    let records = map.records.open(&pool.info(), "", Instant::now())?;
    let (mut writer, echo) = map.writer(out, name, &task, &sweep, progress, records)?;
    writer.is_from_cache_alone = true;
    let submitting = sweep.rows(task, echo, failures).submit_to(&pool)?;
    let fatal = writer.write_all(&submitting.in_flight, &pool);
    submitting.in_flight.close();
    writer.progress.clear();
    fatal?.map_or_else(|| submitting.read(), Err)?;
    let tally = writer.order.written;
    let is_at_max_failures = writer.progress.failed >= map.max_failures();
    writer.out.finish(tally.interrupted == 0 && !is_at_max_failures)?;
    Ok(Written { tally, first_failure, is_at_max_failures })
}
