//! A Master's hold on `<root>/master/`.
//!
//! ```text
//! lock                      empty, and open for as long as a Master runs
//! <term>,<Master's id>/     the only directory; each Master that starts renames it
//!     record.<n>            the newest counts
//!     part.<term>.<n>       a part of a record, if the newest names it
//!     record.<n>.tmp        not finished, and ignored
//!     trash.<random>/       a deleted table's files, on their way out
//!     draft.<random>/       a snapshot, on its way in
//! ```
//!
//! The lock's lease keeps a Master without peers from starting. The rename makes a replaced one harmless: whatever it does
//! to a record or a table goes through a directory that no longer exists.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_dfs_client::{CreateOptions, Error, ErrorKind, FileSystem, OutputStream};
use howdah_runtime::Env;
use howdah_table_model::Invalid;
use parking_lot::Mutex;

use crate::layout::{is_apaches, logs_directory, master_directory};
use crate::parts::Save;
use crate::state::Record;
use crate::stored::{self, Unusable};

const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("another Master holds {0}; if it has died, its hold ends within a minute")]
    Held(String),
    #[error("{0} holds the tables of Apache HBase; choose another root, and bulk-load their files into it")]
    Foreign(String),
    #[error("cannot use {path}: {cause}")]
    Unreadable { path: String, cause: Invalid },
    #[error(
        "{loss}, and the table in {path} cannot be put together from its regions: {cause}. Start with `--regionservers 0`, \
         and restore the record, or move that directory away and bulk-load its files into a new table"
    )]
    Undescribed { loss: String, path: String, cause: String },
    #[error("{0}. If it will never be read again, delete it, and the tables are found in their files")]
    OutOfReach(Error),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    FileSystem(#[from] Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// By what right a Master takes over.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// It has no peers, so another Master is a mistake, and is left alone while it renews its lease on the lock.
    IfFree,
    /// It has seen this term's Master go, or that there is no term yet.
    Succeed(Option<u64>),
}

/// The record, or else a sentence on why there is none. A new cluster has none either.
pub type Found = Result<Record, String>;

pub struct MasterLock {
    env: Env,
    fs: FileSystem,
    term: u64,
    /// No later Master can have taken over before this.
    pub requested_at: Instant,
    directory: String,
    /// Each attempt at a save has its own number, so one that ends late cannot overwrite a newer one.
    next_record: AtomicU64,
    /// Files that the next save makes obsolete, unless it names them.
    superseded: Mutex<Vec<String>>,
    _lock: Mutex<OutputStream>,
}

