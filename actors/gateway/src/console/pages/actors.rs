//! The roles of this process, each with its actors.

use howdah_runtime::{Counter, Gauge};

use crate::console::servers::{Servers, name_of_role};
use crate::console::view::{Cell, Page, Table, Tone};
use crate::console::{text, warnings};
use crate::monitoring::Monitor;

pub async fn actors(monitor: &Monitor) -> Page {
    let mut page = Page::live("Actors");
    page.subtitle = "The roles of this process, and the actors that each has started.".into();
    let (roles, nodes) = tokio::join!(biased; monitor.roles(), monitor.namenode.nodes());
    let (servers, metrics) = (Servers(roles), monitor.env.metrics());
    warnings::of_roles(&mut page, &servers, &nodes);
    warnings::of_nodes(&mut page, &servers, &nodes);
    let (starts, restarts) = (metrics.all::<Counter>("role_starts"), metrics.all::<Counter>("actor_restarts"));
    let actors = metrics.all::<Gauge>("actors");
    let mut table = Table::new("", &["Role or actor", "State", "Running", "Restarts"], "This process runs no role.");
    table.note = "A supervised actor is started again after a failure. A panic of any other stops its role.".into();
    for role in &servers.0 {
        let own = || actors.iter().filter(|(labels, _)| labels.get("role") == role.name);
        let starts = starts.iter().find(|(labels, _)| labels.get("role") == role.name).map_or(0, |it| it.1.get());
        table.rows.push(vec![
            Cell::Text(name_of_role(role)),
            servers.state_among(role, &nodes).badge(),
            Cell::count(own().map(|(_, running)| running.get().unsigned_abs()).sum()),
            Cell::count(starts.saturating_sub(1)),
        ]);
        table.rows.extend(own().map(|(labels, running)| {
            let restarts = restarts.iter().find(|(other, _)| other == labels).map(|(_, restarts)| restarts.get());
            vec![
                Cell::Branch(text::name(labels.get("actor"))),
                restarts.map_or(Cell::Text(String::new()), |_| Cell::Badge(Tone::Plain, "Supervised".into())),
                Cell::count(running.get().unsigned_abs()),
                Cell::known(restarts, Cell::count),
            ]
        }));
    }
    Page { tables: vec![table], ..page }
}
