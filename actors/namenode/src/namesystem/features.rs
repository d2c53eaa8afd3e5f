//! True answers about the features that Howdah has in one form only, or not at all.

use howdah_protocol::hdfs::rolling_upgrade::Action;
use howdah_protocol::hdfs::storage_policy::Types;
use howdah_protocol::hdfs::*;
use howdah_protocol::{RemoteError, Rpc};

use super::access::READ;
use super::lookup::Found;
use super::{Caller, Namesystem, Result};

impl Namesystem {
    /// No path is in one.
    pub fn get_encryption_zone(&self, caller: &Caller<'_>, request: &GetEncryptionZone) -> Result<Empty> {
        match self.find(caller, &request.path)? {
            Some(Found::Inode(inode)) => self.check_view(caller, inode, READ).map(|()| Empty {}),
            _ => Ok(Empty {}),
        }
    }

    pub fn get_enclosing_root(&self, caller: &Caller<'_>, request: &GetEnclosingRoot) -> Result<EnclosingRoot> {
        self.find(caller, request.path()).map(|_| EnclosingRoot { path: "/".into() })
    }

    /// Every file is replicated.
    pub fn get_erasure_coding_policy(&self, caller: &Caller<'_>, request: &GetErasureCodingPolicy) -> Result<Empty> {
        self.visit(caller, &request.path, READ).map(|_| Empty {})
    }

    pub fn get_storage_policy(&self, caller: &Caller<'_>, request: &GetStoragePolicy) -> Result<StoragePolicies> {
        self.visit(caller, &request.path, READ).and(self.get_storage_policies(caller, &GetStoragePolicies {}))
    }

    pub fn get_storage_policies(&self, _: &Caller<'_>, _: &GetStoragePolicies) -> Result<StoragePolicies> {
        let hot = StoragePolicy { id: 7, name: "HOT".into(), types: Types { types: vec![StorageType::Disk.into()] } };
        Ok(StoragePolicies { policies: vec![hot] })
    }

    /// The reply that lists nothing, and counts nothing.
    pub fn none<R: Default>(&self, _: &Caller<'_>, _: &impl Rpc<Reply = R>) -> Result<R> {
        Ok(R::default())
    }

    /// A start migrates what it finds, and keeps nothing to go back to.
    pub fn get_upgrade_status(&self, _: &Caller<'_>, _: &GetUpgradeStatus) -> Result<Verdict> {
        Ok(true.into())
    }

    pub fn rolling_upgrade(&self, _: &Caller<'_>, request: &RollingUpgrade) -> Result<Empty> {
        let way = "Howdah does not serve the preparing or finalizing of an upgrade: restart the servers one at a time";
        (request.action() == Action::Query).then_some(Empty {}).ok_or_else(|| RemoteError::io(way))
    }

    pub fn restore_failed_storage(&self, _: &Caller<'_>, request: &RestoreFailedStorage) -> Result<Verdict> {
        let way = "Howdah does not serve restoreFailedStorage: a failed directory comes back at the next start";
        (request.action != "true").then_some(false.into()).ok_or_else(|| RemoteError::io(way))
    }
}
