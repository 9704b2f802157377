//! The child process that decodes a Parquet file, which is its stdin, to frames on its stdout.
//!
//! A few bytes of a file can make the decoder ask for any amount of memory, or panic. Here that is
//! capped, and ends only this process.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use parquet::basic::{Compression, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use wasmpi_abi::Signature;
use wasmpi_core::os::process;
use wasmpi_core::task::limits;
use wasmpi_core::text::units::{GIB, KIB};
use wasmpi_core::value::put;

use super::assemble::{self, Node, ROW_TOO_LARGE};
use super::footer::{RangeIndex, SweepFacts};
use super::leaf::{Leaf, Meaning};
use super::put_part;

/// The first argument of such a process. The positions of the columns to read follow.
pub(super) const MODE: &str = "--read-parquet";
pub(super) const MEMORY_BYTES: usize = 2 * GIB;
/// About how much of a file is decoded at a time.
const BATCH_BYTES: usize = 256 * KIB;

#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    pub(super) signature: Signature,
    pub(super) rows: u64,
    pub(super) sweep: Option<SweepFacts>,
}

/// What the decoder says. Each is sent as a part.
#[derive(Serialize, Deserialize)]
pub(super) enum Frame {
    /// What the file holds. Nothing is known to be wrong with the columns that are to be read.
    Outline(Outline),
    /// It is about to decode the column at this position.
    Decoding(usize),
    /// A row, whose cells follow as parts of this one.
    Row,
    Failed(String),
    End,
}

/// Works as the decoder if this process was started for that, and gives the status to exit with.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|mode| mode == MODE)?;
    let wanted: Vec<usize> =
        arguments.map(|word| word.to_str()?.parse().ok()).collect::<Option<_>>()?;
    Some(if serve(&wanted).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve(wanted: &[usize]) -> io::Result<()> {
    process::limit_memory(MEMORY_BYTES as u64)?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) })?;
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let out =
        BufWriter::with_capacity(64 * KIB, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut decoder = Decoder { out, frame: Vec::new() };
    let decoded = catch_unwind(AssertUnwindSafe(|| decoder.decode(file, wanted)));
    decoder.tell(&match decoded.unwrap_or_else(|_| Err(damaged("its parts do not fit together"))) {
        Ok(()) => Frame::End,
        Err(why) => Frame::Failed(why.to_string()),
    })
}

fn damaged(how: impl std::fmt::Display) -> io::Error {
    let how = how.to_string();
    io::Error::other(format!(
        "it is cut short, damaged or not Parquet ({:.200})",
        how.trim_start_matches("Parquet error: ")
    ))
}

struct Decoder {
    out: BufWriter<File>,
    frame: Vec<u8>,
}

impl Decoder {
    fn tell(&mut self, frame: &Frame) -> io::Result<()> {
        self.frame.clear();
        put_part(&mut self.frame, |part| put(frame, part));
        self.out.write_all(&self.frame).and_then(|()| self.out.flush())
    }

    fn decode(&mut self, file: File, wanted: &[usize]) -> io::Result<()> {
        let file = SerializedFileReader::new(file).map_err(damaged)?;
        let groups = file.metadata().row_groups();
        let add =
            |sum: u64, group: &RowGroupMetaData| sum.checked_add(group.num_rows().try_into().ok()?);
        let rows =
            groups.iter().try_fold(0, add).ok_or_else(|| damaged("its count of rows is wrong"))?;
        let about = file.metadata().file_metadata();
        let (nodes, signature) =
            assemble::outline(about.schema_descr(), RangeIndex::of(about, rows))
                .map_err(io::Error::other)?;
        let columns: Vec<_> =
            wanted.iter().map(|position| (*position, &nodes[*position])).collect();
        for (position, node) in &columns {
            let mut chunks = groups
                .iter()
                .flat_map(|group| node.leaves.clone().map(move |leaf| (group, group.column(leaf))));
            if let Some(why) = chunks.find_map(|(group, chunk)| objection(group, chunk)) {
                self.tell(&Frame::Decoding(*position))?;
                return Err(io::Error::other(why));
            }
        }
        self.tell(&Frame::Outline(Outline { signature, rows, sweep: SweepFacts::of(about) }))?;
        (0..groups.len()).try_for_each(|group| {
            self.decode_group(&*file.get_row_group(group).map_err(damaged)?, &columns)
        })
    }

    fn decode_group(
        &mut self,
        group: &dyn RowGroupReader,
        columns: &[(usize, &Node)],
    ) -> io::Result<()> {
        let about = group.metadata();
        let mut left = about.num_rows() as usize;
        let mut leaves = Vec::new();
        let mut row_bytes = 1;
        for (_, node) in columns.iter().filter(|_| left > 0) {
            let open = |leaf| {
                row_bytes += bytes_per_row(about, about.column(leaf));
                Ok(Leaf::new(
                    group.get_column_reader(leaf).map_err(damaged)?,
                    Meaning::of(about.column(leaf).column_descr()),
                ))
            };
            leaves.push(node.leaves.clone().map(open).collect::<io::Result<Vec<_>>>()?);
        }
        let batch = (BATCH_BYTES * columns.len() / row_bytes).clamp(1, BATCH_BYTES);
        while left > 0 {
            let rows = batch.min(left);
            for ((position, _), leaves) in columns.iter().zip(&mut leaves) {
                self.tell(&Frame::Decoding(*position))?;
                for leaf in leaves {
                    if leaf.load(rows).map_err(damaged)? < rows {
                        return Err(damaged("it has fewer rows than the file claims"));
                    }
                }
            }
            (0..rows).try_for_each(|_| self.send_row(columns, &mut leaves))?;
            left -= rows;
        }
        Ok(())
    }

    fn send_row(&mut self, columns: &[(usize, &Node)], leaves: &mut [Vec<Leaf>]) -> io::Result<()> {
        self.frame.clear();
        let made = put_part(&mut self.frame, |row| {
            put(&Frame::Row, row);
            columns.iter().zip(leaves).try_for_each(|((position, node), leaves)| {
                put_part(row, |row| node.put_next(leaves, node.leaves.start, row))
                    .map_err(|why| (*position, why))
            })
        });
        let Err((position, why)) = made else { return self.out.write_all(&self.frame) };
        self.tell(&Frame::Decoding(position))?;
        Err(io::Error::other(why))
    }
}

/// What a row takes of a column once it is decoded, on average and by the file's own account.
fn bytes_per_row(group: &RowGroupMetaData, chunk: &ColumnChunkMetaData) -> usize {
    let width = match chunk.column_type() {
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::FLOAT => 4,
        _ => 1,
    };
    let bytes = chunk.num_values().saturating_mul(width).max(chunk.uncompressed_size());
    (bytes / group.num_rows().max(1)).clamp(1, u32::MAX.into()) as usize
}

fn objection(group: &RowGroupMetaData, chunk: &ColumnChunkMetaData) -> Option<&'static str> {
    match chunk.compression() {
        Compression::BROTLI(_) | Compression::LZO => {
            Some("save it with snappy, zstd, gzip or lz4 compression, or with none")
        }
        _ => (bytes_per_row(group, chunk) > limits::ROW_BYTES).then_some(ROW_TOO_LARGE),
    }
}
