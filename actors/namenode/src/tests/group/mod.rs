//! Three NameNodes, each on a simulated machine of its own, through their ports.

mod members;

use std::cell::RefCell;
use std::io;
use std::path::Path;

use futures::future::{join_all, try_join_all};
use howdah_protocol::group::presence::State;
use howdah_protocol::group::*;
use howdah_runtime::sim::Cut;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Task, ipc};
use prost::Message;
use tokio::join;

use super::*;
use crate::Handle;

const ALL: [usize; 3] = [0, 1, 2];

#[derive(Clone)]
struct Trio {
    /// The clients' machine.
    sim: Sim,
    /// The fourth is a spare.
    machines: Vec<Sim>,
    running: RefCell<Vec<Env>>,
    settings: Settings,
    port: u16,
}

fn with_trio(settings: Settings, story: impl AsyncFnOnce(&Trio)) {
    Sim::run(1, async |sim| {
        let trio = Trio::new(sim, settings);
        trio.start_all().await;
        story(&trio).await;
        assert_eq!(trio.sim.env().failure(), None);
    });
}

fn mkdirs(path: &str) -> Mkdirs {
    Mkdirs { path: path.into(), permission: Permission { bits: 0o755 }, create_parent: true, ..Mkdirs::default() }
}

fn refusal<T: std::fmt::Debug>(outcome: std::result::Result<T, CallError>) -> RemoteError {
    match outcome {
        Err(CallError::Remote(refusal)) => refusal,
        other => panic!("{other:?} is no refusal"),
    }
}

fn others(member: usize) -> [usize; 2] {
    [(member + 1) % 3, (member + 2) % 3]
}

impl Trio {
    fn new(sim: Sim, mut settings: Settings) -> Self {
        settings.set_default("dfs.namenode.safemode.threshold-pct", 0);
        let machines: Vec<_> = (1..=4).map(|number| sim.machine(number)).collect();
        let running = RefCell::new(machines.iter().map(|machine| machine.env().role("namenode")).collect());
        Self { sim, machines, running, settings, port: 8020 }
    }

    fn address(&self, member: usize) -> String {
        format!("{}:{}", self.machines[member].ip(), self.port)
    }

    fn launch(&self, member: usize, peers: &[usize], settings: &Settings) -> Task<io::Result<Handle>> {
        let env = self.machines[member].env().role("namenode");
        let config = Config::from_settings(settings, DIRECTORY.into(), SUPERUSER).unwrap();
        let config = config.among(peers.iter().map(|peer| self.address(*peer)).collect(), self.address(member));
        let listener = env.listen(self.address(member).parse().unwrap()).unwrap();
        self.running.borrow_mut()[member] = env.clone();
        env.spawn(crate::start(env.clone(), config, listener))
    }

    async fn start(&self, member: usize) -> io::Result<Handle> {
        self.launch(member, &ALL, &self.settings).await?
    }

    async fn start_all(&self) {
        try_join_all(ALL.map(|member| self.start(member))).await.unwrap();
    }

    async fn kill(&self, member: usize) {
        let env = self.running.borrow()[member].clone();
        env.kill().await;
        self.machines[member].power_loss(DIRECTORY);
    }

    fn wipe(&self, member: usize) {
        self.machines[member].env().disk().remove_dir_all(Path::new(DIRECTORY)).unwrap();
    }

    /// From the other NameNodes, and not from clients.
    fn cut_off(&self, member: usize) -> Vec<Cut> {
        let (own, others) = (&self.machines[member], others(member).map(|other| &self.machines[other]));
        others.into_iter().flat_map(|other| [own.link_to(other).cut(), other.link_to(own).cut()]).collect()
    }

    fn client(&self, members: &[usize]) -> ipc::Client {
        let addresses = Vec::from_iter(members.iter().map(|member| self.address(*member)));
        ipc::Client::new(self.sim.env(), addresses.join(","), CLIENT_PROTOCOL, SUPERUSER)
    }

    async fn call<R>(&self, member: usize, request: R) -> std::result::Result<R::Reply, CallError>
    where
        R: Rpc<Reply: Message + Default> + Message,
    {
        self.client(&[member]).call(request).await
    }

    async fn names(&self, member: usize) -> Vec<String> {
        let listing =
            self.call(member, GetListing { path: "/".into(), ..GetListing::default() }).await.unwrap().listing;
        listing.unwrap().entries.iter().map(|entry| String::from_utf8_lossy(&entry.name).into()).collect()
    }

