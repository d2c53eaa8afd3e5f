//! Whether the blocks that a directory has from earlier backups are those that the cluster knows by the same names.
//!
//! A block is named by its id, generation and length. But a cluster that is started from an old copy of its disks issues
//! those again, for other bytes. So each run leaves a random token both in the cluster and in the directory. If the
//! cluster lacks the last one, a new *lineage* begins, for which every block is copied.

use std::io::Write;

use bytes::Bytes;
use howdah::fs::FileSystem;
use howdah_protocol::envelope::{Envelope, EnvelopeError};
use howdah_protocol::status::GetStatus;
use prost::Message;

use super::Report;
use super::repository::{Repository, blame};
use crate::Outcome;

/// An extended attribute of the root. It has a token for each directory that takes backups.
pub const TOKENS: &str = "trusted.howdah.backups";
const MAX_TOKENS: usize = 128;
const ENVELOPE: Envelope = Envelope { magic: b"HOWDAHBS", version: 1, kind: "the source of a backup" };

#[derive(Message)]
struct Source {
    #[prost(string, tag = 1)]
    cluster_id: String,
    #[prost(uint64, tag = 2)]
    lineage: u64,
    /// Two, while one takes the place of the other.
    #[prost(uint64, repeated, tag = 3)]
    tokens: Vec<u64>,
}

pub async fn begin_run(repository: &Repository, fs: &FileSystem, report: &Report) -> Outcome<u64> {
    let (path, cluster_id) = (repository.root.join("source"), fs.client().call(GetStatus {}).await?.cluster_id);
    let former = match std::fs::read(&path).map(|bytes| ENVELOPE.open::<Source>(&bytes)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Ok(Err(error @ EnvelopeError::OtherVersion { .. })) => {
            return Err(format!("{}: {error}", path.display()).into());
        }
        read => read.map_err(blame(&path))?.ok(),
    };
    if let Some(other) = former.as_ref().map(|it| &it.cluster_id).filter(|id| **id != cluster_id) {
        let place = repository.root.display();
        return Err(format!(
            "{place} has the backups of the cluster {other}, and this is {cluster_id}: choose another directory"
        )
        .into());
    }
    let stored = fs.xattr("/", TOKENS).await?.unwrap_or_default();
    let mut tokens: Vec<_> = stored.as_chunks().0.iter().map(|token| u64::from_be_bytes(*token)).collect();
    let shared = former.and_then(|it| Some((it.lineage, *it.tokens.iter().find(|token| tokens.contains(token))?)));
    if shared.is_none() && !repository.ids()?.is_empty() {
        report.note("the cluster does not know of the last backup, so everything is copied anew");
    }
    let (lineage, last) = shared.map_or_else(|| (fastrand::u64(..), None), |(lineage, token)| (lineage, Some(token)));
    let store = |tokens| -> Outcome {
        let mut draft = repository.draft()?;
        draft.file.write_all(&ENVELOPE.seal(&Source { cluster_id: cluster_id.clone(), lineage, tokens }))?;
        Ok(draft.name_durably(&path)?)
    };
    let next = fastrand::u64(..);
    store(last.into_iter().chain([next]).collect())?;
    tokens.retain(|token| Some(*token) != last);
    let newest = [next].into_iter().chain(tokens).take(MAX_TOKENS);
    fs.set_xattr("/", TOKENS, Bytes::from_iter(newest.flat_map(u64::to_be_bytes))).await?;
    store(vec![next]).map(|()| lineage)
}
