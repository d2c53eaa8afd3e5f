//! Thrift's types, and how the binary and the compact protocol write them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Binary,
    Compact,
}

pub const BINARY_MAGIC: u8 = 0x80;
pub const COMPACT_MAGIC: u8 = 0x82;
pub const VERSION: u8 = 1;
/// The compact protocol has two codes for a boolean, which are also its values.
pub const COMPACT_FALSE: u8 = 2;

/// The kinds of message.
pub const CALL: u8 = 1;
pub const REPLY: u8 = 2;
pub const EXCEPTION: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Byte,
    I16,
    I32,
    I64,
    Double,
    Binary,
    List,
    Set,
    Map,
    Struct,
    Uuid,
}

/// In the order of [`Type`], which is that of the compact codes; each with its binary code.
const TYPES: [(Type, u8); 12] = [
    (Type::Bool, 2),
    (Type::Byte, 3),
    (Type::I16, 6),
    (Type::I32, 8),
    (Type::I64, 10),
    (Type::Double, 4),
    (Type::Binary, 11),
    (Type::List, 15),
    (Type::Set, 14),
    (Type::Map, 13),
    (Type::Struct, 12),
    (Type::Uuid, 16),
];

impl Type {
    pub fn from_code(code: u8, protocol: Protocol) -> Option<Self> {
        let code = if (protocol, code) == (Protocol::Compact, 1) { COMPACT_FALSE } else { code };
        TYPES.iter().map(|(kind, _)| *kind).find(|kind| kind.code(protocol) == code)
    }

    fn code(self, protocol: Protocol) -> u8 {
        match protocol {
            Protocol::Binary => TYPES[self as usize].1,
            Protocol::Compact => self as u8 + 2,
        }
    }

    /// The bytes of a number that is not written as a varint.
    pub fn width(self) -> usize {
        match self {
            Self::I16 => 2,
            Self::I32 => 4,
            Self::I64 | Self::Double => 8,
            Self::Uuid => 16,
            _ => 1,
        }
    }
}

/// Something to send.
pub enum Value {
    Bool(bool),
    Integer(Type, i64),
    Binary(Vec<u8>),
    List(Type, Vec<Value>),
    /// Its keys are strings.
    Map(Type, Vec<(Vec<u8>, Value)>),
    /// By ascending id.
    Struct(Vec<(i16, Value)>),
}

impl Value {
    pub fn binary(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Binary(bytes.into())
    }

    pub fn i32(number: i32) -> Self {
        Self::Integer(Type::I32, number.into())
    }

    pub fn i64(number: i64) -> Self {
        Self::Integer(Type::I64, number)
    }

    pub fn structs(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Type::Struct, items.into_iter().collect())
    }

    /// A struct whose fields have the ids from 1 on.
    pub fn record(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::Struct((1..).zip(fields).collect())
    }

    /// No less than its encoding takes, so that a large reply is not moved while it grows.
    fn most_bytes(&self) -> usize {
        10 + match self {
            Self::Bool(_) | Self::Integer(..) => 0,
            Self::Binary(bytes) => bytes.len(),
            Self::List(_, items) => items.iter().map(Self::most_bytes).sum(),
            Self::Map(_, entries) => entries.iter().map(|(key, value)| 5 + key.len() + value.most_bytes()).sum(),
            Self::Struct(fields) => fields.iter().map(|(_, value)| 4 + value.most_bytes()).sum(),
        }
    }

    fn kind(&self) -> Type {
        match self {
            Self::Bool(_) => Type::Bool,
            Self::Integer(kind, _) => *kind,
            Self::Binary(_) => Type::Binary,
            Self::List(..) => Type::List,
            Self::Map(..) => Type::Map,
            Self::Struct(_) => Type::Struct,
        }
    }
}

/// What comes before a message's struct, and how the message travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub protocol: Protocol,
    pub is_framed: bool,
    pub kind: u8,
    pub method: String,
    pub sequence: i32,
}

impl Envelope {
    pub fn encode(&self, body: &Value) -> Vec<u8> {
        let mut out = Output { protocol: self.protocol, bytes: vec![0; if self.is_framed { 4 } else { 0 }] };
        if self.protocol == Protocol::Binary {
            out.bytes.extend([BINARY_MAGIC, VERSION, 0, self.kind]);
            out.binary(self.method.as_bytes());
            out.integer(Type::I32, self.sequence.into());
        } else {
            out.bytes.extend([COMPACT_MAGIC, self.kind << 5 | VERSION]);
            out.varint((self.sequence as u32).into());
            out.binary(self.method.as_bytes());
        }
        out.bytes.reserve(body.most_bytes());
        out.value(body);
        if self.is_framed {
            let length = (out.bytes.len() - 4) as u32;
            out.bytes[..4].copy_from_slice(&length.to_be_bytes());
        }
        out.bytes
    }
}

struct Output {
    protocol: Protocol,
    bytes: Vec<u8>,
}

impl Output {
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    fn integer(&mut self, kind: Type, number: i64) {
        match self.protocol {
            Protocol::Compact if kind != Type::Byte => self.varint((number << 1 ^ number >> 63) as u64),
            _ => self.bytes.extend(&number.to_be_bytes()[8 - kind.width()..]),
        }
    }

    fn length(&mut self, length: usize) {
        match self.protocol {
            Protocol::Binary => self.integer(Type::I32, length as i64),
            Protocol::Compact => self.varint(length as u64),
        }
    }

    fn binary(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.bytes.extend(bytes);
    }

    fn value(&mut self, value: &Value) {
        let (protocol, is_compact) = (self.protocol, self.protocol == Protocol::Compact);
        match value {
            Value::Bool(false) if is_compact => self.bytes.push(COMPACT_FALSE),
            Value::Bool(flag) => self.bytes.push((*flag).into()),
            Value::Integer(kind, number) => self.integer(*kind, *number),
            Value::Binary(bytes) => self.binary(bytes),
            Value::List(kind, items) => {
                let short_length = if is_compact { items.len().min(15) as u8 } else { 0 };
                self.bytes.push(short_length << 4 | kind.code(protocol));
                if !is_compact || short_length == 15 {
                    self.length(items.len());
                }
                items.iter().for_each(|item| self.value(item));
            }
            Value::Map(kind, entries) => {
                let [keys, values] = [Type::Binary, *kind].map(|kind| kind.code(protocol));
                if !is_compact {
                    self.bytes.extend([keys, values]);
                }
                self.length(entries.len());
                if is_compact && !entries.is_empty() {
                    self.bytes.push(keys << 4 | values);
                }
                for (key, value) in entries {
                    self.binary(key);
                    self.value(value);
                }
            }
            Value::Struct(fields) => {
                let mut last_id = 0;
                for (id, value) in fields {
                    self.field(*id, id - std::mem::replace(&mut last_id, *id), value);
                }
                self.bytes.push(0);
            }
        }
    }

    fn field(&mut self, id: i16, step: i16, value: &Value) {
        let is_compact = self.protocol == Protocol::Compact;
        let short_id = if is_compact && (1..16).contains(&step) { step as u8 } else { 0 };
        let code = if is_compact && matches!(value, Value::Bool(true)) { 1 } else { value.kind().code(self.protocol) };
        self.bytes.push(short_id << 4 | code);
        if short_id == 0 {
            self.integer(Type::I16, id.into());
        }
        if !(is_compact && value.kind() == Type::Bool) {
            self.value(value);
        }
    }
}
