//! The machines of one run, their settings, and their clients.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::iter::repeat_n;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use howdah::fs::FileSystem;
use howdah::table::{Connection, Options};
use howdah::{Auth, Cluster, ClusterBuilder, Peers, Role};
use howdah_dfs_client::DfsClient;
use howdah_protocol::hdfs::IssueCredentials;
use howdah_runtime::security::{Login, Secret};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, process_user};

use crate::machine::Machine;
use crate::{Counts, Verdict, ensure};

pub const SCANNER_GRACE: Duration = Duration::from_secs(60);
const FAULT_PHASE: Duration = Duration::from_secs(60);
const DATANODES: usize = 4;
const REGIONSERVERS: usize = 3;
const SECRET_FILE: &str = "/secret";
const SECRET: &[u8] = b"what the machines of a simulated cluster share";

pub struct World {
    /// The machine of a client, and of no role.
    pub sim: Sim,
    pub machines: Vec<Machine>,
    /// With `howdah.durability=fsync`, so that a power loss may cost nothing either.
    pub is_durable: bool,
    /// Files are [damaged](crate::damage), and the other faults spare the file system.
    pub has_damage: bool,
    /// There are three NameNodes and two Masters, and otherwise one of each.
    pub has_peers: bool,
    /// Clients then show a token that the NameNodes keep, through all their faults.
    pub has_tokens: bool,
    login: RefCell<Login>,
    /// What every machine is started with.
    common: ClusterBuilder,
    faults_end: Cell<Duration>,
    counts: RefCell<Counts>,
}

pub struct Client<'a> {
    pub world: &'a World,
    pub env: Env,
    pub fs: FileSystem,
    pub tables: Connection,
}

pub fn file_system(env: &Env, address: String) -> FileSystem {
    DfsClient::start(env.clone(), address, howdah_dfs_client::Config::new(process_user())).file_system()
}

impl World {
    pub fn new(sim: &Sim, has_damage: bool, has_peers: bool, has_tokens: bool) -> Self {
        let mut rng = Rng::with_seed(sim.env().random());
        let [namenodes, masters] = if has_peers { [3, 2] } else { [1, 1] };
        let roles = repeat_n(Role::NameNode, namenodes).chain(repeat_n(Role::Master, masters)).chain([Role::Secondary]);
        let roles = roles.chain((0..DATANODES).map(Role::DataNode)).chain((0..REGIONSERVERS).map(Role::RegionServer));
        let machines: Vec<_> = roles.zip(1..).map(|(role, number)| Machine::new(role, sim.machine(number))).collect();

        let is_durable = rng.u8(..4) > 0;
        let mut one_of = |values: &[&'static str]| values[rng.usize(..values.len())];
        // Sizes so small that something always rolls, flushes or compacts, and times that let a run heal in minutes.
        let settings = [
            ("howdah.durability", if is_durable { "fsync" } else { "flush" }),
            ("dfs.blocksize", one_of(&["4k", "16k", "1m"])),
            ("dfs.namenode.fs-limits.min-block-size", "0"),
            ("dfs.blockreport.incremental.intervalMsec", one_of(&["0", "0", "300"])),
            ("dfs.namenode.heartbeat.recheck-interval", one_of(&["1s", "5m"])),
            ("dfs.namenode.reconstruction.pending.timeout-sec", "20s"),
            ("dfs.namenode.lease-hard-limit-sec", "60s"),
            ("dfs.namenode.checkpoint.period", "10s"),
            ("dfs.namenode.checkpoint.check.period", "10s"),
            ("howdah.namenode.election.timeout", one_of(&["500ms", "2s"])),
            ("howdah.namenode.log.memory", one_of(&["1k", "32m"])),
            ("dfs.datanode.scan.period.hours", if has_damage { "45s" } else { "504" }),
            ("hbase.hregion.memstore.flush.size", one_of(&["4k", "16k", "1m"])),
            ("howdah.wal.roll.size", one_of(&["3k", "20k", "1m"])),
            ("hbase.client.scanner.timeout.period", one_of(&["3s", "20s"])),
        ];
        let common = Cluster::builder().setting("howdah.scanner.grace", format!("{SCANNER_GRACE:?}"));
        let common = settings.into_iter().fold(common, |builder, (key, value)| builder.setting(key, value));
        let common = if has_tokens { common.secret_file(SECRET_FILE) } else { common.auth(Auth::None) };
        for machine in machines.iter().filter(|_| has_tokens) {
            machine.sim.env().disk().write_atomically(SECRET_FILE.as_ref(), SECRET).expect("no fault has struck yet");
        }
        log::info!("settings: {settings:?}, tokens: {has_tokens}");
        let (sim, (login, faults_end, counts)) = (sim.clone(), Default::default());
        Self { sim, machines, is_durable, has_damage, has_peers, has_tokens, login, common, faults_end, counts }
    }

    pub async fn keep_running(&self) {
        let [namenodes, masters] = [self.addresses(self.namenodes()), self.addresses(self.masters())];
        let peers_of = |role| {
            let alike = self.machines.iter().filter(|other| other.role == role);
            let has_peers = self.has_peers && matches!(role, Role::NameNode | Role::Master);
            let group = alike.filter(|_| has_peers).map(Machine::address).collect();
            Peers { namenodes: vec![namenodes.clone()], master: Some(masters.clone()), group, ..Peers::default() }
        };
        join_all(self.machines.iter().map(|it| it.keep_running(self, self.common.clone().peers(peers_of(it.role)))))
            .await;
    }

    pub fn namenodes(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.role == Role::NameNode)
    }

