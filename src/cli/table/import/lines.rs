//! The lines of a text file, numbered as an editor would, and the fields of a delimited record.
//!
//! The `csv` and `csv-core` crates cannot do this: by design they find some parse of any input and report nothing, so
//! `x,"1⏎y,"2` becomes one record with the right number of fields, and row `y` is lost. Nor do they take a quote after
//! spaces, as `--trim` does.

use std::io::BufRead;

use super::LineError;

/// Enough for the largest cell when each of its bytes is escaped.
const MAX_RECORD_BYTES: usize = 128 << 20;

pub struct Lines<R> {
    input: R,
    /// Of the last line that was read.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, number: 0 }
    }

    /// A line with its ending, which is LF, CRLF or CR.
    pub fn next(&mut self) -> Result<Option<String>, LineError> {
        let (mut line, number) = (Vec::new(), self.number + 1);
        while line.last() != Some(&b'\n') {
            let buffer = self.input.fill_buf().map_err(|error| LineError::fatal(number, error))?;
            let length = match (line.last(), buffer) {
                (Some(b'\r'), [b'\n', ..]) => 1,
                (Some(b'\r'), _) | (_, []) => break,
                _ => buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n')).map_or(buffer.len(), |end| end + 1),
            };
            line.extend_from_slice(&buffer[..length]);
            self.input.consume(length);
            if line.len() > MAX_RECORD_BYTES {
                return Err(LineError::fatal(number, format!("it is longer than {} MiB", MAX_RECORD_BYTES >> 20)));
            }
        }
        if line.is_empty() {
            return Ok(None);
        }
        self.number = number;
        match String::from_utf8(line) {
            // Files that were joined have a byte-order mark wherever one began.
            Ok(line) if line.starts_with('\u{FEFF}') => Ok(Some(line.trim_start_matches('\u{FEFF}').into())),
            Ok(line) if !line.contains('\0') => Ok(Some(line)),
            Ok(_) => {
                Err(LineError::fatal(number, "it has a NUL byte, so it is not UTF-8 text: save the file as UTF-8"))
            }
            Err(_) => Err(LineError::fatal(number, "it is not UTF-8 text: save the file as UTF-8")),
        }
    }

    /// The next line that is not blank.
    pub fn next_filled(&mut self) -> Result<Option<String>, LineError> {
        loop {
            match self.next()? {
                Some(line) if line.trim().is_empty() => {}
                line => return Ok(line),
            }
        }
    }

    /// The fields of the record that begins with `line`, the last that was read. A quoted field may take more lines.
    pub fn fields(&mut self, mut line: String, dialect: Dialect) -> Result<Vec<String>, LineError> {
        let (first_line, mut fields, mut at) = (self.number, Vec::new(), 0);
        let padding = |text: &str| match dialect.trims {
            true => text.len() - text.trim_start_matches(|it| dialect.is_padding(it)).len(),
            false => 0,
        };
        loop {
            at += padding(&line[at..]);
            if dialect.has_quotes && line[at..].starts_with('"') {
                fields.push(self.quoted(&mut line, &mut at, first_line)?);
                at += padding(&line[at..]);
            } else {
                let rest = &line[at..];
                let field = &rest[..rest.find([dialect.delimiter, '\r', '\n']).unwrap_or(rest.len())];
                at += field.len();
                fields.push(if dialect.trims { field.trim_end() } else { field }.into());
            }
            match line[at..].chars().next() {
                None | Some('\r' | '\n') => return Ok(fields),
                Some(next) if next == dialect.delimiter => at += next.len_utf8(),
                Some(_) => {
                    let cause = format!("field {} goes on after its closing quote: {QUOTE_ADVICE}", fields.len());
                    // If lines were taken in, it is no longer known where the next record begins.
                    return Err(LineError { line: first_line, cause, is_fatal: self.number > first_line });
                }
            }
        }
    }

    /// Leaves `line` and `at` just after the closing quote.
    fn quoted(&mut self, line: &mut String, at: &mut usize, first_line: u64) -> Result<String, LineError> {
        let mut field = String::new();
        *at += 1;
        loop {
            let rest = &line[*at..];
            let Some(quote) = rest.find('"') else {
                field.push_str(rest);
                let next = self.next()?.filter(|_| field.len() <= MAX_RECORD_BYTES);
                let unclosed = || LineError::fatal(first_line, format!("a quote is never closed: {QUOTE_ADVICE}"));
                (*line, *at) = (next.ok_or_else(unclosed)?, 0);
                continue;
            };
            let is_doubled = rest[quote + 1..].starts_with('"');
            field.push_str(&rest[..quote + usize::from(is_doubled)]);
            *at += quote + 1 + usize::from(is_doubled);
            if !is_doubled {
                return Ok(field);
            }
        }
    }
}

const QUOTE_ADVICE: &str = "double the quotes inside a quoted field, or give --no-quotes if they are plain text";

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: char,
    pub has_quotes: bool,
    pub trims: bool,
}

impl Dialect {
    fn is_padding(self, character: char) -> bool {
        character.is_whitespace() && ![self.delimiter, '\r', '\n'].contains(&character)
    }
}
