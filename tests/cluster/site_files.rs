//! Site files as people write them for Hadoop and HBase.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use futures::executor::block_on;
use howdah::fs::FileSystem;
use howdah::table::TableDescriptor;
use howdah::{Auth, Cluster};
use rustix::process::Signal;

use crate::up::{Up, connect, ready};

const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");

fn properties(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(key, value)| format!("<property><name>{key}</name><value>{value}</value></property>")).collect()
}

fn save(home: &Path, part: &str, body: &str) {
    let xml = format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>");
    std::fs::write(home.join(format!("{part}-site.xml")), xml).unwrap();
}

/// The command with the site files of `home`.
fn howdah(home: &Path, words: &str) -> Command {
    let mut command = Command::new(HOWDAH);
    command.args(["--conf", "."]).args(words.split(' ')).current_dir(home).env("TMPDIR", home);
    command.env_remove("HOWDAH_HDFS").env_remove("HOWDAH_HBASE");
    command
}

/// The output, or the complaint.
fn outcome(command: &mut Command) -> Result<String, String> {
    let done = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if done.status.success() { Ok(text(done.stdout)) } else { Err(text(done.stderr)) }
}

/// A cluster whose only file and only table have this name.
fn cluster_called(name: &str) -> Cluster {
    let cluster = Cluster::builder().start_blocking().unwrap();
    block_on(cluster.fs().write("/name", name.to_owned())).unwrap();
    block_on(cluster.tables().unwrap().admin().create_table(&TableDescriptor::new(name).with_family("f"))).unwrap();
    cluster
}

#[test]
fn a_tutorials_files_start_the_cluster_that_they_describe() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let include = "<xi:include href='paths-site.xml'/><xi:include href='absent.xml'><xi:fallback/></xi:include>";
    save(home, "core", include);
    save(home, "paths", &properties(&[("hadoop.tmp.dir", "${user.dir}/scratch")]));
    let hdfs = [
        ("dfs.permissions", "FALSE"),
        ("dfs.block.size", "0x200000"),
        ("dfs.data.dir", "[disk] file://localhost${hadoop.tmp.dir}/blocks"),
        ("dfs.safemode.threshold.pct", "0.999f"),
        ("dfs.blocksize", ""),
    ];
    save(home, "hdfs", &properties(&hdfs));
    let hbase = [
        ("hbase.hstore.compaction.ratio", "1.2F"),
        ("hbase.server.keyvalue.maxsize", "-1"),
        ("hbase.balancer.period", "0"),
        ("dfs.blocksize", "4m"),
    ];
    save(home, "hbase", &properties(&hbase));
    let up = Up::spawn(home, &["up", "--conf", "."]).greeted();
    let stranger = block_on(FileSystem::builder(ready(home)["hdfs"].as_str().unwrap()).user("ada").connect()).unwrap();
    block_on(stranger.write("/file", "x")).unwrap();
    assert_eq!(block_on(stranger.status("/file")).unwrap().block_size, 2 << 20);
    let tables = format!("table --hbase {}", ready(home)["hbase"].as_str().unwrap());
    for words in ["create t f", "put t r f:q v", "flush t"] {
        outcome(&mut howdah(home, &format!("{tables} {words}"))).unwrap();
    }
    let find = format!("fs --fs {} find /hbase/data -name .manifest*", ready(home)["hdfs"].as_str().unwrap());
    let manifest = outcome(&mut howdah(home, &find)).unwrap().lines().next().unwrap().to_owned();
    assert_eq!(block_on(stranger.status(&manifest)).unwrap().block_size, 4 << 20);
    assert!(home.join("scratch/blocks/datanode-0/current").is_dir() && home.join("howdah-data/namenode").is_dir());
    let (code, log) = up.end(Signal::TERM);
    assert!(code == Some(0) && !log.contains("no effect"), "{log}");
}

#[test]
fn the_namenode_takes_the_port_of_the_default_file_system_and_only_the_address_of_its_flag() {
    let home = tempfile::tempdir().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    save(home.path(), "core", &properties(&[("fs.default.name", &format!("0.0.0.0:{}", address.port()))]));
    for start in ["up", "namenode", "namenode --free-ports"] {
        let complaint = outcome(&mut howdah(home.path(), start)).unwrap_err();
        assert!(complaint.contains(&format!("cannot listen for hdfs on {address}")), "{start}: {complaint}");
    }
    outcome(&mut howdah(home.path(), "exec --regionservers 0 true")).unwrap();
}

