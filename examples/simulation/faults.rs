//! What goes wrong. Each seed has only some kinds of fault, since a restart would mend what another kind has broken.

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use howdah::{Fault, Role};
use howdah_runtime::faults::{CallRule, Effect, Stage};
use howdah_runtime::sim::{Cut, Sim};

use crate::machine::{DATA, Machine};
use crate::world::World;
use crate::{Verdict, damage};

/// So many faults can be in force at once.
const CONCURRENT_FAULTS: usize = 3;
const ROUNDS_OF_LOST_REPORTS: usize = 4;
/// Well inside `hbase.master.maxclockskew`.
const CLOCK_ERROR_MILLIS: i64 = 5000;

const NAMENODE_CALLS: &[&str] = &[
    "blockReceivedAndDeleted",
    "blockReceivedAndDeleted",
    "blockReport",
    "sendHeartbeat",
    "commitBlockSynchronization",
    "create",
    "addBlock",
    "complete",
    "updatePipeline",
    "rename2",
    "delete",
    "recoverLease",
];
const DATANODE_CALLS: &[&str] = &["initReplicaRecovery", "updateReplicaUnderRecovery"];
const REGIONSERVER_CALLS: &[&str] = &["Scan.next", "Scan.next", "Scan.open", "Multi", "Mutate"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Kill,
    PowerLoss,
    Pause,
    Partition,
    Resets,
    SlowLinks,
    LostCalls,
    LostReports,
    FullDisk,
    DiskErrors,
    ClockJump,
    PanicsAndExpiries,
}

const KINDS: [(Kind, &str); 12] = [
    (Kind::Kill, "faults: kills"),
    (Kind::PowerLoss, "faults: power losses"),
    (Kind::Pause, "faults: pauses"),
    (Kind::Partition, "faults: partitions"),
    (Kind::Resets, "faults: resets of connections"),
    (Kind::SlowLinks, "faults: slow links"),
    (Kind::LostCalls, "faults: lost and late calls"),
    (Kind::LostReports, "faults: block reports that hang and fail"),
    (Kind::FullDisk, "faults: full disks"),
    (Kind::DiskErrors, "faults: failing disks"),
    (Kind::ClockJump, "faults: jumps of a clock"),
    (Kind::PanicsAndExpiries, "faults: panics of senders, ends of scanners"),
];

/// Returns when the time for faults is over, and none is in force.
pub async fn inject(world: &World) -> Verdict {
    let (mut rng, mut kinds) = (world.rng(), KINDS.to_vec());
    kinds.retain(|(kind, _)| world.is_durable || *kind != Kind::PowerLoss);
    kinds.retain(|(kind, _)| {
        !world.has_damage || matches!(kind, Kind::Kill | Kind::ClockJump | Kind::PanicsAndExpiries)
    });
    rng.shuffle(&mut kinds);
    kinds.truncate(rng.usize(1..=kinds.len()));
    let injector = async |_| {
        while world.goes_on_within(6000).await {
            let (kind, name) = kinds[world.rng().usize(..kinds.len())];
            world.count(name);
            Injection::new(world).apply(kind).await;
        }
    };
    match world.has_damage {
        true => tokio::join!(biased; damage::inject(world), injector(0)).0?,
        false => drop(join_all((0..CONCURRENT_FAULTS).map(injector)).await),
    }
    for machine in &world.machines {
        machine.faults.clear();
        // Only a start finds the replicas that a failing disk would not remove.
        if machine.has_had_disk_errors.get() && matches!(machine.role, Role::DataNode(_)) {
            machine.kill().await;
            machine.release();
        }
    }
    Ok(())
}

struct Injection<'a> {
    world: &'a World,
    /// Most often one, and sometimes all.
    victims: Vec<&'a Machine>,
    length: Duration,
}

impl<'a> Injection<'a> {
    fn new(world: &'a World) -> Self {
        let (mut rng, mut victims) = (world.rng(), Vec::from_iter(&world.machines));
        victims.retain(|machine| !world.has_damage || !matches!(machine.role, Role::NameNode | Role::DataNode(_)));
        rng.shuffle(&mut victims);
        victims.truncate([1, 1, 1, 1, 2, 2, 3, 5, usize::MAX][rng.usize(..9)]);
        let longest = [100, 3000, 15_000, 40_000][rng.usize(..4)];
        Self { world, victims, length: Duration::from_millis(rng.u64(..longest)) }
    }

