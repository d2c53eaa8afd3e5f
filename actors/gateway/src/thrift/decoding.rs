//! Reads a message in place. Nothing is allocated on the sender's word, and nothing recurses.

use super::encoding::{BINARY_MAGIC, COMPACT_FALSE, COMPACT_MAGIC, Envelope, Protocol, Type, VERSION};

/// Thrift's libraries have the same limit.
pub const MAX_DEPTH: usize = 64;
const MAX_METHOD_BYTES: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// At least so many more bytes are needed.
    #[error("the message ends before its last field")]
    Short(usize),
    #[error("{0}")]
    Malformed(String),
}

pub type Result<T> = std::result::Result<T, Fault>;

pub fn malformed<T>(cause: impl ToString) -> Result<T> {
    Err(Fault::Malformed(cause.to_string()))
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub protocol: Protocol,
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    /// Reads the start of a message, in whichever protocol it is.
    pub fn open(bytes: &'a [u8], is_framed: bool) -> Result<(Envelope, Self)> {
        let first = *bytes.first().ok_or(Fault::Short(1))?;
        let protocol = if first == COMPACT_MAGIC { Protocol::Compact } else { Protocol::Binary };
        let mut cursor = Self { protocol, rest: bytes };
        let (version, kind, method, sequence) = match first {
            COMPACT_MAGIC => {
                let (bits, sequence) = (cursor.take(2)?[1], cursor.varint()? as i64);
                (bits & 0x1f, bits >> 5, cursor.method()?, sequence)
            }
            BINARY_MAGIC => {
                let head = cursor.take(4)?;
                (head[1], head[3], cursor.method()?, cursor.integer(Type::I32)?)
            }
            // The binary protocol from before it had versions.
            0 => {
                let method = cursor.method()?;
                (VERSION, cursor.byte()?, method, cursor.integer(Type::I32)?)
            }
            _ => return malformed("this is neither the binary nor the compact protocol"),
        };
        if version != VERSION {
            return malformed(format_args!("version {version} of the protocol is not served"));
        }
        Ok((Envelope { protocol, is_framed, kind, method, sequence: sequence as i32 }, cursor))
    }

    fn method(&mut self) -> Result<String> {
        match self.length()? {
            length @ ..=MAX_METHOD_BYTES => Ok(String::from_utf8_lossy(self.take(length)?).into_owned()),
            length => malformed(format_args!("a method's name of {length} bytes is too long")),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(count).ok_or_else(|| Fault::Short(count - self.rest.len()))?;
        self.rest = rest;
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        malformed("a number has more than 64 bits")
    }

    pub fn integer(&mut self, kind: Type) -> Result<i64> {
        if self.protocol == Protocol::Compact && kind.width() > 1 {
            return self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
        let bytes = self.take(kind.width())?;
        Ok(bytes[1..].iter().fold(i64::from(bytes[0] as i8), |number, &byte| number << 8 | i64::from(byte)))
    }

    fn length(&mut self) -> Result<usize> {
        let length = if self.protocol == Protocol::Compact { self.varint()? as i64 } else { self.integer(Type::I32)? };
        match (0..=i32::MAX.into()).contains(&length) {
            true => Ok(length as usize),
            false => malformed(format_args!("{length} is no length")),
        }
    }

    pub fn binary(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    fn kind(&self, code: u8) -> Result<Type> {
        Type::from_code(code, self.protocol).map_or_else(|| malformed(format_args!("{code} is no type")), Ok)
    }

    /// The head of the field after the one with `last_id`, or `None` at the struct's end. It gives the value too, for
    /// a boolean that lies in the head.
    pub fn field(&mut self, last_id: i16) -> Result<Option<(i16, Type, Option<bool>)>> {
        let head = self.byte()?;
        if head == 0 {
            return Ok(None);
        }
        let (step, code) = if self.protocol == Protocol::Compact { (head >> 4, head & 15) } else { (0, head) };
        let kind = self.kind(code)?;
        let id = if step == 0 { self.integer(Type::I16)? as i16 } else { last_id.wrapping_add(step.into()) };
        Ok(Some((
            id,
            kind,
            ((self.protocol, kind) == (Protocol::Compact, Type::Bool)).then_some(code != COMPACT_FALSE),
        )))
    }

    /// The head of a list, a set or a map: how many values follow, and their types, which take turns.
    pub fn collection(&mut self, kind: Type) -> Result<(usize, [Type; 2])> {
        let (count, codes) = match (self.protocol, kind) {
            (Protocol::Binary, Type::Map) => {
                let codes = [self.byte()?, self.byte()?];
                (2 * self.length()?, codes)
            }
            (Protocol::Binary, _) => {
                let code = self.byte()?;
                (self.length()?, [code; 2])
            }
            (Protocol::Compact, Type::Map) => match self.length()? {
                0 => (0, [0; 2]),
                entries => self.byte().map(|codes| (2 * entries, [codes >> 4, codes & 15]))?,
            },
            (Protocol::Compact, _) => {
                let head = self.byte()?;
                (if head >> 4 == 15 { self.length()? } else { (head >> 4).into() }, [head & 15; 2])
            }
        };
        Ok((count, if count == 0 { [Type::Bool; 2] } else { [self.kind(codes[0])?, self.kind(codes[1])?] }))
    }

    /// Passes over a plain value, or else enters it.
    fn enter(&mut self, kind: Type) -> Result<Option<Level>> {
        match kind {
            Type::Struct => return Ok(Some(Level::Struct)),
            Type::List | Type::Set | Type::Map => {
                return self.collection(kind).map(|(left, kinds)| Some(Level::Values { left, kinds }));
            }
            Type::Binary => self.binary().map(drop)?,
            Type::Double | Type::Uuid => self.take(kind.width()).map(drop)?,
            _ => self.integer(kind).map(drop)?,
        }
        Ok(None)
    }

    pub fn skip(&mut self, kind: Type) -> Result<()> {
        self.enter(kind)?.map_or(Ok(()), |level| Walk(vec![level]).finish(self))
    }
}

#[derive(Clone, Copy)]
enum Level {
    Struct,
    Values { left: usize, kinds: [Type; 2] },
}

/// Finds where a value ends. Without a frame, nothing else tells where a message does.
pub struct Walk(Vec<Level>);

impl Walk {
    pub fn of_struct() -> Self {
        Self(vec![Level::Struct])
    }

    /// After [`Fault::Short`] it can go on from where `cursor` stands, with more bytes.
    pub fn finish(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        while let Some(level) = self.0.last_mut() {
            let mut next = *cursor;
            let entered = match level {
                Level::Struct => match next.field(0)? {
                    Some((_, kind, None)) => next.enter(kind)?,
                    Some(_) => None,
                    None => self.0.pop().and(None),
                },
                Level::Values { left: 0, .. } => self.0.pop().and(None),
                Level::Values { left, .. } if *left > next.rest.len() => {
                    return Err(Fault::Short(*left - next.rest.len()));
                }
                Level::Values { left, kinds } => next.enter(kinds[*left % 2]).inspect(|_| *left -= 1)?,
            };
            *cursor = next;
            self.0.extend(entered);
            if self.0.len() > MAX_DEPTH {
                return malformed(format_args!("values are nested more than {MAX_DEPTH} deep"));
            }
        }
        Ok(())
    }
}
