//! Requests about single regions. Each only sets an [`Intent`].

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{self, RegionSpecifier, ServerName, exception};
use howdah_table_model::{META_ENCODED_NAME, RegionInfo, TableName, specified_region};

use crate::procedures::{Goal, Task};
use crate::region::{Intent, Region};
use crate::split_merge::split_key;
use crate::state::{Phase, ProcedureId, State, Switch};

impl State {
    pub fn find_region(&self, specifier: &RegionSpecifier) -> Result<&Region, RemoteError> {
        let encoded = specified_region(specifier);
        if encoded == Some(META_ENCODED_NAME) {
            return Err(exception::refusal("hbase:meta is served by every RegionServer, and is no region"));
        }
        self.regions().find(|region| Some(region.info.encoded_name()) == encoded).ok_or_else(|| {
            RemoteError::new(
                exception::UNKNOWN_REGION,
                format!("there is no region {}", specifier.value.escape_ascii()),
            )
        })
    }

    pub fn split(
        &mut self,
        region: &hbase::RegionInfo,
        key: Option<Bytes>,
        id: ProcedureId,
    ) -> Result<Task, RemoteError> {
        let info = self.steady_region(&RegionInfo::from_wire(region)?.specifier())?;
        let schema = &self.table(info.table())?.schema;
        self.check_switch(Switch::Split, schema.split_enabled, "SPLIT_ENABLED", info.table())?;
        self.check_room(1)?;
        self.check_quotas(info.table().namespace(), 0, 1)?;
        let key = key.filter(|key| !key.is_empty()).map(|key| split_key(schema, &info, &key, id)).transpose()?;
        Ok(self.intend(&[info], Some(Intent::Split(key)), id))
    }

    pub fn merge(&mut self, regions: &[RegionSpecifier], id: ProcedureId) -> Result<Task, RemoteError> {
        let refusal = |why: &str| Err(RemoteError::new(exception::MERGE_REFUSAL, why));
        let mut infos = regions.iter().map(|region| self.steady_region(region)).collect::<Result<Vec<_>, _>>()?;
        infos.sort_by(|left, right| left.start_key().cmp(right.start_key()));
        let [first, _, ..] = &infos[..] else { return refusal("a merge takes two regions or more") };
        if infos.iter().any(|info| info.table() != first.table()) {
            return refusal("regions of different tables cannot be merged");
        }
        if !infos.is_sorted_by(|left, right| !left.end_key().is_empty() && left.end_key() == right.start_key()) {
            return refusal("only distinct neighbours can be merged, even by force");
        }
        let enabled = self.table(first.table())?.schema.merge_enabled;
        self.check_switch(Switch::Merge, enabled, "MERGE_ENABLED", first.table())?;
        Ok(self.intend(&infos, Some(Intent::Merge), id))
    }

    pub fn move_region(
        &mut self,
        region: &RegionSpecifier,
        destination: Option<ServerName>,
        id: ProcedureId,
    ) -> Result<Task, RemoteError> {
        let is_meta = specified_region(region) == Some(META_ENCODED_NAME);
        let (info, home) = match is_meta {
            true => (RegionInfo::meta(), self.catalog.directory.servers.first().map(|server| server.start_code)),
            false => (self.steady_region(region)?, self.find_region(region)?.server()),
        };
        let destination = match destination {
            None => self.idlest_besides(home),
            Some(ServerName { host, port, start_code }) => {
                let unknown = || exception::refusal(format!("{host},{port},{start_code} is not a live RegionServer"));
                Some(self.assignable_servers().find(|server| *server == start_code).ok_or_else(unknown)?)
            }
        };
        if is_meta {
            self.record.edit().meta_server = destination;
            return Ok(None);
        }
        Ok(self.intend(&[info], destination.filter(|_| destination != home).map(Intent::Move), id))
    }

    pub fn unassign(&mut self, region: &RegionSpecifier, id: ProcedureId) -> Result<Task, RemoteError> {
        let info = match self.find_region(region)? {
            found if found.intent == Some(Intent::StayClosed) => found.info.clone(),
            _ => self.steady_region(region)?,
        };
        Ok(self.intend(&[info], Some(Intent::StayClosed), id))
    }

    /// Opens a region that was unassigned, or tries at once one that could not be opened.
    pub fn reassign(&mut self, region: &RegionSpecifier, id: ProcedureId) -> Result<Task, RemoteError> {
        let found = self.enabled_region(region)?;
        if found.intent.as_ref().is_some_and(|intent| *intent != Intent::StayClosed) {
            return Err(in_transition(found));
        }
        let info = found.info.clone();
        Ok(self.intend(&[info], None, id))
    }

    /// Opens a region anew, without whatever of it is missing or damaged.
    pub fn salvage(&mut self, specifier: &RegionSpecifier, id: ProcedureId) -> Result<Task, RemoteError> {
        let found = self.enabled_region(specifier)?;
        if found.is_in_transition() {
            return Err(in_transition(found));
        }
        let info = found.info.clone();
        let region = self.record.edit().region_mut(&info);
        (region.salvaging, region.held) = (true, None);
        region.outdate();
        Ok(self.intend(&[info], None, id))
    }

    fn intend(&mut self, regions: &[RegionInfo], intent: Option<Intent>, id: ProcedureId) -> Task {
        let name = regions.first()?.table();
        for info in regions {
            let region = self.record.edit().region_mut(info);
            (region.intent, region.procedure, region.failure) = (intent.clone(), id, None);
        }
        Some((Goal::Regions, name.clone()))
    }

    fn enabled_region(&self, specifier: &RegionSpecifier) -> Result<&Region, RemoteError> {
        let region = self.find_region(specifier)?;
        self.table_in(region.info.table(), Phase::Enabled).map(|_| region)
    }

    fn steady_region(&self, specifier: &RegionSpecifier) -> Result<RegionInfo, RemoteError> {
        let region = self.enabled_region(specifier)?;
        if region.is_steady() {
            return Ok(region.info.clone());
        }
        if region.is_in_transition() {
            return Err(in_transition(region));
        }
        let message = format!("the region {} is not open: {}", region.name(), region.trouble().unwrap_or("unassigned"));
        Err(RemoteError::new(exception::REGION_REFUSAL, message))
    }

    fn check_switch(&self, switch: Switch, enabled: bool, option: &str, table: &TableName) -> Result<(), RemoteError> {
        match (self.is_on(switch), enabled) {
            (false, _) => Err(exception::refusal(format!("the cluster's {switch:?} switch is off"))),
            (_, false) => Err(exception::refusal(format!("table {table} has {option}=false"))),
            _ => Ok(()),
        }
    }
}

/// Clients try again, so a request does not fail because the balancer got there first.
fn in_transition(region: &Region) -> RemoteError {
    RemoteError::new(exception::PLEASE_HOLD, format!("the region {} is in transition", region.name()))
}
