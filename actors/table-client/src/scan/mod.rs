//! Scans. A task fetches one reply ahead of the consumer, and keeps the server's scanner alive while it waits.

mod cursor;
mod paced;
mod progress;
mod range;
mod snapshot;
mod token;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::Stream;
use futures::future::join_all;
use howdah_runtime::Task;
use tokio::sync::mpsc;

use crate::{Error, Result, Row, Scan, Table};
use cursor::{Batch, Cursor, ReadPoint, locate_start};
pub use paced::PacedScanner;
use snapshot::{PinRenewer, Snapshot};
use token::Token;

/// A scan of up to so many rows is likely to end in its first reply, and then it needs no pins.
const SHORT_SCAN_ROWS: u64 = 1000;

/// The rows of a scan, as a stream that ends after its first error.
///
/// It carries on by itself after a lost reply, an expired lease, a split, a move or a server's death, and never repeats
/// or skips a cell. It fetches one reply ahead, and waits for a slow consumer for as long as that takes.
///
/// On Howdah all rows are from **one snapshot of the table**, or else the scan fails and says why. Apache HBase has no
/// such snapshot: there each region is read as it is when the scan reaches it, and anew if its scanner is lost.
///
/// Dropping the scanner frees what the servers hold for it.
pub struct ResultScanner {
    table: Table,
    /// As of the last item that was given.
    position: Token,
    is_resumable: bool,
    items: std::vec::IntoIter<Row>,
    /// `None` when nothing more is to come.
    batches: Option<mpsc::Receiver<Result<Batch>>>,
    /// They end by themselves once `batches` is gone.
    tasks: Vec<Task<()>>,
    hold: Option<PinRenewer>,
}

impl ResultScanner {
    pub(crate) async fn open(table: Table, scan: Scan) -> Result<Self> {
        let mut scanner = Self::unopened(table, scan);
        if let Some((cursor, first)) = scanner.begin().await? {
            scanner.go_on(cursor, first);
        }
        Ok(scanner)
    }

    pub(crate) async fn resume(table: Table, token: &str) -> Result<Self> {
        let position = Token::decode(token, &table)?;
        let mut scanner = Self::new(table, position, true);
        if !scanner.position.progress.is_over() {
            let (cursor, first) =
                scanner.read_at(scanner.position.read_point.map(|point| (scanner.snapshot(), point))).await?;
            scanner.go_on(cursor, first);
        }
        Ok(scanner)
    }

    /// The instant of the cluster's clock as of which the whole scan reads. There is none on Apache HBase, for
    /// `hbase:meta`, or if the scan's bounds or limit leave nothing to read.
    pub fn read_point(&self) -> Option<u64> {
        self.position.read_point
    }

    /// The scan, its snapshot and its position after the last item that it gave, as one line of text for
    /// [`Table::resume`]. The scan has to be [resumable](Scan::resumable).
    ///
    /// A token is good while its scanner lives, and for the servers' grace period after that: ten minutes by default.
    /// On Apache HBase it holds only the position, and never expires.
    pub fn token(&self) -> Result<String> {
        match self.is_resumable {
            true => self.position.encode(&self.table),
            false => Err(Error::invalid("only a scan that was made resumable has a token")),
        }
    }

    /// Ends the scan, and waits up to a few seconds for the servers to free its snapshot. Its tokens may expire at
    /// once.
    pub async fn close(mut self) {
        self.batches = None;
        join_all(self.tasks.drain(..)).await;
        if let Some(hold) = self.hold.take() {
            hold.release().await;
        }
    }

    fn new(table: Table, position: Token, is_resumable: bool) -> Self {
        Self {
            table,
            position,
            is_resumable,
            items: Vec::new().into_iter(),
            batches: None,
            tasks: Vec::new(),
            hold: None,
        }
    }

    fn unopened(table: Table, scan: Scan) -> Self {
        let is_resumable = scan.is_resumable;
        let (plan, progress) = progress::prepare(&table.name, scan);
        Self::new(table, Token { plan: Arc::new(plan), progress, read_point: None }, is_resumable)
    }

