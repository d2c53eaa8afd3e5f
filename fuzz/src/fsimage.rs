//! An image of Apache's is imported, with a sound MD5. If it is accepted, a NameNode serves it, and it is exported.

use std::path::Path;

use howdah_namenode::migrate::{self, NameDirectory};
use howdah_runtime::Env;
use howdah_runtime::sim::Sim;
use md5::{Digest, Md5};

use crate::conversations::{change_names, write_files};
use crate::ports::with_cluster;

/// Its first line has the image's transaction, and the next six make the file `VERSION`.
const HEAD_LINES: usize = 7;

fn directory(env: &Env, root: &str) -> NameDirectory {
    NameDirectory { disk: env.disk(), root: root.into(), edits_root: None }
}

pub fn import(input: &[u8]) -> bool {
    let parts = Vec::from_iter(input.splitn(HEAD_LINES + 1, |byte| *byte == b'\n'));
    let [seen, version @ .., image] = &parts[..] else { return false };
    let Some(name) = str::from_utf8(seen).ok().and_then(|it| it.parse::<u64>().ok()).map(|it| format!("fsimage_{it}"))
    else {
        return false;
    };
    Sim::run(1, async |sim| {
        let (env, current, data) = (sim.env(), Path::new("/apache/current"), Path::new("/data"));
        env.disk().create_dir_all(current).unwrap();
        let (sum, version) = (format!("{:x}", Md5::digest(image)), version.join(&b'\n'));
        for (name, bytes) in
            [("seen_txid", *seen), ("VERSION", &version), (&name, image), (&format!("{name}.md5"), sum.as_bytes())]
        {
            env.disk().write_atomically(&current.join(name), bytes).unwrap();
        }
        if !migrate::import(env, &directory(env, "/apache"), data, &|_, _| ()).is_ok_and(|survey| survey.can_move()) {
            return false;
        }
        migrate::export(env, data, &directory(env, "/again"), None, &|_, _| ()).unwrap();
        assert!(crate::journal::serve(env, data).await, "no NameNode starts on what was imported");
        true
    })
}

pub fn samples() -> Vec<Vec<u8>> {
    vec![with_cluster(howdah::Auth::None, async |sim, cluster| {
        let (fs, env, current) = (cluster.fs(), sim.env(), Path::new("/apache/current"));
        write_files(&fs).await;
        fs.allow_snapshots("/").await.unwrap();
        fs.create_snapshot("/", Some("before")).await.unwrap();
        change_names(&fs).await;
        let _open = fs.create("/d/open").await.unwrap();
        cluster.role(howdah::Role::NameNode).kill().await.unwrap();
        migrate::export(env, "/data/namenode".as_ref(), &directory(env, "/apache"), None, &|_, _| ()).unwrap();
        let image = env.disk().list(current).unwrap().into_iter().find(|entry| entry.name.starts_with("fsimage"));
        ["seen_txid", "VERSION", &image.unwrap().name]
            .map(|name| env.disk().read(&current.join(name)).unwrap())
            .concat()
    })]
}
