//! Requests about namespaces. A namespace's configuration is kept for its clients, and has no effect.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{Namespace, exception};
use howdah_table_model::{DEFAULT_NAMESPACE, SYSTEM_NAMESPACE, TableName};

use crate::procedures::Task;
use crate::state::State;

const MAX_NAMESPACES: usize = 10_000;

impl State {
    pub fn namespace(&self, name: &str) -> Result<Namespace, RemoteError> {
        let configuration = self.record.namespaces.get(name).cloned();
        let found = configuration.map(|configuration| Namespace { name: name.to_owned().into(), configuration });
        found.ok_or_else(|| RemoteError::new(exception::NAMESPACE_NOT_FOUND, name))
    }

    pub fn namespaces(&self) -> Result<Vec<Namespace>, RemoteError> {
        self.record.namespaces.keys().map(|name| self.namespace(name)).collect()
    }

    pub fn create_namespace(&mut self, namespace: Namespace) -> Result<Task, RemoteError> {
        let name = String::from_utf8_lossy(&namespace.name);
        TableName::check_namespace(&name)?;
        if self.record.namespaces.contains_key(&*name) {
            return Err(RemoteError::new(exception::NAMESPACE_EXISTS, format!("namespace {name} exists")));
        }
        if self.record.namespaces.len() >= MAX_NAMESPACES {
            return Err(exception::refusal(format!("a cluster can have at most {MAX_NAMESPACES} namespaces")));
        }
        self.record.namespaces.insert(name.into(), namespace.configuration);
        Ok(None)
    }

    pub fn modify_namespace(&mut self, namespace: Namespace) -> Result<Task, RemoteError> {
        let name = String::from_utf8_lossy(&namespace.name);
        self.namespace(&name)?;
        self.record.namespaces.insert(name.into(), namespace.configuration);
        Ok(None)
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
        self.record.namespaces.remove(name);
        Ok(None)
    }
}