    /// Takes the snapshot and fetches the first batch, unless there is nothing to read.
    async fn begin(&mut self) -> Result<Option<(Cursor, Batch)>> {
        let (table, progress) = (&self.table, &self.position.progress);
        let attempt = |attempts| async move {
            let first = locate_start(table, &progress.range, &attempts).await?;
            let has_snapshots = !table.name.is_meta() && snapshot::is_served(table, &first, &attempts).await?;
            Ok((first, has_snapshots))
        };
        let (first, has_snapshots) = table.shared.with_retries(table.shared.attempts(), attempt).await?;
        if progress.is_over() {
            return Ok(None);
        }
        if !has_snapshots {
            return self.read_at(None).await.map(Some);
        }
        let is_short = progress.rows_left.is_some_and(|rows| rows <= SHORT_SCAN_ROWS);
        if !self.is_resumable && (is_short || progress.range.after(&first.region).is_none()) {
            // If one region is enough, so is the read point of its scanner.
            let mut cursor = self.cursor(ReadPoint::OfScan(None));
            let batch = cursor.fetch().await?;
            if batch.is_last || cursor.is_in_last_region() {
                let read_point = cursor.read_point();
                self.hold = read_point.filter(|_| !batch.is_last).map(|point| self.snapshot().hold_soon(point));
                return Ok(Some((cursor, batch)));
            }
        }
        let snapshot = self.snapshot();
        let read_point = snapshot.now().await?;
        self.read_at(Some((snapshot, read_point))).await.map(Some)
    }

    async fn read_at(&mut self, snapshot: Option<(Snapshot, u64)>) -> Result<(Cursor, Batch)> {
        let mut cursor = self.cursor(ReadPoint::OfScanner);
        if let Some((snapshot, read_point)) = snapshot {
            self.hold = Some(snapshot.hold(read_point).await?);
            cursor = self.cursor(ReadPoint::OfScan(Some(read_point)));
        }
        let batch = cursor.fetch().await?;
        Ok((cursor, batch))
    }

    fn cursor(&self, read_point: ReadPoint) -> Cursor {
        Cursor::new(self.table.clone(), self.position.plan.clone(), self.position.progress.clone(), read_point)
    }

    /// Under a new name, so that scanners from one token do not free each other's pins.
    fn snapshot(&self) -> Snapshot {
        let Token { plan, progress, .. } = &self.position;
        Snapshot {
            table: self.table.clone(),
            range: progress.to_reopen(plan.memory),
            id: self.table.shared.env.random(),
        }
    }

    fn go_on(&mut self, cursor: Cursor, first: Batch) {
        self.position.read_point = cursor.read_point();
        if !first.is_last {
            let (sender, batches) = mpsc::channel(1);
            self.batches = Some(batches);
            self.tasks.push(self.table.shared.env.spawn(fetch_ahead(cursor, sender)));
        }
        self.accept(first);
    }

    fn accept(&mut self, Batch { items, range, is_last }: Batch) {
        (self.items, self.position.progress.range) = (items.into_iter(), range);
        if is_last {
            self.stop_fetching();
        }
    }

    fn stop_fetching(&mut self) {
        self.batches = None;
        if let Some(hold) = self.hold.take_if(|_| !self.is_resumable) {
            self.tasks.push(self.table.shared.env.spawn(hold.release()));
        }
    }
}

async fn fetch_ahead(mut cursor: Cursor, batches: mpsc::Sender<Result<Batch>>) {
    let fetching = async {
        loop {
            let room = tokio::select! {
                biased;
                room = batches.reserve() => Some(room),
                () = cursor.wait_until_renewal() => None,
            };
            match room {
                None => cursor.renew().await,
                Some(Err(_)) => return,
                Some(Ok(room)) => match cursor.fetch().await {
                    Ok(batch) if !batch.is_last && batch.items.is_empty() => {}
                    Ok(batch) if !batch.is_last => room.send(Ok(batch)),
                    last => return room.send(last),
                },
            }
        }
    };
    tokio::select! {
        biased;
        () = batches.closed() => {}
        () = fetching => {}
    }
    cursor.close().await;
}

impl Stream for ResultScanner {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // On the thread of its connection, a reader that never yields would keep the next batch from being asked for.
        ready!(tokio::task::coop::poll_proceed(context)).made_progress();
        loop {
            if let Some(row) = self.items.next() {
                self.position.progress.pass(&row);
                return Poll::Ready(Some(Ok(row)));
            }
            let Some(batches) = &mut self.batches else { return Poll::Ready(None) };
            match ready!(batches.poll_recv(context))
                .unwrap_or_else(|| Err(Error::unavailable("the client has stopped")))
            {
                Ok(batch) => self.accept(batch),
                Err(error) => {
                    self.stop_fetching();
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
    }
}

impl Drop for ResultScanner {
    fn drop(&mut self) {
        self.stop_fetching();
    }
}

impl fmt::Debug for ResultScanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ResultScanner");
        fields.field("table", &self.table.name).field("read_point", &self.read_point()).finish_non_exhaustive()
    }
}
