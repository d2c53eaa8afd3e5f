//! The operations on paths.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use howdah_protocol::hdfs::{self, Permission, Verdict};

use crate::error::Result;
use crate::status::NO_QUOTA;
use crate::{
    ContentSummary, CreateOptions, DfsClient, Error, ErrorKind, FileStatus, FileSystemBuilder, InputStream,
    OutputStream, Stats,
};

/// Asking again starts a recovery afresh, so the one under way gets this long first.
const RECOVERY_ATTEMPT: Duration = Duration::from_secs(10);
/// Together they outlast the 90 s for which Apache's NameNode waits on a DataNode that never answers.
const RECOVERY_ATTEMPTS: u32 = 12;
/// In `setTimes`.
const UNCHANGED: u64 = u64::MAX;
const QUOTA_UNCHANGED: u64 = i64::MAX as u64;

/// A client of an HDFS cluster, Howdah's or Apache's. Clones share its connections, and any executor can drive it.
///
/// Paths are absolute, such as `/logs/today`.
#[derive(Clone)]
pub struct FileSystem {
    pub(crate) client: DfsClient,
}

impl FileSystem {
    pub(crate) fn new(client: DfsClient) -> Self {
        Self { client }
    }

    /// Connects to `hdfs://HOST:PORT`. The client has a thread of its own, which ends with its last clone or stream.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Like [`FileSystem::connect`], with a choice of user and settings.
    pub fn builder(url: &str) -> FileSystemBuilder {
        FileSystemBuilder::new(url)
    }

    /// Whom the client acts as.
    pub fn user(&self) -> &str {
        &self.client.config().user
    }

    /// Creates a file that does not exist yet, and any missing directories above it.
    pub async fn create(&self, path: &str) -> Result<OutputStream> {
        self.create_with(path, CreateOptions::new()).await
    }

    pub async fn create_with(&self, path: &str, options: CreateOptions) -> Result<OutputStream> {
        let creating = OutputStream::create(self.client.clone(), absolute(path)?, options);
        // In a task, so that the file is closed again if the caller gives up on the reply.
        self.client.env().spawn(creating).await.map_err(|_| Error::stopped())?
    }

    /// Opens a file that exists, to write at its end. The user must also be allowed to read it.
    pub async fn append(&self, path: &str) -> Result<OutputStream> {
        let path = absolute(path)?;
        // This refuses an encrypted or an erasure-coded file, which plain bytes would spoil. It takes a directory
        // for a missing file, which the append itself tells apart.
        match crate::read::locate(&self.client, &path).await {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let opening = OutputStream::append(self.client.clone(), path);
        self.client.env().spawn(opening).await.map_err(|_| Error::stopped())?
    }

    /// Cuts a closed file down to `length` bytes, and waits until the DataNodes have done their part.
    pub async fn truncate(&self, path: &str, length: u64) -> Result<()> {
        let request = hdfs::Truncate { path: absolute(path)?, length, client: self.client.name().to_owned() };
        if self.client.call(request).await?.result {
            return Ok(());
        }
        let timeout = RECOVERY_ATTEMPTS * RECOVERY_ATTEMPT;
        let is_done = self.closes_within(path, timeout).await?;
        let late = || Error::new(ErrorKind::Unavailable, format!("{path:?} is still being cut after {timeout:?}"));
        is_done.then_some(()).ok_or_else(late)
    }

    /// Moves the blocks of `sources`, in order, to the end of `target` and deletes them, atomically. No byte is copied.
    /// All must be closed files of one directory.
    pub async fn concat(&self, target: &str, sources: &[impl AsRef<str>]) -> Result<()> {
        let sources = sources.iter().map(|source| absolute(source.as_ref())).collect::<Result<_>>()?;
        self.client.call(hdfs::Concat { target: absolute(target)?, sources }).await.map(drop)
    }

    /// Opens a file as it is at this moment. Of one that is being written, that includes all that has been flushed.
    pub async fn open(&self, path: &str) -> Result<InputStream> {
        InputStream::open(self.client.clone(), absolute(path)?).await
    }

    /// Creates or replaces a file with these contents.
    pub async fn write(&self, path: &str, contents: impl Into<Bytes>) -> Result<()> {
        let contents = contents.into();
        let mut file = self.create_with(path, CreateOptions::new().overwrite(true)).await?;
        file.write_bytes(contents).await?;
        file.close().await
    }

    /// The whole of a file.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.open(path).await?.read_at(0, usize::MAX).await
    }

    pub async fn status(&self, path: &str) -> Result<FileStatus> {
        let reply = self.client.call(hdfs::GetFileInfo { path: absolute(path)? }).await?;
        reply.status.map(|status| FileStatus::new(path, *status)).ok_or_else(|| Error::not_found(path))
    }

