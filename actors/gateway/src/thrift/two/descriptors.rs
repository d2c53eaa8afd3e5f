//! Names and descriptors of tables, families and namespaces, in both directions.

use howdah_table_client::{FamilyDescriptor, NamespaceDescriptor, TableDescriptor};
use howdah_table_model::DEFAULT_NAMESPACE;

use super::choice;
use crate::tables::{FAMILY_DEFAULTS, check_family_count, family_option};
use crate::thrift::encoding::{Type, Value};
use crate::thrift::failure::Failure;
use crate::thrift::fields::{Pairs, Struct, Structs};

#[derive(Clone, Copy)]
enum Kind {
    Number(Type),
    Flag,
    Choice(&'static [(i32, &'static str)]),
}

const NUMBER: Kind = Kind::Number(Type::I32);
const DURABILITIES: &[(i32, &str)] =
    &[(0, "USE_DEFAULT"), (1, "SKIP_WAL"), (2, "ASYNC_WAL"), (3, "SYNC_WAL"), (4, "FSYNC_WAL")];

/// The options that `TColumnFamilyDescriptor` has a field for, from the id 4 on.
const TYPED_OPTIONS: [(&str, Kind); 17] = [
    ("BLOCKSIZE", NUMBER),
    ("BLOOMFILTER", Kind::Choice(&[(0, "NONE"), (1, "ROW"), (2, "ROWCOL"), (3, "ROWPREFIX_FIXED_LENGTH")])),
    (
        "COMPRESSION",
        Kind::Choice(&[(0, "LZO"), (1, "GZ"), (2, "NONE"), (3, "SNAPPY"), (4, "LZ4"), (5, "BZIP2"), (6, "ZSTD")]),
    ),
    ("DFS_REPLICATION", Kind::Number(Type::I16)),
    (
        "DATA_BLOCK_ENCODING",
        Kind::Choice(&[(0, "NONE"), (2, "PREFIX"), (3, "DIFF"), (4, "FAST_DIFF"), (7, "ROW_INDEX_V1")]),
    ),
    ("KEEP_DELETED_CELLS", Kind::Choice(&[(0, "FALSE"), (1, "TRUE"), (2, "TTL")])),
    ("VERSIONS", NUMBER),
    ("MIN_VERSIONS", NUMBER),
    ("REPLICATION_SCOPE", NUMBER),
    ("TTL", NUMBER),
    ("BLOCKCACHE", Kind::Flag),
    ("CACHE_BLOOMS_ON_WRITE", Kind::Flag),
    ("CACHE_DATA_ON_WRITE", Kind::Flag),
    ("CACHE_INDEX_ON_WRITE", Kind::Flag),
    ("COMPRESS_TAGS", Kind::Flag),
    ("EVICT_BLOCKS_ON_CLOSE", Kind::Flag),
    ("IN_MEMORY", Kind::Flag),
];

fn options<'a>(given: &Struct<'a>, id: usize) -> Result<Vec<(&'a str, &'a str)>, Failure> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Failure::from("an option is not UTF-8".to_owned()));
    let pairs = given.get::<Pairs<'a>>(id)?.unwrap_or_default().0;
    pairs.chunks_exact(2).map(|pair| Ok((text(pair[0])?, text(pair[1])?))).collect()
}

fn map<'a>(options: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    Value::Map(Type::Binary, options.map(|(key, value)| (key.into(), Value::binary(value))).collect())
}

pub fn name_from(given: &Struct<'_>) -> Result<String, Failure> {
    let table: &str = given.need(2, "a table's qualifier")?;
    let namespace = given.get::<&str>(1)?.filter(|it| !["", DEFAULT_NAMESPACE].contains(it));
    Ok(namespace.map_or(table.into(), |namespace| format!("{namespace}:{table}")))
}

pub fn namespace_and_qualifier(table: &str) -> (&str, &str) {
    table.split_once(':').unwrap_or((DEFAULT_NAMESPACE, table))
}

pub fn describe_name(table: &str) -> Value {
    Value::record(<[&str; 2]>::from(namespace_and_qualifier(table)).map(Value::binary))
}

pub fn family_from(given: &Struct<'_>) -> Result<FamilyDescriptor, Failure> {
    let mut family = FamilyDescriptor::new(given.need::<&str>(1, "a family's name")?);
    for (key, value) in [options(given, 2)?, options(given, 3)?].concat() {
        family = family.with_option(key, value);
    }
    for (id, (key, kind)) in (4..).zip(TYPED_OPTIONS) {
        let value = match kind {
            _ if given.kind_of(id).is_none() => continue,
            Kind::Number(Type::I16) => given.need::<i16>(id, key)?.to_string(),
            Kind::Number(_) => given.need::<i32>(id, key)?.to_string(),
            Kind::Flag => given.need::<bool>(id, key)?.to_string(),
            Kind::Choice(choices) => choice(given.need(id, key)?, choices, key)?.into(),
        };
        family = family.with_option(key, value);
    }
    Ok(family)
}

fn describe_family(family: &FamilyDescriptor) -> Value {
    let typed = (4..).zip(TYPED_OPTIONS).filter_map(|(id, (key, kind))| {
        let text = family_option(family, key);
        let value = match kind {
            Kind::Number(kind) => Value::Integer(kind, text.parse().ok()?),
            Kind::Flag => Value::Bool(text.to_ascii_lowercase().parse().ok()?),
            Kind::Choice(choices) => Value::i32(choices.iter().find(|(_, it)| it.eq_ignore_ascii_case(text))?.0),
        };
        Some((id, value))
    });
    let defaults = FAMILY_DEFAULTS.into_iter().filter(|(key, _)| family.option(key).is_none());
    let fields = [(1, Value::binary(family.name())), (2, map(defaults.chain(family.options())))];
    Value::Struct(fields.into_iter().chain(typed).collect())
}

pub fn table_from(given: &Struct<'_>) -> Result<TableDescriptor, Failure> {
    let mut table = TableDescriptor::new(name_from(&given.need(1, "tableName")?)?);
    let families = given.get::<Structs<'_>>(2)?;
    check_family_count(families.map_or(0, |families| families.left))?;
    for family in families.into_iter().flatten() {
        table = table.with_family(family_from(&family?)?);
    }
    table = options(given, 3)?.into_iter().fold(table, |table, (key, value)| table.with_option(key, value));
    Ok(match given.get(4)? {
        Some(number) => table.with_option("DURABILITY", choice(number, DURABILITIES, "TDurability")?),
        None => table,
    })
}

pub fn describe_table(table: &TableDescriptor) -> Value {
    let durability = DURABILITIES.iter().find(|(_, name)| table.option("DURABILITY") == Some(name));
    Value::record([
        describe_name(table.name()),
        Value::structs(table.families().iter().map(describe_family)),
        map(table.options()),
        Value::i32(durability.map_or(0, |(number, _)| *number)),
    ])
}

pub fn namespace_from(given: &Struct<'_>) -> Result<NamespaceDescriptor, Failure> {
    let namespace = NamespaceDescriptor::new(given.need::<&str>(1, "a namespace's name")?);
    Ok(options(given, 2)?.into_iter().fold(namespace, |it, (key, value)| it.with_option(key, value)))
}

pub fn describe_namespace(namespace: &NamespaceDescriptor) -> Value {
    Value::record([Value::binary(namespace.name()), map(namespace.options())])
}
