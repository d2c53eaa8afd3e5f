//! The roles of this process, each with its actors.

use howdah_runtime::{Counter, Gauge};

use crate::console::text;
use crate::console::view::{Cell, Page, Table, Tone};
use crate::monitoring::{Monitor, RoleHealth};

pub async fn actors(monitor: &Monitor) -> Page {
    let mut page = Page::live("Actors");
    page.subtitle = "The roles of this process, and the actors that each has started.".into();
    let (roles, metrics) = (monitor.roles().await, monitor.env.metrics());
    let (starts, restarts) = (metrics.all::<Counter>("role_starts"), metrics.all::<Counter>("actor_restarts"));
    let actors = metrics.all::<Gauge>("actors");
    let mut table = Table::new("", &["Role or actor", "State", "Running", "Restarts"], "This process runs no role.");
    table.note = "A supervised actor is started again after a failure. A panic of any other stops its role.".into();
    for role in &roles {
        if let Some(trouble) = &role.trouble {
            page.notice(Tone::Bad, format!("{} {trouble}", role.name));
        }
        let own = || actors.iter().filter(|(labels, _)| labels.get("role") == role.name);
        let starts = starts.iter().find(|(labels, _)| labels.get("role") == role.name).map_or(0, |it| it.1.get());
        table.rows.push(vec![
            Cell::Text(role.name.clone()),
            state(role),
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

pub fn state(role: &RoleHealth) -> Cell {
    match (role.is_running, &role.trouble) {
        (false, _) => Cell::Badge(Tone::Bad, "Down".into()),
        (true, Some(_)) => Cell::Badge(Tone::Warn, "Not ready".into()),
        (true, None) => Cell::Badge(Tone::Good, "Ready".into()),
    }
}
