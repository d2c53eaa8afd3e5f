//! Snapshots as procedures, and tables that are made from one.

use std::collections::{BTreeMap, BTreeSet};

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{Addressee, RegionEpoch};
use howdah_protocol::hbase::exception::{CORRUPTED_SNAPSHOT, PLEASE_HOLD, SNAPSHOT_CREATION, SNAPSHOT_EXISTS};
use howdah_protocol::hbase::snapshot_description::{Grants, Kind, grants};
use howdah_protocol::hbase::{
    Namespace, SnapshotDescription, SnapshotManifest, TableInventory, TableSchema, UserPermission, table_inventory,
};
use howdah_table_model::{Grant, RegionInfo, Resource, SNAPSHOT_VERSION, Schema, StorePath, TableName, region_files};

use super::Taking;
use super::taking::Share;
use crate::plan::{Plan, Ticket};
use crate::procedures::{Goal, Nonce, Procedure, Task};
use crate::region::{Demand, Region};
use crate::state::{Now, Phase, ProcedureId, State, Table};
use crate::tables::check_name;
use crate::work::{Outcome, Work, WorkError};

/// A snapshot is tried again for so long. It is also Java's default for how long to wait for one.
pub const PATIENCE_MILLIS: u64 = 300_000;

impl State {
    /// `is_stored` says whether the file system has a snapshot of that name.
    pub fn begin_snapshot(
        &mut self,
        asked: SnapshotDescription,
        (user, nonce): (&str, Nonce),
        is_stored: bool,
        now: Now,
    ) -> Result<ProcedureId, RemoteError> {
        let mut begun = None;
        let id = self.submit(nonce, now, |state, _| {
            let (name, table_name) = (&asked.name, asked.table().parse::<TableName>()?);
            let cannot = |class, cause| RemoteError::new(class, format!("cannot take the snapshot {name}: {cause}"));
            let table = state.record.tables.get(&table_name).filter(|table| !table.is_being_emptied());
            if is_stored {
                return Err(cannot(SNAPSHOT_EXISTS, "there is one of that name".into()));
            } else if state.running_snapshots().any(|(.., other)| other.name == *name) {
                return Err(cannot(SNAPSHOT_CREATION, "one of that name is being taken".into()));
            }
            let table = table.ok_or_else(|| cannot(SNAPSHOT_CREATION, format!("there is no table {table_name}")))?;
            let kind = match asked.kind() {
                _ if table.phase == Phase::Disabled => Kind::Disabled,
                Kind::Disabled => Kind::Flush,
                kind => kind,
            };
            begun = Some(SnapshotDescription {
                created_millis: Some(now.wall_millis.cast_signed()),
                kind: Some(kind.into()),
                version: Some(SNAPSHOT_VERSION),
                owner: state.superusers.as_ref().map(|_| user.into()),
                grants: state.superusers.as_ref().map(|_| state.grants_of(&table_name)),
                ttl_seconds: asked
                    .ttl_seconds
                    .filter(|ttl| !matches!(ttl, -1 | 0))
                    .or(Some(state.config.snapshot_ttl_seconds)),
                ..asked
            });
            state.record.edit().table_mut(&table_name).archives = true;
            Ok(Some((Goal::Snapshot, table_name)))
        })?;
        if begun.is_some() {
            self.record.edit().procedures.get_mut(&id).expect("it was just submitted").snapshot = begun;
        }
        Ok(id)
    }

    /// The newest attempt at a snapshot of this name, and whether it is still under way.
    pub fn last_snapshot(&self, name: &str) -> Option<(ProcedureId, bool)> {
        let is_it = |procedure: &Procedure| procedure.snapshot.as_ref().is_some_and(|it| it.name == name);
        let (id, procedure) = self.record.procedures.iter().rfind(|(_, procedure)| is_it(procedure))?;
        Some((*id, procedure.finished_millis.is_none()))
    }

    /// Closed regions are captured one by one, so nothing may change them until the last is.
    pub fn check_no_snapshot(&self, table: &TableName) -> Result<(), RemoteError> {
        let wait = |(.., it): (_, _, &SnapshotDescription)| {
            Err(RemoteError::new(PLEASE_HOLD, format!("the snapshot {} is being taken", it.name)))
        };
        self.running_snapshots()
            .find(|(id, ..)| self.record.procedures[id].is_running(Goal::Snapshot, table))
            .map_or(Ok(()), wait)
    }

