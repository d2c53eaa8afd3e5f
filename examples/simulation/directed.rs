//! Faults that are aimed, on a cluster that has healed. Random ones seldom hit these moments, or leave no trace there.

use std::time::Duration;

use futures::future::join;
use howdah_runtime::faults::{CallRule, Effect, Stage};

use crate::faults::cut_both_ways;
use crate::machine::Machine;
use crate::names::Names;
use crate::scans::Scans;
use crate::world::{Client, World, file_system};
use crate::{Verdict, ensure, members};

const RECOVERY_TIMEOUT: Duration = Duration::from_secs(120);
const STALE_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_PERIOD: Duration = Duration::from_millis(100);

/// A leader that has lost its peers, and still hears clients and DataNodes, acknowledges, shows and deletes nothing.
pub async fn cut_off_the_leader(Client { world, fs, .. }: &Client<'_>, names: &Names) -> Verdict {
    const PATH: &str = "/spared";
    if !world.has_peers {
        return Ok(());
    }
    fs.write(PATH, "whole").await?;
    let leader = members::settle(world).await?;
    let others = || world.namenodes().filter(|other| other.address() != leader.address());
    let (stale, fresh) =
        (leader.own_client(world), file_system(&world.client_env(&world.sim), world.addresses(others())));
    let (number, winner) = names.read(world, &stale).await?.ok_or("the leader does not answer")?;
    let _cuts = Vec::from_iter(others().flat_map(|other| cut_both_ways(&leader.sim, &other.sim)));

    // A read waits for the changes before it, so it has a round of its own.
    let makes_changes = world.rng().bool();
    let changes = async {
        if makes_changes {
            join(names.rename(world, &stale, number, winner), stale.delete(PATH)).await.0?;
        }
        std::future::pending::<Verdict>().await
    };
    let elsewhere = async {
        while !names.advance(world, &fresh).await? {}
        world.sim.env().timeout(STALE_PATIENCE, names.read(world, &stale)).await.unwrap_or(Ok(None)).map(drop)
    };
    tokio::select! {
        biased;
        broken = changes => broken?,
        verdict = world.sim.env().timeout(RECOVERY_TIMEOUT, elsewhere) => verdict??,
    }
    // A report to the new leader may have been lost with the last faults, and is sent again only after its timeout.
    let deadline = world.sim.elapsed() + RECOVERY_TIMEOUT;
    while world.sim.elapsed() < deadline && fresh.read(PATH).await.is_err() {
        world.sim.env().sleep(LOOK_PERIOD).await;
    }
    ensure!(fresh.read(PATH).await? == "whole", "{PATH} has other bytes than were written");
    Ok(())
}

/// A scan call whose reply is lost is sent again under the same number, and must get the same rows.
pub async fn lose_scan_replies(client: &Client<'_>, scans: &Scans) -> Verdict {
    add_reply_rule(client.world, "Scan.next", Effect::Cut, Some(1))?;
    scans.check(client).await
}

/// A dead server's logs are closed before its regions serve elsewhere. One that was only paused could otherwise have a
/// write acknowledged that the replay has missed. The cluster is left without that server.
pub async fn kill_a_regionserver(Client { world, fs, .. }: &Client<'_>) -> Verdict {
    let served = |machine: &Machine| Some(machine.cluster.borrow().as_ref()?.served_by(machine.role));
    let busiest = world.regionservers().filter_map(|it| Some((it, served(it)?))).max_by_key(|(_, all)| all.len());
    let (victim, regions) = busiest.ok_or("no RegionServer serves")?;
    // The Master deletes the logs when it hears that the regions are open.
    add_reply_rule(world, "OpenRegions", Effect::Delay(Duration::from_secs(5)), None)?;
    victim.kill().await;
    let deadline = world.sim.elapsed() + RECOVERY_TIMEOUT;
    while !world.regionservers().filter_map(served).flatten().any(|region| regions.contains(&region)) {
        ensure!(world.sim.elapsed() < deadline, "no region of {} is served elsewhere", victim.role);
        world.sim.env().sleep(LOOK_PERIOD).await;
    }
    for directory in fs.list("/hbase/WALs").await?.iter().filter(|entry| entry.path.ends_with("-dead")) {
        for log in fs.list(&directory.path).await? {
            ensure!(fs.is_file_closed(&log.path).await?, "{} was replayed while it could still grow", log.path);
        }
    }
    Ok(())
}

fn add_reply_rule(world: &World, method: &str, effect: Effect, count: Option<u64>) -> Verdict {
    let method = method.to_owned();
    let rule = CallRule { method, role: None, stage: Stage::Reply, effect, skip: 0, count, chance: 1.0, seed: 0 };
    Ok(world.regionservers().try_for_each(|machine| machine.faults.add_rule(rule.clone()))?)
}
