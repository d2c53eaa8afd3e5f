//! A table's schema and regions.

use std::collections::BTreeMap;

use howdah_protocol::rest::{self, Attribute, table_info, table_schema};
use howdah_table_client::{ErrorKind, FamilyDescriptor, TableDescriptor};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, Refusal, Reply, ok};
use super::forms::{Given, MODELS, respond};
use super::json::{Loose, base64};
use crate::tables::{FAMILY_DEFAULTS, check_family_count};

/// A name, and options beside it.
type Attributes = BTreeMap<String, Loose<String>>;

#[derive(Deserialize)]
struct GivenSchema {
    #[serde(rename = "ColumnSchema", default)]
    families: Vec<Attributes>,
    #[serde(flatten)]
    attributes: Attributes,
}

impl Given for GivenSchema {
    const ROOT: &str = "TableSchema";
    type Wire = rest::TableSchema;

    fn from_wire(wire: Self::Wire) -> Self {
        let attributes = |listed: Vec<Attribute>, typed: Vec<(&str, Option<String>)>| {
            let typed = typed.into_iter().filter_map(|(key, value)| Some((key.into(), Loose(value?))));
            listed.into_iter().map(|it| (it.name, Loose(it.value))).chain(typed).collect()
        };
        let family = |it: table_schema::Family| {
            let [ttl, versions] = [it.ttl, it.max_versions].map(|number| number.map(|number| number.to_string()));
            attributes(
                it.attributes,
                vec![("name", it.name), ("TTL", ttl), ("VERSIONS", versions), ("COMPRESSION", it.compression)],
            )
        };
        let read_only = vec![("READONLY", wire.read_only.map(|flag| flag.to_string()))];
        Self {
            families: wire.families.into_iter().map(family).collect(),
            attributes: attributes(wire.attributes, read_only),
        }
    }
}

pub fn to_wire<'a>(options: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Attribute> {
    options.map(|(name, value)| Attribute { name: name.into(), value: value.into() }).collect()
}

fn options_of(family: &FamilyDescriptor) -> impl Iterator<Item = (&str, &str)> {
    FAMILY_DEFAULTS.into_iter().filter(|(key, _)| family.option(key).is_none()).chain(family.options())
}

/// Older documents mark each key with an `@`.
fn name_and_options(attributes: Attributes) -> (Option<String>, BTreeMap<String, String>) {
    let plain = |(key, Loose(value)): (String, _)| (key.trim_start_matches('@').to_owned(), value);
    let mut options: BTreeMap<_, _> = attributes.into_iter().map(plain).collect();
    (options.remove("name"), options)
}

fn describe<'a>(name: &'a str, options: impl Iterator<Item = (&'a str, &'a str)>) -> Map<String, Value> {
    options.chain([("name", name)]).map(|(key, value)| (key.into(), value.into())).collect()
}

impl Exchange<'_> {
    pub async fn exists(&mut self, table: &str) -> Reply {
        let exists = self.admin().await?.table_exists(table).await?;
        exists.then(ok).ok_or_else(|| Refusal::not_found(format_args!("table {table} does not exist")))
    }

    pub async fn schema(&mut self, table: &str) -> Reply {
        let form = self.choose(&MODELS)?;
        let table = self.admin().await?.describe(table).await?;
        let mut schema = describe(table.name(), table.options());
        schema.insert(
            "ColumnSchema".into(),
            table.families().iter().map(|it| describe(it.name(), options_of(it))).collect(),
        );
        let family = |it: &FamilyDescriptor| table_schema::Family {
            name: Some(it.name().into()),
            attributes: to_wire(options_of(it)),
            ..Default::default()
        };
        let (name, families) = (Some(table.name().into()), table.families().iter().map(family).collect());
        let wire = rest::TableSchema { name, attributes: to_wire(table.options()), families, read_only: None };
        respond(form, GivenSchema::ROOT, &schema.into(), &wire)
    }

    /// Replacing drops the families that are not named. Otherwise those stay as they are.
    pub async fn write_schema(&mut self, name: &str, replaces: bool) -> Reply {
        let given: GivenSchema = self.given().await?;
        check_family_count(given.families.len())?;
        let admin = self.admin().await?;
        let existing = match admin.describe(name).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => None,
            existing => Some(existing?),
        };
        let exists = existing.is_some();
        let mut table = existing.filter(|_| !replaces).unwrap_or_else(|| TableDescriptor::new(name));
        for (key, value) in name_and_options(given.attributes).1 {
            table = table.with_option(key, value);
        }
        for (name, options) in given.families.into_iter().map(name_and_options) {
            let name = name.ok_or_else(|| Refusal::bad("a family has no name"))?;
            let family = FamilyDescriptor::new(name.strip_suffix(':').unwrap_or(&name));
            let family = options.into_iter().fold(family, |family, (key, value)| family.with_option(key, value));
            table = table.without_family(family.name()).with_family(family);
        }
        if exists {
            admin.modify_table(&table).await?
        } else {
            admin.create_table(&table).await?
        }
        Ok(if exists && !replaces { ok() } else { self.created("") })
    }

    pub async fn delete_table(&mut self, table: &str) -> Reply {
        let admin = self.admin().await?;
        match admin.disable_table(table).await {
            Err(error) if error.kind() != ErrorKind::TableNotEnabled => return Err(error.into()),
            _ => admin.delete_table(table).await?,
        }
        Ok(ok())
    }

    pub async fn regions(&mut self, table: &str) -> Reply {
        let form = self.choose(&MODELS)?;
        let regions = self.admin().await?.regions(table).await?;
        let regions = Vec::from_iter(regions.iter().map(|region| table_info::Region {
            name: region.name().escape_ascii().to_string(),
            start_key: Some(region.start_key().to_vec().into()),
            end_key: Some(region.end_key().to_vec().into()),
            id: Some(region.id() as i64),
            location: region.server().map(Into::into),
        }));
        let describe = |it: &table_info::Region| {
            let [start, end] = [it.start_key(), it.end_key()].map(base64);
            json!({ "name": it.name, "id": it.id, "startKey": start, "endKey": end, "location": it.location })
        };
        let model = json!({ "name": table, "Region": Value::from_iter(regions.iter().map(describe)) });
        respond(form, "TableInfo", &model, &rest::TableInfo { name: table.into(), regions })
    }
}
