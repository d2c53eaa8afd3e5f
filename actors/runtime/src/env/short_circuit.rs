//! Where a client finds a DataNode of its own process, to read from it with no socket.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures::future::BoxFuture;
use howdah_protocol::hdfs::op_header::Base;
use parking_lot::Mutex;

use super::scope::{AbortOnDrop, Stopped};
use super::{Env, Role};

pub trait LocalReplicas: Send + Sync {
    /// All of a range of a block, checked against its checksums.
    fn read(&self, block: Base, range: Range<u64>) -> BoxFuture<'_, io::Result<Bytes>>;
}

/// By a NameNode's address and the DataNode's UUID, since a copy of a cluster has the same UUIDs and other blocks.
#[derive(Default)]
pub struct LocalDataNodes(Mutex<BTreeMap<String, BTreeMap<String, Offer>>>);

/// Weak, or a DataNode that has ended would keep its directories locked.
type Offer = (Weak<Role>, Weak<dyn LocalReplicas>);

impl Env {
    /// Lets the process's clients of `namenode` read from this role, for as long as both live.
    pub fn offer_replicas(&self, namenode: &str, uuid: &str, replicas: Weak<dyn LocalReplicas>) {
        let offer = (Arc::downgrade(&self.0), replicas);
        self.0.datanodes.0.lock().entry(namenode.into()).or_default().insert(uuid.into(), offer);
    }

    /// `None` if that DataNode is in another process. The read is a task of its role, so it pauses and ends with that.
    pub fn read_short_circuit(
        &self,
        (namenode, uuid): (&str, &str),
        block: Base,
        range: Range<u64>,
    ) -> Option<AbortOnDrop<io::Result<Bytes>>> {
        let (role, replicas) = self.0.datanodes.0.lock().get(namenode)?.get(uuid)?.clone();
        let reading = async move { replicas.upgrade().ok_or(Stopped)?.read(block, range).await };
        Some(Self(role.upgrade()?).spawn(reading).abort_on_drop())
    }
}
