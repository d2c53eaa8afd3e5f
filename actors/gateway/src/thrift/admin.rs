//! The calls about tables, families and regions.

use howdah_table_client::{Admin, ErrorKind, FamilyDescriptor, Region, TableDescriptor};

use super::encoding::{Type, Value};
use super::failure::Failure;
use super::fields::{Struct, Structs};
use super::{Call, Outcome, done};
use crate::tables::{check_family_count, family_option};

impl Call<'_> {
    async fn admin(&self) -> Result<Admin, Failure> {
        Ok(self.tables.admin().await?)
    }

    pub async fn table_names(&mut self) -> Outcome {
        let names = self.admin().await?.list_tables().await?;
        Ok(Some(Value::List(Type::Binary, names.into_iter().map(Value::binary).collect())))
    }

    pub async fn table_states(&mut self) -> Outcome {
        let (admin, mut states) = (self.admin().await?, Vec::new());
        for name in admin.list_tables().await? {
            match admin.is_enabled(&name).await {
                Err(error) if error.kind() == ErrorKind::TableNotFound => {}
                state => states.push((name.into(), Value::Bool(state?))),
            }
        }
        Ok(Some(Value::Map(Type::Bool, states)))
    }

    pub async fn create_table(&mut self) -> Outcome {
        let mut table = TableDescriptor::new(self.table_name()?);
        let descriptors: Structs<'_> = self.next("columnFamilies")?;
        check_family_count(descriptors.left)?;
        for descriptor in descriptors {
            let family = family_from(&descriptor?)?;
            if table.family(family.name()).is_some() {
                return Err(format!("the family {} is given twice", family.name()).into());
            }
            table = table.with_family(family);
        }
        done(self.admin().await?.create_table(&table).await)
    }

    pub async fn column_descriptors(&mut self) -> Outcome {
        let table = self.admin().await?.describe(self.table_name()?).await?;
        Ok(Some(Value::Map(Type::Struct, table.families().iter().map(describe_family).collect())))
    }

    pub async fn table_regions(&mut self) -> Outcome {
        let regions = match self.admin().await?.regions(self.table_name()?).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => Vec::new(),
            regions => regions?,
        };
        Ok(Some(Value::structs(regions.iter().map(describe_region))))
    }

    /// The argument is a key of `hbase:meta`: `table,row,99999999999999`.
    pub async fn region_info(&mut self) -> Outcome {
        let key: &[u8] = self.next("row")?;
        let (table, rest) = split_region_name(key);
        let row = rest.iter().rposition(|&byte| byte == b',').map_or(rest, |comma| &rest[..comma]);
        let regions = self.admin().await?.regions(&table).await?;
        let region = regions.iter().rfind(|region| region.start_key() <= row).ok_or_else(|| no_region(key))?;
        Ok(Some(describe_region(region)))
    }

    pub async fn compact(&mut self, is_major: bool) -> Outcome {
        let (admin, name): (_, &[u8]) = (self.admin().await?, self.next("tableNameOrRegionName")?);
        let (table, _) = split_region_name(name);
        if !name.contains(&b',') {
            return done(if is_major { admin.major_compact(&table).await } else { admin.compact(&table).await });
        }
        let regions = admin.regions(&table).await?;
        let region = regions.iter().find(|region| region.name() == name).ok_or_else(|| no_region(name))?;
        done(if is_major { admin.major_compact_region(region).await } else { admin.compact_region(region).await })
    }
}

/// The table, and what follows its comma.
fn split_region_name(name: &[u8]) -> (String, &[u8]) {
    let mut parts = name.splitn(2, |&byte| byte == b',');
    (String::from_utf8_lossy(parts.next().unwrap_or_default()).into(), parts.next().unwrap_or_default())
}

fn no_region(name: &[u8]) -> String {
    format!("there is no region for \"{}\"", name.escape_ascii())
}

/// The defaults are those of the Thrift service, which differ from Java's.
fn family_from(descriptor: &Struct<'_>) -> Result<FamilyDescriptor, Failure> {
    let name: &str = descriptor.need(1, "a family's name")?;
    let name = name.strip_suffix(':').unwrap_or(name);
    let choice = |id| descriptor.get::<&str>(id).map(|choice| choice.unwrap_or("NONE").to_ascii_uppercase());
    Ok(FamilyDescriptor::new(name)
        .with_option("VERSIONS", descriptor.get(2)?.unwrap_or(3))
        .with_option("COMPRESSION", choice(3)?)
        .with_option("IN_MEMORY", descriptor.get(4)?.unwrap_or(false))
        .with_option("BLOOMFILTER", choice(5)?)
        .with_option("BLOCKCACHE", descriptor.get(8)?.unwrap_or(false))
        .with_option("TTL", descriptor.get(9)?.filter(|&seconds| seconds > 0).unwrap_or(i32::MAX)))
}

fn describe_family(family: &FamilyDescriptor) -> (Vec<u8>, Value) {
    let name = format!("{}:", family.name());
    let number = |key| Value::i32(family_option(family, key).parse().unwrap_or(i32::MAX));
    let flag = |key| Value::Bool(family_option(family, key).eq_ignore_ascii_case("true"));
    let choice = |key| Value::binary(family_option(family, key).to_ascii_uppercase());
    let fields = [
        Value::binary(&*name),
        number("VERSIONS"),
        choice("COMPRESSION"),
        flag("IN_MEMORY"),
        choice("BLOOMFILTER"),
        Value::i32(0),
        Value::i32(0),
        flag("BLOCKCACHE"),
        number("TTL"),
    ];
    (name.into(), Value::record(fields))
}

fn describe_region(region: &Region) -> Value {
    let (host, port) = region.server().and_then(|server| server.rsplit_once(':')).unwrap_or_default();
    Value::record([
        Value::binary(region.start_key()),
        Value::binary(region.end_key()),
        Value::i64(region.id() as i64),
        Value::binary(region.name()),
        Value::Integer(Type::Byte, 1),
        Value::binary(host),
        Value::i32(port.parse().unwrap_or(0)),
    ])
}