impl MasterLock {
    /// Replaces whichever Master ran before, and gives the record that it left. Roles start in any order, so this
    /// waits for a file system that is away or in safe mode.
    pub async fn acquire(
        env: &Env,
        fs: &FileSystem,
        root: &str,
        id: &str,
        claim: Claim,
    ) -> Result<(Self, Found), StartError> {
        let (mut has_said_so, mut has_warned) = (false, false);
        loop {
            match Self::try_to_acquire(env, fs.clone(), root, id, claim).await {
                Err(StartError::FileSystem(error)) if error.kind() == ErrorKind::Unavailable => {
                    if !std::mem::replace(&mut has_said_so, true) {
                        log::info!("the Master waits for the file system: {error}");
                    }
                    env.sleep(PAUSE).await;
                }
                Err(error @ StartError::OutOfReach(_)) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        log::warn!("the Master waits for its record: {error}");
                    }
                    env.sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_to_acquire(
        env: &Env,
        fs: FileSystem,
        root: &str,
        id: &str,
        claim: Claim,
    ) -> Result<(Self, Found), StartError> {
        let (home, requested_at) = (master_directory(root), env.now());
        let terms = terms(&fs, &home).await?;
        if matches!(claim, Claim::Succeed(seen) if !terms.iter().map(|(term, _)| *term).eq(seen)) {
            return Err(StartError::Held(home));
        }
        let (former_term, former_id) = match &terms[..] {
            [] if is_apaches(&fs, root).await? => return Err(StartError::Foreign(root.into())),
            [] => create_first_term(&fs, &home, id).await?,
            [only] => only.clone(),
            _ => return Err(StartError::Unreadable { path: home, cause: Invalid("it has several terms".into()) }),
        };
        let (mut term, former) = (former_term + 1, format!("{home}/{former_term},{former_id}"));
        if former_id != id && claim == Claim::IfFree {
            check_free(&fs, &home).await?;
        }
        // Nothing is touched before the record has proved readable.
        let seen = read_newest(&fs, &home, &former).await?;
        // Whoever could read the tables' files would need no grant.
        if env.guard().is_some() {
            fs.set_permission(root, 0o700).await?;
        }
        // Logs without a term mean that the Master's directory was lost. Servers that still run refuse a term below the
        // last that they saw, which is unknown. No count of restarts reaches the time in seconds, so that is above it.
        if former_term == 0 && fs.exists(&logs_directory(root)).await? {
            term = env.wall_millis().div_ceil(1000).max(term);
        }
        let directory = format!("{home}/{term},{id}");
        let lock = lock_path(&home);
        let locking = fs.create_with(&lock, CreateOptions::new().overwrite(true));
        let (lock, renamed) = futures::future::join(locking, fs.rename(&former, &directory)).await;
        renamed.map_err(|error| {
            if error.kind() == ErrorKind::NotFound { StartError::Held(home.clone()) } else { error.into() }
        })?;
        // Only the rename has stopped the former Master's writes, so one may have landed since the first look.
        let is_unchanged = fs.list(&directory).await?.iter().map(|entry| entry.name()).eq(&seen.2);
        let (record, last, names) = if is_unchanged { seen } else { read_newest(&fs, &home, &directory).await? };
        let superseded = Mutex::new(names.iter().map(|name| format!("{directory}/{name}")).collect());
        let next_record = AtomicU64::new(last + 1);
        let _lock = Mutex::new(lock?);
        Ok((Self { env: env.clone(), fs, term, requested_at, directory, next_record, superseded, _lock }, record))
    }

    pub fn term(&self) -> u64 {
        self.term
    }

    /// False once another Master has taken over.
    pub async fn is_held(&self) -> Result<bool, Error> {
        self.fs.exists(&self.directory).await
    }

    /// The record is on disk when this returns, whatever `howdah.durability` says.
    pub async fn save(&self, Save { head, parts, new_part }: Save) -> Result<(), Error> {
        let mut needed = Vec::from_iter(parts.iter().map(|name| format!("{}/{name}", self.directory)));
        let new_part = needed.last().cloned().zip(new_part);
        let path = format!("{}/record.{}", self.directory, self.next_record.fetch_add(1, Ordering::Relaxed));
        let draft = format!("{path}.tmp");
        let write = async {
            if let Some((path, part)) = &new_part {
                self.write(path, part.clone()).await?;
            }
            self.write(&draft, head).await
        };
        let (written, new_part) = (write.await, new_part.map(|(path, _)| path));
        if let Err(error) = written {
            self.discard(new_part.into_iter().chain([draft]).collect());
            return Err(error);
        }
        if let Err(error) = self.fs.rename(&draft, &path).await {
            self.discard(vec![draft]);
            // It may still have taken effect, so only a later save makes these obsolete.
            self.superseded.lock().extend(new_part.into_iter().chain([path]));
            return Err(error);
        }
        needed.push(path);
        let mut obsolete = std::mem::replace(&mut *self.superseded.lock(), needed.clone());
        obsolete.retain(|path| !needed.contains(path));
        self.discard(obsolete);
        Ok(())
    }

    /// Whether it cannot be read, while a new file can be written. A save that could not end would hold up every reply.
    pub async fn needs_rewriting(&self, part: &str) -> bool {
        let Err(error) = self.fs.read(&format!("{}/{part}", self.directory)).await else { return false };
        log::warn!("cannot read {part} of the Master's record: {error}");
        let trial = format!("{}/trash.{:x}", self.directory, self.env.random());
        let is_written = self.write(&trial, Bytes::from_static(b"?")).await.is_ok();
        self.discard(vec![trial]);
        is_written
    }

    /// Durably, and only into a directory that exists.
    pub async fn write(&self, path: &str, contents: Bytes) -> Result<(), Error> {
        let mut file = self.fs.create_with(path, CreateOptions::new().create_parents(false).sync_blocks(true)).await?;
        file.write_bytes(contents).await?;
        file.close().await
    }

    /// A new directory, which a Master that has been replaced cannot rename.
    pub async fn make_draft(&self) -> Result<String, Error> {
        let draft = format!("{}/draft.{:x}", self.directory, self.env.random());
        self.fs.mkdir(&draft).await.map(|()| draft)
    }

    /// Deletes a directory whose name a later Master may use again.
    pub async fn delete(&self, path: &str) -> Result<(), Error> {
        let trash = format!("{}/trash.{:x}", self.directory, self.env.random());
        if self.fs.exists(path).await? {
            self.fs.rename(path, &trash).await?;
            self.discard(vec![trash]);
        }
        Ok(())
    }

    /// What this fails to delete, the next Master does.
    pub fn discard(&self, paths: Vec<String>) {
        let fs = self.fs.clone();
        self.env.spawn(async move {
            for path in paths {
                if let Err(error) = fs.delete_recursive(&path).await {
                    log::debug!("cannot delete {path:?}: {error}");
                }
            }
        });
    }
}

fn lock_path(home: &str) -> String {
    format!("{home}/lock")
}

/// With its Master's id.
pub async fn current_term(fs: &FileSystem, root: &str) -> Result<Option<(u64, String)>, Error> {
    Ok(terms(fs, &master_directory(root)).await?.pop())
}

/// The terms that have a directory, each with its Master's id.
async fn terms(fs: &FileSystem, home: &str) -> Result<Vec<(u64, String)>, Error> {
    let parse = |name: &str| {
        let (term, id) = name.split_once(',')?;
        Some((term.parse::<i64>().ok()?.try_into().ok()?, id.into()))
    };
    let mut terms: Vec<(u64, String)> = match fs.list(home).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.iter().filter_map(|entry| parse(entry.name())).collect(),
    };
    // Of two Masters that began a new cluster at once, the loser may have died before it withdrew.
    if terms.iter().any(|(term, _)| *term > 0) {
        terms.retain(|(term, _)| *term > 0);
    }
    Ok(terms)
}

/// Makes term 0 of a new cluster. Of two Masters that do so at once, at least one sees the other and withdraws.
async fn create_first_term(fs: &FileSystem, home: &str, id: &str) -> Result<(u64, String), StartError> {
    let directory = format!("{home}/0,{id}");
    fs.mkdirs(&directory).await?;
    if terms(fs, home).await? != [(0, id.to_owned())] {
        fs.delete(&directory).await?;
        return Err(StartError::Held(home.into()));
    }
    Ok((0, id.into()))
}

/// Creating a file that exists tells whether its writer still renews its lease.
async fn check_free(fs: &FileSystem, home: &str) -> Result<(), StartError> {
    match fs.create_with(&lock_path(home), CreateOptions::new().overwrite(false)).await {
        Ok(lock) => Ok(lock.close().await?),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() == ErrorKind::Busy => Err(StartError::Held(home.into())),
        Err(error) => Err(error.into()),
    }
}

async fn lacks_a_replica(fs: &FileSystem, path: &str) -> Result<bool, Error> {
    let replication = fs.status(path).await?.replication.into();
    Ok(fs.block_locations(path).await?.iter().any(|block| block.datanodes.len() < replication))
}

/// The newest record, the highest number in use, and the names of all that the directory holds.
async fn read_newest(fs: &FileSystem, home: &str, directory: &str) -> Result<(Found, u64, Vec<String>), StartError> {
    let entries = fs.list(directory).await?;
    let number = |name: &str| name.strip_prefix("record.")?.parse::<u64>().ok().filter(|number| *number < u64::MAX);
    let last = entries.iter().filter_map(|entry| number(entry.name().trim_end_matches(".tmp"))).max().unwrap_or(0);
    let record = match entries.iter().filter_map(|entry| Some((number(entry.name())?, &entry.path))).max() {
        Some((_, path)) => read_record(fs, directory, path).await?,
        None => Err(format!("the Master's record was missing from {home:?}")),
    };
    Ok((record, last, entries.iter().map(|entry| entry.name().into()).collect()))
}

async fn read_record(fs: &FileSystem, directory: &str, head_path: &str) -> Result<Found, StartError> {
    let damaged = |path: &str| Ok(Err(format!("the Master's record {path:?} was damaged")));
    let unusable = |why| match why {
        Unusable::Damaged => damaged(head_path),
        Unusable::Unreadable(cause) => Err(StartError::Unreadable { path: head_path.into(), cause }),
    };
    let Some(head) = read_if_sound(fs, head_path).await? else { return damaged(head_path) };
    let (names, mut parts) = match stored::parts_of(&head) {
        Ok(names) => (names, Vec::new()),
        Err(why) => return unusable(why),
    };
    for path in names.iter().map(|name| format!("{directory}/{name}")) {
        match read_if_sound(fs, &path).await {
            Ok(Some(part)) => parts.push(part),
            Ok(None) => return damaged(&path),
            // If the former Master has just replaced it, the directory has changed and is read again.
            Err(StartError::FileSystem(error)) if error.kind() == ErrorKind::NotFound => {
                return Ok(Err(format!("the Master's record lacked its part {path:?}")));
            }
            Err(error) => return Err(error),
        }
    }
    stored::decode(&head, &parts).map_or_else(unusable, |record| Ok(Ok(record)))
}

/// None if every replica is corrupt.
async fn read_if_sound(fs: &FileSystem, path: &str) -> Result<Option<Bytes>, StartError> {
    match fs.read(path).await {
        Ok(bytes) => Ok(Some(bytes)),
        Err(cause) if cause.kind() == ErrorKind::Unavailable => Err(StartError::OutOfReach(cause)),
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error.into()),
        // A record that is given up is deleted, and a replica that is away may be sound.
        Err(cause) if lacks_a_replica(fs, path).await? => Err(StartError::OutOfReach(cause)),
        Err(_) => Ok(None),
    }
}
