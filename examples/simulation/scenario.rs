//! One seed's run: clients work while faults strike, the faults end, and everything has to heal.

use futures::future::{try_join_all, try_join4};
use howdah_runtime::sim::Sim;

use crate::files::Files;
use crate::lists::Lists;
use crate::shared_log::SharedLog;
use crate::snapshots::Snapshots;
use crate::world::World;
use crate::{Counts, Verdict, directed, faults, healing, regions};

pub async fn run(sim: &Sim, seed: u64) -> Verdict<Counts> {
    let world = World::new(sim, seed.is_multiple_of(3));
    tokio::select! {
        biased;
        () = world.keep_running() => {}
        broken = regions::watch_for_two_servers(&world) => broken?,
        verdict = run_workload(&world) => verdict?,
    }
    Ok(world.into_counts())
}

async fn run_workload(world: &World) -> Verdict {
    let clients = world.clients().await?;
    let (lists, snapshots) = (Lists::create(&clients[0]).await?, Snapshots::create(&clients[0]).await?);
    let (files, log) = (Files::default(), SharedLog::create(&clients[0]).await?);

    world.begin_faults();
    let work = clients.iter().enumerate().map(async |(number, client)| {
        let rows = async { if number % 2 == 0 { snapshots.write(client).await } else { snapshots.scan(client).await } };
        try_join4(lists.work(client), rows, files.work(client, number), log.work(client)).await
    });
    tokio::try_join!(biased; try_join_all(work), regions::reshape(&clients[0]), faults::inject(world))?;
    for client in &clients {
        client.env.kill().await;
    }

    let client = healing::wait(world).await?;
    lists.check(&client).await?;
    snapshots.check(&client).await?;
    files.check(&client).await?;
    log.check(&client).await?;

    directed::lose_scan_replies(&client, &snapshots).await?;
    directed::kill_a_regionserver(&client).await
}
