//! Tells rows that start with a name, which R's `write.table` leaves out of the header, from rows
//! that have a delimiter too many.

use wasmpi_core::value::Schema;

use super::LOOK_AHEAD_BYTES;
use super::decimals::Decimals;
use super::header::Header;
use super::lines::Lines;
use super::records::TableRecords;
use super::splitter::SPACES;

const ROWS_LOOKED_AT: usize = 100;

/// Whether the rows that come next start with a name. It leaves them to be read again.
pub(super) fn has_row_names(lines: &mut Lines, header: &Header, schema: &Schema) -> bool {
    let body = lines.position();
    let shifted = header.with_row_names();
    let decimals = Decimals::new(header.delimiter);
    let mut records = TableRecords::new(lines, header.delimiter, header.names.len());
    let mut rows = 0;
    let mut named = 0;
    let mut any_fits = false;
    while rows < ROWS_LOOKED_AT
        && records.lines.since(body).len() < LOOK_AHEAD_BYTES
        && records.advance().unwrap_or(false)
    {
        if records.cells().is_empty() || records.may_be_comment() {
            continue;
        }
        rows += 1;
        let cells = records.cells();
        let text = records.text().trim_ascii_start();
        // R counts from 1, and pandas from 0.
        let is_numbered = [rows, rows - 1]
            .iter()
            .any(|number| cells.get(0) == Some(number.to_string().as_bytes()));
        // Commas and spaces also stray into numbers and text, so they need more proof.
        let could_be_name = match header.delimiter {
            _ if text.starts_with(b"\"") => true,
            b',' => false,
            SPACES => is_numbered,
            _ => cells.get(0).is_some_and(|cell| !cell.is_empty()),
        };
        let is_named = could_be_name && cells.len() == shifted.names.len();
        let has_last_cell =
            cells.iter().next_back().is_some_and(|cell| !cell.trim_ascii().is_empty())
                || text.ends_with(b"\"\n");
        // R names every row. And a pipe's first row must not wait for later ones without cause.
        if cells.len() == header.names.len()
            || (rows == 1 && !(is_named && (has_last_cell || is_numbered)))
        {
            any_fits = false;
            break;
        }
        named += usize::from(is_named);
        any_fits |= is_named && has_last_cell && shifted.fits(cells, schema, &decimals);
    }
    lines.go_to(body);
    any_fits && 2 * named > rows
}