#[test]
fn a_setting_does_not_lead_a_cluster_away_from_its_data() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let start = |flags: &[&str]| Up::spawn(home, &[&["up", "--regionservers", "0"], flags].concat()).greeted();
    let up = start(&[]);
    block_on(connect(home).write("/file", "kept")).unwrap();
    up.end(Signal::TERM);
    for (key, role) in [("dfs.name.dir", "namenode"), ("dfs.data.dir", "datanode-0")] {
        let (code, log) = start(&["-D", &format!("{key}=file://{}/other", home.display())]).end(Signal::CONT);
        assert!(code == Some(1) && log.contains(&format!("howdah-data/{role} holds the data of {role}")), "{log}");
    }
    assert!(!home.join("other").exists());
    let _up = start(&["-D", &format!("dfs.name.dir={0}/howdah-data,{0}/other", home.display())]);
    assert_eq!(block_on(connect(home).read("/file")).unwrap(), "kept");
}

#[test]
fn a_command_goes_to_the_file_system_that_hadoops_would_or_to_none() {
    let (home, ours, other) = (tempfile::tempdir().unwrap(), cluster_called("ours"), cluster_called("other"));
    let (home, ours, other) = (home.path(), &*ours.endpoints().hdfs, &*other.endpoints().hdfs);
    let [our_address, other_address] = [ours, other].map(|url| url.strip_prefix("hdfs://").unwrap());
    let wrong = properties(&[("fs.defaultFS", other)]);
    save(home, "hbase", &wrong);
    save(home, "more", &properties(&[("fs.defaultFS", ours)]));
    for core in [
        properties(&[("fs.default.name", ours)]),
        properties(&[("fs.defaultFS", other), ("fs.default.name", our_address)]),
        properties(&[("fs.defaultFS", &format!("{ours}/user")), ("fs.defaultFS", "")]),
        format!("<property name='fs.default.name' value='{ours}' final='true'/>{wrong}"),
        format!("<xi:include href='more-site.xml'><xi:fallback>{wrong}</xi:fallback></xi:include>"),
        "<xi:include href='no.xml'><xi:fallback><xi:include href='more-site.xml'/></xi:fallback></xi:include>".into(),
    ] {
        save(home, "core", &core);
        assert_eq!(outcome(&mut howdah(home, "fs cat /name")).as_deref(), Ok("ours"), "{core}");
    }
    assert_eq!(outcome(&mut howdah(home, &format!("fs -D fs.default.name={other} cat /name"))).as_deref(), Ok("other"));
    let complaint = outcome(howdah(home, "fs cat /name").env("HOWDAH_HDFS", other)).unwrap_err();
    assert!(complaint.contains("choose with --fs"), "{complaint}");

    let pair = [
        ("fs.defaultFS", "hdfs://pair"),
        ("dfs.ha.namenodes.pair", "a,b"),
        ("dfs.namenode.rpc-address.pair.a", our_address),
        ("dfs.namenode.rpc-address.pair.b", other_address),
    ];
    save(home, "core", &properties(&pair));
    assert!(outcome(&mut howdah(home, "fs cat /name")).is_ok());
    let complaint = outcome(&mut howdah(home, "namenode --free-ports")).unwrap_err();
    assert!(complaint.contains(&format!("give --peers {our_address},{other_address}")), "{complaint}");
}

#[test]
fn a_command_finds_the_tables_through_zookeeper_as_hbases_would() {
    let (home, ours, other) = (tempfile::tempdir().unwrap(), cluster_called("ours"), cluster_called("other"));
    let (home, other) = (home.path(), other.endpoints().hbase.unwrap().to_string());
    let port = ours.endpoints().zookeeper.unwrap().port().to_string();
    let quorum = [("hbase.zookeeper.quorum", "127.0.0.1"), ("hbase.zookeeper.property.clientPort", &port)];
    save(home, "hbase", &properties(&quorum));
    assert_eq!(outcome(&mut howdah(home, "table list")).as_deref(), Ok("ours\n"));
    let masters = format!("table list -D hbase.masters={other}");
    assert_eq!(outcome(&mut howdah(home, &masters)).as_deref(), Ok("other\n"));
    let registry = "hbase.client.registry.impl=org.apache.hadoop.hbase.client.ZKConnectionRegistry";
    assert_eq!(outcome(&mut howdah(home, &format!("{masters} -D {registry}"))).as_deref(), Ok("ours\n"));
    let complaint = outcome(&mut howdah(home, "table list -D zookeeper.znode.parent=/else")).unwrap_err();
    assert!(complaint.contains("has no HBase under /else"), "{complaint}");
    let complaint = outcome(howdah(home, "table list").env("HOWDAH_HBASE", &other)).unwrap_err();
    assert!(complaint.contains("choose with --hbase"), "{complaint}");
}

#[test]
fn the_clients_of_a_temporary_cluster_are_told_of_no_other() {
    let home = tempfile::tempdir().unwrap();
    save(home.path(), "core", &properties(&[("fs.default.name", "hdfs://real"), ("dfs.blocksize", "2m")]));
    let keys = ["fs.defaultFS", "hbase.rootdir", "hbase.zookeeper.quorum", "hbase.client.zookeeper.quorum"];
    save(home.path(), "hbase", &(properties(&keys.map(|key| (key, "real"))) + &properties(&[("dfs.blocksize", "4m")])));
    let script = r#"cd "$HADOOP_CONF_DIR" && cat hdfs-site.xml core-site.xml hbase-site.xml"#;
    let said = outcome(howdah(home.path(), "exec --regionservers 0 -- sh -c").arg(script)).unwrap();
    let files = Vec::from_iter(said.split("</configuration>"));
    assert!(!said.contains("real") && files[0].contains(">2m<") && files[2].contains(">4m<"), "{said}");
}

