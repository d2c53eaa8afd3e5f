//! Creating, changing, listing and removing tables.

mod grants;
mod inspection;
mod namespaces;
mod peers;
mod regions;
mod snapshots;
mod status;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::Rpc;
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::table_state::State;
use howdah_protocol::hbase::{
    self, Body, CreateTableRequest, DeleteTableRequest, DisableTableRequest, EnableTableRequest, FlushTableRequest,
    GetActiveMasterRequest, GetProcedureResultRequest, GetTableDescriptorsRequest, GetTableNamesRequest,
    ModifyTableRequest, ProcedureStarted, TruncateTableRequest,
};
use howdah_table_model::TableName;

use crate::connection::{Attempts, Shared, address_of};
use crate::{Error, ErrorKind, Result, TableDescriptor};

pub use grants::{Grant, Resource};
pub use inspection::RegionReport;
pub use peers::Peer;
pub use regions::Region;
pub use snapshots::Snapshot;
pub use status::{Backlog, ClusterStatus, ServerStatus};

/// Howdah's Master holds a poll until the procedure ends; Apache's answers at once.
const POLL_PAUSE: Duration = Duration::from_millis(50);

/// Manages tables, namespaces, regions, snapshots, grants and peers. A change is complete when its call returns, except for a compaction.
#[derive(Clone, Debug)]
pub struct Admin {
    pub(crate) shared: Arc<Shared>,
}

impl Admin {
    pub async fn create_table(&self, table: &TableDescriptor) -> Result<()> {
        self.create_split_table(table, [[0; 0]; 0]).await
    }

    /// Creates a table with one region more than there are keys. Each key is the first of a region.
    pub async fn create_split_table(
        &self,
        table: &TableDescriptor,
        split_keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<()> {
        let mut split_keys: Vec<_> = split_keys.into_iter().map(|key| Bytes::copy_from_slice(key.as_ref())).collect();
        split_keys.sort();
        let (schema, (nonce_group, nonce)) = (table.to_wire()?, self.nonce());
        self.run_procedure(CreateTableRequest { schema, split_keys, nonce_group, nonce }).await
    }

    /// Gives a table these families and options. A family that is left out is deleted with its cells, so begin with
    /// what [`Self::describe`] gives.
    pub async fn modify_table(&self, table: &TableDescriptor) -> Result<()> {
        let (schema, (nonce_group, nonce)) = (table.to_wire()?, self.nonce());
        self.run_procedure(ModifyTableRequest { table: schema.name.clone(), schema, nonce_group, nonce }).await
    }

    pub async fn disable_table(&self, table: &str) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(DisableTableRequest { table: wire_name(table)?, nonce_group, nonce }).await
    }

    pub async fn enable_table(&self, table: &str) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(EnableTableRequest { table: wire_name(table)?, nonce_group, nonce }).await
    }

    /// Deletes a disabled table and all of its rows.
    pub async fn delete_table(&self, table: &str) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(DeleteTableRequest { table: wire_name(table)?, nonce_group, nonce }).await
    }

    /// Deletes all rows of a disabled table, and enables it. Its regions keep their bounds.
    pub async fn truncate_table(&self, table: &str) -> Result<()> {
        self.truncate(table, true).await
    }

    #[doc(hidden)]
    pub async fn truncate(&self, table: &str, preserves_splits: bool) -> Result<()> {
        let (table, (nonce_group, nonce)) = (wire_name(table)?, self.nonce());
        self.run_procedure(TruncateTableRequest { table, preserve_splits: Some(preserves_splits), nonce_group, nonce })
            .await
    }

    /// Moves what a table holds in memory to store files. Apache HBase serves this from version 2.6.
    pub async fn flush(&self, table: &str) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(FlushTableRequest { table: wire_name(table)?, families: Vec::new(), nonce_group, nonce })
            .await
    }

    /// The names of the tables other than the system's own.
    pub async fn list_tables(&self) -> Result<Vec<String>> {
        let reply = self.ask_master(&GetTableNamesRequest::default()).await?;
        reply.names.iter().map(|name| Ok(TableName::from_wire(name).map_err(Error::bad_reply)?.to_string())).collect()
    }

    pub async fn describe(&self, table: &str) -> Result<TableDescriptor> {
        let request = GetTableDescriptorsRequest { tables: vec![wire_name(table)?], ..Default::default() };
        let reply = self.ask_master(&request).await?;
        TableDescriptor::from_wire(reply.schemas.first().ok_or_else(|| Error::no_table(table))?)
    }

    pub async fn table_exists(&self, table: &str) -> Result<bool> {
        Ok(self.state(table).await?.is_some())
    }

    pub async fn is_enabled(&self, table: &str) -> Result<bool> {
        Ok(self.state(table).await?.ok_or_else(|| Error::no_table(table))? == State::Enabled)
    }

    async fn state(&self, table: &str) -> Result<Option<State>> {
        let (shared, name) = (&self.shared, &parse_name(table)?);
        shared
            .with_retries(shared.attempts(), |attempts| async move { shared.table_state(name, &attempts).await })
            .await
    }

    /// A group and a nonce, by which the Master knows a request that it has already had.
    #[doc(hidden)]
    pub fn nonce(&self) -> (Option<u64>, Option<u64>) {
        (Some(self.shared.nonce_group), Some(self.shared.env.random() | 1))
    }

    #[doc(hidden)]
    pub async fn run_procedure(&self, request: impl Rpc<Reply = ProcedureStarted> + Body + Sync) -> Result<()> {
        let attempts = self.shared.attempts();
        let ProcedureStarted { id } = self.ask_master_within(&request, attempts).await?;
        self.await_procedure(id, attempts).await
    }

    async fn await_procedure(&self, id: u64, attempts: Attempts) -> Result<()> {
        while self.shared.env.now() + POLL_PAUSE < attempts.deadline() {
            let reply = self.ask_master_within(&GetProcedureResultRequest { id }, attempts).await?;
            match (reply.state(), reply.failure) {
                (Progress::Running, _) => self.shared.env.sleep(POLL_PAUSE).await,
                (Progress::Finished, None) => return Ok(()),
                (Progress::Finished, Some(failure)) => {
                    let (class, message) = (failure.cause.class.into(), failure.cause.message);
                    return Err(Error::remote(RemoteError { class, message }));
                }
                (Progress::NotFound, _) => {
                    return Err(Error::new(ErrorKind::Other, format!("the Master has forgotten procedure {id}")));
                }
            }
        }
        Err(Error::unavailable(format!("the Master is still working on procedure {id}")))
    }

    #[doc(hidden)]
    pub async fn ask_master<R>(&self, request: &R) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        self.ask_master_within(request, self.shared.attempts()).await
    }

    async fn ask_master_within<R>(&self, request: &R, attempts: Attempts) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let attempt = |attempts| async move {
            let active = self.shared.ask_registry(&GetActiveMasterRequest {}, &attempts).await?;
            let master = active.server.ok_or_else(|| Error::unavailable("no Master is active"))?;
            self.shared.call(&address_of(&master), request, &attempts).await
        };
        self.shared.with_retries(attempts, attempt).await
    }
}

fn parse_name(table: &str) -> Result<TableName> {
    table.parse().map_err(Error::invalid)
}

fn wire_name(table: &str) -> Result<hbase::TableName> {
    Ok(parse_name(table)?.to_wire())
}
