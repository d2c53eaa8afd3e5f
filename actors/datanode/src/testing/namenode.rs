//! A NameNode that records its calls and answers as a test tells it to.

use std::net::SocketAddr;
use std::time::Duration;

use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::ipc::Router;
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Placement, Watched};
use prost::Message;

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Handshake,
    Register,
    Heartbeat { asks_lease: bool },
    Incremental(Vec<(u64, Status)>),
    Full { lease: u64, replicas: Vec<ReportedReplica> },
    Commit(CommitBlockSynchronization),
    Damaged(Vec<u64>),
}

#[derive(Default)]
pub struct Script {
    pub namespace: NamespaceInfo,
    /// Granted to a heartbeat that asks.
    pub lease: u64,
    pub state: HaState,
    /// For the next heartbeat.
    pub commands: Vec<Command>,
    /// Each heartbeat is told to register.
    pub forgetful: bool,
    /// It serves the call that Apache's does not, on which it asks for a heartbeat when it has commands.
    pub serves_await_commands: bool,
    /// Calls of this method are recorded and refused.
    pub failing: Option<&'static str>,
    /// Calls of this method are recorded, and answered only once this is cleared.
    pub holding: Option<&'static str>,
    calls: Vec<(Duration, Seen)>,
    heartbeat: Heartbeat,
}

#[derive(Clone)]
pub struct NameNode {
    pub address: SocketAddr,
    pub env: Env,
    sim: Sim,
    script: Watched<Script>,
}

impl NameNode {
    pub fn start(sim: &Sim) -> Self {
        Self::start_on(sim, 0)
    }

    pub fn start_on(sim: &Sim, port: u16) -> Self {
        let env = sim.env().role("namenode");
        let listener = env.listen(([127, 0, 0, 1], port).into()).unwrap();
        let script = Watched::new(Script { namespace: super::namespace("ours"), lease: 77, ..Script::default() });
        let this = Self { address: listener.address(), env, sim: sim.clone(), script };
        let router = this.route(Router::default(), |script, _: VersionRequest| {
            (Seen::Handshake, VersionReply { info: script.namespace.clone() })
        });
        let router = this.route(router, |_, RegisterDatanode { registration }| {
            (Seen::Register, RegisterDatanodeReply { registration })
        });
        let router = this.route(router, |script, heartbeat: Heartbeat| {
            let asks_lease = heartbeat.request_report_lease();
            let reply = HeartbeatReply {
                commands: script.commands.drain(..).chain(script.forgetful.then(Command::register)).collect(),
                ha_status: HaStatus { state: script.state.into(), transaction_id: 1 },
                report_lease: asks_lease.then_some(script.lease),
                is_small_cluster: None,
            };
            script.heartbeat = heartbeat;
            (Seen::Heartbeat { asks_lease }, reply)
        });
        let router = this.route(router, |_, report: BlockReceivedAndDeleted| {
            let changes = report.storages.iter().flat_map(|storage| &storage.changes);
            (Seen::Incremental(changes.map(|change| (change.block.id, change.status())).collect()), Empty {})
        });
        let router = this.route(router, |_, report: BlockReport| {
            let replicas = report.storages.iter().flat_map(|storage| storage.replicas().unwrap()).collect();
            (Seen::Full { lease: report.context.unwrap().lease(), replicas }, BlockReportReply::default())
        });
        let router = this.route(router, |_, commit| (Seen::Commit(commit), Empty {}));
        let router = this.route(router, |_, ReportBadReplicas { blocks }| {
            (Seen::Damaged(blocks.iter().map(|located| located.block.id).collect()), Empty {})
        });
        let summoner = this.clone();
        let router = router.route(move |_: Call<AwaitCommands>| summoner.clone().await_commands());
        router.serve(&this.env, listener, Placement::Home);
        this
    }

    pub fn script(&self, change: impl FnOnce(&mut Script)) {
        self.script.update(change);
    }

    pub fn latest_heartbeat(&self) -> Heartbeat {
        self.script.read(|script| script.heartbeat.clone())
    }

    /// Lets time pass, and returns the blocks that were called damaged since it was last asked.
    pub async fn damage_after(&self, wait: Duration) -> Vec<u64> {
        let calls = self.calls_after(wait).await.into_iter();
        calls.flat_map(|call| if let Seen::Damaged(ids) = call { ids } else { Vec::new() }).collect()
    }

    /// The calls since it was last asked, with their times.
    pub fn timed_calls(&self) -> Vec<(Duration, Seen)> {
        self.script.update(|script| std::mem::take(&mut script.calls))
    }

    /// Lets time pass, and returns the calls since it was last asked.
    pub async fn calls_after(&self, wait: Duration) -> Vec<Seen> {
        self.sim.env().sleep(wait).await;
        self.timed_calls().into_iter().map(|(_, call)| call).collect()
    }

    async fn await_commands(self) -> Result<Verdict, RemoteError> {
        if !self.script.read(|script| script.serves_await_commands) {
            return Err(RemoteError::new(howdah_protocol::ipc::NO_SUCH_PROTOCOL, "as scripted"));
        }
        let commands = self.script.wait_for(|script| script.commands.first().map(drop));
        Ok(self.env.timeout(Duration::from_secs(30), commands).await.is_ok().into())
    }

    fn route<R>(&self, router: Router, answer: fn(&mut Script, R) -> (Seen, R::Reply)) -> Router
    where
        R: Rpc<Reply: Message> + Message + Default,
    {
        let this = self.clone();
        router.route(move |call: Call<R>| {
            let reply = this.script.update(|script| {
                let (seen, reply) = answer(script, call.request);
                script.calls.push((this.sim.elapsed(), seen));
                reply
            });
            let script = this.script.clone();
            async move {
                let failing = script.wait_for(|it| (it.holding != Some(R::METHOD)).then_some(it.failing)).await;
                if failing == Some(R::METHOD) { Err(RemoteError::io("as scripted")) } else { Ok(reply) }
            }
        })
    }
}