    async fn leader(&self) -> usize {
        loop {
            for member in 0..self.machines.len() {
                if self.call(member, Probe {}).await.is_ok_and(|presence| presence.state() == State::Leader) {
                    return member;
                }
            }
            self.pass(SECOND / 10).await;
        }
    }

    /// What the member's own namespace has.
    async fn names_as_leader(&self, member: usize) -> Vec<String> {
        self.call(member, TransferLeadership { address: Some(self.address(member)) }).await.unwrap();
        assert_eq!(self.leader().await, member);
        self.names(member).await
    }

    async fn voters(&self, member: usize) -> Vec<String> {
        let members = self.call(member, GetMembers {}).await.unwrap().members;
        members.into_iter().filter(|it| it.is_voter && it.presence.is_some()).map(|it| it.address).collect()
    }

    async fn pass(&self, time: Duration) {
        self.sim.env().sleep(time).await;
    }
}

#[test]
fn one_seed_gives_one_trace_through_elections_and_a_new_member() {
    let run = |seed| {
        Sim::run(seed, async |sim| {
            sim.begin_trace();
            let trio = Trio::new(sim, Settings::default());
            trio.start_all().await;
            for round in 0..3 {
                let leader = trio.leader().await;
                trio.kill(leader).await;
                trio.client(&ALL).call(mkdirs(&format!("/{round}"))).await.unwrap();
                (round == 1).then(|| trio.wipe(leader));
                trio.start(leader).await.unwrap();
            }
            trio.sim.trace()
        })
    };
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn any_address_serves_and_holds_a_call_through_an_election() {
    with_trio(Settings::default(), async |trio| {
        for member in ALL {
            trio.call(member, mkdirs(&format!("/{member}"))).await.unwrap();
        }
        let (leader, killed) = (trio.leader().await, trio.sim.elapsed());
        trio.kill(leader).await;
        assert_eq!(join_all(others(leader).map(|member| trio.names(member))).await, [["0", "1", "2"]; 2]);
        assert!(trio.sim.elapsed() - killed < 2 * SECOND);
    });
}

#[test]
fn a_rename_runs_once_wherever_its_leader_dies() {
    for seed in 0..12 {
        Sim::run(seed, async |sim| {
            let trio = Trio::new(sim, Settings::default());
            trio.start_all().await;
            trio.call(0, mkdirs("/a")).await.unwrap();
            let leader = trio.leader().await;
            // Through a follower, and straight to the leader by a client that then fails over.
            let client = trio.client(&[leader, others(leader)[0]][seed as usize % 2..]);
            client.call(Msync {}).await.unwrap();
            let killing = async {
                trio.pass(Duration::from_millis(seed / 2)).await;
                trio.kill(leader).await;
            };
            let (renamed, ()) =
                join!(biased; client.call(Rename { source: "/a".into(), target: "/b".into() }), killing);
            assert!(renamed.unwrap().result);
            assert_eq!(trio.names(others(leader)[1]).await, ["b"]);
        });
    }
}

#[test]
fn a_leader_that_is_cut_off_shows_and_acknowledges_nothing_and_then_takes_its_edits_back() {
    with_trio(Settings::default(), async |trio| {
        let (old, cut) = (trio.leader().await, trio.cut_off(trio.leader().await));
        let elsewhere = async { trio.client(&others(old)).call(mkdirs("/kept")).await.unwrap() };
        let reading = trio.call(old, GetFileInfo { path: "/undone".into() });
        let (change, read, _) = join!(biased; trio.call(old, mkdirs("/undone")), reading, elsewhere);
        for error in [change.unwrap_err(), read.unwrap_err()] {
            assert!(error.to_string().ends_with("the server closed the connection"), "{error}");
        }
        assert!(refusal(trio.call(old, GetFileInfo { path: "/kept".into() }).await).is(exception::STANDBY));

        drop(cut);
        trio.pass(10 * SECOND).await;
        assert_eq!(trio.names_as_leader(old).await, ["kept"]);
        join_all(ALL.map(|member| trio.kill(member))).await;
        trio.start_all().await;
        assert_eq!(trio.names_as_leader(old).await, ["kept"]);
    });
}

#[test]
fn a_member_that_is_far_behind_fetches_the_leaders_files() {
    with_trio(Settings::default().with("howdah.namenode.log.memory", "1k"), async |trio| {
        let (leader, late) = (trio.leader().await, others(trio.leader().await)[0]);
        trio.kill(late).await;
        let client = trio.client(&[leader]);
        for round in 0..3 {
            for number in 0..200 {
                client.call(mkdirs(&format!("/{round}/{number}"))).await.unwrap();
            }
            if round == 1 {
                client.call(SaveNamespace::default()).await.unwrap();
            }
        }
        trio.start(late).await.unwrap();
        assert!(trio.call(late, GetCheckpointId {}).await.unwrap().id > 600);
        trio.kill(late).await;
        trio.start(late).await.unwrap();
        assert_eq!(trio.names_as_leader(late).await, ["0", "1", "2"]);
    });
}

#[test]
fn a_copy_of_a_call_that_was_held_up_does_nothing_even_if_the_call_itself_did_nothing() {
    with_trio(Settings::default(), async |trio| {
        let (leader, holder) = (trio.leader().await, others(trio.leader().await)[0]);
        trio.call(leader, mkdirs("/a")).await.unwrap();
        let (client, cut) = (trio.client(&[holder, leader]), trio.cut_off(holder));
        let removal = |recursive| Delete { path: "/b".into(), recursive };
        trio.call(leader, mkdirs("/b/c")).await.unwrap();
        let (made, refused) = join!(biased; client.call(mkdirs("/a")), client.call(removal(false)));
        assert!(made.unwrap().result && refusal(refused).class.ends_with("PathIsNotEmptyDirectoryException"));
        for path in ["/a", "/b/c"] {
            trio.call(leader, Delete { path: path.into(), recursive: false }).await.unwrap();
        }
        drop(cut);
        trio.pass(10 * SECOND).await;
        assert_eq!(trio.names(leader).await, ["b"]);
    });
}

#[test]
fn a_call_that_its_client_has_given_up_on_does_not_overtake_a_later_one() {
    with_trio(Settings::default(), async |trio| {
        let (client, [slow, fast]) = (trio.client(&others(0)), others(0).map(|member| &trio.machines[member]));
        try_join_all([(); 2].map(|()| client.call(Msync {}))).await.unwrap();
        let (held, other) = (trio.sim.link_to(slow).cut(), trio.sim.link_to(fast).cut());
        assert!(client.call(mkdirs("/a")).await.unwrap_err().to_string().contains("no answer within"));
        trio.sim.link_to(fast).reset();
        drop(other);
        trio.pass(SECOND).await;
        client.call(Delete { path: "/a".into(), recursive: false }).await.unwrap();
        drop(held);
        trio.pass(SECOND).await;
        assert_eq!(trio.names(0).await, [""; 0]);
    });
}

#[test]
fn a_held_copy_of_a_call_that_safe_mode_refused_does_not_overtake_a_later_call() {
    with_trio(Settings::default(), async |trio| {
        let (leader, holder) = (trio.leader().await, others(trio.leader().await)[0]);
        let safe_mode = |action: set_safe_mode::Action| trio.call(leader, SetSafeMode { action: action.into() });
        safe_mode(set_safe_mode::Action::Enter).await.unwrap();
        let (client, cut) = (trio.client(&[holder, leader]), trio.cut_off(holder));
        assert!(refusal(client.call(mkdirs("/refused")).await).is(exception::SAFE_MODE));
        safe_mode(set_safe_mode::Action::Leave).await.unwrap();
        client.call(mkdirs("/later")).await.unwrap();
        drop(cut);
        trio.pass(10 * SECOND).await;
        assert_eq!(trio.names(leader).await, ["later"]);
    });
}

#[test]
fn a_deposed_leaders_snapshot_is_answered_with_the_newer_vote() {
    with_trio(Settings::default(), async |trio| {
        let (old, term) = (trio.leader().await, trio.call(0, GetMembers {}).await.unwrap().term);
        trio.call(old, TransitionToStandby {}).await.unwrap();
        let member = others(old)[0];
        let to = trio.call(member, Probe {}).await.unwrap().identity.unwrap();
        let vote = Vote { term, candidate: 1, is_committed: true };
        let offer = InstallSnapshot { to, vote, leader: trio.address(old), least: 1 };
        assert!(trio.call(member, offer).await.unwrap().term > term);
    });
}

#[test]
fn a_deposed_leader_that_cannot_read_its_journal_again_stops() {
    Sim::run(1, async |sim| {
        let trio = Trio::new(sim, Settings::default());
        trio.start_all().await;
        let old = trio.leader().await;
        let cut = trio.cut_off(old);
        assert!(trio.call(old, mkdirs("/undone")).await.unwrap_err().to_string().ends_with("closed the connection"));
        let image = trio.machines[old].env().disk().list("/name/current".as_ref()).unwrap().pop().unwrap();
        super::checkpoints::flip_a_bit(&trio.machines[old], &format!("/name/current/{}", image.name), 50);
        drop(cut);
        trio.pass(10 * SECOND).await;
        let failure = trio.running.borrow()[old].failure().unwrap();
        assert!(failure.contains(&image.name), "{failure}");
    });
}

#[test]
fn a_hand_over_holds_no_call_for_long_and_only_the_superuser_orders_one() {
    with_trio(Settings::default(), async |trio| {
        let leader = trio.leader().await;
        let stranger = ipc::Client::new(trio.sim.env(), trio.address(leader), GROUP_PROTOCOL, "ada");
        assert!(refusal(stranger.call(TransitionToStandby {}).await).is(exception::ACCESS_CONTROL));
        let (client, mut longest) = (trio.client(&[leader]), Duration::ZERO);
        let work = async {
            for number in 0..50 {
                let began = trio.sim.elapsed();
                client.call(mkdirs(&format!("/{number}"))).await.unwrap();
                longest = longest.max(trio.sim.elapsed() - began);
            }
        };
        join!(biased; work, trio.call(leader, TransitionToStandby {})).1.unwrap();
        assert_eq!(trio.call(leader, GetServiceStatus {}).await.unwrap().state(), service_status::State::Standby);
        assert!(longest < SECOND / 10, "{longest:?}");
    });
}

#[test]
fn a_standby_keeps_its_block_map_and_as_the_leader_deletes_nothing_until_the_node_registers_again() {
    with_trio(Settings::default(), async |trio| {
        let (leader, info) = (trio.leader().await, trio.call(0, VersionRequest {}).await.unwrap().info);
        let id = DatanodeId { ip: "127.0.0.1".into(), uuid: "dn".into(), transfer_port: 9000, ..DatanodeId::default() };
        let registration = Registration { id, storage: info.storage, ..Registration::default() };
        let usage = StorageUsage { storage_id: "s".into(), remaining: Some(1 << 30), ..Default::default() };
        let heartbeat = Heartbeat { registration: registration.clone(), storages: vec![usage], ..Default::default() };
        let register = RegisterDatanode { registration: registration.clone() };
        let datanode = ALL.map(|member| trio.client(&[member]).with_timeout(5 * SECOND));
        for link in &datanode {
            link.call(register.clone()).await.unwrap();
            link.call(heartbeat.clone()).await.unwrap();
            let wants_heartbeat = link.call(AwaitCommands { datanode_uuid: "dn".into() }).await.unwrap().result;
            assert!(wants_heartbeat, "a follower too must know at a takeover which nodes are silent");
        }
        for path in ["/kept", "/deleted"] {
            trio.call(0, creation(path)).await.unwrap();
            let addition = AddBlock { path: path.into(), client: WRITER.into(), ..AddBlock::default() };
            let block = sized(&trio.call(0, addition).await.unwrap().block.block, 100);
            let changes = vec![BlockChange { block: block.block(), status: Status::Received.into() }];
            let storages = vec![StorageChanges { storage_id: "s".into(), changes, storage: None }];
            let report =
                BlockReceivedAndDeleted { registration: registration.clone(), pool: info.pool.clone(), storages };
            try_join_all(datanode.iter().map(|link| link.call(report.clone()))).await.unwrap();
            let completion = Complete { path: path.into(), client: WRITER.into(), last: Some(block), file_id: None };
            assert!(trio.call(0, completion).await.unwrap().result);
        }
        trio.call(0, Delete { path: "/deleted".into(), recursive: false }).await.unwrap();
        let standby = others(leader)[0];
        let reply = datanode[standby].call(heartbeat.clone()).await.unwrap();
        assert_eq!((reply.ha_status.state(), reply.commands), (HaState::Standby, vec![]));

        // The deposed leader still has the order, and must not give it.
        let cut = trio.cut_off(leader);
        let orders = datanode[leader].call(heartbeat.clone()).await;
        assert!(orders.unwrap_err().to_string().ends_with("no answer within 5s"));
        let located = trio.call(standby, GetBlockLocations { path: "/kept".into(), offset: 0, length: 100 }).await;
        assert_eq!(nodes_of(&located.unwrap().locations.unwrap().blocks[0]), ["dn"]);
        let reply = datanode[trio.leader().await].call(heartbeat).await.unwrap();
        assert_eq!((reply.ha_status.state(), reply.commands), (HaState::Active, vec![Command::register()]));
        drop(cut);
    });
}
