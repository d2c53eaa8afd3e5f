//! Row operations are linearizable.
//!
//! Each row holds a list that only grows, by numbers that are used once, so every answer shows the order of all writes
//! before it. The history is linearizable if the answers are prefixes of one list, hold only numbers that were sent,
//! and are no shorter than any that had come when their call began.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use howdah::table::{Append, Condition, Get, Increment, Put, Row, RowMutations, Table, TableDescriptor};

use crate::world::Client;
use crate::{Verdict, ensure};

pub const TABLE: &str = "lists";
const ROWS: [&str; 5] = ["b", "g", "l", "q", "v"];

#[derive(Default)]
pub struct Lists {
    rows: [RefCell<History>; ROWS.len()],
    numbers_used: Cell<u32>,
}

#[derive(Default)]
struct History {
    longest: Vec<u32>,
    /// More than the longest has, if a condition on that has failed.
    least_length: usize,
    /// Those that may be in the list.
    sent: BTreeSet<u32>,
}

impl History {
    fn observe(&mut self, list: &[u32], least_length: usize) -> Verdict {
        let known = &self.longest;
        ensure!(list.starts_with(known) || known.starts_with(list), "a row had {known:?}, and has {list:?}");
        ensure!(list.len() >= least_length, "a row has {list:?}, and had {least_length} entries before: {known:?}");
        for number in list.get(known.len()..).unwrap_or_default() {
            ensure!(self.sent.remove(number), "{number} was refused, or is there twice, in {list:?}");
            self.longest.push(*number);
        }
        self.least_length = self.least_length.max(list.len());
        Ok(())
    }
}

fn encode(list: &[u32]) -> Vec<u8> {
    list.iter().flat_map(|number| number.to_be_bytes()).collect()
}

fn list_in(row: &Option<Row>) -> Vec<u32> {
    let bytes = row.as_ref().and_then(|row| row.value("f", "list")).unwrap_or_default();
    bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()
}

impl Lists {
    pub async fn create(client: &Client<'_>) -> Verdict<Self> {
        let descriptor = TableDescriptor::new(TABLE).with_family("f").with_family("g");
        client.tables.admin().create_split_table(&descriptor, ["i", "r"]).await?;
        Ok(Self::default())
    }

    pub async fn work(&self, client: &Client<'_>) -> Verdict {
        let (table, mut rng) = (client.tables.table(TABLE)?, client.world.rng());
        while client.world.goes_on_within(600).await {
            let row = rng.usize(..ROWS.len());
            if rng.bool() {
                self.append(client, &table, row).await?;
            } else if let Some(list) = self.read(client, &table, row).await?.filter(|_| rng.bool()) {
                self.replace(client, &table, row, list).await?;
            }
        }
        Ok(())
    }

    pub async fn check(&self, client: &Client<'_>) -> Verdict {
        let table = client.tables.table(TABLE)?;
        for (row, key) in ROWS.iter().enumerate() {
            let is_served = self.append(client, &table, row).await? && self.read(client, &table, row).await?.is_some();
            ensure!(is_served, "the row {key} is not served");
        }
        Ok(())
    }

    /// A new number, and the least length that the row has now.
    fn send(&self, row: usize) -> (u32, usize) {
        let (number, mut history) =
            (self.numbers_used.replace(self.numbers_used.get() + 1), self.rows[row].borrow_mut());
        history.sent.insert(number);
        (number, history.least_length)
    }

    async fn read(&self, client: &Client<'_>, table: &Table, row: usize) -> Verdict<Option<Vec<u32>>> {
        let least_length = self.rows[row].borrow().least_length;
        let Some(found) = client.world.outcome("gets", table.get(Get::new(ROWS[row])).await) else { return Ok(None) };
        let (list, count) = (list_in(&found), found.and_then(|row| row.counter("g", "count")).unwrap_or(0));
        ensure!(count == list.len() as i64, "two families that change together disagree: {count}, {list:?}");
        self.rows[row].borrow_mut().observe(&list, least_length)?;
        Ok(Some(list))
    }

    async fn append(&self, client: &Client<'_>, table: &Table, row: usize) -> Verdict<bool> {
        let (number, least_length) = self.send(row);
        let mutations = (RowMutations::new())
            .with(Append::new(ROWS[row]).column("f", "list", encode(&[number])))
            .with(Increment::new(ROWS[row]).column("g", "count", 1));
        let Some(made) = client.world.outcome("appends", table.mutate_row(mutations).await) else { return Ok(false) };
        let list = list_in(&made);
        ensure!(list.contains(&number), "the append of {number} gave {list:?}");
        self.rows[row].borrow_mut().observe(&list, least_length + 1).map(|()| true)
    }

    async fn replace(&self, client: &Client<'_>, table: &Table, row: usize, old: Vec<u32>) -> Verdict {
        let (number, least_length) = self.send(row);
        let new = [&old[..], &[number]].concat();
        let put = Put::new(ROWS[row]).column("f", "list", encode(&new));
        let put = put.column("g", "count", (new.len() as i64).to_be_bytes());
        let checked = table.check_and_mutate(Condition::equals("f", "list", encode(&old)), put).await;
        let mut history = self.rows[row].borrow_mut();
        match client.world.outcome("conditional puts", checked) {
            Some(checked) if checked.passed => history.observe(&new, least_length + 1)?,
            Some(_) => {
                ensure!(history.sent.remove(&number), "the put of {number} did not pass, and was made");
                history.least_length = history.least_length.max(new.len());
            }
            None => {}
        }
        Ok(())
    }
}
