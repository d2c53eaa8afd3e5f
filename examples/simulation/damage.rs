//! Any damage to one machine's files loses nothing, also just after a rolling restart or a crash of every machine.
//!
//! That holds only while each byte has a replica elsewhere. So one machine takes all the damage of a run, and no
//! other fault strikes the file system meanwhile: a partition may rightly leave a writer with a single node.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::join_all;
use howdah::Role;
use howdah_protocol::hdfs::GetFsStats;
use howdah_runtime::Open;

use crate::machine::{DATA, Machine};
use crate::world::{World, file_system};
use crate::{Verdict, ensure};

/// Writers that outlive a crash go on with the first node that is back. By then they must have the others again, and
/// the blocks that they have finished meanwhile must have been copied.
const REGAIN_TIME: Duration = Duration::from_secs(20);
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub async fn inject(world: &World) -> Verdict {
    let mut rng = world.rng();
    let victims = world.datanodes().chain(world.namenodes().filter(|_| world.has_peers).take(2));
    let victim = rng.choice(Vec::from_iter(victims)).expect("there are DataNodes");
    await_first_repairs(world).await?;
    while world.goes_on_within(8000).await {
        match rng.u8(..4) {
            0 => damage(world, victim, false)?,
            1 => damage_while_down(world, victim, &[victim]).await?,
            2 => {
                damage_while_down(world, victim, &Vec::from_iter(&world.machines)).await?;
                world.sim.env().sleep(REGAIN_TIME).await;
            }
            _ => {
                restart_in_turn(world).await?;
                damage_while_down(world, victim, &[victim]).await?;
            }
        }
    }
    Ok(())
}

/// A Master may have written its first files while only one DataNode had registered.
async fn await_first_repairs(world: &World) -> Verdict {
    let fs = file_system(&world.client_env(&world.sim), world.addresses(world.namenodes()));
    let deadline = world.sim.elapsed() + REGAIN_TIME;
    while fs.client().call(GetFsStats {}).await?.under_replicated > 0 {
        ensure!(world.sim.elapsed() < deadline, "the blocks of the start are not repaired");
        world.sim.env().sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

async fn restart_in_turn(world: &World) -> Verdict {
    world.count("faults: rolling restarts");
    let (mut rng, mut machines) = (world.rng(), Vec::from_iter(&world.machines));
    if rng.bool() {
        // A RegionServer that restarts begins a fresh log, which would hide one that has lost its replicas.
        machines = world.datanodes().collect();
    }
    rng.shuffle(&mut machines);
    for machine in machines {
        log::info!("restarting {machine}");
        machine.stop().await;
        machine.has_free_ports.set(matches!(machine.role, Role::DataNode(_)) && rng.bool());
        world.pause_within(1000).await;
        machine.release();
        ensure!(machine.serves_within(START_TIMEOUT).await, "{} is not back", machine.role);
    }
    Ok(())
}

async fn damage_while_down(world: &World, victim: &Machine, killed: &[&Machine]) -> Verdict {
    log::info!("killing {} machine(s)", killed.len());
    join_all(killed.iter().map(|machine| machine.kill())).await;
    damage(world, victim, true)?;
    world.pause_within(3000).await;
    killed.iter().for_each(|machine| machine.release());
    // A DataNode may refuse a directory whose own description is damaged. Its operator then replaces the disk.
    if !victim.serves_within(Duration::from_secs(10)).await {
        victim.kill().await;
        replace_disk(world, victim)?;
        victim.release();
        ensure!(victim.serves_within(START_TIMEOUT).await, "{} does not start on an empty disk", victim.role);
    }
    Ok(())
}

fn replace_disk(world: &World, victim: &Machine) -> io::Result<()> {
    world.count("faults: replaced disks");
    log::info!("replacing the disk of {}", victim.role);
    victim.sim.env().disk().remove_dir_all(Path::new(DATA))
}

fn damage(world: &World, victim: &Machine, is_down: bool) -> io::Result<()> {
    let (mut rng, disk) = (world.rng(), victim.sim.env().disk());
    if is_down && rng.u8(..3) == 0 {
        return replace_disk(world, victim);
    }
    let is_block = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("blk_"));
    let (chance, spares_the_rest) = ([0.05, 0.3, 1.0][rng.usize(..3)], !is_down || rng.u8(..4) > 0);
    let spares_the_rest = spares_the_rest && !(is_down && victim.role == Role::NameNode);
    for path in victim.files()?.into_iter().filter(|path| is_block(path) || !spares_the_rest) {
        // Open blocks are few, and the hardest case.
        let chance = if path.iter().any(|name| name == "rbw") { f64::max(chance, 0.5) } else { chance };
        let file = disk.open(&path, Open::Write)?;
        let size = file.size()?;
        if size == 0 || rng.f64() >= chance {
            continue;
        }
        let at = if rng.bool() { rng.u64(..size) } else { size - 1 - rng.u64(..size.min(8)) };
        let what = match rng.u8(..3) {
            0 => {
                let mut byte = [0];
                file.read_exact_at(&mut byte, at)?;
                file.write_all_at(&[byte[0] ^ (1 << rng.u8(..8))], at).map(|()| "faults: flipped bits")?
            }
            1 => file.set_size(at).map(|()| "faults: cut files")?,
            _ => disk.remove_file(&path).map(|()| "faults: deleted files")?,
        };
        log::info!("{what}: {} on {}, at {at} of {size}", path.display(), victim.role);
        world.count(what);
    }
    Ok(())
}
