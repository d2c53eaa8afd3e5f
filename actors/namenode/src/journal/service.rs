//! The calls about the journal and its images. They are the superuser's alone, and the NameNode actor has no part in
//! their work.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use howdah_protocol::hdfs::get_edit_log_manifest_reply::{Manifest, Segment};
use howdah_protocol::hdfs::roll_edit_log_reply::Signature;
use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Open};
use prost::Message;
use tokio::sync::Mutex;

use super::checkpoint::Checkpoint;
use super::directory::Directory;
use super::fetch::fetch_state;
use super::folder::{Folder, Stored};
use super::state::State;
use super::{Ask, Journal, Status, Write};
use crate::user_groups::check_superuser;
use crate::{Config, NameNode};

type Result<T> = std::result::Result<T, RemoteError>;

/// Between two looks at how long the journal has grown.
const CHECK_PERIOD: Duration = Duration::from_secs(60);

pub struct Service {
    env: Env,
    config: Config,
    journal: Addr<Journal>,
    namenode: Addr<NameNode>,
    /// Held while images are written or merged, so that one's purge takes nothing from under another.
    imaging: Mutex<()>,
}

struct Routes(Router, Arc<Service>);

impl Routes {
    fn on<R, F>(self, handle: fn(Arc<Service>, R) -> F) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
        F: Future<Output = Result<R::Reply>> + Send + 'static,
    {
        let service = self.1.clone();
        let router = self.0.route(move |Call { context, request }: Call<R>| {
            let (env, service) = (service.env.clone(), service.clone());
            // A task of its own, so that a caller who hangs up does not release `imaging` in the middle of a write.
            let work = env.spawn(async move {
                check_superuser(&service.env, &service.config, &context).await?;
                handle(service, request).await
            });
            async { work.await.map_err(io::Error::from)? }
        });
        Self(router, self.1)
    }
}

pub fn route(router: Router, service: Arc<Service>) -> Router {
    let Routes(router, _) = Routes(router, service)
        .on(|it, _: GetNamespaceInfo| async move { it.version().await })
        .on(|it, _: GetTransactionId| async move { Ok(Transaction { id: it.ask(Ask::Look).await?.last }) })
        .on(|it, _: GetCheckpointId| async move { Ok(Transaction { id: it.ask(Ask::Look).await?.checkpoint }) })
        .on(|it, _: RollEdits| async move { Ok(Transaction { id: it.roll().await?.segment }) })
        .on(Service::roll_edit_log)
        .on(Service::manifest)
        .on(Service::read_file)
        .on(Service::put_image)
        .on(Service::save_namespace);
    router
}

impl Service {
    pub fn start(env: &Env, config: Config, journal: Addr<Journal>, namenode: Addr<NameNode>) -> Arc<Self> {
        let service = Arc::new(Self { env: env.clone(), config, journal, namenode, imaging: Mutex::default() });
        env.spawn(service.clone().keep_journal_short());
        service
    }

    /// The state after the last committed transaction, made from the files. The inner error is of reading them.
    pub async fn committed_state(&self) -> Result<std::io::Result<State>> {
        let _imaging = self.imaging.lock().await;
        let Status { directories, last, .. } = self.roll().await?;
        Ok(self.env.blocking(move || from_any(&directories, |folder| folder.merge(last))).await)
    }

    /// That of the NameNode at `address`.
    pub async fn fetch_state(&self, address: &str) -> Result<State> {
        let directory = self.ask(Ask::Look).await?.directories[0].clone();
        let fetched = fetch_state(&self.env, address, &self.config.superuser, directory).await;
        fetched.map_err(|error| RemoteError::io(error.to_string()))
    }

    /// Each member of a group has a journal of its own, and need not have a Secondary.
    async fn keep_journal_short(self: Arc<Self>) {
        loop {
            self.env.sleep(CHECK_PERIOD).await;
            let Ok(Status { last, checkpoint, .. }) = self.ask(Ask::Look).await else { return };
            if last.saturating_sub(checkpoint) / 2 >= self.config.journal.checkpoint_transactions.max(1)
                && let Err(error) = self.clone().save_namespace(SaveNamespace::default()).await
            {
                log::warn!("no checkpoint was made: {}", error.message);
            }
        }
    }

    async fn ask(&self, ask: Ask) -> Result<Status> {
        Ok(self.journal.send(ask).await?)
    }

    async fn roll(&self) -> Result<Status> {
        let status = self.journal.send(Write::Roll).await?;
        if status.segment <= status.last {
            return Err(RemoteError::io("the NameNode cannot make a file for a new segment; its log has the cause"));
        }
        Ok(status)
    }

    async fn version(&self) -> Result<VersionReply> {
        self.namenode.send(Call::local(&self.config.superuser, VersionRequest {})).await?
    }

    async fn roll_edit_log(self: Arc<Self>, _: RollEditLog) -> Result<RollEditLogReply> {
        let NamespaceInfo { pool, storage, .. } = self.version().await?.info;
        let Status { checkpoint, segment, .. } = self.roll().await?;
        Ok(RollEditLogReply { signature: Signature { pool, checkpoint, segment, storage } })
    }

