//! One process for each role, and the faults that strike them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::Outcome;
use crate::network::Network;

const ROLES: [&str; 13] = [
    "namenode",
    "namenode",
    "namenode",
    "master",
    "master",
    "secondary",
    "datanode",
    "datanode",
    "datanode",
    "datanode",
    "regionserver",
    "regionserver",
    "regionserver",
];
pub const COUNT: usize = ROLES.len();
/// Small, so that faults meet rolls, flushes, compactions, splits and checkpoints.
const SETTINGS: [&str; 8] = [
    "dfs.blocksize=1m",
    "dfs.namenode.checkpoint.period=30s",
    "dfs.namenode.checkpoint.check.period=10s",
    "dfs.namenode.heartbeat.recheck-interval=1s",
    "hbase.hregion.memstore.flush.size=512k",
    "hbase.hregion.max.filesize=16m",
    "howdah.wal.roll.size=1m",
    "howdah.scanner.grace=2m",
];
const FAULTS_AT_ONCE: usize = 3;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Stop,
    Pause,
    Partition,
}

struct Server {
    command: Command,
    log: PathBuf,
    process: Option<Child>,
    fault: Option<(Fault, Instant)>,
}

pub struct Servers {
    /// Each as `host:port`, with commas between.
    pub namenode: String,
    pub master: String,
    servers: Vec<Server>,
    network: Option<Network>,
    struck: BTreeMap<Fault, u32>,
    own_stops: u32,
}

impl Server {
    fn signal(&self, signal: Signal) -> Outcome {
        Ok(self.process.iter().try_for_each(|process| kill_process(Pid::from_child(process), signal))?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.iter_mut().for_each(|process| drop(process.kill().and_then(|()| process.wait())));
    }
}

impl Servers {
    pub fn start(binary: &Path, home: &Path, network: Option<Network>) -> Outcome<Self> {
        let ip = |number| network.as_ref().map_or("127.0.0.1".into(), |_| Network::address(number));
        let free: Vec<_> = ROLES.iter().map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<_, _>>()?;
        let ports: Vec<_> = free.iter().map(|it| it.local_addr().map(|it| it.port())).collect::<Result<_, _>>()?;
        let address = |number: usize| format!("{}:{}", ip(number), ports[number]);
        let [namenode, master] = ["namenode", "master"]
            .map(|role| Vec::from_iter((0..COUNT).filter(|number| ROLES[*number] == role).map(address)).join(","));
        let mut servers = Vec::new();
        for (number, role) in ROLES.into_iter().enumerate() {
            let mut command = network.as_ref().map_or_else(|| Command::new(binary), |it| it.command(number, binary));
            let data = home.join(format!("{role}-{number}"));
            command.arg(role).arg("--data").arg(&data).args(["--free-ports", "--listen", &ip(number)]);
            command.args(["--auth", "none"]);
            command.args(SETTINGS.map(|setting| format!("-D{setting}")));
            match role {
                "namenode" => {
                    command.args(["--peers", &namenode, &format!("-Ddfs.namenode.rpc-address={}", address(number))])
                }
                "master" => {
                    let own = format!("-Dhbase.master.port={}", ports[number]);
                    command.args(["--namenode", &namenode, "--peers", &master, &own])
                }
                "regionserver" => command.args(["--namenode", &namenode, "--master", &master]),
                _ => command.args(["--namenode", &namenode]),
            };
            let log = data.with_extension("log");
            command.stdout(Stdio::null()).stderr(File::create(&log)?);
            servers.push(Server { command, log, process: None, fault: None });
        }
        Ok(Self { namenode, master, servers, network, struck: BTreeMap::new(), own_stops: 0 })
    }

    /// Ends the faults that are due, starts the roles that are down without one, and lets a moment pass.
    pub fn tick(&mut self) -> Outcome {
        for (number, server) in self.servers.iter_mut().enumerate() {
            if server.process.as_mut().map(Child::try_wait).transpose()?.flatten().is_some() {
                server.process = None;
                self.own_stops += u32::from(!matches!(server.fault, Some((Fault::Kill | Fault::Stop, _))));
            }
            match (server.fault.take_if(|(_, until)| *until <= Instant::now()), &self.network) {
                (Some((Fault::Pause, _)), _) => server.signal(Signal::CONT)?,
                (Some((Fault::Partition, _)), Some(network)) => network.heal(number)?,
                (Some(_), _) => drop(server.process.take().map(|mut it| it.kill().and_then(|()| it.wait()))),
                (None, _) => {}
            }
            if server.process.is_none() && server.fault.is_none() {
                server.process = Some(server.command.spawn()?);
            }
        }
        std::thread::sleep(TICK);
        Ok(())
    }

    /// Returns when no fault is in force any more.
    pub fn inject_faults_while(&mut self, seed: u64, goes_on: impl Fn() -> bool) -> Outcome {
        let (mut rng, faults) = (fastrand::Rng::with_seed(seed), [Fault::Kill, Fault::Stop, Fault::Pause]);
        let faults =
            [&faults[..], &[Fault::Kill], &self.network.iter().flat_map(|_| [Fault::Partition; 3]).collect::<Vec<_>>()]
                .concat();
        while goes_on() {
            self.tick()?;
            let in_force = self.servers.iter().filter(|server| server.fault.is_some()).count();
            let (number, fault) = (rng.usize(..COUNT), faults[rng.usize(..faults.len())]);
            let (server, longest) = (&mut self.servers[number], [500, 4000, 20_000][rng.usize(..3)]);
            if rng.u8(..20) > 0 || in_force >= FAULTS_AT_ONCE || server.fault.is_some() {
                continue;
            }
            match fault {
                Fault::Kill => server.signal(Signal::KILL)?,
                Fault::Stop => server.signal(Signal::TERM)?,
                Fault::Pause => server.signal(Signal::STOP)?,
                Fault::Partition => {
                    let is_whole = rng.bool();
                    let others = (0..=COUNT).filter(|other| *other != number && (is_whole || rng.bool()));
                    self.network.as_ref().map(|network| network.cut(number, others)).transpose()?;
                }
            }
            server.fault = Some((fault, Instant::now() + Duration::from_millis(rng.u64(..longest))));
            *self.struck.entry(fault).or_default() += 1;
        }
        self.servers.iter_mut().flat_map(|server| &mut server.fault).for_each(|(_, until)| *until = Instant::now());
        self.tick()
    }

    /// Fails if a role has panicked.
    pub fn summary(&self) -> Outcome<String> {
        let (mut last_words, Self { struck, own_stops, .. }) = (BTreeSet::new(), self);
        for Server { log, .. } in &self.servers {
            let text = std::fs::read_to_string(log)?;
            if let Some(line) = text.lines().find(|line| line.contains("panicked")) {
                return Err(format!("{}: {line}", log.display()).into());
            }
            last_words.extend(text.lines().filter_map(|line| Some(format!("\n  {}", line.strip_prefix("howdah: ")?))));
        }
        let causes = String::from_iter(last_words);
        Ok(format!("faults: {struck:?}; roles that stopped by themselves, and were started again: {own_stops}{causes}"))
    }
}
