//! What a RegionServer asks of its file system.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use howdah_dfs_client::{CreateOptions, DfsClient, ErrorKind, FileSystem, InputStream, OutputStream};
use howdah_protocol::hdfs::{Claim, path_by_id};
use howdah_protocol::status::Room;

const STICKY: u16 = 0o1000;
const WRITE_AND_EXECUTE: u8 = 3;

pub type Pending<'a, T> = BoxFuture<'a, io::Result<T>>;

pub trait Files: Send + Sync {
    fn mkdirs<'a>(&'a self, directory: &'a str) -> Pending<'a, ()>;
    /// Never makes the parent, so whoever removes or renames that stops the caller.
    fn mkdir<'a>(&'a self, directory: &'a str) -> Pending<'a, ()>;
    /// Names, in order. A directory that does not exist is empty.
    fn list<'a>(&'a self, directory: &'a str) -> Pending<'a, Vec<String>>;
    /// With all that is below it. What does not exist is deleted already.
    fn delete<'a>(&'a self, path: &'a str) -> Pending<'a, ()>;
    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()>;
    /// Like `rename`, in place of any file that is there.
    fn replace<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()>;
    /// Never makes the directory, so whoever removes or renames that stops the writer.
    fn create<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Output>>;
    /// Like `create`, whose files may take the whole reserve of a full disk.
    fn create_claiming<'a>(&'a self, path: &'a str, _: Claim) -> Pending<'a, Box<dyn Output>> {
        self.create(path)
    }
    fn open<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>>;
    /// Like `open`, for a file that may be renamed while it is read.
    fn open_movable<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>> {
        self.open(path)
    }
    fn room(&self) -> Pending<'_, Room> {
        async { Ok(Room::default()) }.boxed()
    }
    /// Blocks that are written from now on get so many replicas at once, and the others soon.
    fn set_replication<'a>(&'a self, path: &'a str, replicas: u16) -> Pending<'a, ()>;
    /// Whether the user may take this file out of its directory.
    fn may_remove<'a>(&'a self, path: &'a str) -> Pending<'a, bool>;
    /// The file system at `hdfs://HOST:PORT`, or else this one, as `user` or else as this one's user.
    fn visit(&self, url: Option<&str>, user: Option<&str>) -> io::Result<Arc<dyn Files>>;
}

pub trait Output: Send {
    fn write(&mut self, bytes: Bytes) -> Pending<'_, ()>;
    /// All that was written is in the operating system of each replica.
    fn flush(&mut self) -> Pending<'_, ()>;
    /// All that was written is on disk.
    fn sync(&mut self) -> Pending<'_, ()>;
    /// The whole file is on disk.
    fn close(self: Box<Self>) -> Pending<'static, ()>;
}

pub trait Input: Send + Sync {
    fn length(&self) -> u64;
    /// All the bytes of `range`, which lies within the file.
    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes>;
}

pub fn parent_of(path: &str) -> &str {
    &path[..path.rfind('/').unwrap_or(0).max(1)]
}

impl Files for FileSystem {
    fn mkdirs<'a>(&'a self, directory: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.mkdirs(directory).await?) }.boxed()
    }

    fn mkdir<'a>(&'a self, directory: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.mkdir(directory).await?) }.boxed()
    }

    fn list<'a>(&'a self, directory: &'a str) -> Pending<'a, Vec<String>> {
        async move {
            match self.list(directory).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
                listing => Ok(listing?.iter().map(|entry| entry.name().to_owned()).collect()),
            }
        }
        .boxed()
    }

    fn delete<'a>(&'a self, path: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.delete_recursive(path).await.map(drop)?) }.boxed()
    }

    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.rename(from, to).await?) }.boxed()
    }

    fn replace<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.rename_overwriting(from, to).await?) }.boxed()
    }

    fn create<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Output>> {
        self.create_claiming(path, Claim::Upkeep)
    }

    fn create_claiming<'a>(&'a self, path: &'a str, claim: Claim) -> Pending<'a, Box<dyn Output>> {
        let options = CreateOptions::new().create_parents(false).sync_blocks(true).claim(claim);
        async move { Ok(Box::new(self.create_with(path, options).await?) as _) }.boxed()
    }

    fn room(&self) -> Pending<'_, Room> {
        async move { Ok(self.room().await?) }.boxed()
    }

    fn open<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>> {
        async move { Ok(Box::new(self.open(path).await?) as _) }.boxed()
    }

    fn set_replication<'a>(&'a self, path: &'a str, replicas: u16) -> Pending<'a, ()> {
        async move {
            match self.set_replication(path, replicas).await {
                // The number is outside the NameNode's limits. To fail would stop every flush, and so the change of
                // schema that could mend it.
                Err(refusal) if refusal.exception() == Some("java.io.IOException") => {
                    log::warn!("a family's DFS_REPLICATION is refused, so its file has the default: {refusal}");
                    Ok(())
                }
                outcome => Ok(outcome?),
            }
        }
        .boxed()
    }

    fn open_movable<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>> {
        async move { Files::open(self, &path_by_id(self.status(path).await?.id)).await }.boxed()
    }

    fn may_remove<'a>(&'a self, path: &'a str) -> Pending<'a, bool> {
        async move {
            let directory = parent_of(path);
            if !self.has_access(directory, WRITE_AND_EXECUTE).await? {
                return Ok(false);
            }
            let directory = self.status(directory).await?;
            if directory.permission & STICKY == 0 || directory.owner == self.user() {
                return Ok(true);
            }
            // That leaves the file's owner and the superusers, and only they may set its mode, here to what it is.
            match self.set_permission(path, self.status(path).await?.permission).await {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
                outcome => Ok(outcome.map(|()| true)?),
            }
        }
        .boxed()
    }

    fn visit(&self, url: Option<&str>, user: Option<&str>) -> io::Result<Arc<dyn Files>> {
        Ok(Arc::new(DfsClient::visiting(self, url, user)?.file_system()))
    }
}

impl Output for OutputStream {
    fn write(&mut self, bytes: Bytes) -> Pending<'_, ()> {
        async move { Ok(self.write_bytes(bytes).await?) }.boxed()
    }

    fn flush(&mut self) -> Pending<'_, ()> {
        async move { Ok(self.hflush().await?) }.boxed()
    }

    fn sync(&mut self) -> Pending<'_, ()> {
        async move { Ok(self.hsync().await?) }.boxed()
    }

    fn close(self: Box<Self>) -> Pending<'static, ()> {
        async move { Ok(OutputStream::close(*self).await?) }.boxed()
    }
}

impl Input for InputStream {
    fn length(&self) -> u64 {
        self.length()
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        async move {
            let length = (range.end - range.start) as usize;
            let bytes = self.read_at(range.start, length).await?;
            if bytes.len() == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        }
        .boxed()
    }
}
