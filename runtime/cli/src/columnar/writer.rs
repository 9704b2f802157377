//! A Parquet file that is valid after every row group, with the rows so far.
//!
//! A footer follows each group, and the next group is written over it. If that fails, as on a full disk,
//! the earlier footer is put back.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as FileType;
use wasmpi_abi::TypeRef;
use wasmpi_core::text::units::MIB;
use wasmpi_core::value::Schema;

use super::footer::SweepFacts;
use super::parts;
use super::shred::{Builder, Leaf, Levels, Node, take};

const GROUP_ROWS: usize = 1 << 16;
const GROUP_BYTES: usize = 32 * MIB;
/// How long rows wait for a full group at first. Later they wait for this share of the time so far, so
/// that a long sweep has few small groups.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const WAITING_SHARE: u32 = 20;

pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) schema: Arc<Schema>,
    pub(crate) ty: TypeRef,
}

/// The columns of a file that is yet to be made. They come in runs, which a row has or lacks as a whole.
pub(crate) struct Layout {
    runs: Vec<Vec<Node>>,
    leaves: Vec<Leaf>,
    root: FileType,
    /// True if some value is written as JSON, which not every value can be.
    pub(crate) needs_json: bool,
}

impl Layout {
    pub(crate) fn of(runs: &[Vec<Column>]) -> io::Result<Self> {
        let mut builder = Builder::default();
        let mut fields = Vec::new();
        let mut node_of = |Column { name, schema, ty }: &Column| {
            let (node, field) = builder.column(name, schema, *ty)?;
            fields.push(field);
            Ok(node)
        };
        let runs = runs
            .iter()
            .map(|run| run.iter().map(&mut node_of).collect())
            .collect::<Result<_, ParquetError>>()?;
        let root = FileType::group_type_builder("schema").with_fields(fields).build()?;
        Ok(Self { runs, leaves: builder.leaves, root, needs_json: builder.has_text_for_values })
    }
}

pub(crate) struct ParquetWriter {
    file: File,
    /// What errors call it.
    name: String,
    is_plain_file: bool,
    facts: SweepFacts,
    runs: Vec<Vec<Node>>,
    leaves: Vec<Leaf>,
    /// The encoder, with what it has made since the last write to the file.
    encoder: SerializedFileWriter<Vec<u8>>,
    /// The file's last footer, and where that starts.
    footer: Vec<u8>,
    footer_at: u64,
    waiting_rows: usize,
    began: Instant,
    written: Instant,
    is_broken: bool,
}

impl ParquetWriter {
    pub(crate) fn new(
        file: File,
        path: &Path,
        facts: SweepFacts,
        Layout { runs, leaves, root, .. }: Layout,
    ) -> io::Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(concat!("wasmpi version ", env!("CARGO_PKG_VERSION")).into())
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        let mut writer = Self {
            is_plain_file: file.metadata()?.is_file(),
            file,
            name: path.display().to_string(),
            facts,
            runs,
            leaves,
            encoder: SerializedFileWriter::new(Vec::new(), root.into(), properties.build().into())?,
            footer: Vec::new(),
            footer_at: 0,
            waiting_rows: 0,
            began: Instant::now(),
            written: Instant::now(),
            is_broken: false,
        };
        writer.write_group().map(|()| writer)
    }

    /// Adds rows, each a part. In one, each run is a bool for whether it is there, and then its values.
    pub(crate) fn add(&mut self, rows: &[u8]) -> io::Result<()> {
        for mut row in parts(rows) {
            for run in &self.runs {
                let is_there = take(&mut row)?;
                for column in run {
                    match is_there {
                        true => column.add(&mut self.leaves, Levels::default(), &mut row)?,
                        false => column.add_nothing(&mut self.leaves, Levels::default()),
                    }
                }
            }
            self.waiting_rows += 1;
            if self.waiting_rows >= GROUP_ROWS
                || self.leaves.iter().map(Leaf::bytes).sum::<usize>() >= GROUP_BYTES
            {
                self.write_group()?;
            }
        }
        Ok(())
    }

    /// Writes the rows that have waited long enough.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        let is_due =
            self.written.elapsed() > LONGEST_WAIT.max(self.began.elapsed() / WAITING_SHARE);
        if is_due && self.waiting_rows > 0 { self.write_group() } else { Ok(()) }
    }

    pub(crate) fn finish(&mut self, is_complete: bool) -> io::Result<()> {
        self.facts.complete = is_complete;
        if self.is_broken {
            return Ok(());
        }
        self.write_group()?;
        if self.is_plain_file { Ok(()) } else { self.file.write_all(&self.footer) }
    }

    fn write_group(&mut self) -> io::Result<()> {
        let written = self
            .encode_group()
            .map_err(io::Error::from)
            .and_then(|(group, footer)| self.replace_footer(&group, footer));
        self.written = Instant::now();
        self.is_broken |= written.is_err();
        written.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.name)))
    }

    /// What is new since the last footer, and the footer for after it.
    fn encode_group(&mut self) -> Result<(Vec<u8>, Vec<u8>), ParquetError> {
        if std::mem::take(&mut self.waiting_rows) > 0 {
            let mut group = self.encoder.next_row_group()?;
            for leaf in &mut self.leaves {
                let mut column = group.next_column()?.expect("each leaf has its column");
                leaf.write(column.untyped())?;
                column.close()?;
            }
            group.close()?;
        }
        self.encoder.flush()?;
        let groups = self.encoder.flushed_row_groups().to_vec();
        let rows = groups.iter().map(|group| group.num_rows()).sum();
        let author = Some(self.encoder.properties().created_by().into());
        let about = FileMetaData::new(
            1,
            rows,
            author,
            Some(vec![self.facts.entry()]),
            self.encoder.schema_descr().clone().into(),
            None,
        );
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(about, groups)).finish()?;
        Ok((std::mem::take(self.encoder.inner_mut()), footer))
    }

    fn replace_footer(&mut self, group: &[u8], footer: Vec<u8>) -> io::Result<()> {
        let end = self.footer_at + group.len() as u64;
        if !self.is_plain_file {
            self.file.write_all(group)?;
        } else if let Err(error) = self
            .file
            .write_all_at(group, self.footer_at)
            .and_then(|()| self.file.write_all_at(&footer, end))
            .and_then(|()| self.file.set_len(end + footer.len() as u64))
        {
            // The first error is the one that matters.
            let _ = self.file.set_len(self.footer_at + self.footer.len() as u64);
            let _ = self.file.write_all_at(&self.footer, self.footer_at);
            return Err(error);
        }
        (self.footer, self.footer_at) = (footer, end);
        Ok(())
    }
}
