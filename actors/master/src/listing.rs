//! Which tables there are.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_protocol::hbase::{Namespace, TableNames, TableSchemas, exception};
use howdah_table_model::{SYSTEM_NAMESPACE, Schema, TableName, acl_schema, meta_schema};
use regex_lite::Regex;

use crate::access::Caller;
use crate::state::{Phase, State};

#[derive(Debug)]
pub enum Selection {
    /// Those of these that exist.
    Named(Vec<TableName>),
    Matching {
        regex: Option<String>,
        namespace: Option<String>,
        include_system: bool,
    },
    InPhase(Phase),
}

impl Selection {
    pub fn namespace(namespace: String) -> Self {
        Self::Matching { regex: None, namespace: Some(namespace), include_system: true }
    }

    pub fn enabled(enabled: bool) -> Self {
        Self::InPhase(if enabled { Phase::Enabled } else { Phase::Disabled })
    }
}

impl Caller<'_> {
    pub fn schemas(self, selection: Selection) -> Result<TableSchemas, RemoteError> {
        let show = |schema: &Schema| self.may_describe(&schema.name).then(|| schema.wire().clone());
        Ok(TableSchemas { schemas: self.state.select(selection, show)? })
    }

    pub fn names(self, selection: Selection) -> Result<TableNames, RemoteError> {
        let show = |schema: &Schema| self.may_list(&schema.name).then(|| schema.name.to_wire());
        Ok(TableNames { names: self.state.select(selection, show)? })
    }

    pub fn namespaces(self) -> Result<Vec<Namespace>, RemoteError> {
        let names = self.state.record.namespaces.keys().filter(|name| self.may_describe_namespace(name));
        names.map(|name| self.state.namespace(name)).collect()
    }
}

impl State {
    pub fn acl_schema(&self) -> Option<Schema> {
        self.superusers.is_some().then(acl_schema)
    }

    /// Of a system table too.
    pub fn table_state(&self, name: &TableName) -> Result<TableState, RemoteError> {
        let is_system = self.system_tables().iter().any(|schema| schema.name == *name);
        Ok(if is_system { TableState::Enabled } else { self.table(name)?.wire_state() })
    }

    fn system_tables(&self) -> Vec<Schema> {
        self.acl_schema().into_iter().chain([meta_schema()]).collect()
    }

    fn select<T>(&self, selection: Selection, show: impl Fn(&Schema) -> Option<T>) -> Result<Vec<T>, RemoteError> {
        let (system, tables) = (self.system_tables(), &self.record.tables);
        Ok(match selection {
            Selection::Named(names) => {
                let find =
                    |name| tables.get(name).map(|table| &table.schema).or(system.iter().find(|it| it.name == *name));
                names.iter().filter_map(find).filter_map(show).collect()
            }
            Selection::InPhase(phase) => {
                tables.values().filter(|table| table.phase == phase).filter_map(|table| show(&table.schema)).collect()
            }
            Selection::Matching { regex, namespace, include_system } => {
                let namespace = namespace.filter(|namespace| !namespace.is_empty());
                namespace.as_deref().map(|name| self.namespace(name)).transpose()?;
                let regex = regex.as_deref().map(whole_match).transpose()?;
                let is_selected = |schema: &&Schema| {
                    let name = &schema.name;
                    let spellings = [name.to_string(), format!("{}:{}", name.namespace(), name.qualifier())];
                    namespace.as_ref().is_none_or(|namespace| namespace == name.namespace())
                        && regex.as_ref().is_none_or(|regex| spellings.iter().any(|name| regex.is_match(name)))
                };
                let all = tables.values().map(|table| &table.schema).chain(&system);
                let all = all.filter(|schema| include_system || schema.name.namespace() != SYSTEM_NAMESPACE);
                all.filter(is_selected).filter_map(show).collect()
            }
        })
    }
}

pub fn whole_match(pattern: &str) -> Result<Regex, RemoteError> {
    Regex::new(&format!("^(?:{pattern})$"))
        .map_err(|error| exception::refusal(format!("the pattern {pattern:?} is not served: {error}")))
}
