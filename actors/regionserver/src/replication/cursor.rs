//! How far a log has been shipped to a peer. That is the name of an empty file in the log's directory, so it goes
//! wherever the log goes, and one rename moves it.

use std::io;
use std::sync::Arc;

use crate::files::Files;
use crate::region::Shared;
use crate::wal::Position;

pub struct Cursor<'a> {
    files: &'a dyn Files,
    directory: &'a str,
    peer: u64,
    stored: Option<Position>,
}

impl<'a> Cursor<'a> {
    pub async fn load(files: &'a dyn Files, directory: &'a str, peer: u64) -> io::Result<Self> {
        let parse = |name: &String| {
            let (file, offset) = name.strip_prefix(&format!("shipped-{peer}-"))?.split_once('-')?;
            Some(Position { file: u64::from_str_radix(file, 16).ok()?, offset: offset.parse().ok()? })
        };
        Ok(Self { files, directory, peer, stored: files.list(directory).await?.iter().filter_map(parse).max() })
    }

    pub fn stored(&self) -> Option<Position> {
        self.stored
    }

    /// After an error it has to be loaded again, since the change may have been made.
    pub async fn store(&mut self, position: Position) -> io::Result<()> {
        match self.stored.replace(position) {
            Some(former) => self.files.rename(&self.path(former), &self.path(position)).await,
            None => self.files.create(&self.path(position)).await?.close().await,
        }
    }

    fn path(&self, Position { file, offset }: Position) -> String {
        format!("{}/shipped-{}-{file:016x}-{offset}", self.directory, self.peer)
    }
}

/// Of this server's own log. If that fails, it goes with the directory.
pub async fn remove(shared: Arc<Shared>, peer: u64) {
    let directory = shared.log_directory();
    if let Ok(cursor) = Cursor::load(&*shared.files, &directory, peer).await
        && let Some(position) = cursor.stored
    {
        let _ = shared.files.delete(&cursor.path(position)).await;
    }
}
