//! The calls that the NameNode serves: who decides each, and whether its reply waits for the journal.

use actix::Addr;
use howdah_protocol::Rpc;
use howdah_protocol::hdfs::*;
use howdah_runtime::ipc::Router;

use crate::NameNode;
use crate::namesystem::{Caller, Namesystem, Outcome};

pub trait Operation: Rpc {
    /// Also true of calls that change nothing but vouch for a change, or pass on a command that follows from one.
    const WAITS_FOR_JOURNAL: bool;

    fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply>;
}

macro_rules! operations {
    ($(waits_for_journal = $waits:literal { $($request:ty => $method:ident,)+ })+) => {
        $($(impl Operation for $request {
            const WAITS_FOR_JOURNAL: bool = $waits;

            fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply> {
                namesystem.$method(caller, self).into()
            }
        })+)+

        pub fn router(namenode: &Addr<NameNode>) -> Router {
            Router::default()$($(.actor::<$request, _>(namenode))+)+
        }
    };
}

operations! {
    waits_for_journal = true {
        Create => create,
        AddBlock => add_block,
        AbandonBlock => abandon_block,
        Complete => complete,
        Fsync => fsync,
        UpdateBlockForPipeline => update_block_for_pipeline,
        UpdatePipeline => update_pipeline,
        Mkdirs => mkdirs,
        Rename => rename,
        Rename2 => rename2,
        Delete => delete,
        SetPermission => set_permission,
        SetOwner => set_owner,
        SetTimes => set_times,
        SetReplication => set_replication,
        RecoverLease => recover_lease,
        IsFileClosed => is_file_closed,
        Msync => msync,
        Heartbeat => heartbeat,
        CommitBlockSynchronization => commit_block_synchronization,
    }
    waits_for_journal = false {
        GetFileInfo => get_file_info,
        GetLocatedFileInfo => get_located_file_info,
        GetListing => get_listing,
        GetBlockLocations => get_block_locations,
        GetContentSummary => get_content_summary,
        GetFsStats => get_fs_stats,
        GetServerDefaults => get_server_defaults,
        RenewLease => renew_lease,
        ReportBadBlocks => report_bad_blocks,
        VersionRequest => version_request,
        RegisterDatanode => register_datanode,
        BlockReport => block_report,
        BlockReceivedAndDeleted => block_received_and_deleted,
        ReportBadReplicas => report_bad_replicas,
        AwaitCommands => await_commands,
    }
}
