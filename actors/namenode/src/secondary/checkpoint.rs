//! One checkpoint: roll the NameNode's journal, fetch its image and closed segments, merge them, keep the new image
//! and hand it back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::{GetCheckpointId, GetNamespaceInfo, GetTransactionId, NAMENODE_PROTOCOL, PutImage};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Backoff, Env, ipc};

use super::Config;
use crate::journal::checkpoint::Checkpoint;
use crate::journal::directory::{Directory, FETCHED};
use crate::journal::fetch::{check_fetched, fetch_files};
use crate::journal::folder::Stored;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
/// The NameNode checks and syncs a whole image before it answers the last piece.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Checkpointer {
    env: Env,
    address: String,
    user: String,
    namenode: ipc::Client,
    directory: Arc<Directory>,
    pool: String,
}

/// The NameNode's last transaction, and that of its newest image.
#[derive(Clone, Copy)]
pub struct Progress {
    pub last: u64,
    pub checkpoint: u64,
}

impl Checkpointer {
    /// Also gives the last transaction that the directory holds.
    pub async fn open(env: &Env, config: &Config) -> io::Result<(Self, u64)> {
        let (disk, root) = (env.disk(), config.directory.clone());
        let open = move || {
            let directory = Directory::open(disk, &root)?;
            let inventory = match directory.inventory() {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    log::warn!("the next checkpoint will replace this one: {error}");
                    None
                }
                other => other?,
            };
            Ok((Arc::new(directory), inventory))
        };
        let (directory, inventory) = env.blocking(open).await?;
        let namenode =
            ipc::Client::new(env, &config.namenode, NAMENODE_PROTOCOL, &config.user).with_timeout(CALL_TIMEOUT);
        let pool = pool_of(env, &namenode, &config.namenode).await?;
        let (kept, own) = inventory.map_or((0, pool.clone()), |found| (found.resumption.last(), found.identity.pool));
        let (address, user) = (config.namenode.clone(), config.user.clone());
        let checkpointer = Self { env: env.clone(), address, user, namenode, directory, pool: own };
        checkpointer.check_pool(&pool)?;
        if kept > 0 {
            checkpointer.progress(kept).await.map_err(io::Error::other)?;
        }
        Ok((checkpointer, kept))
    }

    /// Fails if the NameNode is behind `kept`, because the copy here may then be the only one of those edits.
    pub async fn progress(&self, kept: u64) -> Result<Progress, CallError> {
        let pool = self.namenode.call(GetNamespaceInfo {}).await?.info.pool;
        self.check_pool(&pool).inspect_err(|error| self.env.fail(error))?;
        let checkpoint = self.namenode.call(GetCheckpointId {}).await?.id;
        let last = self.namenode.call(GetTransactionId {}).await?.id;
        if last < kept {
            let root = self.directory.root.display();
            let cause = format!("{root} holds transaction {kept}, and the NameNode has gone back to {last}");
            self.env.fail(format_args!("{cause}. Rebuild the NameNode from that directory, or empty it"));
            return Err(io::Error::other(cause).into());
        }
        Ok(Progress { last, checkpoint })
    }

    /// Gives the last transaction of the new image.
    pub async fn checkpoint(&self) -> Result<u64, CallError> {
        let (fetched, signature) = fetch_files(&self.env, &self.address, &self.user, self.directory.clone()).await?;
        self.check_pool(&signature.pool)?;
        let (last, salt) = (signature.segment.saturating_sub(1), self.env.random());
        let keep = move |directory: &Directory| {
            let checkpoint = Checkpoint::merge(&fetched, last)?;
            check_fetched(&checkpoint.state)?;
            directory.replace_with_image(last, |disk, path| checkpoint.write(disk, path), &[], salt)?;
            directory.remove(FETCHED)
        };
        self.on_disk(keep).await?;
        if signature.checkpoint < last {
            self.hand_back(last).await?;
        }
        Ok(last)
    }

    async fn hand_back(&self, number: u64) -> Result<(), CallError> {
        let mut offset = 0;
        loop {
            let piece = self.on_disk(move |it| it.current.read_piece(Stored::Image(number), offset)).await?;
            let length = piece.len() as u64;
            self.namenode.call(PutImage { number, offset, piece: piece.into() }).await?;
            if length == 0 {
                return Ok(());
            }
            offset += length;
        }
    }

    /// The job holds the directory's lock for as long as it runs.
    async fn on_disk<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Directory) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let directory = self.directory.clone();
        self.env.blocking(move || job(&directory)).await
    }

    fn check_pool(&self, pool: &str) -> io::Result<()> {
        let (root, own) = (self.directory.root.display(), &self.pool);
        let cause = || format!("{root} belongs to another cluster: its pool is {own:?}, and the NameNode's {pool:?}");
        (pool == own).then_some(()).ok_or_else(|| io::Error::other(cause()))
    }
}

/// Waits for the NameNode to be up.
async fn pool_of(env: &Env, namenode: &ipc::Client, address: &str) -> io::Result<String> {
    let mut backoff = BACKOFF;
    loop {
        match namenode.call(GetNamespaceInfo {}).await {
            Ok(reply) => return Ok(reply.info.pool),
            Err(CallError::Remote(refusal)) => {
                return Err(io::Error::other(format!("the NameNode at {address} refuses: {}", refusal.message)));
            }
            Err(CallError::Io(error)) if backoff.failures() == 0 => log::info!("waiting for the NameNode: {error}"),
            Err(CallError::Io(_)) => {}
        }
        backoff.wait(env).await;
    }
}
