//! What Apache keeps in tables of its own: regions, namespaces and grants.

use std::collections::BTreeMap;
use std::io;

use howdah_protocol::hbase::{self, TableState, table_state::State};
use howdah_table_model::{
    CellType, Grant, INFO_FAMILY, Invalid, REGION_INFO_COLUMN, RegionInfo, Resource, STATE_COLUMN, SYSTEM_NAMESPACE,
    TABLE_FAMILY, TableName,
};

use super::{ApacheRoot, Meta, Survey, decode, unreadable};

const GLOBAL_GRANTS: &str = "hbase:acl";

/// The newest value of each row, family and qualifier.
type Values = BTreeMap<(Vec<u8>, String, Vec<u8>), Vec<u8>>;

impl ApacheRoot {
    pub(super) async fn read_meta(&self) -> io::Result<Meta> {
        let (mut meta, values) = (Meta::default(), self.read_table(&TableName::meta(), &[RegionInfo::meta()]).await?);
        let bad = |cause: &dyn std::fmt::Display| unreadable("hbase:meta", cause);
        for ((row, family, qualifier), value) in values {
            if family == INFO_FAMILY && qualifier == REGION_INFO_COLUMN.as_bytes() {
                let wire: hbase::RegionInfo = decode(&value).map_err(|error| bad(&error))?;
                let region = RegionInfo::from_wire(&wire).map_err(|error| bad(&error))?;
                meta.0.entry(region.table().clone()).or_default().extend((!wire.split()).then_some(region));
            } else if family == TABLE_FAMILY && qualifier == STATE_COLUMN.as_bytes() {
                let state = decode::<TableState>(&value).map_err(|error| bad(&error))?.state();
                let table = String::from_utf8_lossy(&row).parse::<TableName>().map_err(|error| bad(&error))?;
                meta.1.extend(matches!(state, State::Disabled | State::Disabling).then_some(table));
            }
        }
        meta.0.values_mut().for_each(|regions| regions.sort_by(|one, other| one.start_key().cmp(other.start_key())));
        if meta.0.is_empty() { Err(bad(&"it names no region, so this is no root of HBase 2")) } else { Ok(meta) }
    }

    pub(super) async fn read_system_table(
        &self,
        name: &TableName,
        regions: &[RegionInfo],
        survey: &mut Survey,
    ) -> io::Result<()> {
        let (values, inventory) = (self.read_table(name, regions).await?, &mut survey.inventory);
        match name.qualifier() {
            "namespace" => {
                for value in values.values() {
                    let namespace: hbase::Namespace =
                        decode(value).map_err(|error| unreadable(name.as_str(), error))?;
                    inventory.namespaces.extend(Some(namespace).filter(|it| it.name != SYSTEM_NAMESPACE));
                }
            }
            "acl" => {
                for ((row, _, qualifier), actions) in values {
                    let [row, qualifier, actions] = [&row, &qualifier, &actions].map(|it| String::from_utf8_lossy(it));
                    let is_on_system = row != GLOBAL_GRANTS && (row.starts_with("hbase:") || row == "@hbase");
                    match grant(&row, &qualifier, &actions) {
                        Ok(grant) if !is_on_system => inventory.grants.push(grant.to_wire()),
                        _ => survey.left_behind.push(format!("The grant of {actions} to {qualifier} on {row}.")),
                    }
                }
            }
            _ if values.is_empty() => {}
            _ => survey.left_behind.push(format!("The table {name}, and what Apache does by it.")),
        }
        Ok(())
    }

    /// They are small, and have no option that bears on what is read.
    async fn read_table(&self, name: &TableName, regions: &[RegionInfo]) -> io::Result<Values> {
        let (schema, mut puts, mut markers) = (self.schema(name).await?, BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for region in regions {
            let described = self.describe_region(&schema, region).await?;
            for family in &described.families {
                for file in self.open_all(&described, family).await? {
                    let mut cells = file.walk().await?;
                    while let Some(cell) = cells.cell() {
                        let (key, row) = (cell.key, (cell.key.row.to_vec(), family.name.clone()));
                        if key.kind != CellType::Put {
                            markers.entry(row).or_default().push((key.kind, key.qualifier.to_vec(), key.timestamp));
                        } else if region.contains(key.row) {
                            puts.insert(
                                (row, key.qualifier.to_vec(), key.timestamp, cell.sequence),
                                cell.value().to_vec(),
                            );
                        }
                        cells.advance().await?;
                    }
                }
            }
        }
        let mut values = Values::new();
        for ((row, qualifier, time, _), value) in puts {
            let hides = |(kind, column, deleted): &(CellType, Vec<u8>, i64)| match kind {
                CellType::DeleteFamily => time <= *deleted,
                CellType::DeleteFamilyVersion => time == *deleted,
                CellType::DeleteColumn => *column == qualifier && time <= *deleted,
                _ => *column == qualifier && time == *deleted,
            };
            if !markers.get(&row).is_some_and(|markers| markers.iter().any(hides)) {
                values.insert((row.0, row.1, qualifier), value);
            }
        }
        Ok(values)
    }
}

/// The row names what it is on, and the qualifier is `USER[,FAMILY[,QUALIFIER]]`.
fn grant(row: &str, qualifier: &str, actions: &str) -> Result<Grant, Invalid> {
    let mut parts = qualifier.splitn(3, ',');
    let [user, family, column] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let resource = match row.strip_prefix('@') {
        _ if row == GLOBAL_GRANTS => Resource::Global,
        Some(namespace) => Resource::namespace(namespace)?,
        None => Resource::column(&row.parse()?, family.as_bytes(), column.as_bytes()),
    };
    Ok(Grant { user: user.into(), resource, actions: actions.parse()? })
}
