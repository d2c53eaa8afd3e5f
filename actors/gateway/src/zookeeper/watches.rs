//! A session's watches. Nothing announces a change of the cluster, so each keeps what its client saw, to be compared.

use std::collections::BTreeMap;

use bytes::Bytes;
use howdah_protocol::hbase::zookeeper::{Event, Read, Znode};

/// With their paths, they take no more memory than one packet may.
const MAX_WATCHES: usize = 1000;
const MAX_PATH_BYTES: usize = 1000;

/// By the path, and whether the watch is on its children.
#[derive(Default)]
pub struct Watches(BTreeMap<(Vec<u8>, bool), Seen>);

pub enum Seen {
    Node(Option<Znode>),
    /// On an earlier connection, so it may have changed since.
    Before,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// False if there is no room for it. As in ZooKeeper, only `exists` watches a node that is absent.
    pub fn add(&mut self, path: &Bytes, what: Read, seen: Seen) -> bool {
        let has_room = self.0.len() < MAX_WATCHES && path.len() <= MAX_PATH_BYTES;
        if has_room && (what == Read::Exists || !matches!(seen, Seen::Node(None))) {
            self.0.entry((path.to_vec(), matches!(what, Read::Children | Read::ChildrenAndStat))).or_insert(seen);
        }
        has_room
    }

    /// Each watch fires once.
    pub fn take_fired(&mut self, look_up: impl Fn(&[u8]) -> Option<Znode>) -> Vec<(Event, Vec<u8>)> {
        let mut fired = Vec::new();
        self.0.retain(|(path, is_on_children), seen| {
            let event = match (&*seen, look_up(path)) {
                (Seen::Node(None), None) => return true,
                (Seen::Node(None), Some(_)) => Event::Created,
                (_, None) => Event::Deleted,
                (Seen::Node(Some(then)), Some(now)) if *is_on_children && then.children == now.children => return true,
                (Seen::Node(Some(then)), Some(now)) if !is_on_children && then.data == now.data => return true,
                _ if *is_on_children => Event::ChildrenChanged,
                _ => Event::DataChanged,
            };
            fired.push((event, path.clone()));
            false
        });
        fired
    }
}
