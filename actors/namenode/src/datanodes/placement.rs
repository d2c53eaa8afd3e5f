//! Where new replicas go: one beside the writer, one in another rack, one more in that rack, and the rest spread out.
//! So a block survives the loss of a rack, and crosses between racks once while it is written.

use std::net::IpAddr;
use std::time::Instant;

use howdah_protocol::hdfs::DatanodeInfo;

use super::hosts::names_of;
use super::{Datanodes, Node, Standing, StorageKey};

/// What a new block needs.
pub struct Wanted<'a> {
    pub replicas: usize,
    pub bytes: u64,
    pub excluded: &'a [DatanodeInfo],
    /// As `host:port`.
    pub favored: &'a [String],
    pub writer: IpAddr,
}

impl Datanodes {
    /// A storage on each of up to `wanted.replicas` nodes, and why each unfit node was passed over.
    pub fn place(
        &self,
        wanted: &Wanted<'_>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> (Vec<StorageKey>, Vec<String>) {
        self.place_beside(Vec::new(), wanted, now, random)
    }

    /// Like `place`, for a block that `chosen` have already.
    pub fn place_beside<'a>(
        &'a self,
        mut chosen: Vec<&'a Node>,
        wanted: &Wanted<'_>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> (Vec<StorageKey>, Vec<String>) {
        let (mut fit, mut passed_over) = (Vec::new(), Vec::new());
        for node in self.nodes.iter().filter(|node| chosen.iter().all(|holder| holder.index != node.index)) {
            let cause = match self.storage_with_room(node, wanted.bytes, random) {
                _ if !self.is_live(node, now) => "is dead",
                _ if node.is_under_maintenance() => "is in maintenance",
                _ if node.standing != Standing::InService => "is being decommissioned",
                None if node.storages.is_empty() => "has not said what disks it has",
                None if wanted.bytes == 1 => "has a full disk",
                _ if wanted.excluded.iter().any(|excluded| excluded.id.uuid == node.id.uuid) => {
                    "is excluded by the client"
                }
                None => "has no disk with room for a whole block",
                Some(storage) => {
                    fit.push((node, storage));
                    continue;
                }
            };
            passed_over.push(format!("{} {cause}", node.id.link_name()));
        }
        random.shuffle(&mut fit);
        let mut storages = Vec::new();
        while storages.len() < wanted.replicas {
            let rank = |node: &Node| {
                let is_favored =
                    !wanted.favored.is_empty() && names_of(&node.id).iter().any(|name| wanted.favored.contains(name));
                (self.is_overdue(node, now), !is_favored, crowding(node, &chosen, wanted.writer))
            };
            let Some(best) = (0..fit.len()).min_by_key(|at| rank(fit[*at].0)) else { break };
            let (node, storage) = fit.swap_remove(best);
            chosen.push(node);
            storages.push(storage);
        }
        (storages, passed_over)
    }

    pub fn is_full(&self, storage: StorageKey) -> bool {
        self.storage(storage).usage.remaining == 0
    }

    pub fn storage_with_room(&self, node: &Node, bytes: u64, random: &mut fastrand::Rng) -> Option<StorageKey> {
        let roomy: Vec<_> = node.storages.iter().filter(|key| self.storage(**key).usage.remaining >= bytes).collect();
        random.choice(roomy).copied()
    }
}

/// Lower is better.
fn crowding(node: &Node, chosen: &[&Node], writer: IpAddr) -> usize {
    match chosen {
        [] => usize::from(node.id.ip.parse() != Ok(writer)),
        [first, second] if first.rack != second.rack => usize::from(node.rack != second.rack),
        _ => chosen.iter().filter(|other| other.rack == node.rack).count(),
    }
}