    pub fn masters(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.role == Role::Master)
    }

    /// With commas between them, in any order.
    pub fn addresses<'a>(&self, machines: impl Iterator<Item = &'a Machine>) -> String {
        let mut addresses = Vec::from_iter(machines.map(Machine::address));
        self.rng().shuffle(&mut addresses);
        addresses.join(",")
    }

    pub fn datanodes(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| matches!(machine.role, Role::DataNode(_)))
    }

    pub fn regionservers(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| matches!(machine.role, Role::RegionServer(_)))
    }

    /// Most share a machine with a RegionServer, so that they go on asking it when it is cut off from the rest.
    pub async fn clients(&self) -> Verdict<Vec<Client<'_>>> {
        let mut clients = Vec::new();
        for machine in &self.machines {
            let has_started = machine.serves_within(Duration::from_secs(60)).await;
            ensure!(has_started, "{machine} does not start: {}", machine.last_failure.borrow());
        }
        if self.has_tokens {
            let operator = self.sim.env().with_login(Login::default().minting(Secret::parse(SECRET)?));
            let fs = file_system(&operator, self.addresses(self.namenodes()));
            let request = IssueCredentials { user: process_user(), lifetime_millis: 86_400_000, are_own: None };
            self.login.replace(Login::default().showing(fs.client().call(request).await?.token));
            self.count("runs with tokens");
        }
        for sim in [&self.sim].into_iter().chain(self.regionservers().map(|machine| &machine.sim)) {
            clients.push(self.client_on(sim).await?);
        }
        Ok(clients)
    }

    pub fn client_env(&self, sim: &Sim) -> Env {
        sim.env().role("client").with_login(self.login.borrow().clone())
    }

    pub async fn client_on(&self, sim: &Sim) -> Verdict<Client<'_>> {
        let env = self.client_env(sim);
        let options = Options::new().rpc_timeout(Duration::from_secs(3)).operation_timeout(Duration::from_secs(20));
        let tables = howdah_table_client::connect_on(&env, &self.addresses(self.masters()), options).await?;
        Ok(Client { world: self, fs: file_system(&env, self.addresses(self.namenodes())), env, tables })
    }

    pub fn begin_faults(&self) {
        self.faults_end.set(self.sim.elapsed() + FAULT_PHASE);
    }

    /// Waits for up to `millis`, and says whether the time for faults goes on.
    pub async fn goes_on_within(&self, millis: u64) -> bool {
        self.pause_within(millis).await;
        self.sim.elapsed() < self.faults_end.get()
    }

    pub async fn pause_within(&self, millis: u64) {
        self.sim.env().sleep(Duration::from_millis(self.rng().u64(..=millis))).await;
    }

    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.sim.env().random())
    }

    pub fn count(&self, what: &'static str) {
        *self.counts.borrow_mut().entry(what).or_default() += 1;
    }

    /// Under faults any call may fail, and a change may then have been made or not.
    pub fn outcome<T>(&self, what: &'static str, result: Result<T, impl Display>) -> Option<T> {
        self.count(if result.is_ok() { what } else { "calls that failed" });
        result.inspect_err(|error| log::debug!("{what}: {error}")).ok()
    }

    pub fn into_counts(self) -> Counts {
        self.counts.into_inner()
    }
}