    pub async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.client.call(hdfs::GetFileInfo { path: absolute(path)? }).await?.status.is_some())
    }

    /// The entries of a directory in the order of their names' bytes taken as signed, or the one entry of a file.
    pub async fn list(&self, path: &str) -> Result<Vec<FileStatus>> {
        self.entries(path).try_collect().await
    }

    /// Like [`FileSystem::list`], fetching a page at a time as the stream is read.
    pub fn entries(&self, path: &str) -> impl Stream<Item = Result<FileStatus>> + Send + Unpin + use<> {
        let first_page = (self.clone(), path.to_owned(), Some(Bytes::new()));
        let pages = stream::try_unfold(first_page, async |(fs, path, after)| -> Result<_> {
            let Some(after) = after else { return Ok(None) };
            let (entries, next) = fs.page(&path, after).await?;
            Ok(Some((stream::iter(entries.into_iter().map(Ok)), (fs, path, next))))
        });
        Box::pin(pages.try_flatten())
    }

    /// One page of a listing, and where the next starts if there is one.
    async fn page(&self, path: &str, start_after: Bytes) -> Result<(Vec<FileStatus>, Option<Bytes>)> {
        let request = hdfs::GetListing { path: absolute(path)?, start_after, need_locations: false };
        let page = self.client.call(request).await?.listing.ok_or_else(|| Error::not_found(path))?;
        let next = page.entries.last().filter(|_| page.remaining > 0).map(|last| last.name.clone());
        Ok((page.entries.into_iter().map(|entry| FileStatus::new(path, entry)).collect(), next))
    }

    /// Makes a directory and any missing ones above it. One that exists already is no error.
    pub async fn mkdirs(&self, path: &str) -> Result<()> {
        self.make_directory(path, true, None).await
    }

    /// Like [`FileSystem::mkdirs`], but the parent must exist.
    pub async fn mkdir(&self, path: &str) -> Result<()> {
        self.make_directory(path, false, None).await
    }

    pub(crate) async fn make_directory(&self, path: &str, create_parent: bool, mode: Option<u16>) -> Result<()> {
        let mode = mode.unwrap_or(0o777);
        let (permission, unmasked) = (permission(mode & !self.client.config().umask)?, Some(permission(mode)?));
        let claim = Some(self.client.config().claim.into());
        let made = self
            .client
            .call(hdfs::Mkdirs { path: absolute(path)?, permission, create_parent, unmasked, claim })
            .await?;
        made.result.then_some(()).ok_or_else(|| Error::new(ErrorKind::Other, format!("{path:?} was not made")))
    }

    /// Renames atomically. `to` is the new path itself; it must not exist, and its parent must.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.rename2(from, to, false).await
    }

    /// Like [`FileSystem::rename`], but a file replaces a file, and a directory an empty directory.
    pub async fn rename_overwriting(&self, from: &str, to: &str) -> Result<()> {
        self.rename2(from, to, true).await
    }

    async fn rename2(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        let request = hdfs::Rename2 { source: absolute(from)?, target: absolute(to)?, overwrite, to_trash: None };
        self.client.call(request).await.map(drop)
    }

    /// Deletes a file or an empty directory, and tells whether there was one.
    pub async fn delete(&self, path: &str) -> Result<bool> {
        Ok(self.client.call(hdfs::Delete { path: absolute(path)?, recursive: false }).await?.result)
    }

    /// Deletes a file or a whole tree, and tells whether there was one.
    pub async fn delete_recursive(&self, path: &str) -> Result<bool> {
        Ok(self.client.call(hdfs::Delete { path: absolute(path)?, recursive: true }).await?.result)
    }

    /// `mode` is nine mode bits and the sticky bit, such as `0o640`.
    pub async fn set_permission(&self, path: &str, mode: u16) -> Result<()> {
        self.client.call(hdfs::SetPermission { path: absolute(path)?, permission: permission(mode)? }).await.map(drop)
    }

    /// `None` leaves the owner or the group as it is.
    pub async fn set_owner(&self, path: &str, owner: Option<&str>, group: Option<&str>) -> Result<()> {
        let (owner, group) = (owner.map(str::to_owned), group.map(str::to_owned));
        self.client.call(hdfs::SetOwner { path: absolute(path)?, owner, group }).await.map(drop)
    }

    /// Times are kept to the millisecond. `None` leaves one as it is.
    pub async fn set_times(
        &self,
        path: &str,
        modified: Option<SystemTime>,
        accessed: Option<SystemTime>,
    ) -> Result<()> {
        let (modification_time, access_time) = (millis(modified)?, millis(accessed)?);
        self.client.call(hdfs::SetTimes { path: absolute(path)?, modification_time, access_time }).await.map(drop)
    }

    /// Sets how many replicas a file should have.
    pub async fn set_replication(&self, path: &str, replication: u16) -> Result<()> {
        let request = hdfs::SetReplication { path: absolute(path)?, replication: replication.into() };
        let is_file = self.client.call(request).await?.result;
        is_file.then_some(()).ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no file at {path:?}")))
    }

    pub async fn content_summary(&self, path: &str) -> Result<ContentSummary> {
        Ok(ContentSummary::new(self.client.call(hdfs::GetContentSummary { path: absolute(path)? }).await?.summary))
    }

    /// Limits the files and directories in a tree, its top included. `None` lifts the limit.
    pub async fn set_name_quota(&self, path: &str, names: Option<u64>) -> Result<()> {
        self.set_quota(path, quota(names)?, QUOTA_UNCHANGED).await
    }

    /// Limits the bytes of all replicas in a tree. `None` lifts the limit.
    pub async fn set_space_quota(&self, path: &str, bytes: Option<u64>) -> Result<()> {
        self.set_quota(path, QUOTA_UNCHANGED, quota(bytes)?).await
    }

    async fn set_quota(&self, path: &str, names: u64, space: u64) -> Result<()> {
        self.client.call(hdfs::SetQuota { path: absolute(path)?, names, space, storage_type: None }).await.map(drop)
    }

    pub async fn stats(&self) -> Result<Stats> {
        self.client.call(hdfs::GetFsStats {}).await.map(Stats::new)
    }

    /// Returns once the NameNode that serves this client has caught up with every change acknowledged so far.
    pub async fn msync(&self) -> Result<()> {
        self.client.call(hdfs::Msync {}).await.map(drop)
    }

    /// False while a writer has the file, and while it is being recovered.
    pub async fn is_file_closed(&self, path: &str) -> Result<bool> {
        Ok(self.client.call(hdfs::IsFileClosed { path: absolute(path)? }).await?.result)
    }

    /// Takes a file from its writer, alive or not, and has the cluster close it with all that was flushed. Tells
    /// whether it is closed already; [`FileSystem::recover`] waits for that.
    pub async fn recover_lease(&self, path: &str) -> Result<bool> {
        let request = hdfs::RecoverLease { path: absolute(path)?, client: self.client.name().to_owned() };
        Ok(self.client.call(request).await?.result)
    }

    /// Like [`FileSystem::recover_lease`], and returns when the file is closed. It gives up after two minutes.
    pub async fn recover(&self, path: &str) -> Result<()> {
        for _ in 0..RECOVERY_ATTEMPTS {
            if self.recover_lease(path).await? || self.closes_within(path, RECOVERY_ATTEMPT).await? {
                return Ok(());
            }
        }
        let cause = format!("{path:?} is still being recovered; the DataNodes with its last block may be down");
        Err(Error::new(ErrorKind::Unavailable, cause))
    }

    async fn closes_within(&self, path: &str, timeout: Duration) -> Result<bool> {
        let request = hdfs::IsFileClosed { path: absolute(path)? };
        let settled = |outcome: &Result<Verdict>| !matches!(outcome, Ok(Verdict { result: false }));
        Ok(self.client.call_until(request, timeout, settled).await?.result)
    }
}

