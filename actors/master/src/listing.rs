//! Which tables there are.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{TableNames, TableSchemas, exception};
use howdah_table_model::{Schema, TableName, meta_schema};
use regex_lite::Regex;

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

impl State {
    pub fn schemas(&self, selection: Selection) -> Result<TableSchemas, RemoteError> {
        Ok(TableSchemas { schemas: self.select(selection, |schema| schema.wire().clone())? })
    }

    pub fn names(&self, selection: Selection) -> Result<TableNames, RemoteError> {
        Ok(TableNames { names: self.select(selection, |schema| schema.name.to_wire())? })
    }

    fn select<T>(&self, selection: Selection, show: impl Fn(&Schema) -> T) -> Result<Vec<T>, RemoteError> {
        let (meta, tables) = (meta_schema(), &self.record.tables);
        Ok(match selection {
            Selection::Named(names) => {
                let find = |name| tables.get(name).map(|table| &table.schema).or(name.is_meta().then_some(&meta));
                names.iter().filter_map(find).map(show).collect()
            }
            Selection::InPhase(phase) => {
                tables.values().filter(|table| table.phase == phase).map(|table| show(&table.schema)).collect()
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
                let all = tables.values().map(|table| &table.schema).chain(include_system.then_some(&meta));
                all.filter(is_selected).map(show).collect()
            }
        })
    }
}

fn whole_match(pattern: &str) -> Result<Regex, RemoteError> {
    Regex::new(&format!("^(?:{pattern})$"))
        .map_err(|error| exception::refusal(format!("the pattern {pattern:?} is not served: {error}")))
}
