//! The properties of a sweep's readers.

use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;
use std::path::Path;

use arbitrary::{Result, Unstructured};
use serde_json::json;
use wasmpi_abi::{Field, Number, Signature, Type};
use wasmpi_core::text::units;
use wasmpi_core::value::{Schema, encode_arguments};

use super::grid::Grid;
use super::input::InputFormat;
use super::row::{Emit, RowPosition};
use super::source::Source;
use super::steps::Steps;
use crate::argument::sweep_output;
use crate::sweep::template::Template;
use crate::testing::{damage, some, text};

type Row = (i64, f64, String);

/// Rows that csv and serde_json wrote are read exactly, however the bytes arrive, and no file or
/// flag makes a reader panic.
pub(crate) fn rows(u: &mut Unstructured) -> Result<()> {
    let finite = |float: f64| if float.is_finite() { float } else { 0.5 };
    let mut rows: Vec<Row> =
        some(u, 4, |u| Ok((u.arbitrary()?, finite(u.arbitrary()?), text(u)?)))?;
    // In a table, these could not be told from two rows with ditto marks.
    rows.retain(|(.., name)| {
        !(name.contains('\n') && name.trim_end_matches(' ').ends_with([',', ';', '\t']))
    });
    let objects = rows.iter().map(|(n, x, name)| json!({"n": n, "x": x, "name": name}));
    let (name, file) = match u.int_in_range(0..=2)? {
        0 => ("in.csv", table(&rows, *u.choose(b",;\t|")?)),
        1 => ("in.jsonl", objects.map(|object| format!("{object}\n")).collect()),
        _ => ("in.json", format!("{:#}", objects.collect::<serde_json::Value>())),
    };
    let name = *u.choose(&[name, "-"])?;
    let file = file.replace('\n', u.choose(&["\n", "\r\n", "\r"])?);
    let bytes: Vec<u8> = match u.int_in_range(0..=2)? {
        0 => file.into(),
        1 => format!("\u{feff}{file}").into(),
        _ => format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    let schema = schema();
    let piece = u.int_in_range(1..=64)?;
    let expected: Vec<_> = rows.iter().map(|row| Ok(postcard::to_stdvec(row).unwrap())).collect();
    assert_eq!(
        read(&schema, name, bytes.clone(), piece, usize::MAX).unwrap(),
        expected,
        "{:?}",
        String::from_utf8_lossy(&bytes)
    );
    let _ = read(&schema, name, damage(&bytes, u)?, piece, usize::MAX);
    // A reader that is stopped has met no error.
    let first = read(&schema, name, bytes, piece, 1).unwrap();
    assert_eq!(first, expected[..expected.len().min(1)]);

    let flag =
        damage(u.choose(&["-1.5..=3:0.25,7", "\"a,b\",[1,2]", "1.5GiB", "1h 30s"])?.as_bytes(), u)?;
    // An `@` would read a file.
    let flag = String::from_utf8_lossy(&flag).replace('@', "");
    let _ = (units::parse_size(&flag), units::parse_duration(&flag));
    let _ = Grid::new(
        &schema,
        None,
        &[(u.choose(&["n", "x", "name"])?.to_string(), flag)],
        &[],
        &Default::default(),
    )
    .map(|grid| grid.points());
    Ok(())
}

/// No table loses a line silently. Each is the header, starts a row or a bad row, is part of a
/// well-formed quoted cell, or is skipped by a rule of the manual.
pub(crate) fn lines(u: &mut Unstructured) -> Result<()> {
    let cells = [
        "1", "2", "3", "", " ", "a b", "\"", "\"\"", "\"a", "b\"", "2\" c", "\"q\"", "\"q\"r",
        "\"\"\"", "#", "#4", "%", "NA",
    ];
    let delimiter = *u.choose(&[",", ";", "\t", "|"])?;
    let comment = *u.choose(&[None, Some('%')])?;
    let mut lines =
        some(u, 2, |u| Ok(u.choose(&["A title", "\"An open one", "# x"])?.to_string()))?;
    lines.push(["n", "x", "name"].join(delimiter));
    let body = lines.len();
    lines.extend(some(u, 12, |u| {
        let start = &["5", "6"][..u.int_in_range(0..=2)?];
        Ok([start, &some(u, 2, |u| u.choose(&cells).copied())?].concat().join(delimiter))
    })?);

    let file = lines.join("\n");
    let name = *u.choose(&["in.csv", "-"])?;
    let schema = schema();
    let grid = Grid::default();
    let mut starts = Vec::new();
    let emit: &mut Emit = &mut |row| {
        let Some(RowPosition::Line(line)) = row.place else { panic!("a row has no line") };
        starts.push(line as usize - 1);
        ControlFlow::Continue(())
    };
    let source = Source::new(Cursor::new(file.clone()), name != "-");
    let format = InputFormat::of(source, Path::new(name), comment, &schema, &grid).unwrap();
    format.for_each(&schema, &grid, emit, &mut |_| {}).unwrap();
    assert!(
        starts.is_sorted_by(|a, b| a < b) && starts.iter().all(|start| *start >= body),
        "{file}"
    );

    for (position, line) in lines.iter().enumerate().skip(body) {
        let is_empty = |cell: &str| ["", "\"\""].contains(&cell.trim());
        // Between quotes, a tab is a blank and no delimiter.
        let is_skipped = line.replace("\"\t\"", "").split(delimiter).all(is_empty)
            || line
                .trim_start_matches(' ')
                .starts_with(|first| first == '#' || Some(first) == comment);
        let (before, after) = starts.split_at(starts.partition_point(|start| *start <= position));
        let is_in_a_row = before.last().is_some_and(|start| {
            let until_next_row = &lines[*start..after.first().copied().unwrap_or(lines.len())];
            position < start + lines_of_record(&until_next_row.join("\n"), delimiter)
        });
        assert!(is_skipped || is_in_a_row, "line {} is lost of:\n{file}", position + 1);
    }
    Ok(())
}

/// A range steps as it is written, a template gives a row's text back as it is, and a sweep's output is
/// read as the list of its results. No damage to them makes their readers panic.
pub(crate) fn words(u: &mut Unstructured) -> Result<()> {
    let (start, step) = (u.int_in_range(0..=999_999)?, u.int_in_range(1..=999_999)?);
    let mark = *u.choose(&["", "_"])?;
    let spell = |n: u32, mark| format!("{}.{:03}{mark}{}", n / 10_000, n / 10 % 1000, n % 10);
    let range = format!("{}..=200:{}", spell(start, mark), spell(step, mark));
    let second: f64 = Steps::parse(&range).unwrap().nth(1).parse().unwrap();
    assert_eq!(Ok(second), spell(start + step, "").parse(), "{range}");

    let (before, cell) = (text(u)? + u.choose(&["", "{", "}"])?, text(u)?);
    let word = before.replace('{', "{{").replace('}', "}}") + "{name}";
    assert_eq!(Template::parse(&word).unwrap().fill(&|_| cell.clone()), before + &cell);

    let results = some(u, 4, |u| u.arbitrary::<i64>())?;
    let line = |(index, result)| format!("{}\n", json!({"index": index, "result": result}));
    let output: String = results.iter().enumerate().rev().map(line).collect();
    let params = vec![Field { name: "all".into(), ty: 1 }];
    let types = vec![Type::Number(Number::I64), Type::Seq(0)];
    let signature = Signature { name: "t".into(), doc: String::new(), params, result: 0, types };
    let list = Schema::new(signature).unwrap();
    let read = |output: &str| sweep_output::of_json_lines(output, &list, &list.params()[0]);
    assert_eq!(read(&output).map(|list| list.is_ok()), (!results.is_empty()).then_some(true));

    let damaged = damage(u.choose(&[range, word, output])?.as_bytes(), u)?;
    let damaged = String::from_utf8_lossy(&damaged);
    let _ = (Steps::parse(&damaged).map(|steps| steps.nth(0)), read(&damaged));
    let path = Template::parse(&format!("out/{damaged}"))
        .and_then(|path| path.fill_path(&|_| cell.clone()));
    assert!(path.iter().all(|path| path.starts_with("out")), "{path:?}");
    Ok(())
}

/// How many lines the first record of `text` may take: one, unless each quoted cell that holds a
/// line break ends where a cell does.
fn lines_of_record(text: &str, delimiter: &str) -> usize {
    let mut rest = text;
    let mut lines = 1;
    loop {
        let mut has_break = false;
        // A doubled quote closes the cell and opens it again.
        while let Some(opened) = rest.strip_prefix('"') {
            let Some((inside, after)) = opened.split_once('"') else { return 1 };
            lines += inside.matches('\n').count();
            (has_break, rest) = (has_break || inside.contains('\n'), after);
        }
        let end = rest.find(|c| c == '\n' || delimiter.contains(c)).unwrap_or(rest.len());
        if has_break && !rest[..end].trim().is_empty() {
            return 1;
        }
        let Some(next) = rest[end..].strip_prefix(delimiter) else { return lines };
        rest = next;
    }
}

fn schema() -> Schema {
    let params =
        (0..).zip(["n", "x", "name"]).map(|(ty, name)| Field { name: name.into(), ty }).collect();
    let types = vec![Type::Number(Number::I64), Type::Number(Number::F64), Type::String];
    Schema::new(Signature { name: "t".into(), doc: String::new(), params, result: 0, types })
        .unwrap()
}

fn table(rows: &[Row], delimiter: u8) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(["n", "x", "name"]).unwrap();
    rows.iter().for_each(|row| writer.serialize(row).unwrap());
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

/// Reads a file, and gives the encoded arguments of at most so many rows.
fn read(
    schema: &Schema,
    name: &str,
    bytes: Vec<u8>,
    piece: u64,
    most: usize,
) -> io::Result<Vec<Result<Vec<u8>, String>>> {
    let source = Source::new(Trickle(Cursor::new(bytes), piece), name != "-");
    let grid = Grid::default();
    let mut rows = Vec::new();
    let emit: &mut Emit = &mut |row| {
        (row.echo)();
        let encoded = row.arguments.and_then(|given| encode_arguments(schema, &given, &[]));
        rows.push(encoded.map(|arguments| arguments.joined().into()));
        if rows.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let format = InputFormat::of(source, Path::new(name), None, schema, &grid)?;
    format.for_each(schema, &grid, emit, &mut |_| {})?;
    Ok(rows)
}

/// A reader that gives at most so many bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, u64);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(buffer)
    }
}

#[test]
fn lines_on_seeded_inputs() {
    crate::testing::check_seeded(lines, 5000);
}

#[test]
fn words_on_seeded_inputs() {
    crate::testing::check_seeded(words, 3000);
}

#[test]
fn rows_on_seeded_inputs() {
    crate::testing::check_seeded(rows, 1500);
}
