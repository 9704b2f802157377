//! One innermost column of a file that is being read: its levels, and its values as postcard.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::ColumnReader;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;
use wasmpi_abi::{Number, Type};
use wasmpi_core::value::put;

/// How many pages in a row may be empty before a column is taken to have ended.
const MOST_EMPTY_PAGES: usize = 64;
const DAY_NANOS: i128 = 86_400_000_000_000;
/// The Julian day of 1970-01-01.
const EPOCH_DAY: i128 = 2_440_588;

/// What a column's values stand for. Dates, times and decimals become text.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Bool,
    Number(Number),
    Half,
    Text,
    Bytes,
    Decimal { scale: usize },
    Date,
    Time { nanos: i128 },
    Timestamp { nanos: i128, is_utc: bool },
}

impl Meaning {
    pub(super) fn of(column: &ColumnDescriptor) -> Self {
        let nanos_in = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(time)), ..) => {
                Self::Timestamp { nanos: nanos_in(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(time)), ..) => Self::Time { nanos: nanos_in(&time.unit) },
            (Some(LogicalType::Float16), ..) => Self::Half,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON, _) => Self::Text,
            (_, ConvertedType::DECIMAL, _) if column.type_precision() <= 38 => {
                Self::Decimal { scale: column.type_scale() as usize }
            }
            (_, ConvertedType::DATE, _) => Self::Date,
            (_, ConvertedType::INT_8, _) => Self::Number(Number::I8),
            (_, ConvertedType::INT_16, _) => Self::Number(Number::I16),
            (_, ConvertedType::UINT_8, _) => Self::Number(Number::U8),
            (_, ConvertedType::UINT_16, _) => Self::Number(Number::U16),
            (_, ConvertedType::UINT_32, _) => Self::Number(Number::U32),
            (_, ConvertedType::UINT_64, _) => Self::Number(Number::U64),
            (.., Physical::BOOLEAN) => Self::Bool,
            (.., Physical::INT32) => Self::Number(Number::I32),
            (.., Physical::INT64) => Self::Number(Number::I64),
            (.., Physical::INT96) => Self::Timestamp { nanos: 1, is_utc: false },
            (.., Physical::FLOAT) => Self::Number(Number::F32),
            (.., Physical::DOUBLE) => Self::Number(Number::F64),
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Bytes,
        }
    }

    pub(super) fn ty(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Number(number) => Type::Number(number),
            Self::Half => Type::Number(Number::F32),
            Self::Bytes => Type::Bytes,
            _ => Type::String,
        }
    }

    fn put_integer(self, value: i128, out: &mut Vec<u8>) {
        match self {
            Self::Number(Number::I8 | Number::U8) => out.push(value as u8),
            Self::Number(Number::I16) => put(&(value as i16), out),
            Self::Number(Number::U16) => put(&(value as u16), out),
            Self::Number(Number::U32) => put(&(value as u32), out),
            Self::Number(Number::U64) => put(&(value as u64), out),
            Self::Decimal { scale } => {
                let mut digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
                digits.insert(digits.len() - scale, '.');
                put(
                    &[if value < 0 { "-" } else { "" }, digits.trim_end_matches('.')].concat(),
                    out,
                );
            }
            Self::Date => put(&date(value), out),
            Self::Time { nanos } => put(&time_of_day(value * nanos), out),
            Self::Timestamp { nanos, is_utc } => {
                let (day, time) =
                    ((value * nanos).div_euclid(DAY_NANOS), (value * nanos).rem_euclid(DAY_NANOS));
                put(
                    &format!(
                        "{}T{}{}",
                        date(day),
                        time_of_day(time),
                        if is_utc { "Z" } else { "" }
                    ),
                    out,
                );
            }
            _ => put(&(value as i64), out),
        }
    }

    fn put_bytes(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        match (self, bytes) {
            (Self::Text, _) => {
                put(str::from_utf8(bytes).map_err(|_| "its text is not UTF-8")?, out)
            }
            (Self::Half, [low, high]) => {
                put(&half::f16::from_le_bytes([*low, *high]).to_f32(), out)
            }
            (Self::Decimal { .. }, _) => {
                let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
                self.put_integer(
                    bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte)),
                    out,
                );
            }
            _ => {
                put(&bytes.len(), out);
                out.extend_from_slice(bytes);
            }
        }
        Ok(())
    }
}

/// A day since 1970 as ISO 8601 has it, or as a count if it lies beyond the year 9999.
fn date(day: i128) -> String {
    let known =
        i32::try_from(day + EPOCH_DAY).ok().and_then(|day| time::Date::from_julian_day(day).ok());
    known.map_or_else(|| format!("day {day}"), |date| date.to_string())
}

