//! What a RegionServer asks of its file system.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use howdah_dfs_client::{CreateOptions, ErrorKind, FileSystem, InputStream, OutputStream};

pub type Pending<'a, T> = BoxFuture<'a, io::Result<T>>;

pub trait Files: Send + Sync {
    fn mkdirs<'a>(&'a self, directory: &'a str) -> Pending<'a, ()>;
    /// Names, in order. A directory that does not exist is empty.
    fn list<'a>(&'a self, directory: &'a str) -> Pending<'a, Vec<String>>;
    /// With all that is below it. What does not exist is deleted already.
    fn delete<'a>(&'a self, path: &'a str) -> Pending<'a, ()>;
    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()>;
    /// Never makes the directory, so whoever removes or renames that stops the writer.
    fn create<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Output>>;
    fn open<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>>;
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

impl Files for FileSystem {
    fn mkdirs<'a>(&'a self, directory: &'a str) -> Pending<'a, ()> {
        async move { Ok(self.mkdirs(directory).await?) }.boxed()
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

    fn create<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Output>> {
        let options = CreateOptions::new().create_parents(false).sync_blocks(true);
        async move { Ok(Box::new(self.create_with(path, options).await?) as _) }.boxed()
    }

    fn open<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>> {
        async move { Ok(Box::new(self.open(path).await?) as _) }.boxed()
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
