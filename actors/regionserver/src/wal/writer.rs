//! One open log file. This is where a write to a table becomes durable: see [`LogWriter::persist`].

use std::io;

use bytes::Bytes;
use howdah_protocol::hdfs::Claim;

use super::Persistence;
use crate::files::{Files, Output};

pub struct LogWriter {
    output: Box<dyn Output>,
    /// How far the last byte that was written has come.
    reached: Persistence,
}

impl LogWriter {
    /// Fails once the Master has renamed the directory, so a server that was taken for dead starts no log.
    pub async fn create(files: &dyn Files, path: &str) -> io::Result<Self> {
        Ok(Self { output: files.create_claiming(path, Claim::Log).await?, reached: Persistence::None })
    }

    pub async fn write(&mut self, pieces: Vec<Bytes>) -> io::Result<()> {
        self.reached = Persistence::None;
        for piece in pieces {
            self.output.write(piece).await?;
        }
        Ok(())
    }

    /// When this returns, every DataNode of the pipeline has all that was written: on disk (`hsync`), or in its
    /// operating system (`hflush`). A logged write is acknowledged only after this or [`Self::close`] has returned.
    pub async fn persist(&mut self, wanted: Persistence) -> io::Result<()> {
        match wanted {
            Persistence::Synced => self.sync().await,
            Persistence::Flushed | Persistence::None => self.flush().await,
        }
    }

    /// The whole file is on disk when this returns.
    pub async fn close(self) -> io::Result<()> {
        self.output.close().await
    }

    pub fn reached(&self) -> Persistence {
        self.reached
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.output.flush().await.map(|()| self.reached = Persistence::Flushed)
    }

    async fn sync(&mut self) -> io::Result<()> {
        self.output.sync().await.map(|()| self.reached = Persistence::Synced)
    }
}
