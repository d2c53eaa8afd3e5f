//! What a region's actor is told.

use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::Uuid;
use tokio::sync::oneshot;

use super::contents::{ByFamily, Change, Declined};
use super::marks::Mark;
use crate::clock::Sequence;
use crate::memory::Credit;
use crate::row_locks::RowGuard;
use crate::wal::{Edit, Persistence};

pub type Done = oneshot::Sender<Result<(), RemoteError>>;

/// What a write was made of.
pub struct Origin {
    pub mutations: u64,
    /// The other clusters that have it already.
    pub cluster_ids: Vec<Uuid>,
}

pub struct Write {
    pub edit: Edit,
    pub persistence: Persistence,
    pub origin: Origin,
    pub credit: Credit,
    pub rows: RowGuard,
    pub done: Done,
}

/// Answered once the writes that came before it are visible.
pub struct AwaitVisible(pub Done);

/// Answered once the change is visible. It is not committed yet.
pub struct Apply(pub Change);

/// Answered once the writes that came before it are in store files.
pub struct Flush;

/// Starts a flush unless one is under way, which may be all that the sender needs.
pub struct FlushSoon;

/// The log holds the region's records up to `through`.
pub struct Logged {
    pub through: Sequence,
    /// The number of the log file that has those since the last such message.
    pub file: u64,
    pub synced: bool,
}

/// The mark has been made.
pub struct Marked(pub Mark);

/// The flush under way has been committed.
pub struct Flushed;

/// Some history may have lost its last pin.
pub struct ReviewHistory;

/// Makes a [cut](super::cut), which is given up unless it is ended within `hold`.
pub struct BeginCut {
    pub id: u64,
    pub hold: Duration,
}

/// `done` is dropped if the cut has been given up.
pub struct EndCut {
    pub id: u64,
    pub done: oneshot::Sender<ByFamily>,
}

pub struct Stop;

crate::messages!(Write => (), AwaitVisible => (), Apply => Result<(), Declined>, Flush => (), FlushSoon => ());
crate::messages!(Logged => (), Marked => (), Flushed => (), ReviewHistory => (), Stop => ());
crate::messages!(BeginCut => Result<(), RemoteError>, EndCut => ());
