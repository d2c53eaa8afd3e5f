//! The calls about tables, families, regions and namespaces.

use howdah_table_client::{Admin, ErrorKind, Region};
use regex_lite::Regex;

use super::descriptors::{
    describe_name, describe_namespace, describe_table, family_from, name_from, namespace_and_qualifier, namespace_from,
    table_from,
};
use crate::thrift::encoding::{Type, Value};
use crate::thrift::failure::Failure;
use crate::thrift::fields::Structs;
use crate::thrift::{Call, Outcome, done};

impl Call<'_> {
    fn qualified_name(&mut self) -> Result<String, Failure> {
        name_from(&self.next("tableName")?)
    }

    pub(super) async fn administer(&mut self, method: &str) -> Outcome {
        let (tables, flag) = (self.tables, |flag| Ok(Some(Value::Bool(flag))));
        let admin = async || tables.admin().await;
        match method {
            "tableExists" => flag(admin().await?.table_exists(&self.qualified_name()?).await?),
            "isTableEnabled" => flag(admin().await?.is_enabled(&self.qualified_name()?).await?),
            "isTableDisabled" => flag(!admin().await?.is_enabled(&self.qualified_name()?).await?),
            "isTableAvailable" | "isTableAvailableWithSplit" => flag(self.is_available(&admin().await?).await?),
            "getTableDescriptor" => Ok(Some(describe_table(&admin().await?.describe(&self.qualified_name()?).await?))),
            "getTableDescriptors"
            | "getTableDescriptorsByPattern"
            | "getTableDescriptorsByNamespace"
            | "getTableNamesByPattern"
            | "getTableNamesByNamespace" => self.list(&admin().await?, method).await,
            "createTable" => {
                let (table, keys): (_, Vec<&[u8]>) = (table_from(&self.next("desc")?)?, self.next_or_default()?);
                done(admin().await?.create_split_table(&table, keys).await)
            }
            "modifyTable" => {
                let table = table_from(&self.next("desc")?)?;
                done(admin().await?.modify_table(&table).await)
            }
            "deleteTable" => done(admin().await?.delete_table(&self.qualified_name()?).await),
            "enableTable" => done(admin().await?.enable_table(&self.qualified_name()?).await),
            "disableTable" => done(admin().await?.disable_table(&self.qualified_name()?).await),
            "truncateTable" => {
                done(admin().await?.truncate(&self.qualified_name()?, self.next("preserveSplits")?).await)
            }
            "addColumnFamily" | "modifyColumnFamily" | "deleteColumnFamily" => {
                self.alter(&admin().await?, method).await
            }
            "getRegionLocation" | "getAllRegionLocations" => self.locate(&admin().await?).await,
            "createNamespace" | "modifyNamespace" => {
                let (namespace, admin) = (namespace_from(&self.next("namespaceDesc")?)?, admin().await?);
                match method {
                    "createNamespace" => done(admin.create_namespace(&namespace).await),
                    _ => done(admin.modify_namespace(&namespace).await),
                }
            }
            "deleteNamespace" => done(admin().await?.delete_namespace(self.next("name")?).await),
            "getNamespaceDescriptor" => {
                Ok(Some(describe_namespace(&admin().await?.describe_namespace(self.next("name")?).await?)))
            }
            "listNamespaces" => {
                let names = admin().await?.list_namespaces().await?;
                Ok(Some(Value::List(Type::Binary, names.into_iter().map(Value::binary).collect())))
            }
            "listNamespaceDescriptors" => {
                let (admin, mut namespaces) = (admin().await?, Vec::new());
                for name in admin.list_namespaces().await? {
                    namespaces.push(describe_namespace(&admin.describe_namespace(&name).await?));
                }
                Ok(Some(Value::structs(namespaces)))
            }
            _ => Err(Failure::UnknownMethod),
        }
    }

    async fn is_available(&mut self, admin: &Admin) -> Result<bool, Failure> {
        let (table, keys): (_, Vec<&[u8]>) = (self.qualified_name()?, self.next_or_default()?);
        if !admin.table_exists(&table).await? || !admin.is_enabled(&table).await? {
            return Ok(false);
        }
        let regions = admin.region_reports(Some(&table)).await?;
        let begins_a_region = |key: &&[u8]| regions.binary_search_by(|it| it.info.start_key()[..].cmp(key)).is_ok();
        Ok(regions.iter().all(|region| region.state == "OPEN") && keys.iter().all(begins_a_region))
    }

    async fn list(&mut self, admin: &Admin, method: &str) -> Outcome {
        let mut names = admin.list_tables().await?;
        if method.ends_with("Namespace") {
            let namespace: &str = self.next("name")?;
            admin.describe_namespace(namespace).await?;
            names.retain(|name| namespace_and_qualifier(name).0 == namespace);
        } else if !method.ends_with("Pattern") {
            let wanted = self.next::<Structs<'_>>("tables")?.map(|name| name_from(&name?));
            let wanted = wanted.collect::<Result<std::collections::BTreeSet<_>, _>>()?;
            names.retain(|name| wanted.is_empty() || wanted.contains(name));
        } else if let Some(pattern) = self.arguments.get::<&str>(1)? {
            let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| format!("the pattern: {error}"))?;
            let in_full = |name: &str| <[&str; 2]>::from(namespace_and_qualifier(name)).join(":");
            names.retain(|name| pattern.is_match(name) || pattern.is_match(&in_full(name)));
        }
        let mut listed = Vec::new();
        for name in names {
            listed.push(match method.starts_with("getTableNames") {
                true => describe_name(&name),
                false => match admin.describe(&name).await {
                    Err(error) if error.kind() == ErrorKind::TableNotFound => continue,
                    table => describe_table(&table?),
                },
            });
        }
        Ok(Some(Value::structs(listed)))
    }

    async fn alter(&mut self, admin: &Admin, method: &str) -> Outcome {
        let table = admin.describe(&self.qualified_name()?).await?;
        let (name, altered) = if method == "deleteColumnFamily" {
            let name: &str = self.next("column")?;
            (name.to_owned(), table.clone().without_family(name))
        } else {
            let family = family_from(&self.next("column")?)?;
            (family.name().to_owned(), table.clone().with_family(family))
        };
        match (table.family(&name).is_some(), method == "addColumnFamily") {
            (true, true) => Err(format!("{} has the family {name} already", table.name()).into()),
            (false, false) => Err(format!("{} has no family {name}", table.name()).into()),
            _ => done(admin.modify_table(&altered).await),
        }
    }

    /// One row's region, if the call has a row.
    async fn locate(&mut self, admin: &Admin) -> Outcome {
        let (table, row): (_, Option<&[u8]>) = (self.table_name()?, self.arguments.get(2)?);
        let regions = admin.regions(table).await?;
        let describe = |region: &Region| {
            let (host, port) = region.server().and_then(|server| server.rsplit_once(':')).unwrap_or_default();
            let names = [table.as_bytes(), region.start_key(), region.end_key()].map(Value::binary);
            let info = [Value::i64(region.id() as i64)].into_iter().chain(names);
            Value::record([
                Value::record([Value::binary(host), Value::i32(port.parse().unwrap_or(0))]),
                Value::record(info.chain([Value::Bool(false), Value::Bool(false), Value::i32(0)])),
            ])
        };
        let Some(row) = row else { return Ok(Some(Value::structs(regions.iter().map(describe)))) };
        let region = regions.iter().rfind(|region| region.start_key() <= row);
        Ok(Some(describe(region.ok_or_else(|| format!("{table} has no regions"))?)))
    }
}
