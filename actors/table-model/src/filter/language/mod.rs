//! The filter language of HBase's shell, Thrift and REST.
//!
//! ```text
//! filter   = all { "OR" all }
//! all      = unit { "AND" unit }
//! unit     = "SKIP" unit | "WHILE" unit | "(" filter ")" | Name "(" [ argument { "," argument } ] ")"
//! argument = 'bytes, with '' for a quote' | number | true | false | < | <= | = | != | >= | >
//! ```

mod calls;

use howdah_protocol::hbase;

use super::messages::{self, Wrapper};
use super::{MAX_NESTING, all_of, any_of};

/// Each level of the text can become two of filters: an OR of ANDs.
const MAX_DEPTH: usize = MAX_NESTING / 2 - 1;
const EXCERPT_BYTES: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}, {place}")]
pub struct SyntaxError {
    cause: String,
    place: String,
}

impl SyntaxError {
    fn new(text: &[u8], offset: usize, cause: impl ToString) -> Self {
        let place = match &text[offset..] {
            [] => "at the end of the filter".into(),
            rest => {
                let excerpt = rest[..rest.len().min(EXCERPT_BYTES)].escape_ascii().to_string().replace(r"\'", "'");
                format!("at byte {} of the filter: {excerpt}", offset + 1)
            }
        };
        Self { cause: cause.to_string(), place }
    }
}

pub fn parse(text: &[u8]) -> Result<hbase::Filter, SyntaxError> {
    let mut parser = Parser { text, offset: 0, depth: 0 };
    let filter = parser.filter()?;
    match parser.peek() {
        None => Ok(filter),
        Some(_) => Err(parser.error("expected AND, OR or the end")),
    }
}

struct Argument {
    offset: usize,
    is_quoted: bool,
    bytes: Vec<u8>,
}

struct Parser<'a> {
    text: &'a [u8],
    offset: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn error(&self, cause: impl ToString) -> SyntaxError {
        SyntaxError::new(self.text, self.offset, cause)
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.offset..];
        let length = rest.iter().take_while(|&&byte| belongs(byte)).count();
        self.offset += length;
        &rest[..length]
    }

    /// Moves to the next byte that is no space, and gives it.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| byte.is_ascii_whitespace());
        self.text.get(self.offset).copied()
    }

    fn take(&mut self, mark: u8) -> bool {
        let found = self.peek() == Some(mark);
        self.offset += usize::from(found);
        found
    }

    fn word(&mut self) -> &'a [u8] {
        self.peek();
        self.take_while(|byte| byte.is_ascii_alphanumeric())
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let start = self.offset;
        let found = self.word() == keyword.as_bytes();
        if !found {
            self.offset = start;
        }
        found
    }

    fn filter(&mut self) -> Result<hbase::Filter, SyntaxError> {
        self.joined("OR", any_of, |parser| parser.joined("AND", all_of, Self::unit))
    }

    fn joined(
        &mut self,
        keyword: &str,
        join: fn(Vec<hbase::Filter>) -> hbase::Filter,
        member: fn(&mut Self) -> Result<hbase::Filter, SyntaxError>,
    ) -> Result<hbase::Filter, SyntaxError> {
        let mut members = vec![member(self)?];
        while self.take_keyword(keyword) {
            members.push(member(self)?);
        }
        Ok(if members.len() == 1 { members.remove(0) } else { join(members) })
    }

    fn unit(&mut self) -> Result<hbase::Filter, SyntaxError> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(format_args!("the filter is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let unit = if self.take_keyword("SKIP") {
            messages::filter("SkipFilter", Wrapper { filter: self.unit()? })
        } else if self.take_keyword("WHILE") {
            messages::filter("WhileMatchFilter", Wrapper { filter: self.unit()? })
        } else if self.take(b'(') {
            let inner = self.filter()?;
            if !self.take(b')') {
                return Err(self.error("expected AND, OR or a closing parenthesis"));
            }
            inner
        } else {
            self.call()?
        };
        self.depth -= 1;
        Ok(unit)
    }

    fn call(&mut self) -> Result<hbase::Filter, SyntaxError> {
        let name = self.word();
        let offset = self.offset - name.len();
        let signature = calls::Signature::named(name).map_err(|cause| SyntaxError::new(self.text, offset, cause))?;
        if !self.take(b'(') {
            return Err(self.error("expected an opening parenthesis"));
        }
        let mut arguments = Vec::new();
        while !self.take(b')') {
            arguments.push(self.argument()?);
            // Apache takes a space for a comma, too.
            self.take(b',');
        }
        signature.build(self.text, offset, &arguments)
    }

    fn argument(&mut self) -> Result<Argument, SyntaxError> {
        let is_quoted = self.peek() == Some(b'\'');
        let offset = self.offset;
        let bytes = if is_quoted {
            self.quoted().ok_or_else(|| SyntaxError::new(self.text, offset, "a quote is not closed"))?
        } else {
            self.take_while(|byte| !byte.is_ascii_whitespace() && !b",)'".contains(&byte)).into()
        };
        if self.offset == offset {
            return Err(self.error("expected an argument or a closing parenthesis"));
        }
        Ok(Argument { offset, is_quoted, bytes })
    }

    fn quoted(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            self.offset += 1;
            bytes.extend(self.take_while(|byte| byte != b'\''));
            self.text.get(self.offset)?;
            self.offset += 1;
            if self.text.get(self.offset) != Some(&b'\'') {
                return Some(bytes);
            }
            bytes.push(b'\'');
        }
    }
}
