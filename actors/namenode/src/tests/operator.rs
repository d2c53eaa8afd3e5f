//! What `howdah admin` asks: open files, lost blocks, and decommissioning without an exclude file.

use futures::{StreamExt, stream};
use howdah_protocol::hdfs::datanode_info::Standing::{self, Decommissioning, InService};
use howdah_protocol::hdfs::list_open_files::Selection;
use howdah_runtime::ipc;
use howdah_runtime::wire::CallError;

use super::*;

const ADDRESS: &str = "127.0.0.1:8020";

fn with_port(settings: Settings, story: impl AsyncFnOnce(Rig)) {
    Sim::run(1, async |sim| story(checkpoints::serve_with(&sim, &[DIRECTORY], settings).await.unwrap()).await);
}

async fn restarted(rig: &Rig, settings: Settings) -> Rig {
    rig.env.kill().await;
    rig.sim.power_loss(DIRECTORY);
    checkpoints::serve_with(&rig.sim, &[DIRECTORY], settings.with("dfs.namenode.safemode.threshold-pct", 0))
        .await
        .unwrap()
}

async fn ask<R: Rpc<Reply: prost::Message + Default> + prost::Message>(rig: &Rig, request: R) -> Result<R::Reply> {
    ipc::Client::new(rig.sim.env(), ADDRESS, CLIENT_PROTOCOL, rig.user).call(request).await.map_err(|error| match error
    {
        CallError::Remote(refusal) => refusal,
        CallError::Io(error) => panic!("{error}"),
    })
}

async fn exclude(rig: &Rig, uuid: &str, excluded: bool) -> Result<Empty> {
    ask(rig, SetExcluded { datanode_uuid: uuid.into(), excluded, maintenance_millis: None }).await
}

async fn standings(rig: &Rig) -> Vec<Standing> {
    let report = rig.call(GetDatanodeReport { selection: get_datanode_report::Selection::All.into() }).await;
    report.unwrap().nodes.iter().map(DatanodeInfo::standing).collect()
}

async fn open_files(rig: &Rig, selection: Selection, path: &str, after: u64) -> Result<OpenFiles> {
    rig.call(ListOpenFiles { after, selections: vec![selection.into()], path: Some(path.into()) }).await
}

fn paths(page: &OpenFiles) -> Vec<&str> {
    page.files.iter().map(|file| &*file.path).collect()
}

#[test]
fn open_files_below_a_path_come_in_pages() {
    with_settings(Settings::default().with("dfs.ls.limit", 2), async |rig| {
        for path in ["/a/1", "/ab", "/a/b/2", "/a/3"] {
            rig.call(creation(path)).await.unwrap();
        }
        rig.touch("/a/closed").await.unwrap();
        let first = open_files(&rig, Selection::All, "/a", 0).await.unwrap();
        assert_eq!((paths(&first), first.has_more), (vec!["/a/1", "/a/b/2"], true));
        let second = open_files(&rig, Selection::All, "/a", first.files[1].id).await.unwrap();
        assert_eq!((paths(&second), second.has_more), (vec!["/a/3"], false));
        assert_eq!(open_files(&rig, Selection::All, "/none", 0).await.unwrap().files, []);
        assert_eq!(open_files(&rig, Selection::All, "/", u64::MAX).await.unwrap().files, []);
        assert_eq!(class_of(open_files(&rig.by("eve"), Selection::All, "/", 0).await), "AccessControl");
        assert!(rig.call(ListOpenFiles::default()).await.unwrap_err().message.contains("no kind"));
    });
}

#[test]
fn an_open_file_shows_its_lease_held_then_lapsed_then_in_recovery() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        rig.begin("/f").await;
        let lease = async || {
            let file = open_files(&rig, Selection::All, "/", 0).await.unwrap().files.remove(0);
            format!("{} {} {}", file.client, file.machine, file.has_lapsed())
        };
        assert_eq!(lease().await, "writer 127.0.0.1 false");
        rig.wait(61).await;
        assert_eq!(lease().await, "writer 127.0.0.1 true");
        rig.call(RecoverLease { path: "/f".into(), client: "other".into() }).await.unwrap();
        assert_eq!(lease().await, "HDFS_NameNode  false");
    });
}

