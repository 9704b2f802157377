//! The lines of a table, which can be looked at and then read again.

use std::io::{self, BufRead};

use crate::sweep::read::source::{Meter, Source};

pub(super) struct Lines {
    input: Box<dyn BufRead + Send>,
    meter: Meter,
    /// What starts a line that is to be skipped, from `--comment`.
    comment: Option<String>,
    /// What has been read and not yet forgotten.
    text: Vec<u8>,
    next: Position,
    /// Why nothing can be read after `text`. Looking ahead must not use the error up.
    failure: Option<String>,
}

/// The start of a line. It is good until [`Lines::forget_earlier`].
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// The line's number, counted from 1.
    pub(super) line: u64,
    pub(super) offset: usize,
}

impl Lines {
    pub(super) fn new(source: Source, comment: Option<char>) -> Self {
        Self {
            meter: source.meter.clone(),
            input: Box::new(source.rewound()),
            comment: comment.map(String::from),
            text: Vec::new(),
            next: Position { line: 1, offset: 0 },
            failure: None,
        }
    }

    pub(super) fn position(&self) -> Position {
        self.next
    }

    pub(super) fn go_to(&mut self, position: Position) {
        self.next = position;
    }

    /// The text from `start` up to the next line.
    pub(super) fn since(&self, start: Position) -> &[u8] {
        &self.text[start.offset..self.next.offset]
    }

    /// Passes one line, and gives its start. It waits for no more input than that line.
    pub(super) fn pass_line(&mut self) -> io::Result<Option<Position>> {
        let start = self.next;
        let len = match memchr::memchr(b'\n', &self.text[start.offset..]) {
            Some(end) => end + 1,
            None => self.read_line()?,
        };
        self.next = Position { line: start.line + 1, offset: start.offset + len };
        Ok((len > 0).then_some(start))
    }

    /// Whether the text from `start` on is a line that is blank or that `--comment` skips.
    pub(super) fn is_skipped(&self, start: Position) -> bool {
        let line = self.since(start);
        starts_with(line, "\n") || self.comment.as_ref().is_some_and(|mark| starts_with(line, mark))
    }

    fn read_line(&mut self) -> io::Result<usize> {
        if let Some(why) = &self.failure {
            return Err(io::Error::other(why.clone()));
        }
        let whole = self.text.len();
        self.input.read_until(b'\n', &mut self.text).inspect_err(|error| {
            self.text.truncate(whole);
            self.failure = Some(error.to_string());
        })
    }

    /// Frees the lines that have been passed.
    pub(super) fn forget_earlier(&mut self) {
        self.meter.note_row();
        // Moving the rest each time would be quadratic after a long look ahead.
        if self.next.offset >= self.text.len() / 2 {
            self.text.drain(..std::mem::take(&mut self.next.offset));
        }
    }
}

/// Whether `mark` comes first on a line, after any spaces.
pub(super) fn starts_with(line: &[u8], mark: &str) -> bool {
    line[line.iter().take_while(|byte| **byte == b' ').count()..].starts_with(mark.as_bytes())
}
