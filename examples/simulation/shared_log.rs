//! A file has one writer. Clients take one log from each other, and each record stays where its writer was told.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::TryFutureExt;
use howdah::Bytes;
use howdah::fs::{self, FileSystem};
use howdah_dfs_client::DfsClient;
use howdah_runtime::Env;

use crate::world::{Client, World};
use crate::{Verdict, ensure};

const PATH: &str = "/log";

#[derive(Default)]
pub struct SharedLog {
    /// By their offsets.
    acknowledged: RefCell<BTreeMap<usize, Bytes>>,
}

impl SharedLog {
    pub async fn create(client: &Client<'_>) -> Verdict<Self> {
        client.fs.write(PATH, "").await?;
        Ok(Self::default())
    }

    pub async fn work(&self, client: &Client<'_>) -> Verdict {
        let world = client.world;
        while world.goes_on_within(12_000).await {
            let process = client.env.role("writer");
            let fs = DfsClient::another_on(process.clone(), &client.fs).file_system();
            let outcome = self.take_over(world, &process, &fs).await?;
            process.kill().await;
            world.outcome("logs taken over", outcome);
            world.outcome("logs read", self.read(&client.fs).await?);
        }
        Ok(())
    }

    pub async fn check(&self, client: &Client<'_>) -> Verdict {
        Ok(self.read(&client.fs).await??)
    }

    async fn take_over(&self, world: &World, process: &Env, fs: &FileSystem) -> Verdict<Result<(), fs::Error>> {
        let mut rng = world.rng();
        let mut file = match fs.recover(PATH).and_then(|()| fs.append(PATH)).await {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        for _ in 0..rng.u8(..20) {
            let (offset, record) =
                (file.position() as usize, Bytes::from_iter((0..rng.u16(1..700)).map(|_| rng.u8(..))));
            let writing = async {
                file.write_bytes(record.clone()).await?;
                if world.is_durable { file.hsync().await } else { file.hflush().await }
            };
            if let Err(error) = writing.await {
                return Ok(Err(error));
            }
            world.count("records logged");
            self.acknowledge(offset, record)?;
            world.pause_within(400).await;
        }
        if rng.bool() {
            return Ok(file.close().await);
        }
        process.kill().await;
        Ok(Ok(()))
    }

    fn acknowledge(&self, offset: usize, record: Bytes) -> Verdict {
        let mut acknowledged = self.acknowledged.borrow_mut();
        let before = acknowledged.range(..offset + record.len()).next_back();
        let overlaps = before.is_some_and(|(other, bytes)| other + bytes.len() > offset);
        ensure!(!overlaps, "two writers were told that their bytes are at {offset} of the log");
        acknowledged.insert(offset, record);
        Ok(())
    }

    async fn read(&self, fs: &FileSystem) -> Verdict<Result<(), fs::Error>> {
        let expected = self.acknowledged.borrow().clone();
        let log = match fs.read(PATH).await {
            Ok(log) => log,
            Err(error) => return Ok(Err(error)),
        };
        for (offset, record) in expected {
            let is_there = log.get(offset..).is_some_and(|rest| rest.starts_with(&record));
            ensure!(is_there, "the log has {} bytes, and not the {} at {offset}", log.len(), record.len());
        }
        Ok(Ok(()))
    }
}