#[test]
fn lost_blocks_are_found_beyond_slices_that_have_none() {
    with_port(Settings::default().with("dfs.ls.limit", 2), async |rig| {
        let nodes = rig.nodes(1).await;
        let lose = async |path| rig.report(&nodes[0], Status::Deleted, &rig.write(path, &nodes).await).await;
        for path in ["/a/1", "/b", "/a/2", "/a/3"] {
            lose(path).await;
        }
        let write = async |number| rig.write(&format!("/sound/{number}"), &nodes).await;
        stream::iter(0..8200).map(write).buffered(100).count().await;
        lose("/a/4").await;
        rig.begin("/a/open").await;
        let (mut request, mut pages) = (ListCorruptFileBlocks { path: "/a".into(), ..Default::default() }, Vec::new());
        for _ in 0..4 {
            let page = ask(&rig, request.clone()).await.unwrap().page;
            pages.push(page.files.join(" "));
            request.cookie = Some(page.cookie);
        }
        assert_eq!(pages, ["/a/1 /a/2", "/a/3", "/a/4", ""]);
        assert_eq!(class_of(ask(&rig.by("eve"), request.clone()).await), "AccessControl");
        request.cookie = Some("-1".into());
        assert!(ask(&rig, request).await.unwrap_err().message.contains("no cookie"));
    });
}

#[test]
fn a_decommissioning_outlasts_a_power_loss_until_it_is_undone() {
    with_port(Settings::default(), async |rig| {
        rig.nodes(2).await;
        rig.begin("/before").await;
        assert_eq!(class_of(exclude(&rig.by("eve"), "dn0", true).await), "AccessControl");
        assert!(exclude(&rig, "dn7", true).await.unwrap_err().message.contains("no DataNode has the UUID"));
        exclude(&rig, "dn0", true).await.unwrap();
        rig.begin("/after").await;
        assert_eq!(paths(&open_files(&rig, Selection::BlockingDecommission, "/", 0).await.unwrap()), ["/before"]);
        assert!(exclude(&rig, "dn1", true).await.unwrap_err().message.contains("no other live DataNode"));

        let rig = restarted(&rig, rig.settings.clone()).await;
        rig.nodes(2).await;
        assert_eq!(standings(&rig).await, [Decommissioning, InService]);
        exclude(&rig, "dn0", false).await.unwrap();
        let rig = rig.after_power_loss().await;
        rig.nodes(2).await;
        assert_eq!(standings(&rig).await, [InService, InService]);
    });
}

#[test]
fn a_list_of_an_earlier_version_is_taken_into_the_journal_and_its_images() {
    Sim::run(1, async |sim| {
        let (disk, list) = (sim.env().disk(), "/name/decommissioned".as_ref());
        checkpoints::serve(&sim).await.env.kill().await;
        disk.write_atomically(list, b"# named\ndn1\n").unwrap();
        let rig = checkpoints::serve(&sim).await;
        checkpoints::save(&rig).await;
        rig.env.kill().await;
        assert_eq!(disk.size(list).unwrap_err().kind(), std::io::ErrorKind::NotFound);

        disk.remove_dir_all(DIRECTORY.as_ref()).unwrap();
        let rig = checkpoints::serve(&sim).await;
        rig.nodes(2).await;
        assert_eq!(standings(&rig).await, [InService, Decommissioning]);
    });
}

#[test]
fn the_operators_own_exclude_file_is_obeyed_and_never_written() {
    with_namenode(async |rig| {
        let put = |text: &str| rig.sim.env().disk().write_atomically("/excluded".as_ref(), text.as_bytes()).unwrap();
        put("127.0.0.1:9000");
        let settings = rig.settings.clone().with("dfs.hosts.exclude", "/excluded");
        let rig = restarted(&rig, settings).await;
        rig.nodes(3).await;
        assert!(exclude(&rig, "dn0", false).await.unwrap_err().message.contains("dfs.hosts.exclude"));
        put("a,b");
        assert!(exclude(&rig, "dn1", true).await.unwrap_err().message.starts_with("/excluded: line 1"));
        put("DN2");
        rig.call(RefreshNodes {}).await.unwrap();
        assert_eq!(standings(&rig).await, [InService, InService, Decommissioning]);
    });
}

#[test]
fn anyone_may_ask_for_the_cause_of_safe_mode() {
    with_namenode(async |rig| {
        assert_eq!(rig.by("eve").call(GetSafeModeCause {}).await.unwrap().text, None);
        rig.call(SetSafeMode { action: set_safe_mode::Action::Enter.into() }).await.unwrap();
        assert!(rig.by("eve").call(GetSafeModeCause {}).await.unwrap().text().contains("as an operator asked"));
    });
}
