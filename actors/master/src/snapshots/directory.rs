//! Reads the snapshots that the file system has.

use futures::{StreamExt, TryStreamExt, stream};
use howdah_dfs_client::{Error, ErrorKind, FileSystem};
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::CORRUPTED_SNAPSHOT;
use howdah_protocol::hbase::{SnapshotDescription, SnapshotManifest};
use howdah_table_model::{
    Invalid, SNAPSHOT_INFO, SNAPSHOT_MANIFEST, SNAPSHOT_VERSION, SnapshotFile, snapshot_files, snapshots_directory,
};
use prost::Message;

use crate::layout::names;

pub const CALLS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct SnapshotDirectory {
    pub fs: FileSystem,
    pub root: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the snapshot {0} is damaged: {1}")]
    Damaged(String, String),
    #[error(transparent)]
    FileSystem(#[from] Error),
}

impl From<ReadError> for RemoteError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Damaged(..) => Self::new(CORRUPTED_SNAPSHOT, error.to_string()),
            ReadError::FileSystem(_) => Self::io(error.to_string()),
        }
    }
}

impl SnapshotDirectory {
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", snapshots_directory(&self.root))
    }

    pub async fn names(&self) -> Result<Vec<String>, Error> {
        let all = names(&self.fs, &snapshots_directory(&self.root)).await?;
        Ok(all.into_iter().filter(|name| !name.starts_with('.')).collect())
    }

    /// One that is damaged shows with its name alone, so that it can be found and deleted.
    pub async fn descriptions(&self) -> Result<Vec<SnapshotDescription>, Error> {
        let reads = stream::iter(self.names().await?).map(|name| async move { self.description(&name).await });
        Ok(reads.buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub async fn description(&self, name: &str) -> Result<Option<SnapshotDescription>, Error> {
        let found = match self.read(name, SNAPSHOT_INFO).await {
            Ok(found) => found,
            Err(ReadError::Damaged(..)) => Some(SnapshotDescription::default()),
            Err(ReadError::FileSystem(error)) => return Err(error),
        };
        Ok(found.map(|description| SnapshotDescription { name: name.into(), ..description }))
    }

    /// None if there is no such snapshot.
    pub async fn files(&self, name: &str) -> Result<Option<(SnapshotManifest, Vec<SnapshotFile>)>, ReadError> {
        let Some(manifest) = self.read(name, SNAPSHOT_MANIFEST).await? else { return Ok(None) };
        let files = snapshot_files(&manifest).map_err(|Invalid(cause)| ReadError::Damaged(name.into(), cause))?;
        Ok(Some((manifest, files)))
    }

    /// Checks that all its files are there, since a restore gives up what the table has.
    pub async fn verified_manifest(&self, snapshot: &SnapshotDescription) -> Result<SnapshotManifest, ReadError> {
        let damaged = |cause| ReadError::Damaged(snapshot.name.clone(), cause);
        if snapshot.version() != SNAPSHOT_VERSION {
            return Err(damaged(format!(
                "its {SNAPSHOT_INFO} cannot be read, or is not of version {SNAPSHOT_VERSION}"
            )));
        }
        let (manifest, files) = self.files(&snapshot.name).await?.ok_or_else(|| damaged("it is gone".into()))?;
        if manifest.regions.iter().any(|region| region.info.start_key() == b".mob" && region.info.id == 0) {
            return Err(damaged("it has MOB files, which Howdah cannot read".into()));
        }
        let check = |SnapshotFile { path, bytes, .. }| async move {
            for place in path.places(&self.root) {
                match self.fs.status(&place).await {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Ok(found) if bytes.is_some_and(|bytes| bytes != found.length) => {
                        return Err(damaged(format!("its file {place:?} does not have the length that it had")));
                    }
                    found => return Ok(found.map(drop)?),
                }
            }
            Err(damaged(format!("its file {path} is missing")))
        };
        stream::iter(files).map(check).buffered(CALLS_AT_ONCE).try_collect::<()>().await.map(|()| manifest)
    }

    async fn read<M: Message + Default>(&self, name: &str, file: &str) -> Result<Option<M>, ReadError> {
        let damaged = |cause: String| ReadError::Damaged(name.into(), cause);
        match self.fs.read(&format!("{}/{file}", self.path(name))).await {
            Ok(bytes) => M::decode(bytes).map(Some).map_err(|error| damaged(format!("{file}: {error}"))),
            Err(error) if error.kind() == ErrorKind::NotFound && !self.fs.exists(&self.path(name)).await? => Ok(None),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                Err(damaged(error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }
}
