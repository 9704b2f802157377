//! The rows that have failed in a detached sweep. A cache holds only successes, and without this
//! record every job would spend its time on the same failures.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wasmpi_core::task::{Arguments, Digest};

use super::in_flight::SubmittedRow;
use crate::records::ErrorRecord;

/// One line of the record.
#[derive(Serialize, Deserialize)]
pub(crate) struct FailedRow {
    index: u64,
    /// What tells the row from another with its index, as a glob may find other files later.
    call: String,
    pub(crate) error: ErrorRecord,
}

#[derive(Default)]
pub(crate) struct Failures(HashMap<u64, FailedRow>);

impl FailedRow {
    pub(crate) fn of(row: &SubmittedRow, error: ErrorRecord) -> Self {
        Self { index: row.index, call: mark(row.arguments.as_ref(), row.stdin.as_deref()), error }
    }

    /// Adds it to a record that is open for appending.
    pub(crate) fn append_to(&self, mut record: &File) -> io::Result<()> {
        // The line break comes first, since a job that was killed may have left half a line.
        record.write_all(&[b"\n", &serde_json::to_vec(self)?[..]].concat())
    }
}

impl Failures {
    /// Reads a record, which need not exist. A row whose line is damaged has not failed yet.
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let mut rows = HashMap::new();
        if path.is_file() {
            for line in BufReader::new(File::open(path)?).split(b'\n') {
                let row = serde_json::from_slice::<FailedRow>(&line?).ok();
                rows.extend(row.map(|row| (row.index, row)));
            }
        }
        Ok(Self(rows))
    }

    pub(crate) fn of_row(
        &self,
        index: u64,
        arguments: Option<&Arguments>,
        stdin: Option<&Path>,
    ) -> Option<&ErrorRecord> {
        self.0.get(&index).filter(|row| row.call == mark(arguments, stdin)).map(|row| &row.error)
    }

    /// The failure with the lowest index.
    pub(crate) fn first(&self) -> Option<(u64, ErrorRecord)> {
        self.0.values().min_by_key(|row| row.index).map(|row| (row.index, row.error.clone()))
    }
}

fn mark(arguments: Option<&Arguments>, stdin: Option<&Path>) -> String {
    let arguments = arguments.map(Arguments::joined).unwrap_or_default();
    let stdin = stdin.map(|path| path.as_os_str().as_encoded_bytes()).unwrap_or_default();
    hex::encode(&Digest::of(&[&arguments, stdin]).0[..8])
}