fn time_of_day(nanos: i128) -> String {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    let fraction = format!(".{fraction:09}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The values of some rows. Only the list of the column's own type is used.
#[derive(Default)]
struct Values {
    bools: Vec<bool>,
    narrow: Vec<i32>,
    wide: Vec<i64>,
    old_timestamps: Vec<Int96>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    strings: Vec<ByteArray>,
    fixed_strings: Vec<FixedLenByteArray>,
}

/// A column of one row group, with the rows that have been loaded and a place among them.
pub(super) struct Leaf {
    reader: ColumnReader,
    meaning: Meaning,
    values: Values,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    next_level: usize,
    next_value: usize,
}

impl Leaf {
    pub(super) fn new(reader: ColumnReader, meaning: Meaning) -> Self {
        Self {
            reader,
            meaning,
            values: Values::default(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
            next_level: 0,
            next_value: 0,
        }
    }

    /// Loads up to so many further rows in place of the last, and gives how many there were.
    pub(super) fn load(&mut self, rows: usize) -> Result<usize> {
        (self.next_level, self.next_value) = (0, 0);
        self.values = Values::default();
        self.definitions.clear();
        self.repetitions.clear();
        let mut loaded = 0;
        // The reader also stops at a page without values, of which pyarrow writes some.
        let mut stops = 0;
        while loaded < rows && stops < MOST_EMPTY_PAGES {
            let more = self.load_more(rows - loaded)?;
            stops = if more == 0 { stops + 1 } else { 0 };
            loaded += more;
        }
        Ok(loaded)
    }

    fn load_more(&mut self, rows: usize) -> Result<usize> {
        macro_rules! load {
            ($($variant:ident $list:ident,)*) => {
                match &mut self.reader {$(
                    ColumnReader::$variant(reader) => {
                        reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut self.values.$list)
                    }
                )*}
            };
        }
        let loaded = load! {
            BoolColumnReader bools,
            Int32ColumnReader narrow,
            Int64ColumnReader wide,
            Int96ColumnReader old_timestamps,
            FloatColumnReader floats,
            DoubleColumnReader doubles,
            ByteArrayColumnReader strings,
            FixedLenByteArrayColumnReader fixed_strings,
        };
        loaded.map(|(rows, ..)| rows)
    }

    /// Whether so many of the options and lists around the next value are there.
    pub(super) fn is_defined(&self, level: i16) -> bool {
        self.definitions[self.next_level] >= level
    }

    /// The length of the list that starts here, which lies inside `level - 1` others and is not empty.
    pub(super) fn list_len(&self, level: i16) -> usize {
        let rest =
            self.repetitions[self.next_level + 1..].iter().take_while(|next| **next >= level);
        1 + rest.filter(|next| **next == level).count()
    }

    /// Passes over a null or an empty list.
    pub(super) fn skip(&mut self) {
        self.next_level += 1;
    }

    pub(super) fn put_next(&mut self, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let Self { meaning, values, next_value: at, .. } = &*self;
        match self.reader {
            ColumnReader::BoolColumnReader(_) => out.push(values.bools[*at].into()),
            ColumnReader::Int32ColumnReader(_) => {
                meaning.put_integer(values.narrow[*at].into(), out)
            }
            ColumnReader::Int64ColumnReader(_) => meaning.put_integer(values.wide[*at].into(), out),
            ColumnReader::Int96ColumnReader(_) => {
                // The crate's own sum wraps outside the years 1677 to 2262.
                let part = |position: usize| values.old_timestamps[*at].data()[position];
                let days = i128::from(part(2) as i32) - EPOCH_DAY;
                let of_day = (u64::from(part(1)) << 32 | u64::from(part(0))) as i64;
                meaning.put_integer(days * DAY_NANOS + i128::from(of_day), out)
            }
            ColumnReader::FloatColumnReader(_) => {
                out.extend_from_slice(&values.floats[*at].to_le_bytes())
            }
            ColumnReader::DoubleColumnReader(_) => {
                out.extend_from_slice(&values.doubles[*at].to_le_bytes())
            }
            ColumnReader::ByteArrayColumnReader(_) => {
                meaning.put_bytes(values.strings[*at].data(), out)?
            }
            ColumnReader::FixedLenByteArrayColumnReader(_) => {
                meaning.put_bytes(values.fixed_strings[*at].data(), out)?
            }
        }
        self.next_level += 1;
        self.next_value += 1;
        Ok(())
    }
}