#[test]
fn a_lone_master_takes_a_root_that_is_a_path_on_the_default_file_system() {
    let (home, storage) = (tempfile::tempdir().unwrap(), Cluster::builder().regionservers(0).start_blocking().unwrap());
    save(home.path(), "core", &properties(&[("fs.defaultFS", &storage.endpoints().hdfs)]));
    for (root, path) in [("/apps/one", "/apps/one"), ("hdfs:///two", "/two"), ("${hbase.tmp.dir}/hbase", "/hbase")] {
        let own = tempfile::tempdir().unwrap();
        save(home.path(), "hbase", &properties(&[("hbase.rootdir", root), ("hbase.tmp.dir", "/scratch")]));
        let _master = Up::spawn(own.path(), &["master", "--conf", home.path().to_str().unwrap()]).greeted();
        assert!(block_on(storage.fs().status(path)).unwrap().is_dir);
    }
}

#[test]
fn a_safeguard_that_is_asked_for_and_not_served_stops_every_start() {
    const ACCESS_CONTROLLER: &str = "org.apache.hadoop.hbase.security.access.AccessController";
    let served_with_authentication = [
        ("hadoop.security.authentication", "Kerberos", "SIMPLE"),
        ("hadoop.security.authorization", "true", "False"),
        ("hadoop.rpc.protection", "authentication,privacy", "authentication"),
        ("hadoop.proxyuser.hive.hosts", "*", ""),
        ("hadoop.http.authentication.simple.anonymous.allowed", "false", "true"),
        ("hbase.coprocessor.user.region.classes", ACCESS_CONTROLLER, "a.coprocessor.AggregateImplementation"),
        ("hbase.thrift.security.qop", "auth", ""),
        ("hbase.rest.ssl.enabled", "true", "false"),
    ];
    let never_served = [
        ("security.client.protocol.acl", "ada", "*"),
        ("dfs.block.access.token.enable", "${unset}", "false"),
        ("dfs.http.policy", "HTTP_AND_HTTPS", "HTTP_ONLY"),
        ("hbase.ssl.enabled", "true", "false"),
    ];
    let wishes = [&served_with_authentication[..], &never_served].concat();
    let builder = |asks| {
        let builder = Cluster::builder().regionservers(0).setting("yarn.resourcemanager.proxyuser.ada.hosts", "*");
        wishes.iter().fold(builder, |all, (key, wish, usual)| all.setting(*key, if asks { wish } else { usual }))
    };
    builder(false).start_blocking().unwrap();
    for (auth, refused) in [(Auth::None, &wishes[..]), (Auth::Kerberos, &never_served)] {
        let refusal = builder(true).auth(auth).start_blocking().unwrap_err().to_string();
        for wish @ (key, ..) in &wishes {
            assert_eq!(refusal.contains(&format!("\n  {key} has ")), refused.contains(wish), "{key} in {refusal}");
        }
    }

    let (home, cluster) = (tempfile::tempdir().unwrap(), Cluster::builder().start_blocking().unwrap());
    let (hdfs, master) = (&cluster.endpoints().hdfs, cluster.endpoints().hbase.unwrap().to_string());
    let places = properties(&[("fs.defaultFS", hdfs), ("hbase.masters", &master)]);
    // Whichever of two files asks for it.
    for [of_hadoop, of_hbase] in [["kerberos", "simple"], ["simple", "kerberos"]] {
        save(home.path(), "core", &(properties(&[("hadoop.security.authentication", of_hadoop)]) + &places));
        save(home.path(), "hbase", &properties(&[("hadoop.security.authentication", of_hbase)]));
        for start in ["up", "namenode", "secondary", "datanode", "master", "regionserver", "gateway", "exec"] {
            let words = format!("{start} --auth none --free-ports{}", if start == "exec" { " true" } else { "" });
            let complaint = outcome(&mut howdah(home.path(), &words)).unwrap_err();
            assert!(complaint.contains("hadoop.security.authentication has \"kerberos\""), "{start}: {complaint}");
        }
    }
    assert!(!home.path().join("howdah-data").exists());
    for words in
        ["fs -D hadoop.security.authentication=kerberos ls /", "table list -D hbase.security.authentication=kerberos"]
    {
        let complaint = outcome(howdah(home.path(), words).env("KRB5CCNAME", home.path().join("none"))).unwrap_err();
        assert!(complaint.contains("there is neither a token nor a ticket"), "{words}: {complaint}");
    }
}
