//! The works on a table, whose rows are shaped as YCSB's.
//!
//! A value is a letter that sorts its row into one of a hundred classes, a byte that each update draws anew, and a
//! window on the pool that the row, the column and that byte choose. So any version of it can be checked.

use fastrand::Rng;
use futures::TryStreamExt;
use howdah::table::{Connection, Filter, Get, Put, Row, Scan, Table, TableDescriptor};
use howdah_runtime::Env;

use super::contents::Pool;
use super::driver::{Checked, Operation, Workload, expect};
use super::keys::{self, Zipfian};
use super::{Size, Work};
use crate::Outcome;
use crate::settings::Settings;

const FAMILY: &str = "f";
const FIELDS: [&str; 10] =
    ["field0", "field1", "field2", "field3", "field4", "field5", "field6", "field7", "field8", "field9"];
const VALUE_BYTES: usize = 100;
const BATCH_ROWS: u64 = 1000;
const CLASSES: u64 = 100;
const FIRST_CLASS: u8 = b'A';
const ONLY_THE_FIRST_CLASS: &str = "SingleColumnValueFilter('f', 'field0', <, 'binary:B')";

pub struct Rows {
    /// For all that is not timed.
    connection: Connection,
    name: String,
    size: Size,
    pool: Pool,
    popularity: Zipfian,
    in_first_class: u64,
}

fn class(id: u64) -> u8 {
    FIRST_CLASS + (id % CLASSES) as u8
}

impl Rows {
    pub async fn new(address: Option<String>, settings: &Settings, name: &str, size: Size) -> Outcome<Self> {
        let rows = size.rows.get().into();
        Ok(Self {
            connection: crate::table::connect(address, settings).await.map_err(|failure| failure.message)?,
            name: name.into(),
            pool: Pool::new(),
            popularity: Zipfian::new(rows),
            in_first_class: (0..rows).filter(|index| class(keys::id(*index)) == FIRST_CLASS).count() as u64,
            size,
        })
    }

    fn rows(&self) -> u64 {
        self.size.rows.get().into()
    }

    fn filling(&self, id: u64, field: usize, version: u8) -> &[u8] {
        self.pool.window(id ^ (field as u64) << 8 ^ u64::from(version), VALUE_BYTES - 2)
    }

    fn with_value(&self, put: Put, id: u64, field: usize, version: u8) -> Put {
        let mut value = [class(id); VALUE_BYTES];
        value[1] = version;
        value[2..].copy_from_slice(self.filling(id, field, version));
        put.column(FAMILY, FIELDS[field], value)
    }

    fn check(&self, id: u64, row: &Row) -> Checked {
        let is_right = |(field, cell): (usize, &howdah::table::Cell)| match cell.value() {
            [letter, version, rest @ ..] => {
                cell.qualifier() == FIELDS[field].as_bytes()
                    && *letter == class(id)
                    && rest == self.filling(id, field, *version)
            }
            _ => false,
        };
        let cells = row.cells();
        expect(cells.len() == FIELDS.len() && cells.iter().enumerate().all(is_right), || {
            format!("the row {} is wrong", keys::key(id))
        })
    }

    async fn load(&self, table: &Table, batch: u64) -> Checked<u64> {
        let indices = batch * BATCH_ROWS..self.rows().min((batch + 1) * BATCH_ROWS);
        let whole =
            |id| (0..FIELDS.len()).fold(Put::new(keys::key(id)), |put, field| self.with_value(put, id, field, 0));
        table.put_all(indices.clone().map(keys::id).map(whole).collect::<Vec<_>>()).await?;
        Ok(indices.end - indices.start)
    }

    async fn read(&self, table: &Table, id: u64) -> Checked {
        let row = table.get(Get::new(keys::key(id)).family(FAMILY)).await?;
        self.check(id, &row.ok_or_else(|| format!("the row {} is missing", keys::key(id)))?)
    }

    async fn update(&self, table: &Table, id: u64, random: &mut Rng) -> Checked {
        Ok(table.put(self.with_value(Put::new(keys::key(id)), id, random.usize(..FIELDS.len()), random.u8(..))).await?)
    }

    /// Gives the number of rows that the servers have looked at.
    async fn scan(&self, table: &Table, is_filtered: bool) -> Checked<u64> {
        let (scan, due) = match is_filtered {
            true => (Scan::new().filter(Filter::parse(ONLY_THE_FIRST_CLASS)?), self.in_first_class),
            false => (Scan::new(), self.rows()),
        };
        let (mut scanner, mut last, mut seen) = (table.scan(scan).await?, Vec::new(), 0);
        while let Some(row) = scanner.try_next().await? {
            let is_due = |id: &u64| row.key() > &last[..] && (!is_filtered || class(*id) == FIRST_CLASS);
            let id = keys::id_in(row.key()).filter(is_due);
            self.check(id.ok_or_else(|| format!("the row {} is out of place", row.key().escape_ascii()))?, &row)?;
            row.key().clone_into(&mut last);
            seen += 1;
        }
        expect(seen == due, || format!("a scan gave {seen} rows instead of {due}")).map(|()| self.rows())
    }
}

impl Workload for Rows {
    type Client = Table;

    async fn connect(&self, env: &Env) -> Checked<Table> {
        let table = howdah_table_client::another_on(env, &self.connection).await?.table(&self.name)?;
        // It learns where the regions are.
        table.get_all(keys::split_keys(self.size.regions.get()).chain([keys::key(0)]).map(Get::new)).await?;
        Ok(table)
    }

    async fn prepare(&self, work: Work) -> Checked<impl Sized> {
        let (table, mut scanners) = (self.connection.table(&self.name)?, Vec::new());
        if work == Work::Load {
            let schema = TableDescriptor::new(&self.name).with_family(FAMILY);
            self.connection.admin().create_split_table(&schema, keys::split_keys(self.size.regions.get())).await?;
        } else {
            for index in 0..self.size.scanners {
                scanners.push(table.scan(Scan::new().start_at(keys::key(keys::id(index.into()))).caching(1)).await?);
            }
        }
        Ok(scanners)
    }

    fn steps(&self, work: Work) -> u64 {
        if work == Work::FirstScan { 1 } else { self.rows().div_ceil(BATCH_ROWS) }
    }

    async fn step(&self, table: &Table, Operation { work, number, random }: Operation<'_>) -> Checked<u64> {
        let updates_percent = match work {
            Work::Load => return self.load(table, number).await,
            Work::FirstScan | Work::Scan | Work::FilteredScan => {
                return self.scan(table, work == Work::FilteredScan).await;
            }
            Work::YcsbA | Work::YcsbF => 50,
            Work::YcsbB => 5,
            _ => 0,
        };
        let (id, updates) = (self.popularity.draw_id(random), random.u8(..100) < updates_percent);
        if !updates || work == Work::YcsbF {
            self.read(table, id).await?;
        }
        if updates {
            self.update(table, id, random).await?;
        }
        Ok(1)
    }

    async fn verify(&self, work: Work) -> Checked {
        match work {
            Work::Load => self.scan(&self.connection.table(&self.name)?, false).await.map(drop),
            _ => Ok(()),
        }
    }

    async fn remove(&self) -> Checked {
        let admin = self.connection.admin();
        if admin.table_exists(&self.name).await? {
            admin.disable_table(&self.name).await?;
            admin.delete_table(&self.name).await?;
        }
        Ok(())
    }
}
