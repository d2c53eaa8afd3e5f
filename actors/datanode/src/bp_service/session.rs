//! The calls of DatanodeProtocol, made under one registration.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{
    self, AwaitCommands, BlockKeys, BlockReceivedAndDeleted, BlockReport, Command, HaState, Heartbeat, HeartbeatReply,
    LocatedBlock, RegisterDatanode, Registration, ReportBadReplicas, StorageBlocks, StorageInfo, StorageType,
    VersionRequest, block_report,
};
use howdah_runtime::ipc;
use howdah_runtime::wire::CallError;

use super::Link;
use super::schedule::DueCall;
use crate::ibr::{GetBacklog, Report, TakeReport, Urgency};
use crate::storage::{Pool, is_out_of_descriptors};

/// From this many replicas, a full report takes a call for each storage, to stay within the limit on a frame.
const SPLIT_REPORT_AT: usize = 1_000_000;
/// A member of a group may become the leader at any time, so it is not left without reports for a call's usual timeout.
const BRIEF_CALL_IN_GROUP: Duration = Duration::from_secs(15);
const DAMAGED_REPLICAS_A_CALL: usize = 1000;

pub struct Session {
    link: Arc<Link>,
    pub namenode: ipc::Client,
    registration: Registration,
    pool: Arc<Pool>,
    reports_in_buffers: bool,
    /// The number of the first damaged replica that the NameNode has yet to hear of. A full report lists them as if
    /// they were sound, so all are named again after each, and none before the first.
    next_damaged: AtomicU64,
}

pub enum Outcome {
    Heartbeat(HeartbeatReply),
    IncrementalReport,
    FullReport(Vec<Command>),
}

impl Session {
    /// Shakes hands, loads the NameNode's pool if this is the first time, and registers.
    pub async fn establish(link: Arc<Link>) -> Result<Self, CallError> {
        let namenode = ipc::Client::new(&link.env, &link.address, hdfs::DATANODE_PROTOCOL, &link.config.user);
        let namespace = namenode.call(VersionRequest {}).await?.info;

        let pool = link.env.blocking({
            let (store, namespace) = (link.store.clone(), namespace.clone());
            move || store.open_pool(&namespace)
        });
        let pool = pool.await.inspect_err(|error| {
            if !is_out_of_descriptors(error) {
                link.env.fail(format_args!("cannot serve the NameNode at {}: {error}", link.address));
            }
        })?;
        pool.subscribe(link.reports.clone().recipient());

        let reports_in_buffers = namespace.capabilities() & hdfs::CAPABILITY_REPORT_BUFFERS != 0;
        let registration = Registration {
            id: link.id.clone(),
            storage: StorageInfo { layout_version: hdfs::DATANODE_LAYOUT_VERSION.cast_unsigned(), ..namespace.storage },
            keys: BlockKeys::default(),
            software_version: hdfs::SOFTWARE_VERSION.to_owned(),
        };
        let registration = namenode.call(RegisterDatanode { registration }).await?.registration;
        if registration.keys.tokens_enabled {
            let cause = format!("the NameNode at {} wants block tokens checked, which is not served", link.address);
            link.env.fail(&cause);
            return Err(RemoteError::io(cause).into());
        }
        Ok(Self { link, namenode, registration, pool, reports_in_buffers, next_damaged: u64::MAX.into() })
    }

    pub async fn perform(&self, call: DueCall) -> Result<Outcome, CallError> {
        match call {
            DueCall::Heartbeat { request_lease } => self.heartbeat(request_lease).await.map(Outcome::Heartbeat),
            DueCall::IncrementalReport(urgency) => {
                self.report_changes(urgency).await.map(|()| Outcome::IncrementalReport)
            }
            DueCall::FullReport { lease } => self.report_all(lease).await.map(Outcome::FullReport),
        }
    }

    /// Waits until the NameNode wants a heartbeat. It holds each call for a while before it says no.
    pub async fn await_commands(&self) -> Result<(), CallError> {
        while !self.namenode.call(AwaitCommands { datanode_uuid: self.link.id.uuid.clone() }).await?.result {}
        Ok(())
    }

