//! Requests about namespaces. Of a namespace's configuration the quotas are served, and the rest is its clients' own.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{Namespace, TextPair, exception};
use howdah_table_model::{DEFAULT_NAMESPACE, Resource, SYSTEM_NAMESPACE, TableName};

use crate::procedures::Task;
use crate::region::Intent;
use crate::state::State;

const MAX_NAMESPACES: usize = 10_000;
const MAX_TABLES: &str = "hbase.namespace.quota.maxtables";
const MAX_REGIONS: &str = "hbase.namespace.quota.maxregions";
const SERVER_GROUP: &str = "hbase.rsgroup.name";

impl State {
    pub fn namespace(&self, name: &str) -> Result<Namespace, RemoteError> {
        let configuration = self.record.namespaces.get(name).cloned();
        let found = configuration.map(|configuration| Namespace { name: name.to_owned().into(), configuration });
        found.ok_or_else(|| RemoteError::new(exception::NAMESPACE_NOT_FOUND, name))
    }

    pub fn create_namespace(&mut self, namespace: Namespace) -> Result<Task, RemoteError> {
        let name = String::from_utf8_lossy(&namespace.name);
        TableName::check_namespace(&name)?;
        admit(&namespace.configuration, &[])?;
        if self.record.namespaces.contains_key(&*name) {
            return Err(RemoteError::new(exception::NAMESPACE_EXISTS, format!("namespace {name} exists")));
        }
        if self.record.namespaces.len() >= MAX_NAMESPACES {
            return Err(exception::refusal(format!("a cluster can have at most {MAX_NAMESPACES} namespaces")));
        }
        self.record.edit().namespaces.insert(name.into(), namespace.configuration);
        Ok(None)
    }

    pub fn modify_namespace(&mut self, namespace: Namespace) -> Result<Task, RemoteError> {
        let name = String::from_utf8_lossy(&namespace.name);
        admit(&namespace.configuration, &self.namespace(&name)?.configuration)?;
        self.record.edit().namespaces.insert(name.into(), namespace.configuration);
        Ok(None)
    }

    /// Whether the namespace may have so many more tables and regions.
    pub fn check_quotas(&self, name: &str, new_tables: usize, new_regions: usize) -> Result<(), RemoteError> {
        let configuration = self.record.namespaces.get(name).map_or(&[][..], Vec::as_slice);
        let tables = || self.record.tables.values().filter(|table| table.schema.name.namespace() == name);
        let check = |key: &str, new: usize, present: &dyn Fn() -> usize| match configuration
            .iter()
            .rfind(|pair| pair.key == key)
            .and_then(quota)
        {
            Some(quota) if new > 0 && present() + new > quota => {
                let message = format!("namespace {name} would have {}, with {key}={quota}", present() + new);
                Err(RemoteError::new(exception::QUOTA_EXCEEDED, message))
            }
            _ => Ok(()),
        };
        check(MAX_TABLES, new_tables, &|| tables().count())?;
        // A region that is about to be split counts as its two children.
        check(MAX_REGIONS, new_regions, &|| {
            let regions = tables().flat_map(|table| &table.regions);
            regions.map(|region| 1 + usize::from(matches!(region.intent, Some(Intent::Split(Some(_)))))).sum()
        })
    }

    pub fn delete_namespace(&mut self, name: &str) -> Result<Task, RemoteError> {
        self.namespace(name)?;
        let refusal = |why: String| Err(RemoteError::new(exception::CONSTRAINT, format!("namespace {name} {why}")));
        if [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE].contains(&name) {
            return refusal("is reserved".into());
        }
        if let Some(table) = self.record.tables.keys().find(|table| table.namespace() == name) {
            return refusal(format!("still has the table {table}"));
        }
        let record = self.record.edit();
        record.namespaces.remove(name);
        record.permissions.forget(&Resource::Namespace(name.into()));
        Ok(None)
    }
}

fn quota(pair: &TextPair) -> Option<usize> {
    pair.value.trim().parse().ok().filter(|quota| *quota > 0)
}

/// Refuses what would have no effect, unless the namespace had it before.
fn admit(configuration: &[TextPair], former: &[TextPair]) -> Result<(), RemoteError> {
    configuration.iter().filter(|pair| !former.contains(pair)).try_for_each(|pair @ TextPair { key, value }| match key
        .as_str()
    {
        MAX_TABLES | MAX_REGIONS if quota(pair).is_none() => {
            Err(RemoteError::new(exception::CONSTRAINT, format!("{key} cannot be {value:?}; use a number above 0")))
        }
        SERVER_GROUP if value != "default" => Err(exception::refusal(format!("{key}={value:?} is not served"))),
        _ => Ok(()),
    })
}
