//! What was acknowledged of a file holds: its close, rename, append, truncate and delete.

use std::cell::RefCell;
use std::collections::BTreeMap;

use howdah::Bytes;
use howdah::fs::{self, ErrorKind, FileSystem};

use crate::world::Client;
use crate::{Verdict, ensure};

pub const TOP: &str = "/files";
const MOST_BYTES: usize = 20_000;

#[derive(Default)]
pub struct Files {
    by_path: RefCell<BTreeMap<String, Expected>>,
}

#[derive(Clone, Debug)]
struct Expected {
    seed: u64,
    /// `None` if a call has left that in doubt, as it has the length if the least and the most differ.
    exists: Option<bool>,
    least: usize,
    most: usize,
    /// Counts the beginnings and the ends of changes, so it is odd during one.
    steps: u32,
}

impl Expected {
    fn contents(&self) -> Bytes {
        let mut bytes = vec![0; MOST_BYTES];
        fastrand::Rng::with_seed(self.seed).fill(&mut bytes);
        bytes.into()
    }

    /// One in doubt is changed no more, since the call that failed can still arrive.
    fn is_certain(&self) -> bool {
        self.exists == Some(true) && self.least == self.most
    }
}

impl Files {
    pub async fn work(&self, client: &Client<'_>, number: usize) -> Verdict {
        let (mut rng, mut own) = (client.world.rng(), Vec::<String>::new());
        while client.world.goes_on_within(2500).await {
            let Some(path) = rng.choice(&own).filter(|_| rng.u8(..3) > 0).cloned() else {
                own.push(format!("{TOP}/{number}/{}", own.len()));
                self.create(client, &own[own.len() - 1]).await;
                continue;
            };
            if self.by_path.borrow()[&path].is_certain() && rng.bool() {
                self.change(client, &path).await;
            }
            client.world.outcome("files read", self.read(&client.fs, &path).await?);
        }
        Ok(())
    }

    /// The files whose contents are known, each with a number that any change raises. `None` is a deleted one.
    pub fn settled(&self) -> BTreeMap<String, (u32, Option<Bytes>)> {
        let is_known = |it: &Expected| it.steps.is_multiple_of(2) && (it.is_certain() || it.exists == Some(false));
        let state = |it: &Expected| (it.steps, it.is_certain().then(|| it.contents().slice(..it.least)));
        self.by_path
            .borrow()
            .iter()
            .filter(|(_, it)| is_known(it))
            .map(|(path, it)| (path.clone(), state(it)))
            .collect()
    }

    pub async fn check(&self, client: &Client<'_>) -> Verdict {
        let paths: Vec<_> = self.by_path.borrow().keys().cloned().collect();
        for path in paths {
            self.read(&client.fs, &path).await??;
        }
        Ok(client.fs.write("/files/last", "the storm is over").await?)
    }

    async fn create(&self, Client { world, fs, .. }: &Client<'_>, path: &str) {
        let (length, draft) = (world.rng().usize(..MOST_BYTES), format!("{path}.draft"));
        let mut expected =
            Expected { seed: world.rng().u64(..), exists: Some(false), least: length, most: length, steps: 0 };
        if world.outcome("files written", fs.write(&draft, expected.contents().slice(..length)).await).is_some() {
            expected.exists = world.outcome("files renamed", fs.rename(&draft, path).await).map(|()| true);
        }
        self.by_path.borrow_mut().insert(path.into(), expected);
    }

    async fn change(&self, Client { world, fs, .. }: &Client<'_>, path: &str) {
        let (mut rng, mut expected) = (world.rng(), self.by_path.borrow()[path].clone());
        self.by_path.borrow_mut().entry(path.into()).and_modify(|it| it.steps += 1);
        expected.steps += 2;
        let (old, new) = (expected.least, rng.usize(..MOST_BYTES));
        if rng.u8(..4) == 0 {
            expected.exists = world.outcome("files deleted", fs.delete(path).await).map(|_| false);
        } else {
            let contents = expected.contents();
            let appending = async {
                let mut file = fs.append(path).await?;
                file.write_bytes(contents.slice(old..new)).await?;
                file.close().await
            };
            let done = match new < old {
                true => world.outcome("files truncated", fs.truncate(path, new as u64).await),
                false => world.outcome("files appended to", appending.await),
            };
            (expected.least, expected.most) = if done.is_some() { (new, new) } else { (old.min(new), old.max(new)) };
        }
        self.by_path.borrow_mut().insert(path.into(), expected);
    }

    async fn read(&self, fs: &FileSystem, path: &str) -> Verdict<Result<(), fs::Error>> {
        let expected = self.by_path.borrow()[path].clone();
        match fs.read(path).await {
            Ok(bytes) => {
                ensure!(expected.exists != Some(false), "{path} is there, and should not be");
                ensure!(
                    (expected.least..=expected.most).contains(&bytes.len()),
                    "{path} has {} bytes, and is to be {expected:?}",
                    bytes.len()
                );
                ensure!(expected.contents().starts_with(&bytes), "{path} has other bytes than were written");
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(expected.exists != Some(true), "{path} is gone")
            }
            Err(error) => return Ok(Err(error)),
        }
        Ok(Ok(()))
    }
}