    /// Gives up the snapshots that cannot be taken.
    pub fn review_snapshots(&mut self, now: Now) {
        let obstacle = |(id, table, _): (ProcedureId, &Table, _)| {
            let procedure = Some(&self.record.procedures[&id]).filter(|procedure| !procedure.busy.get())?;
            let stuck = |it: &Region| Some(format!("the region {} cannot be opened: {}", it.name(), it.trouble()?));
            let cause = procedure.setback.clone().unwrap_or_else(|| "some region has no server".into());
            let late = (now.wall_millis.saturating_sub(id) > PATIENCE_MILLIS).then_some(cause);
            Some((id, table.regions.iter().find_map(stuck).or(late)?))
        };
        for (id, cause) in Vec::from_iter(self.running_snapshots().filter_map(obstacle)) {
            self.finish_procedure(id, Err(format!("the snapshot was not taken: {cause}")), now);
        }
    }

    /// A table's snapshots are taken one after another.
    pub fn plan_snapshots(&self, plan: &mut Plan) {
        let mut tables = BTreeSet::new();
        for (id, table, description) in
            self.running_snapshots().filter(|(_, table, _)| tables.insert(&table.schema.name))
        {
            let (busy, are_closed) = (&self.record.procedures[&id].busy, table.phase == Phase::Disabled);
            if let Some(shares) = (!busy.get()).then(|| self.shares(table, are_closed)).flatten() {
                let (description, schema) = (description.clone(), table.schema.wire().clone());
                plan.push((
                    Ticket::Snapshot(id),
                    Work::Snapshot(Taking { description, schema, shares, are_closed }.into()),
                ));
                busy.set(true);
            }
        }
    }

    pub fn finish_snapshot(&mut self, id: ProcedureId, outcome: Outcome, now: Now) {
        self.record.procedures[&id].busy.set(false);
        match outcome {
            Ok(_) => self.finish_procedure(id, Ok(()), now),
            Err(error @ WorkError::NameTaken) => self.finish_procedure(id, Err(error.to_string()), now),
            Err(error) => {
                self.record.edit().procedures.get_mut(&id).expect("it is running").setback = Some(error.to_string());
            }
        }
    }

    /// Makes a new table of the snapshot, or puts it in the place of all that a disabled one has.
    pub fn restore(&mut self, name: TableName, manifest: SnapshotManifest, id: u64) -> Result<Task, RemoteError> {
        let schema = Schema::from_wire(TableSchema { name: name.to_wire(), ..manifest.schema })?;
        let mut regions = Vec::new();
        // Apache lists a parent that has been split beside its children.
        for stored in manifest.regions.iter().filter(|region| !region.info.split() && region.info.replica() == 0) {
            let source = RegionInfo::from_wire(&stored.info)?;
            let mut region =
                Region::new(RegionInfo::new(name.clone(), source.start_key().clone(), source.end_key().clone(), id));
            check_name(&region.info)?;
            region.links = region_files(stored)?.into_iter().map(|file| file.link).collect();
            region.references = region.links.iter().map(|link| link.path.clone()).collect();
            regions.push(region);
        }
        regions.sort_by(|left, right| left.info.start_key().cmp(right.info.start_key()));
        let mut table = Table::new(schema, Phase::Enabling, regions);
        if !table.covers_every_row_once() {
            return Err(RemoteError::new(CORRUPTED_SNAPSHOT, "the snapshot's regions leave a gap or overlap"));
        }
        let goal = if self.record.tables.contains_key(&name) {
            let former = self.table_in(&name, Phase::Disabled)?;
            self.check_no_snapshot(&name)?;
            if former.busy.get() || former.regions.iter().any(|region| region.server().is_some()) {
                return Err(RemoteError::new(PLEASE_HOLD, format!("the files of {name} are being worked on")));
            }
            let more_regions = table.regions.len().saturating_sub(former.regions.len());
            table.schema.admit(Some(&former.schema))?;
            self.check_room(more_regions)?;
            self.check_quotas(name.namespace(), 0, more_regions)?;
            let replaced = former.regions.iter().map(|region| region.info.encoded_name().to_owned());
            table.retired = former.retired.iter().cloned().chain(replaced).collect();
            (table.phase, table.archives) = (Phase::Disabled, former.archives);
            self.forget_grants_on_families_beyond(&table.schema);
            Goal::Schema
        } else {
            self.admit_table(&table.schema, table.regions.len())?;
            Goal::Phase
        };
        self.record.edit().tables.insert(name.clone(), table);
        self.last_clone = id;
        Ok(Some((goal, name)))
    }

