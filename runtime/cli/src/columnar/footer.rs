//! What wasmpi and pandas say of a file in its footer, beside its columns.

use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const OUR_KEY: &str = "wasmpi";

/// What a sweep says of its output.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SweepFacts {
    /// True once it has a row for each of the sweep's.
    pub(crate) complete: bool,
    /// True if those are in the input's order.
    pub(crate) ordered: bool,
    /// True if the result is a struct, whose fields are columns.
    pub(crate) result_is_struct: bool,
}

impl SweepFacts {
    pub(super) fn of(file: &FileMetaData) -> Option<Self> {
        json_under(OUR_KEY, file)
    }

    pub(super) fn entry(self) -> KeyValue {
        KeyValue::new(OUR_KEY.into(), serde_json::json!(self).to_string())
    }
}

/// A frame's index of evenly spaced integers, for which pandas writes no column.
#[derive(Deserialize)]
pub(super) struct RangeIndex {
    pub(super) name: String,
    pub(super) start: i64,
    stop: i64,
    pub(super) step: i64,
}

impl RangeIndex {
    /// That of a file with so many rows, if it has a name. Another tool may have kept it and dropped rows.
    pub(super) fn of(file: &FileMetaData, rows: u64) -> Option<Self> {
        #[derive(Deserialize)]
        struct Frame {
            index_columns: [RangeIndex; 1],
        }
        let Frame { index_columns: [index] } = json_under("pandas", file)?;
        let len = (index.step != 0)
            .then(|| index.start.abs_diff(index.stop).div_ceil(index.step.unsigned_abs()));
        (len == Some(rows)).then_some(index)
    }
}

fn json_under<T: DeserializeOwned>(key: &str, file: &FileMetaData) -> Option<T> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
    serde_json::from_str(entry.value.as_ref()?).ok()
}
