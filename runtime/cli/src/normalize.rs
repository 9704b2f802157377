//! Evens out the ways that programs write text, before any parser sees it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Decodes UTF-8, or UTF-16 that has a byte order mark, to UTF-8 without one.
pub(crate) fn decode_text(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Ends every line, the last one too, with one line feed.
pub(crate) fn unix_lines(text: impl Read) -> impl BufRead {
    let mut previous = b'\n';
    Filter::new(BufReader::new(text), move |chunk, out| {
        out.extend((chunk.is_empty() && !matches!(previous, b'\n' | b'\r')).then_some(b'\n'));
        let mut rest = chunk;
        while let Some(last) = rest.last() {
            let text =
                if previous == b'\r' { rest.strip_prefix(b"\n").unwrap_or(rest) } else { rest };
            let end = memchr::memchr(b'\r', text);
            out.extend_from_slice(&text[..end.unwrap_or(text.len())]);
            out.extend(end.map(|_| b'\n'));
            (previous, rest) = end.map_or((*last, &[][..]), |end| (b'\r', &text[end + 1..]));
        }
    })
}

/// Puts quotes around the bare `NaN` and `Infinity` that Python writes, which are not JSON.
pub(crate) fn quoted_non_finite(json: impl BufRead) -> impl BufRead {
    let mut in_string = false;
    let mut escaped = false;
    let mut word = Vec::new();
    let mut rewrite = move |byte: Option<u8>, out: &mut Vec<u8>| {
        if let Some(byte) = byte.filter(|b| !in_string && (b.is_ascii_alphabetic() || *b == b'-')) {
            return word.push(byte);
        }
        out.extend_from_slice(match word.as_slice() {
            b"NaN" => br#""NaN""#,
            b"Infinity" => br#""inf""#,
            b"-Infinity" => br#""-inf""#,
            other => other,
        });
        word.clear();
        out.extend(byte);
        in_string = byte != Some(b'\n') && in_string != (byte == Some(b'"') && !escaped);
        escaped = byte == Some(b'\\') && !escaped;
    };
    Filter::new(json, move |chunk, out| match chunk {
        [] => rewrite(None, out),
        bytes => bytes.iter().for_each(|byte| rewrite(Some(*byte), out)),
    })
}

/// A reader that passes each chunk through a function, and an empty chunk at the end.
struct Filter<R, F> {
    input: R,
    rewrite: F,
    output: Cursor<Vec<u8>>,
    ended: bool,
}

impl<R: BufRead, F: FnMut(&[u8], &mut Vec<u8>)> Filter<R, F> {
    fn new(input: R, rewrite: F) -> Self {
        Self { input, rewrite, output: Cursor::default(), ended: false }
    }
}

impl<R: BufRead, F: FnMut(&[u8], &mut Vec<u8>)> BufRead for Filter<R, F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.output.fill_buf()?.is_empty() && !self.ended {
            let bytes = self.input.fill_buf()?;
            let mut output = Vec::new();
            let read = bytes.len();
            self.ended = read == 0;
            (self.rewrite)(bytes, &mut output);
            self.input.consume(read);
            self.output = Cursor::new(output);
        }
        self.output.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.output.consume(bytes);
    }
}

impl<R: BufRead, F: FnMut(&[u8], &mut Vec<u8>)> Read for Filter<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.output.read(buffer)
    }
}
