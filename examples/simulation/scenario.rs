//! One seed's run: clients work while faults strike, the faults end, and everything has to heal.

use futures::future::{try_join, try_join_all, try_join3, try_join4};
use howdah_runtime::sim::Sim;

use crate::file_snapshots::FileSnapshots;
use crate::files::Files;
use crate::lists::Lists;
use crate::names::Names;
use crate::scans::Scans;
use crate::second_site::SecondSite;
use crate::shared_log::SharedLog;
use crate::table_snapshots::TableSnapshots;
use crate::world::World;
use crate::{
    Counts, Verdict, directed, ensure, faults, healing, lists, members, regions, scans, second_site, table_snapshots,
};

pub async fn run(sim: &Sim, seed: u64) -> Verdict<Counts> {
    let world = World::new(sim, seed.is_multiple_of(3), seed % 4 < 3, seed % 5 == 1);
    tokio::select! {
        biased;
        () = world.keep_running() => {}
        broken = regions::watch_for_two_servers(&world) => broken?,
        verdict = run_workload(&world, seed % 7 >= 3, seed % 11 % 2 == 1) => verdict?,
    }
    Ok(world.into_counts())
}

async fn run_workload(world: &World, has_snapshots: bool, has_second_site: bool) -> Verdict {
    let clients = world.clients().await?;
    let (lists, scans) = (Lists::create(&clients[0]).await?, Scans::create(&clients[0]).await?);
    let (files, log) = (Files::default(), SharedLog::create(&clients[0]).await?);
    let names = Names::create(&clients[0].fs).await?;
    let namers = Vec::from_iter(world.namenodes().map(|it| it.own_client(world)).chain([clients[0].fs.clone()]));
    let (mut snapshots, mut tables) = (None, vec![lists::TABLE, scans::TABLE]);
    if has_snapshots {
        snapshots = Some((FileSnapshots::create(&clients[0].fs).await?, TableSnapshots::create(&clients[0]).await?));
        tables.push(table_snapshots::TABLE);
    }
    let site = if has_second_site { Some(SecondSite::create(&clients[0]).await?) } else { None };
    tables.extend(site.as_ref().map(|_| second_site::TABLE));

    world.begin_faults();
    let work = clients.iter().enumerate().map(async |(number, client)| {
        let rows = async { if number % 2 == 0 { scans.write(client).await } else { scans.scan(client).await } };
        try_join4(lists.work(client), rows, files.work(client, number), log.work(client)).await
    });
    let naming = try_join_all(namers.iter().map(|fs| names.work(world, fs)));
    let operating = try_join(regions::reshape(&clients[0], &tables), members::change(world));
    let snapshotting = try_join_all(snapshots.iter().map(|(of_files, of_tables)| {
        try_join3(of_files.work(&clients[1], &files), of_tables.write(&clients[2]), of_tables.work(&clients[0]))
    }));
    let replicating =
        try_join_all(site.iter().map(|site| {
            try_join3(site.overwrite(&clients[0]), site.write_there(world), site.pause_at_times(&clients[0]))
        }));
    tokio::try_join!(biased; try_join_all(work), naming, operating, snapshotting, replicating, faults::inject(world))?;
    for client in &clients {
        client.env.kill().await;
    }

    let client =
        healing::wait(world, async |it| if has_second_site { SecondSite::resume(it).await } else { Ok(()) }).await?;
    lists.check(&client).await?;
    scans.check(&client).await?;
    if let Some(site) = &site {
        site.check(&client).await?;
    }
    files.check(&client).await?;
    log.check(&client).await?;
    ensure!(names.advance(world, &client.fs).await?, "a name cannot be changed");
    if let Some((of_files, of_tables)) = &snapshots {
        of_files.check_and_delete(&client.fs).await?;
        of_tables.check_and_delete(&client).await?;
        healing::wait(world, TableSnapshots::clear_away).await?;
    }

    directed::cut_off_the_leader(&client, &names).await?;
    directed::lose_scan_replies(&client, &scans).await?;
    directed::kill_a_regionserver(&client).await
}