    async fn apply(&self, kind: Kind) {
        let (roles, mut rng) = (Vec::from_iter(self.victims.iter().map(ToString::to_string)), self.world.rng());
        log::info!("{kind:?} for {:?} on {roles:?}", self.length);
        match kind {
            Kind::Kill => {
                join_all(self.victims.iter().map(|machine| machine.kill())).await;
                self.lasting(|_| {}, Machine::release).await;
            }
            Kind::PowerLoss => drop(join_all(self.victims.iter().map(|machine| self.power_loss(machine))).await),
            Kind::Pause => {
                let of = |machine: &Machine| machine.faults.role(&machine.role.to_string());
                self.lasting(|machine| of(machine).pause(), |machine| of(machine).resume()).await;
            }
            Kind::Partition => self.partition().await,
            Kind::Resets => {
                self.victims.iter().for_each(|machine| self.reset_connections(&machine.sim));
            }
            Kind::SlowLinks => {
                let slow_down = |machine: &Machine, by| {
                    self.others(&machine.sim).for_each(|other| machine.sim.link_to(other).slow_down(by));
                };
                let by = Duration::from_millis([10, 200, 2000][rng.usize(..3)]);
                self.lasting(|machine| slow_down(machine, by), |machine| slow_down(machine, Duration::ZERO)).await;
            }
            Kind::LostCalls => self.world.machines.iter().for_each(|machine| self.lose_calls(machine)),
            Kind::LostReports => self.lose_reports().await,
            Kind::FullDisk => {
                self.lasting(|it| it.sim.set_full(Some(Path::new(DATA))), |it| it.sim.set_full(None)).await;
            }
            Kind::DiskErrors => {
                let chance = [0.01, 0.1, 1.0][rng.usize(..3)];
                self.victims.iter().for_each(|machine| machine.has_had_disk_errors.set(true));
                self.lasting(|it| it.sim.set_disk_error_chance(chance), |it| it.sim.set_disk_error_chance(0.0)).await;
            }
            Kind::ClockJump => {
                for machine in &self.victims {
                    machine.sim.set_clock_error(rng.i64(-CLOCK_ERROR_MILLIS..=CLOCK_ERROR_MILLIS));
                }
            }
            Kind::PanicsAndExpiries => self.world.machines.iter().for_each(panic_senders_and_expire_scanners),
        }
    }

    async fn lasting(&self, begin: impl Fn(&Machine), end: impl Fn(&Machine)) {
        self.victims.iter().copied().for_each(begin);
        self.world.sim.env().sleep(self.length).await;
        self.victims.iter().copied().for_each(end);
    }

    /// Nobody is told that the machine has gone, and its disk stops in the middle of a job.
    async fn power_loss(&self, machine: &Machine) {
        let sim = &machine.sim;
        let _silence: Vec<Cut> = self.others(sim).flat_map(|other| cut_both_ways(sim, other)).collect();
        sim.stop_disk_after(Some(self.world.rng().u64(..4)));
        self.world.pause_within(2).await;
        machine.kill().await;
        sim.power_loss(DATA);
        sim.stop_disk_after(None);
        sim.env().sleep(self.length).await;
        self.reset_connections(sim);
        machine.release();
    }

    /// The victims lose all the others, or some; in both directions, or in one.
    async fn partition(&self) {
        let (mut rng, mut cuts) = (self.world.rng(), Vec::new());
        let (is_whole, is_one_way) = (rng.bool(), rng.u8(..4) == 0);
        let is_victim = |sim: &Sim| self.victims.iter().any(|victim| victim.sim.ip() == sim.ip());
        for victim in &self.victims {
            for other in self.others(&victim.sim).filter(|other| !is_whole || !is_victim(other)) {
                if is_whole || rng.bool() {
                    cuts.extend(cut_both_ways(&victim.sim, other).into_iter().filter(|_| !is_one_way || rng.bool()));
                }
            }
        }
        self.world.sim.env().sleep(self.length).await;
    }

    fn reset_connections(&self, sim: &Sim) {
        self.others(sim).for_each(|other| sim.link_to(other).reset());
    }

    fn lose_calls(&self, machine: &Machine) {
        let mut rng = self.world.rng();
        let methods = match machine.role {
            Role::NameNode => NAMENODE_CALLS,
            Role::DataNode(_) => DATANODE_CALLS,
            Role::RegionServer(_) => REGIONSERVER_CALLS,
            _ => return,
        };
        let rule = CallRule {
            method: methods[rng.usize(..methods.len())].into(),
            role: None,
            stage: if rng.bool() { Stage::Request } else { Stage::Reply },
            effect: [Effect::Cut, Effect::Cut, Effect::Drop, Effect::Delay(self.length)][rng.usize(..4)].clone(),
            skip: 0,
            count: Some(rng.u64(1..=4)),
            chance: 0.5,
            seed: rng.u64(..),
        };
        log::info!("on {machine}: {rule:?}");
        machine.faults.add_rule(rule).expect("the role has served the method");
    }

    /// Each report hangs for long enough that some of its blocks change again, and only then fails.
    async fn lose_reports(&self) {
        let namenode = self.world.rng().choice(Vec::from_iter(self.world.namenodes())).expect("there is a NameNode");
        for _ in 0..ROUNDS_OF_LOST_REPORTS {
            let rule = CallRule {
                method: "blockReceivedAndDeleted".into(),
                role: None,
                stage: if self.world.rng().bool() { Stage::Request } else { Stage::Reply },
                effect: Effect::Drop,
                skip: 0,
                count: Some(2),
                chance: 1.0,
                seed: 0,
            };
            namenode.faults.add_rule(rule).expect("the role has served the method");
            let goes_on = self.world.goes_on_within(4000).await;
            self.world.datanodes().for_each(|datanode| datanode.sim.link_to(&namenode.sim).reset());
            if !goes_on {
                break;
            }
        }
    }

    fn others(&self, sim: &Sim) -> impl Iterator<Item = &'a Sim> + use<'a> {
        let (all, own) = (self.world.machines.iter().map(|machine| &machine.sim).chain([&self.world.sim]), sim.ip());
        all.filter(move |other| other.ip() != own)
    }
}

pub fn cut_both_ways(one: &Sim, other: &Sim) -> [Cut; 2] {
    [one.link_to(other).cut(), other.link_to(one).cut()]
}

fn panic_senders_and_expire_scanners(machine: &Machine) {
    machine.faults.role(&machine.role.to_string()).panic_senders();
    if let Some(cluster) = &*machine.cluster.borrow() {
        // Its first poll hands the order to a task.
        drop(futures::FutureExt::now_or_never(cluster.inject(Fault::expire_scanners())));
    }
}
