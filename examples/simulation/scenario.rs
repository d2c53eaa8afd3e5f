//! One seed's run: clients work while faults strike, the faults end, and everything has to heal.

use futures::future::{try_join, try_join_all, try_join4};
use howdah_runtime::sim::Sim;

use crate::files::Files;
use crate::lists::Lists;
use crate::names::Names;
use crate::shared_log::SharedLog;
use crate::snapshots::Snapshots;
use crate::world::World;
use crate::{Counts, Verdict, directed, ensure, faults, healing, members, regions};

pub async fn run(sim: &Sim, seed: u64) -> Verdict<Counts> {
    let world = World::new(sim, seed.is_multiple_of(3), seed % 4 < 3, seed % 5 == 1);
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
    let names = Names::create(&clients[0].fs).await?;
    let namers = Vec::from_iter(world.namenodes().map(|it| it.own_client(world)).chain([clients[0].fs.clone()]));

    world.begin_faults();
    let work = clients.iter().enumerate().map(async |(number, client)| {
        let rows = async { if number % 2 == 0 { snapshots.write(client).await } else { snapshots.scan(client).await } };
        try_join4(lists.work(client), rows, files.work(client, number), log.work(client)).await
    });
    let naming = try_join_all(namers.iter().map(|fs| names.work(world, fs)));
    let operating = try_join(regions::reshape(&clients[0]), members::change(world));
    tokio::try_join!(biased; try_join_all(work), naming, operating, faults::inject(world))?;
    for client in &clients {
        client.env.kill().await;
    }

    let client = healing::wait(world).await?;
    lists.check(&client).await?;
    snapshots.check(&client).await?;
    files.check(&client).await?;
    log.check(&client).await?;
    ensure!(names.advance(world, &client.fs).await?, "a name cannot be changed");

    directed::cut_off_the_leader(&client, &names).await?;
    directed::lose_scan_replies(&client, &snapshots).await?;
    directed::kill_a_regionserver(&client).await
}
