//! Names are linearizable, through whichever NameNode they are read and changed.
//!
//! A directory has one entry, `N-TRY`. Clients list it, and race to rename it to `N+1-TRY`, each try under a number of
//! its own. Since N only rises, a history has a legal order if and only if each N has one winner, no listing is behind
//! what was known before it was asked for, and no try that was refused has won.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use howdah::fs::{ErrorKind, FileSystem};

use crate::world::World;
use crate::{Verdict, ensure};

const DIRECTORY: &str = "/names";

#[derive(Default)]
pub struct Names {
    /// The highest N of which any reply has told.
    known: Cell<u64>,
    tries: Cell<u64>,
    /// By N.
    winners: RefCell<BTreeMap<u64, u64>>,
    refused: RefCell<BTreeSet<u64>>,
}

fn path(number: u64, attempt: u64) -> String {
    format!("{DIRECTORY}/{number}-{attempt}")
}

impl Names {
    pub async fn create(fs: &FileSystem) -> Verdict<Self> {
        fs.mkdirs(&path(0, 0)).await?;
        Ok(Self::default())
    }

    pub async fn work(&self, world: &World, fs: &FileSystem) -> Verdict {
        while world.goes_on_within(1500).await {
            self.advance(world, fs).await?;
        }
        Ok(())
    }

    /// Says whether it has won.
    pub async fn advance(&self, world: &World, fs: &FileSystem) -> Verdict<bool> {
        let Some((number, winner)) = self.read(world, fs).await? else { return Ok(false) };
        self.rename(world, fs, number, winner).await
    }

    pub async fn read(&self, world: &World, fs: &FileSystem) -> Verdict<Option<(u64, u64)>> {
        let known = self.known.get();
        let Some(entries) = world.outcome("names listed", fs.list(DIRECTORY).await) else { return Ok(None) };
        ensure!(entries.len() == 1, "{DIRECTORY} has {} entries", entries.len());
        let name = entries[0].path.rsplit('/').next().and_then(|name| name.split_once('-')).ok_or("a strange name")?;
        let (number, winner) = (name.0.parse()?, name.1.parse()?);
        ensure!(number >= known, "a listing shows the name {number}, and was asked for when {known} was known");
        self.note(number, winner).map(|()| Some((number, winner)))
    }

    pub async fn rename(&self, world: &World, fs: &FileSystem, number: u64, winner: u64) -> Verdict<bool> {
        let attempt = self.tries.replace(self.tries.get() + 1) + 1;
        match fs.rename(&path(number, winner), &path(number + 1, attempt)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let has_won = self.winners.borrow().get(&(number + 1)) == Some(&attempt);
                ensure!(!has_won, "the rename to {} was made and refused", path(number + 1, attempt));
                self.refused.borrow_mut().insert(attempt);
                self.known.set(self.known.get().max(number + 1));
                Ok(false)
            }
            outcome => match world.outcome("names changed", outcome) {
                Some(()) => self.note(number + 1, attempt).map(|()| true),
                None => Ok(false),
            },
        }
    }

    fn note(&self, number: u64, winner: u64) -> Verdict {
        let first = *self.winners.borrow_mut().entry(number).or_insert(winner);
        ensure!(first == winner, "the name {number} was given by try {first}, and by try {winner}");
        ensure!(
            !self.refused.borrow().contains(&winner),
            "the rename to {} was made and refused",
            path(number, winner)
        );
        self.known.set(self.known.get().max(number));
        Ok(())
    }
}
