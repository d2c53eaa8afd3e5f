//! A snapshot of a directory has each file as it was, whatever becomes of the file and the machines.

use std::cell::RefCell;
use std::collections::BTreeMap;

use howdah::Bytes;
use howdah::fs::{self, ErrorKind, FileSystem};
use howdah_protocol::hdfs::snapshot_path;

use crate::files::{Files, TOP};
use crate::world::Client;
use crate::{Verdict, ensure};

/// By the snapshot's name: the files that no call was changing while it was taken. `None` is a deleted one.
#[derive(Default)]
pub struct FileSnapshots(RefCell<BTreeMap<String, BTreeMap<String, Option<Bytes>>>>);

impl FileSnapshots {
    pub async fn create(fs: &FileSystem) -> Verdict<Self> {
        fs.mkdirs(TOP).await?;
        // So that the NameNode's invariants check its count too.
        fs.set_name_quota(TOP, Some(1_000_000)).await?;
        fs.allow_snapshots(TOP).await?;
        Ok(Self::default())
    }

    pub async fn work(&self, Client { world, fs, .. }: &Client<'_>, files: &Files) -> Verdict {
        let (mut rng, mut taken) = (world.rng(), 0);
        while world.goes_on_within(3000).await {
            let chosen = rng.choice(Vec::from_iter(self.0.borrow().keys().cloned()));
            match (chosen, rng.u8(..4)) {
                (Some(name), 0) => {
                    self.0.borrow_mut().remove(&name);
                    world.outcome("snapshots of files: deleted", fs.delete_snapshot(TOP, &name).await);
                }
                (Some(name), 1) => _ = world.outcome("snapshots of files: read", self.read(fs, &name).await?),
                _ => {
                    taken += 1;
                    let (name, mut settled) = (format!("s{taken}"), files.settled());
                    if world.outcome("snapshots of files: taken", fs.create_snapshot(TOP, Some(&name)).await).is_some()
                    {
                        let after = files.settled();
                        settled.retain(|path, state| after.get(path) == Some(state));
                        self.0
                            .borrow_mut()
                            .insert(name, settled.into_iter().map(|(path, (_, bytes))| (path, bytes)).collect());
                    }
                }
            }
        }
        Ok(())
    }

    pub async fn check_and_delete(&self, fs: &FileSystem) -> Verdict {
        let names = Vec::from_iter(self.0.borrow().keys().cloned());
        for name in names {
            self.read(fs, &name).await??;
        }
        for snapshot in fs.list(&snapshot_path(TOP, "")).await? {
            fs.delete_snapshot(TOP, snapshot.name()).await?;
        }
        Ok(())
    }

    async fn read(&self, fs: &FileSystem, name: &str) -> Verdict<Result<(), fs::Error>> {
        let expected = self.0.borrow()[name].clone();
        for (path, bytes) in expected {
            let path = path.replacen(TOP, &snapshot_path(TOP, name), 1);
            let found = match fs.read(&path).await {
                Err(error) if error.kind() != ErrorKind::NotFound => return Ok(Err(error)),
                found => found.ok(),
            };
            let [has, had] = [&found, &bytes].map(|it| it.as_ref().map(Bytes::len));
            ensure!(found == bytes, "{path} has {has:?} bytes, and not the {had:?} that it was taken with");
        }
        Ok(Ok(()))
    }
}
