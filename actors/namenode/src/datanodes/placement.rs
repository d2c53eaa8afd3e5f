//! Where new replicas go: one beside the writer, one in another rack, one more in that rack, and the rest spread out.
//! So a block survives the loss of a rack, and crosses between racks once while it is written.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use super::hosts::names_of;
use super::{Datanodes, Node, NodeIndex, Standing, StorageKey};

/// So many nodes are drawn at random before all are looked at. Among two racks they miss one time in 65,000.
const DRAWS: usize = 16;

/// What a new block needs.
pub struct Wanted<'a> {
    pub replicas: usize,
    pub bytes: u64,
    pub is_excluded: &'a dyn Fn(&Node) -> bool,
    /// As `host:port`.
    pub favored: &'a [String],
    pub writer: IpAddr,
}

/// Where the nodes are.
#[derive(Default)]
pub struct Topology {
    all: Vec<NodeIndex>,
    by_machine: BTreeMap<IpAddr, Vec<NodeIndex>>,
    by_rack: BTreeMap<String, Vec<NodeIndex>>,
}

impl Topology {
    pub fn add(&mut self, node: &Node) {
        self.all.push(node.index);
        self.by_rack.entry(node.rack.clone()).or_default().push(node.index);
        if let Ok(ip) = node.id.ip.parse() {
            self.by_machine.entry(ip).or_default().push(node.index);
        }
    }

    pub fn of(nodes: &[Node]) -> Self {
        let mut topology = Self::default();
        nodes.iter().for_each(|node| topology.add(node));
        topology
    }
}

/// Whether a node is overdue, whether the writer would rather have another, and its [`crowding`]. Lower is better.
type Rank = (bool, bool, usize);

impl Datanodes {
    /// A storage on each of up to `wanted.replicas` nodes.
    pub fn place(&self, wanted: &Wanted<'_>, now: Instant, random: &mut fastrand::Rng) -> Vec<StorageKey> {
        self.place_beside(Vec::new(), wanted, now, random)
    }

    /// Like `place`, for a block that `chosen` have already.
    pub fn place_beside<'a>(
        &'a self,
        mut chosen: Vec<&'a Node>,
        wanted: &Wanted<'_>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> Vec<StorageKey> {
        let next = || {
            let node = self.choose(&chosen, wanted, now, random)?;
            chosen.push(node);
            self.storage_with_room(node, wanted.bytes, random)
        };
        std::iter::from_fn(next).take(wanted.replicas).collect()
    }

    /// Why each unfit node is passed over.
    pub fn objections(&self, wanted: &Wanted<'_>, now: Instant) -> Vec<String> {
        let describe = |node: &Node| Some(format!("{} {}", node.id.link_name(), self.objection(node, wanted, now)?));
        self.nodes.iter().filter_map(describe).collect()
    }

    fn objection(&self, node: &Node, wanted: &Wanted<'_>, now: Instant) -> Option<&'static str> {
        let has_room = node.storages.iter().any(|key| self.storage(*key).usage.remaining >= wanted.bytes);
        Some(match has_room {
            _ if !self.is_live(node, now) => "is dead",
            _ if node.is_under_maintenance() => "is in maintenance",
            _ if node.standing != Standing::InService => "is being decommissioned",
            false if node.storages.is_empty() => "has not said what disks it has",
            false if wanted.bytes == 1 => "has a full disk",
            _ if (wanted.is_excluded)(node) => "is excluded by the client",
            false => "has no disk with room for a whole block",
            true => return None,
        })
    }

    /// One of the fit nodes of the best rank, at random. It knows the best that there can be, and stops at that.
    fn choose(&self, chosen: &[&Node], wanted: &Wanted<'_>, now: Instant, random: &mut fastrand::Rng) -> Option<&Node> {
        let rank = |index: NodeIndex| {
            let node = &self.nodes[index];
            let is_fit = chosen.iter().all(|it| it.index != index) && self.objection(node, wanted, now).is_none();
            let is_favored = || names_of(&node.id).iter().any(|name| wanted.favored.contains(name));
            let is_second_best = !wanted.favored.is_empty() && !is_favored();
            is_fit.then(|| (self.is_overdue(node, now), is_second_best, crowding(node, chosen, wanted.writer)))
        };
        let Topology { all, by_machine, by_rack } = &self.topology;
        let in_rack = |rack: &String| chosen.iter().filter(|node| node.rack == *rack).count();
        // The nodes that would be the least crowded if there is such a group, and how crowded the others are at least.
        let (near, least) = match chosen {
            [] => (by_machine.get(&wanted.writer), 1),
            [first, second] if first.rack != second.rack => (by_rack.get(&second.rack), 1),
            _ if by_rack.len() > chosen.len() => (None, 0),
            _ => (None, by_rack.keys().map(in_rack).min().unwrap_or(0)),
        };
        let nearest = near.and_then(|near| best_of(near, (false, false, 0), rank, random));
        let best = match nearest {
            Some(((false, false, _), _)) => nearest,
            _ => best_of(all, (false, false, least), rank, random),
        };
        best.map(|(_, index)| &self.nodes[index])
    }

    pub fn is_full(&self, storage: StorageKey) -> bool {
        self.storage(storage).usage.remaining == 0
    }

    pub fn storage_with_room(&self, node: &Node, bytes: u64, random: &mut fastrand::Rng) -> Option<StorageKey> {
        let roomy: Vec<_> = node.storages.iter().filter(|key| self.storage(**key).usage.remaining >= bytes).collect();
        random.choice(roomy).copied()
    }
}

/// None of `nodes` ranks better than `ideal`.
fn best_of(
    nodes: &[NodeIndex],
    ideal: Rank,
    rank: impl Fn(NodeIndex) -> Option<Rank>,
    random: &mut fastrand::Rng,
) -> Option<(Rank, NodeIndex)> {
    let mut drawn = std::iter::repeat_with(|| random.choice(nodes).copied()).take(DRAWS.min(nodes.len())).flatten();
    if let Some(node) = drawn.find(|node| rank(*node) == Some(ideal)) {
        return Some((ideal, node));
    }
    let mut ranked = Vec::from_iter(nodes.iter().filter_map(|node| Some((rank(*node)?, *node))));
    random.shuffle(&mut ranked);
    ranked.into_iter().min_by_key(|(rank, _)| *rank)
}

fn crowding(node: &Node, chosen: &[&Node], writer: IpAddr) -> usize {
    match chosen {
        [] => usize::from(node.id.ip.parse() != Ok(writer)),
        [first, second] if first.rack != second.rack => usize::from(node.rack != second.rack),
        _ => chosen.iter().filter(|other| other.rack == node.rack).count(),
    }
}