    async fn manifest(self: Arc<Self>, request: GetEditLogManifest) -> Result<GetEditLogManifestReply> {
        let Status { directories, segment, .. } = self.ask(Ask::Look).await?;
        let listing = self.env.blocking(move || from_any(&directories, Folder::list)).await?;
        let closed = listing.segments.windows(2).map(|pair| Segment { first: pair[0], last: pair[1] - 1 });
        let segments = closed.filter(|closed| (request.since..segment).contains(&closed.last)).collect();
        Ok(GetEditLogManifestReply { manifest: Manifest { segments } })
    }

    async fn read_file(self: Arc<Self>, request: ReadJournalFile) -> Result<ReadJournalFileReply> {
        let (Status { directories, segment, .. }, number) = (self.ask(Ask::Look).await?, request.number);
        if number >= segment {
            return Err(RemoteError::io(format!("transaction {number} is not in a closed segment")));
        }
        let file = if request.is_image { Stored::Image(number) } else { Stored::Segment(number) };
        let read = move || from_any(&directories, |folder| folder.read_piece(file, request.offset));
        Ok(ReadJournalFileReply { piece: self.env.blocking(read).await?.into() })
    }

    async fn put_image(self: Arc<Self>, PutImage { number, offset, piece }: PutImage) -> Result<Empty> {
        let _imaging = self.imaging.lock().await;
        let Status { directories, checkpoint, segment, .. } = self.ask(Ask::Look).await?;
        if number <= checkpoint || number >= segment {
            return Err(RemoteError::io(format!(
                "an image of transaction {number} is of no use: the newest is of {checkpoint}, and the open segment \
                 begins at {segment}"
            )));
        }
        if piece.is_empty() {
            return self.install(number, directories).await.map(|()| Empty {});
        }
        let write = move |folder: &Folder| {
            if offset == 0 {
                folder.discard_image_drafts()?;
            }
            let draft =
                folder.disk.open(&folder.draft_of(number), if offset == 0 { Open::Create } else { Open::Write })?;
            if draft.size()? != offset {
                return Err(io::Error::other(format!("the piece at {offset} does not follow the one before")));
            }
            draft.write_all_at(&piece, offset).map(|()| draft.start_writeback(offset, piece.len() as u64))
        };
        self.env.blocking(move || draft_in_each(&directories, write)).await?;
        Ok(Empty {})
    }

    /// The image is made from the files, so calls go on meanwhile.
    async fn save_namespace(self: Arc<Self>, request: SaveNamespace) -> Result<SaveNamespaceReply> {
        let _imaging = self.imaging.lock().await;
        let Status { last, checkpoint, checkpointed_at, .. } = self.ask(Ask::Look).await?;
        let window = Duration::from_secs(request.window_seconds());
        let is_recent = checkpointed_at.is_some_and(|then| self.env.now() - then < window);
        if is_recent && last.saturating_sub(checkpoint) < request.transactions() {
            return Ok(SaveNamespaceReply { saved: Some(false) });
        }
        let Status { directories, last, .. } = self.roll().await?;
        if last > checkpoint {
            let targets = directories.clone();
            let write = move || {
                let checkpoint = from_any(&targets, |folder| Checkpoint::merge(folder, last))?;
                draft_in_each(&targets, |folder| {
                    folder.discard_image_drafts()?;
                    checkpoint.write(&*folder.disk, &folder.draft_of(last))
                })
            };
            self.env.blocking(write).await?;
            self.install(last, directories).await?;
        }
        Ok(SaveNamespaceReply { saved: Some(true) })
    }

    async fn install(&self, number: u64, directories: Vec<Arc<Directory>>) -> Result<()> {
        let (pool, kept) = (self.version().await?.info.pool, self.config.journal.images_kept);
        self.env.blocking(move || draft_in_each(&directories, |folder| folder.install(number, &pool, kept))).await?;
        self.ask(Ask::Checkpointed(number)).await.map(drop)
    }
}

fn from_any<T>(directories: &[Arc<Directory>], read: impl Fn(&Folder) -> io::Result<T>) -> io::Result<T> {
    let none = Err(io::Error::other("the journal has no directory"));
    directories.iter().fold(none, |outcome, directory| outcome.or_else(|_| read(&directory.current)))
}

/// Succeeds if one directory does. One that fails loses its draft, and stays whole on its older image.
fn draft_in_each(directories: &[Arc<Directory>], step: impl Fn(&Folder) -> io::Result<()>) -> io::Result<()> {
    let attempt = |directory: &Arc<Directory>| {
        step(&directory.current).inspect_err(|error| {
            log::warn!("{} did not take an image: {error}", directory.root.display());
            // The journal may need the space.
            let _ = directory.current.discard_image_drafts();
        })
    };
    directories.iter().map(attempt).reduce(io::Result::or).unwrap_or(Ok(()))
}
