//! Text for people or JSON for scripts. Whatever a server has said goes into the text through [`shown`].

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use serde_json::Value;

use super::Outcome;
use crate::fs::{layout, printable};
use crate::table::Escaped;

pub struct Output {
    json: bool,
    stream: BufWriter<StdoutLock<'static>>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, stream: BufWriter::new(io::stdout().lock()) }
    }

    /// One result, in whichever form was asked for.
    pub fn print(&mut self, text: impl Display, object: Value) -> Outcome<()> {
        Ok(if self.json { writeln!(self.stream, "{object}") } else { writeln!(self.stream, "{text}") }?)
    }

    /// A result for each item: a row under the headings, or an object.
    pub fn list<T, const N: usize>(
        &mut self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
        object: impl Fn(&T) -> Value,
    ) -> Outcome<()> {
        if self.json {
            return Ok(items.iter().try_for_each(|item| writeln!(self.stream, "{}", object(item)))?);
        }
        Ok(writeln!(self.stream, "{}", columns(headings, items.iter().map(row)))?)
    }

    /// On standard error, after all that was printed before.
    pub fn note(&mut self, text: impl Display) {
        let lines: Vec<_> = text.to_string().lines().map(printable).collect();
        let _ = self.stream.flush();
        let _ = writeln!(io::stderr(), "howdah: {}", lines.join("\n"));
    }

    pub fn flush(&mut self) -> Outcome<()> {
        Ok(self.stream.flush()?)
    }
}

/// The first row, and the others lined up under it.
pub fn columns<const N: usize>(first: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [first.map(String::from)].into_iter().chain(rows).collect();
    layout::table(&rows, false).collect::<Vec<_>>().join("\n")
}

/// A name that can neither move the cursor nor forge a line, nor leave a column empty.
pub fn shown(name: impl AsRef<[u8]>) -> String {
    if name.as_ref().is_empty() { "-".into() } else { Escaped(name).to_string() }
}

pub fn size(bytes: u64) -> String {
    layout::human(bytes.into())
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
