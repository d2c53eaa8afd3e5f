//! Copies another NameNode's state, for the Secondary and for a member that is new or far behind.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::roll_edit_log_reply::Signature;
use howdah_protocol::hdfs::{GetEditLogManifest, NAMENODE_PROTOCOL, ReadJournalFile, RollEditLog};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Open, ipc};

use super::directory::{Directory, FETCHED};
use super::folder::{Folder, Stored};
use super::state::State;

/// A piece is a megabyte, and a roll a few syncs.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// That after the last transaction that the NameNode at `address` has committed.
pub async fn fetch_state(env: &Env, address: &str, user: &str, directory: Arc<Directory>) -> Result<State, CallError> {
    let (fetched, signature) = fetch_files(env, address, user, directory.clone()).await?;
    let merge = move || {
        let state = fetched.merge(signature.segment.saturating_sub(1))?;
        directory.remove(FETCHED)?;
        check_fetched(&state).map(|()| state)
    };
    Ok(env.blocking(merge).await?)
}

pub fn check_fetched(state: &State) -> io::Result<()> {
    state.namespace.defect().map_or(Ok(()), |defect| Err(io::Error::other(format!("what was fetched {defect}"))))
}

/// Rolls the journal at `address`, and copies its image and closed segments to a scratch folder of `directory`.
pub async fn fetch_files(
    env: &Env,
    address: &str,
    user: &str,
    directory: Arc<Directory>,
) -> Result<(Folder, Signature), CallError> {
    let namenode = ipc::Client::new(env, address, NAMENODE_PROTOCOL, user).with_timeout(CALL_TIMEOUT);
    let signature = namenode.call(RollEditLog {}).await?.signature;
    let (base, last) = (signature.checkpoint, signature.segment.saturating_sub(1));
    let segments = namenode.call(GetEditLogManifest { since: base.saturating_add(1) }).await?.manifest.segments;
    let segments = segments.iter().filter(|segment| segment.last <= last).map(|it| Stored::Segment(it.first));

    // Each job holds the directory's lock for as long as it runs.
    let held = directory.clone();
    let fetched = env.blocking(move || held.scratch(FETCHED)).await?;
    for file in (base > 0).then_some(Stored::Image(base)).into_iter().chain(segments) {
        let (Stored::Image(number) | Stored::Segment(number)) = file;
        let (is_image, path, held) = (matches!(file, Stored::Image(_)), fetched.path_of(file), directory.clone());
        let (copy, mut offset) = (env.blocking(move || held.current.disk.open(&path, Open::Create)).await?, 0);
        loop {
            let piece = namenode.call(ReadJournalFile { is_image, number, offset }).await?.piece;
            if piece.is_empty() {
                break;
            }
            let (copy, length) = (copy.clone(), piece.len() as u64);
            env.blocking(move || copy.write_all_at(&piece, offset)).await?;
            offset += length;
        }
    }
    Ok((fetched, signature))
}
