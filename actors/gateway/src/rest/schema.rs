//! A table's schema and regions.

use std::collections::BTreeMap;

use howdah_table_client::{ErrorKind, FamilyDescriptor, TableDescriptor};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, JSON, Refusal, Reply, ok};
use super::json::{Loose, base64, respond};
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
        self.choose(&[JSON])?;
        let table = self.admin().await?.describe(table).await?;
        let families = table.families().iter();
        let families =
            families.map(|family| describe(family.name(), FAMILY_DEFAULTS.into_iter().chain(family.options())));
        let mut schema = describe(table.name(), table.options());
        schema.insert("ColumnSchema".into(), families.collect());
        Ok(respond(schema.into()))
    }

    /// Replacing drops the families that are not named. Otherwise those stay as they are.
    pub async fn write_schema(&mut self, name: &str, replaces: bool) -> Reply {
        let given: GivenSchema = self.json().await?;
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
        self.choose(&[JSON])?;
        let regions = self.admin().await?.regions(table).await?;
        let regions = regions.iter().map(|region| {
            json!({
                "name": region.name().escape_ascii().to_string(),
                "id": region.id(),
                "startKey": base64(region.start_key()),
                "endKey": base64(region.end_key()),
                "location": region.server(),
            })
        });
        Ok(respond(json!({ "name": table, "Region": Value::from_iter(regions) })))
    }
}
