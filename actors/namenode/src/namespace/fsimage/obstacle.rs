//! What an Apache cluster may have and Howdah has not.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    ErasureCodedFile,
    EncryptionZone,
    EncryptedFile,
    SymbolicLink,
    ProvidedFile,
    UnreadableBySuperuser,
    RollingUpgrade,
    ErasureCodingPolicy,
    StoragePolicy,
    StorageTypeQuota,
    OtherXattr,
    CachePool,
    DelegationToken,
}

impl Obstacle {
    /// Data or a safeguard would be lost. The others are settings, which are left behind.
    pub fn stops_the_move(self) -> bool {
        self <= Self::RollingUpgrade
    }

    /// What it is, and what to do.
    pub fn explanation(self) -> (&'static str, &'static str) {
        match self {
            Self::ErasureCodedFile => (
                "Erasure-coded files",
                "Copy them to a directory without a policy, by `hadoop distcp`. Then delete them, and the snapshots that have them.",
            ),
            Self::EncryptionZone => (
                "Encryption zones",
                "Copy each zone's files out of it, by `hadoop distcp -skipcrccheck -update`, onto encrypted disks if need be. Then \
                 delete the zone, and the snapshots that have it.",
            ),
            Self::EncryptedFile => ("Encrypted files", "They go with their zones."),
            Self::SymbolicLink => ("Symbolic links", "Delete them, or put copies of their targets in their place."),
            Self::ProvidedFile => ("Files in provided storage", "Copy them into the cluster, or delete them."),
            Self::UnreadableBySuperuser => {
                ("Files that the superuser may not read", "Have their owners replace them by plain copies.")
            }
            Self::RollingUpgrade => ("A rolling upgrade", "End it by `hdfs dfsadmin -rollingUpgrade finalize`."),
            Self::ErasureCodingPolicy => ("Erasure-coding policies", "New files there will be replicated."),
            Self::StoragePolicy => ("Storage policies", "All disks will count alike."),
            Self::StorageTypeQuota => ("Quotas by storage type", "Set a space quota instead."),
            Self::OtherXattr => {
                ("Extended attributes other than user.* and trusted.*", "Copy any that you need to those two kinds.")
            }
            Self::CachePool => ("Cache pools", "The operating system caches what is read."),
            Self::DelegationToken => ("Delegation tokens", "Start the jobs that hold them again."),
        }
    }

    /// For an extended attribute of a kind that Howdah does not keep.
    pub(super) fn of_xattr(name: &str) -> Self {
        match name {
            "hdfs.crypto.encryption.zone" => Self::EncryptionZone,
            "hdfs.crypto.file.encryption.info" => Self::EncryptedFile,
            "hdfs.unreadable.by.superuser" => Self::UnreadableBySuperuser,
            "hdfs.erasurecoding.policy" => Self::ErasureCodingPolicy,
            "hsm.block.storage.policy.id" => Self::StoragePolicy,
            _ => Self::OtherXattr,
        }
    }
}
