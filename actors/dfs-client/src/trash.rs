//! Deleting by a move to `/user/NAME/.Trash/Current`, which the NameNode empties in its own time.

use std::time::Duration;

use howdah_protocol::hdfs::Rename2;

use crate::error::Result;
use crate::file_system::absolute;
use crate::{Error, ErrorKind, FileSystem};

/// Each is lost only to another client that trashes the same path in the same millisecond.
const ATTEMPTS: u64 = 4;

impl FileSystem {
    /// How long the cluster keeps what is in the trash. `None` if it keeps no trash, and so never empties one.
    pub async fn trash_interval(&self) -> Result<Option<Duration>> {
        let minutes = self.client.server_defaults().await?.trash_interval();
        Ok((minutes > 0).then(|| Duration::from_secs(minutes.saturating_mul(60))))
    }

    /// Moves a file or a tree into the user's trash, and tells where it is now. It takes the permissions that deleting
    /// would. Gives `None`, and does nothing, for a path that is in that trash already.
    pub async fn move_to_trash(&self, path: &str) -> Result<Option<String>> {
        let (source, trash) = (absolute(path.trim_end_matches('/'))?, format!("/user/{}/.Trash", self.user()));
        if format!("{source}/").starts_with(&format!("{trash}/")) {
            return Ok(None);
        }
        if trash.starts_with(&format!("{source}/")) {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{path:?} holds the trash, so cannot go there")));
        }
        let (parent, name) = source.rsplit_once('/').unwrap_or_default();
        let directory = self.make_trash_directory(&format!("{trash}/Current{parent}")).await?;
        let mut target = format!("{directory}/{name}");
        for attempt in 0..ATTEMPTS {
            if !self.exists(&target).await? {
                let request = Rename2 { source: source.clone(), target, overwrite: false, to_trash: Some(true) };
                match self.client.call(request.clone()).await {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    outcome => return outcome.map(|_| Some(request.target)),
                }
            }
            target = format!("{directory}/{name}{}", self.client.env().wall_millis() + attempt);
        }
        Err(Error::new(ErrorKind::Busy, format!("every name that was tried for {path:?} in the trash is taken")))
    }

    /// Where a file that was trashed earlier is in the way, that part of the path gets the time added to its name.
    async fn make_trash_directory(&self, wanted: &str) -> Result<String> {
        let mut directory = String::new();
        for name in wanted.split('/').skip(1) {
            directory = format!("{directory}/{name}");
            match self.status(&directory).await {
                Ok(status) if !status.is_dir => directory += &self.client.env().wall_millis().to_string(),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.make_directory(&directory, true, Some(0o700)).await.map(|()| directory)
    }
}