impl fmt::Debug for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSystem").field("user", &self.user()).finish_non_exhaustive()
    }
}

pub(crate) fn absolute(path: &str) -> Result<String> {
    if path.starts_with('/') {
        Ok(path.to_owned())
    } else {
        Err(Error::new(ErrorKind::InvalidInput, format!("the path {path:?} does not start with a slash")))
    }
}

pub(crate) fn permission(mode: u16) -> Result<Permission> {
    if mode <= 0o1777 {
        Ok(Permission { bits: mode.into() })
    } else {
        Err(Error::new(ErrorKind::InvalidInput, format!("the mode {mode:o} has bits beyond 1777")))
    }
}

fn quota(limit: Option<u64>) -> Result<u64> {
    match limit {
        Some(QUOTA_UNCHANGED..) => Err(Error::new(ErrorKind::InvalidInput, "a quota must be below 2^63 - 1")),
        _ => Ok(limit.unwrap_or(NO_QUOTA)),
    }
}

fn millis(time: Option<SystemTime>) -> Result<u64> {
    let Some(time) = time else { return Ok(UNCHANGED) };
    let millis = time.duration_since(UNIX_EPOCH).ok().and_then(|since| i64::try_from(since.as_millis()).ok());
    millis.map(i64::cast_unsigned).ok_or_else(|| {
        Error::new(ErrorKind::InvalidInput, format!("{time:?} is before 1970, or too far after it to be stored"))
    })
}
