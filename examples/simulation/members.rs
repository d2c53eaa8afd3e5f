//! An operator changes the group of NameNodes while the faults go on, one member at a time.

use std::path::Path;
use std::time::Duration;

use howdah_protocol::group::{AddMember, GROUP_PROTOCOL, GetMembers, RemoveMember, TransferLeadership};
use howdah_runtime::{ipc, process_user};

use crate::machine::{DATA, Machine};
use crate::world::World;
use crate::{Verdict, ensure};

fn operator(world: &World) -> ipc::Client {
    let env = world.client_env(&world.sim);
    let client = ipc::Client::new(&env, world.addresses(world.namenodes()), GROUP_PROTOCOL, &process_user());
    client.with_timeout(Duration::from_secs(10))
}

pub async fn change(world: &World) -> Verdict {
    let (operator, mut rng) = (operator(world), world.rng());
    while world.has_peers && !world.has_damage && world.goes_on_within(20_000).await {
        let member = rng.choice(Vec::from_iter(world.namenodes())).expect("there are NameNodes");
        let address = member.address();
        // One that serves has its vote, so the others are a majority without this member.
        if rng.u8(..3) == 0 || !world.namenodes().all(Machine::is_serving) {
            world.outcome("members: hand-overs", operator.call(TransferLeadership { address: Some(address) }).await);
            continue;
        }
        if rng.bool() {
            log::info!("removing the NameNode {address}");
            let removed =
                world.outcome("members: removed", operator.call(RemoveMember { address: address.clone() }).await);
            world.pause_within(5000).await;
            if removed.is_none() || rng.bool() {
                // A call that has failed can still arrive, so no other member is safe to take out from now on.
                world.outcome("members: added", operator.call(AddMember { address }).await);
                break;
            }
        }
        replace_disk(world, member).await?;
    }
    Ok(())
}

async fn replace_disk(world: &World, member: &Machine) -> Verdict {
    log::info!("replacing the disk of the NameNode {}", member.address());
    member.kill().await;
    while member.sim.env().disk().remove_dir_all(Path::new(DATA)).is_err()
        && member.files().is_ok_and(|it| !it.is_empty())
    {
        world.pause_within(1000).await;
    }
    world.count("members: replaced disks");
    member.release();
    Ok(())
}

/// Takes back one that was left out, and gives the leader.
pub async fn settle(world: &World) -> Verdict<&Machine> {
    let operator = operator(world);
    for member in world.namenodes().filter(|_| world.has_peers) {
        if !member.is_serving() && member.last_failure.take().contains("is no longer a member") {
            replace_disk(world, member).await?;
        }
        operator.call(AddMember { address: member.address() }).await?;
    }
    let members = operator.call(GetMembers {}).await?.members;
    let are_well = members.len() == world.namenodes().count() && members.iter().all(|member| member.is_well());
    ensure!(are_well, "the NameNodes are {members:?}");
    let leader = members.iter().find(|member| member.role() == "leader").ok_or("there is no leader")?;
    Ok(world.namenodes().find(|it| !world.has_peers || it.address() == leader.address).ok_or("a stranger leads")?)
}
