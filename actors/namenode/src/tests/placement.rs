//! Where replicas go in a large cluster.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Instant;

use howdah_protocol::CallContext;

use super::*;
use crate::datanodes::{Datanodes, Node, Wanted};

/// Node `n` is on the machine `10.0.x.y` with that number.
fn cluster(racks: impl Iterator<Item = u32>, now: Instant) -> Datanodes {
    let config = Config::from_settings(&Settings::default(), DIRECTORY.into(), SUPERUSER).unwrap();
    let mut datanodes = Datanodes::new(&config);
    let disk = [StorageUsage { remaining: Some(1 << 40), ..Default::default() }];
    for (number, rack) in racks.enumerate() {
        let (ip, uuid) = (format!("10.0.{}.{}", number / 256, number % 256), number.to_string());
        datanodes.locate(&uuid, format!("/{rack}"));
        let id = DatanodeId { ip, uuid: uuid.clone(), transfer_port: 1, ..Default::default() };
        datanodes.register(id, &CallContext::local(SUPERUSER), now).unwrap();
        datanodes.heartbeat(&uuid, &disk, 0, now, 0).unwrap();
    }
    datanodes
}

/// The nodes of so many blocks from the machine of node 7, and how many nodes were looked at for each.
fn place(datanodes: &Datanodes, blocks: usize, now: Instant) -> (Vec<Vec<&Node>>, usize) {
    let (looks, mut random) = (Cell::new(0), fastrand::Rng::with_seed(1));
    let is_excluded = &|_: &Node| (looks.set(looks.get() + 1), false).1;
    let wanted = Wanted { replicas: 3, bytes: 1, is_excluded, favored: &[], writer: [10, 0, 0, 7].into() };
    let nodes = |_| datanodes.place(&wanted, now, &mut random).into_iter().map(|it| datanodes.node_of(it)).collect();
    let placed = (0..blocks).map(nodes).collect();
    (placed, looks.get() / blocks)
}

#[test]
fn among_a_thousand_nodes_a_few_are_looked_at_and_all_get_their_share() {
    let now = Sim::run(1, async |sim| sim.env().now());
    for racks in [1, 2, 50] {
        let datanodes = cluster((0..1000).map(|number| number * racks / 1000), now);
        let (blocks, looks) = place(&datanodes, 5000, now);
        let mut shares = BTreeMap::new();
        for block in blocks {
            let [first, second, third] = block[..] else { panic!("{} replicas", block.len()) };
            assert!(first.index == 7 && second.index != third.index && second.rack == third.rack);
            assert_eq!(first.rack == second.rack, racks == 1);
            [second, third].iter().for_each(|node| *shares.entry(node.index).or_insert(0) += 1);
        }
        assert!(looks <= 5 && shares.values().all(|share| *share < 50), "{looks} looks in {racks} racks");
    }
}

#[test]
fn the_only_node_in_another_rack_is_found() {
    let now = Sim::run(1, async |sim| sim.env().now());
    let datanodes = cluster((0..1000).map(|number| u32::from(number == 500)), now);
    assert!(place(&datanodes, 20, now).0.iter().all(|block| block.len() == 3 && block[1].index == 500));
}