    /// Gives `table` the grants that the snapshot's table had, beside its own.
    pub fn restore_grants(&mut self, table: &TableName, snapshot: &SnapshotDescription) {
        for of_user in snapshot.grants.iter().flat_map(|grants| &grants.users) {
            for mut permission in of_user.permissions.clone() {
                let Some(on_table) = &mut permission.table else { continue };
                on_table.name = Some(table.to_wire());
                let grant = Grant::from_wire(&UserPermission { user: of_user.user.clone(), permission });
                // The file may come from anywhere, and must grant nothing beyond the table.
                if let Ok(grant @ Grant { resource: Resource::Table { .. }, .. }) = grant {
                    self.record.edit().permissions.merge(grant);
                }
            }
        }
    }

    pub fn inventory(&self) -> TableInventory {
        let namespace = |(name, configuration): (&String, &Vec<_>)| Namespace {
            name: name.clone().into(),
            configuration: configuration.clone(),
        };
        let table = |table: &Table| table_inventory::Table {
            name: table.schema.name.to_string(),
            is_enabled: table.demand() == Demand::Serve,
        };
        TableInventory {
            root: self.config.root.clone(),
            namespaces: self.record.namespaces.iter().map(namespace).collect(),
            tables: self.record.tables.values().map(table).collect(),
            grants: self.record.permissions.to_wire(),
            has_authentication: self.superusers.is_some(),
        }
    }

    /// The files that regions link to. None while a snapshot is being taken, whose files nothing names yet.
    pub fn links(&self) -> Option<BTreeSet<String>> {
        let links = self.regions().flat_map(|region| &region.references).filter(|it| StorePath::is_link(it));
        self.running_snapshots().next().is_none().then(|| links.cloned().collect())
    }

    /// Any that is up, for work that needs no region.
    pub fn any_server(&self) -> Option<Share> {
        self.share(self.any_start_code()?, Vec::new())
    }

    fn any_start_code(&self) -> Option<u64> {
        self.record.servers.iter().find(|(_, it)| it.heard.get() && it.address().is_some()).map(|it| *it.0)
    }

    fn running_snapshots(&self) -> impl Iterator<Item = (ProcedureId, &Table, &SnapshotDescription)> {
        self.running_procedures().filter_map(|(id, procedure)| {
            let description = procedure.snapshot.as_ref()?;
            Some((*id, self.record.tables.get(&procedure.task.as_ref()?.1)?, description))
        })
    }

    fn grants_of(&self, table: &TableName) -> Grants {
        let mut by_user: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for grant in self.record.permissions.list(&Resource::table(table)) {
            by_user.entry(grant.user.clone()).or_default().push(grant.to_wire().permission);
        }
        Grants { users: by_user.into_iter().map(|(user, permissions)| grants::OfUser { user, permissions }).collect() }
    }

    /// Each server's regions, unless some region is on its way.
    fn shares(&self, table: &Table, are_closed: bool) -> Option<Vec<Share>> {
        let any_server = self.any_start_code();
        let mut by_server: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for region in &table.regions {
            let server = match are_closed {
                true => any_server.filter(|_| region.is_closed()),
                false => region.server().filter(|_| region.is_open() && region.has_current_files()),
            };
            by_server
                .entry(server?)
                .or_default()
                .push(RegionEpoch { info: region.info.to_wire(), epoch: region.epoch });
        }
        by_server.into_iter().map(|(start_code, regions)| self.share(start_code, regions)).collect()
    }

    fn share(&self, start_code: u64, regions: Vec<RegionEpoch>) -> Option<Share> {
        let server = self.record.servers.get(&start_code)?;
        let to = Addressee { server: server.incarnation(start_code), term: self.catalog.term };
        Some(Share { address: server.address()?.into(), to, regions })
    }
}
