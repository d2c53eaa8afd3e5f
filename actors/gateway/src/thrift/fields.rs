//! The fields of a call, as typed values that borrow from its message.

use super::decoding::{Cursor, Result, malformed};
use super::encoding::Type;
use crate::tables::check_family_count;

/// The greatest that any struct of either service has.
const MAX_FIELD_ID: usize = 20;
/// In one list of rows, columns or mutations. An empty one takes a byte to send, and far more to act on.
const MAX_VALUES: usize = 1_000_000;

/// A value that is yet to be read.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    kind: Type,
    cursor: Cursor<'a>,
}

impl<'a> Item<'a> {
    fn take(cursor: &mut Cursor<'a>, kind: Type) -> Result<Self> {
        let item = Self { kind, cursor: *cursor };
        cursor.skip(kind).map(|()| item)
    }

    fn expect(self, kind: Type) -> Result<Cursor<'a>> {
        match self.kind == kind {
            true => Ok(self.cursor),
            false => malformed(format_args!("a value has the type {:?}, where {kind:?} belongs", self.kind)),
        }
    }

    /// How many values a list or a map has, their types, and where the first is.
    fn collection(self, kind: Type) -> Result<(usize, [Type; 2], Cursor<'a>)> {
        let mut cursor = self.expect(kind)?;
        let (count, kinds) = cursor.collection(kind)?;
        if count > MAX_VALUES {
            return malformed(format_args!("a list of {count} values is over the limit of {MAX_VALUES}"));
        }
        Ok((count, kinds, cursor))
    }

    fn values<T: Read<'a>>(self, kind: Type) -> Result<Vec<T>> {
        let (count, kinds, mut cursor) = self.collection(kind)?;
        (0..count).map(|index| T::read(Item::take(&mut cursor, kinds[index % 2])?)).collect()
    }
}

pub trait Read<'a>: Sized {
    fn read(item: Item<'a>) -> Result<Self>;
}

impl<'a> Read<'a> for bool {
    fn read(item: Item<'a>) -> Result<Self> {
        Ok(item.expect(Type::Bool)?.byte()? == 1)
    }
}

impl<'a> Read<'a> for i16 {
    fn read(item: Item<'a>) -> Result<Self> {
        Ok(item.expect(Type::I16)?.integer(Type::I16)? as i16)
    }
}

impl<'a> Read<'a> for i32 {
    fn read(item: Item<'a>) -> Result<Self> {
        Ok(item.expect(Type::I32)?.integer(Type::I32)? as i32)
    }
}

impl<'a> Read<'a> for i64 {
    fn read(item: Item<'a>) -> Result<Self> {
        item.expect(Type::I64)?.integer(Type::I64)
    }
}

impl<'a> Read<'a> for &'a [u8] {
    fn read(item: Item<'a>) -> Result<Self> {
        item.expect(Type::Binary)?.binary()
    }
}

impl<'a> Read<'a> for &'a str {
    fn read(item: Item<'a>) -> Result<Self> {
        str::from_utf8(Read::read(item)?).or_else(|_| malformed("a name is not UTF-8"))
    }
}

impl<'a, T: Read<'a>> Read<'a> for Vec<T> {
    fn read(item: Item<'a>) -> Result<Self> {
        item.values(Type::List)
    }
}

/// A map of strings: each key, then its value.
#[derive(Default)]
pub struct Pairs<'a>(pub Vec<&'a [u8]>);

impl<'a> Read<'a> for Pairs<'a> {
    fn read(item: Item<'a>) -> Result<Self> {
        item.values(Type::Map).map(Self)
    }
}

/// A map from families to structs.
#[derive(Default)]
pub struct Entries<'a>(pub Vec<(&'a [u8], Struct<'a>)>);

impl<'a> Read<'a> for Entries<'a> {
    fn read(item: Item<'a>) -> Result<Self> {
        let (count, kinds, mut cursor) = item.collection(Type::Map)?;
        check_family_count(count / 2).or_else(malformed)?;
        let mut next = |kind| Item::take(&mut cursor, kind);
        let entries = (0..count / 2).map(|_| Ok((Read::read(next(kinds[0])?)?, Read::read(next(kinds[1])?)?)));
        entries.collect::<Result<_>>().map(Self)
    }
}

/// A list of structs that are read one at a time, since an empty one takes a byte to send and far more to hold.
#[derive(Clone, Copy)]
pub struct Structs<'a> {
    pub left: usize,
    kind: Type,
    cursor: Cursor<'a>,
}

impl<'a> Read<'a> for Structs<'a> {
    fn read(item: Item<'a>) -> Result<Self> {
        let (left, [kind, _], cursor) = item.collection(Type::List)?;
        Ok(Self { left, kind, cursor })
    }
}

impl<'a> Iterator for Structs<'a> {
    type Item = Result<Struct<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(Item::take(&mut self.cursor, self.kind).and_then(Struct::read))
    }
}

/// Fields with other ids are passed over, as Thrift demands.
pub struct Struct<'a>([Option<Item<'a>>; MAX_FIELD_ID + 1]);

impl<'a> Read<'a> for Struct<'a> {
    fn read(item: Item<'a>) -> Result<Self> {
        Self::at(item.expect(Type::Struct)?)
    }
}

impl<'a> Struct<'a> {
    pub fn at(mut cursor: Cursor<'a>) -> Result<Self> {
        let (mut fields, mut last_id) = ([None; MAX_FIELD_ID + 1], 0);
        while let Some((id, kind, flag)) = cursor.field(last_id)? {
            let item = match flag {
                Some(flag) => Item { kind, cursor: Cursor { rest: if flag { &[1] } else { &[0] }, ..cursor } },
                None => Item::take(&mut cursor, kind)?,
            };
            if let Some(field) = fields.get_mut(id as usize) {
                *field = Some(item);
            }
            last_id = id;
        }
        Ok(Self(fields))
    }

    pub fn kind_of(&self, id: usize) -> Option<Type> {
        self.0[id].map(|item| item.kind)
    }

    pub fn get<T: Read<'a>>(&self, id: usize) -> Result<Option<T>> {
        self.0[id].map(T::read).transpose()
    }

    pub fn need<T: Read<'a>>(&self, id: usize, name: &str) -> Result<T> {
        self.get(id)?.map_or_else(|| malformed(format_args!("{name} is missing")), Ok)
    }
}
