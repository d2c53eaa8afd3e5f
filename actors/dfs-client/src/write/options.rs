//! How a file is created.

use howdah_protocol::hdfs::{Claim, Create, create_flag};

use super::packet_queue::CHECKSUM;
use crate::error::Result;
use crate::file_system::permission;
use crate::{DfsClient, Error, ErrorKind};

/// A create flag: whole replicas, even in a directory where an Apache NameNode would hand out striped blocks.
const SHOULD_REPLICATE: u32 = 0x80;

/// For [`FileSystem::create_with`](crate::FileSystem::create_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct CreateOptions {
    overwrite: bool,
    create_parents: bool,
    replication: Option<u16>,
    block_size: Option<u64>,
    permission: Option<u16>,
    pub(crate) unmasked: Option<u16>,
    pub(super) sync_blocks: bool,
    claim: Option<Claim>,
}

impl Default for CreateOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl CreateOptions {
    pub fn new() -> Self {
        Self {
            overwrite: false,
            create_parents: true,
            replication: None,
            block_size: None,
            permission: None,
            unmasked: None,
            sync_blocks: false,
            claim: None,
        }
    }

    /// Replace a file that exists, even one that is being written. Off by default.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Make missing directories above the file. On by default.
    pub fn create_parents(self, create_parents: bool) -> Self {
        Self { create_parents, ..self }
    }

    pub fn replication(self, replicas: u16) -> Self {
        Self { replication: Some(replicas), ..self }
    }

    /// A multiple of 512, and by the NameNode's default no less than 1 MiB.
    pub fn block_size(self, bytes: u64) -> Self {
        Self { block_size: Some(bytes), ..self }
    }

    /// The exact mode. The default is `0o666` less the umask.
    pub fn permission(self, mode: u16) -> Self {
        Self { permission: Some(mode), ..self }
    }

    /// Have each block on disk when it ends, the last one at the close, whatever the DataNodes' own habit. Off by
    /// default.
    pub fn sync_blocks(self, sync_blocks: bool) -> Self {
        Self { sync_blocks, ..self }
    }

    /// For Howdah's own servers, and no part of the stable API.
    #[doc(hidden)]
    pub fn claim(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }

    /// What is not set here comes from the client's settings, and failing that from the NameNode's.
    pub(super) async fn request(&self, client: &DfsClient, path: String) -> Result<Create> {
        let (config, defaults) = (client.config(), client.server_defaults().await?);
        let block_size = self.block_size.or(config.block_size).unwrap_or(defaults.block_size);
        let chunk = CHECKSUM.chunk_bytes() as u64;
        if block_size == 0 || block_size > i64::MAX as u64 || !block_size.is_multiple_of(chunk) {
            let cause = format!("the block size {block_size} is not a positive multiple of {chunk} below 2^63");
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        Ok(Create {
            path,
            permission: permission(self.permission.unwrap_or(0o666 & !config.umask))?,
            unmasked: Some(permission(self.unmasked.or(self.permission).unwrap_or(0o666))?),
            client: client.name().to_owned(),
            flags: create_flag::CREATE | SHOULD_REPLICATE | if self.overwrite { create_flag::OVERWRITE } else { 0 },
            create_parent: self.create_parents,
            replication: self.replication.or(config.replication).map_or(defaults.replication, u32::from),
            block_size,
            claim: Some(self.claim.unwrap_or(config.claim).into()),
            ..Create::default()
        })
    }
}
