//! A region has one server, while an operator splits, merges, moves, flushes and compacts.

use std::time::Duration;

use howdah::table::{self, Admin};

use crate::world::{Client, World};
use crate::{Verdict, ensure};

const LOOK_PERIOD: Duration = Duration::from_millis(100);

pub async fn watch_for_two_servers(world: &World) -> Verdict {
    loop {
        let mut served = Vec::new();
        for machine in world.regionservers() {
            let regions = machine.cluster.borrow().as_ref().map(|it| it.served_by(machine.role)).unwrap_or_default();
            served.extend(regions.into_iter().map(|(table, keys)| (table, keys.start, keys.end, machine.role)));
        }
        served.sort();
        for (one @ (table, _, end, _), next @ (next_table, start, ..)) in served.iter().zip(served.iter().skip(1)) {
            ensure!(table != next_table || (!end.is_empty() && end <= start), "both {one:?} and {next:?} are served");
        }
        world.sim.env().sleep(LOOK_PERIOD).await;
    }
}

pub async fn reshape(client: &Client<'_>, tables: &[&str]) -> Verdict {
    while client.world.goes_on_within(4000).await {
        let changed = change_something(client.world, &client.tables.admin(), tables).await;
        client.world.outcome("splits, merges, moves, flushes and compactions", changed);
    }
    Ok(())
}

async fn change_something(world: &World, admin: &Admin, tables: &[&str]) -> table::Result<()> {
    let mut rng = world.rng();
    let table = tables[rng.usize(..tables.len())];
    let all = admin.regions(table).await?;
    let regions @ [region, ..] = &all[rng.usize(..all.len().max(1))..] else { return Ok(()) };
    match rng.u8(..6) {
        0 => {
            let key = [rng.u8(b'b'..=b'y')];
            let holder = all.iter().rfind(|region| region.start_key() <= &key[..]).unwrap_or(region);
            admin.split_region_at(holder, key).await
        }
        1 => admin.merge_regions(&regions[..regions.len().min(2)]).await,
        2 => admin.move_region(region, None).await,
        3 => admin.flush(table).await,
        _ => admin.flush(table).await.and(admin.major_compact(table).await),
    }
}