    async fn heartbeat(&self, request_lease: bool) -> Result<HeartbeatReply, CallError> {
        self.report_damage().await?;
        let backlog = self.link.reports.send(GetBacklog).await.map_err(RemoteError::from)?;
        let failures = self.link.store.failures();
        let heartbeat = Heartbeat {
            registration: self.registration.clone(),
            storages: self.pool.usage(),
            copies_in_progress: self.link.transfers.copies.get().try_into().ok(),
            transfers: self.link.transfers.connections.get().try_into().ok(),
            failed_volumes: failures.directories.len().try_into().ok(),
            volume_failures: (!failures.directories.is_empty()).then_some(failures),
            can_mend: Some(true),
            request_report_lease: Some(request_lease),
            unreported_changes: Some(backlog as u64),
        };
        let reply = self.briefly().call(heartbeat).await?;
        self.pool.is_small_cluster.store(reply.is_small_cluster(), Relaxed);
        if reply.ha_status.state() == HaState::Active {
            self.note_active(reply.ha_status.transaction_id);
        }
        Ok(reply)
    }

    fn briefly(&self) -> ipc::Client {
        let namenode = self.namenode.clone();
        if self.link.config.serves_group { namenode.with_timeout(BRIEF_CALL_IN_GROUP) } else { namenode }
    }

    /// A deposed NameNode's last orders can come late. So one takes another's place only with a higher number.
    fn note_active(&self, number: u64) {
        let mut active = self.pool.active_namenode.lock();
        if active.as_ref().is_none_or(|(address, highest)| *address == self.link.address || number > *highest) {
            *active = Some((self.link.address.clone(), number));
        }
    }

    /// No other NameNode of the pool has become active since this one did.
    pub fn is_with_latest_active(&self) -> bool {
        self.pool.active_namenode.lock().as_ref().is_some_and(|(address, _)| *address == self.link.address)
    }

    async fn report_damage(&self) -> Result<(), CallError> {
        let damaged = self.pool.damaged(self.next_damaged.load(Relaxed), DAMAGED_REPLICAS_A_CALL);
        let Some(&(last, _)) = damaged.last() else { return Ok(()) };
        let blocks = damaged.into_iter().map(|(_, replica)| LocatedBlock {
            block: replica.block().in_pool(self.pool.id()),
            locations: vec![self.registration.id.clone().into()],
            cached: vec![false],
            storage_types: vec![StorageType::Disk.into()],
            storage_ids: vec![replica.storage_id().to_owned()],
            ..LocatedBlock::default()
        });
        match self.namenode.call(ReportBadReplicas { blocks: blocks.collect() }).await {
            Ok(_) => self.next_damaged.store(last + 1, Relaxed),
            // As a standby does. It is asked again at the next heartbeat.
            Err(CallError::Remote(error)) => log::debug!("{} takes no word of damage: {error}", self.link.address),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn report_changes(&self, urgency: Urgency) -> Result<(), CallError> {
        let report = self.link.reports.send(TakeReport(urgency)).await.map_err(RemoteError::from)?;
        let Some(Report { storages, receipt }) = report else { return Ok(()) };
        let (registration, pool) = (self.registration.clone(), self.pool.id().to_owned());
        self.briefly().call(BlockReceivedAndDeleted { registration, pool, storages }).await?;
        receipt.acknowledge();
        Ok(())
    }

    async fn report_all(&self, lease: u64) -> Result<Vec<Command>, CallError> {
        let encode = if self.reports_in_buffers { StorageBlocks::in_buffers } else { StorageBlocks::in_longs };
        let pool = self.pool.clone();
        let calls = self.link.env.blocking(move || {
            let lists = pool.replicas_by_storage();
            let split = lists.iter().map(|(_, replicas)| replicas.len()).sum::<usize>() >= SPLIT_REPORT_AT;
            let storages = lists.into_iter().map(|(storage, replicas)| encode(storage, &replicas));
            Ok(if split { storages.map(|storage| vec![storage]).collect() } else { vec![storages.collect()] })
        });
        let calls: Vec<Vec<StorageBlocks>> = calls.await?;

        let (total_calls, report_id) = (calls.len() as i32, self.link.env.random().cast_signed());
        let mut commands = Vec::new();
        for (this_call, storages) in (0..).zip(calls) {
            let report = BlockReport {
                registration: self.registration.clone(),
                pool: self.pool.id().to_owned(),
                storages,
                context: Some(block_report::Context { total_calls, this_call, report_id, lease: Some(lease) }),
            };
            commands.extend(self.namenode.call(report).await?.command);
        }
        self.next_damaged.store(0, Relaxed);
        Ok(commands)
    }
}
